{{- define "restamp.pinVariables" -}}
- name: it
  expression: "request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)"
# A label or an annotation can make another controller act on it.
- name: isInert
  expression: |-
    [variables.it.metadata.?labels.orValue({}), variables.it.metadata.?annotations.orValue({})].all(map, map.all(key,
      key in {{ concat (list "restamp.dev/copy" "restamp.dev/copy-of" "restamp.dev/copy-keys" "velero.io/exclude-from-backup") ((.Values.pin).labels | default list) (.Values.admissionPolicy.extraAnnotations | default list) | toJson }})) &&
    !has(variables.it.metadata.ownerReferences) && !has(variables.it.metadata.finalizers)
{{- end }}

{{- if and .Values.admissionPolicy.enabled (include "restamp.sweptPin" .) -}}
{{- $name := include "restamp.name" . -}}
# Confines the pinning grant to restamp's own immutable copies.
{{ include "restamp.policy" (list . "-pin") }}
    resourceRules:
      {{ include "restamp.rule" (list "" "v1" "configmaps, secrets" "CREATE, DELETE") }}
  variables:
    {{- include "restamp.pinVariables" . | nindent 4 }}
    {{- include "restamp.isGuarded" (list .) | nindent 4 }}
    - name: isOwnSecret
      expression: |-
        request.operation == 'CREATE' && request.resource.resource == 'secrets' &&
        request.namespace == '{{ .Release.Namespace }}' && variables.it.metadata.name in ['{{ $name }}-tls', '{{ $name }}-key']
    - name: isCopy
      expression: |-
        variables.it.?immutable.orValue(false) &&
        'restamp.dev/copy' in variables.it.metadata.?labels.orValue({}) &&
        'restamp.dev/copy-of' in variables.it.metadata.?annotations.orValue({}) &&
        variables.it.metadata.name.matches('-[0-9a-f]{10}$')
  validations:
    # A Secret of the token type would be filled in with an account's credentials.
    - expression: |-
        variables.isOwnSecret ||
        variables.isCopy && (request.operation == 'DELETE' ||
          (variables.isGuarded || variables.isInert) && variables.it.?type.orValue('') != 'kubernetes.io/service-account-token')
      reason: Forbidden
      message: restamp may create and delete only its own immutable copies
{{- end }}
