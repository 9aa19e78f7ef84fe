{{- if and .Values.admissionPolicy.enabled (not .Values.observe) }}
{{- $name := include "restamp.name" . }}
{{- $secrets := list (printf "%s-tls" $name) }}
{{- if not .Values.key.secretName }}
{{- $secrets = append $secrets (printf "%s-key" $name) }}
{{- end -}}
# RBAC cannot limit a create to a name, a delete to broken pods, nor a patch of the webhook configuration to some fields.
{{ include "restamp.policy" (list . "-own") }}
    resourceRules:
      {{ include "restamp.rule" (list "" "v1" "secrets" "CREATE") }}
      {{ include "restamp.rule" (list "coordination.k8s.io" "v1" "leases" "CREATE") }}
      {{ include "restamp.rule" (list "admissionregistration.k8s.io" "v1" "mutatingwebhookconfigurations" "UPDATE") }}
      {{ include "restamp.rule" (list "" "v1" "pods" "DELETE") }}
      {{ include "restamp.rule" (list "" "v1" "pods/eviction" "CREATE") }}
  variables:
    - name: now
      expression: dyn(object)
    - name: was
      expression: dyn(oldObject)
  validations:
    # A Secret of the token type would be filled in with any account's credentials. Only the pinning
    # grant reaches other namespaces, and it has a policy of its own.
    - expression: |-
        request.resource.resource != 'secrets' || request.namespace != '{{ .Release.Namespace }}' ||
        object.metadata.name in {{ toJson $secrets }} && variables.now.type in ['Opaque', 'kubernetes.io/tls']
      reason: Forbidden
      message: restamp may create only its own key and certificate Secrets
    - expression: request.resource.resource != 'leases' || object.metadata.name in ['{{ $name }}', 'status.restamp.dev']
      reason: Forbidden
      message: restamp may create only its own Leases
    - expression: |-
        request.resource.resource != 'pods' ||
        {{ include "restamp.isEnabled" . }}
      reason: Forbidden
      message: restamp may delete or evict only a pod in an enabled namespace
    - expression: |-
        request.operation != 'DELETE' ||
        variables.was.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && owner.kind != 'Job') &&
        !variables.was.?status.?conditions.orValue([]).exists(condition, condition.type == 'Ready' && condition.status == 'True')
      reason: Forbidden
      message: restamp may delete only a pod that is not ready, and that a workload will replace
    # The Service and its port stay, so no review can be sent elsewhere. The selector matches nothing.
    - expression: |-
        request.resource.resource != 'mutatingwebhookconfigurations' ||
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
          variables.now.metadata[?field] == variables.was.metadata[?field]) &&
        variables.now.webhooks.map(hook, hook.name) == variables.was.webhooks.map(hook, hook.name) &&
        variables.now.webhooks.all(now, variables.was.webhooks.exists(was,
          [now, was].all(side, side.all(field, field == 'clientConfig' || now[?field] == was[?field] ||
            field == 'objectSelector' && now.name.endsWith('-upgrade.restamp.dev') &&
            now.objectSelector == {'matchExpressions': [
              {'key': 'restamp.dev/upgrade', 'operator': 'Exists'},
              {'key': 'restamp.dev/upgrade', 'operator': 'DoesNotExist'}]})) &&
          now.clientConfig.?url == was.clientConfig.?url &&
          ['name', 'namespace', 'port'].all(field, now.clientConfig.?service[?field] == was.clientConfig.?service[?field]) &&
          (now.clientConfig.?service.?path == was.clientConfig.?service.?path ||
            now.clientConfig.?service.?path.orValue('').matches('^/mutate/[0-9a-fA-F]{32}$'))))
      reason: Forbidden
      message: restamp may change only the caBundle and the secret path of its webhooks, and switch off their upgrade entries
{{- end }}
