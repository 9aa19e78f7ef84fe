{{- define "restamp.isOwnAccount" -}}
request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "restamp.name" . }}'
{{- end }}

{{- define "restamp.isOwnManager" -}}
dyn(request.options)[?'fieldManager'].orValue('') == 'restamp'
{{- end }}

{{/* Takes (list $ SUFFIX). Opens a policy for restamp's account alone, up to its resourceRules. */}}
{{- define "restamp.policy" -}}
{{- $root := first . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "restamp.metadata" (append . "") }}
spec:
  policyName: {{ include "restamp.name" $root }}{{ last . }}
  validationActions: [{{ join ", " $root.Values.admissionPolicy.actions }}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "restamp.metadata" (append . "") }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: restamps-account
      expression: {{ include "restamp.isOwnAccount" $root }}
  matchConstraints:
    # This field is atomic, so a server-side apply would conflict over any default left out.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
{{- end }}

{{/*
Takes dotted paths, such as spec.template.metadata.annotations, with commas between. Gives a CEL map with
each map on the way to them in the object `o`, and on the way to that object's own annotations.
*/}}
{{- define "restamp.levels" -}}
{
  '': o,
{{- $seen := dict }}
{{- range prepend (splitList "," .) "metadata.annotations" }}
  {{- $at := "" }}
  {{- $value := "o" }}
  {{- range splitList "." . }}
    {{- $at = printf "%s%s." $at . }}
    {{- $value = printf "%s[?'%s']" $value . }}
    {{- if not (hasKey $seen $at) }}
      {{- $_ := set $seen $at true }}
  '{{ $at }}': dyn({{ $value }}.orValue(null)),
    {{- end }}
  {{- end }}
{{- end }}
}
{{- end }}

{{/* The variable `forbidden`, made from the variables `levels` and `allowed`. */}}
{{- define "restamp.forbidden" -}}
# The paths that differ between new and old, other than the allowed ones and the levels themselves.
- name: forbidden
  expression: |-
    variables.levels.map(side, side.map(at, side[at] == null ? [] : side[at].filter(field,
      !(at + field + '.' in side) && !(at + field in variables.allowed) &&
      variables.levels[0][at][?field] != variables.levels[1][at][?field]
    ).map(field, at + field)).filter(paths, paths != [])).filter(found, found != [])
{{- end }}

{{/*
Takes (list $ [NAMESPACES]). The variable `isGuarded`: whether a guard in write-guards.yaml has judged
this write already. NAMESPACES, like the guard's, are by default all that restamp may serve.
*/}}
{{- define "restamp.isGuarded" -}}
{{- $root := first . -}}
# A guard has judged this write as it was sent, so any other change is a later webhook's.
- name: isGuarded
  expression: |-
    {{- if not (has "Deny" $root.Values.admissionPolicy.actions) }}
    false
    {{- else }}
    {{ include "restamp.isOwnManager" . }} &&
    {{- if rest . }}
    request.namespace in {{ toJson (last .) }}
    {{- else if eq (toString $root.Values.unlabelled) "opt-in" }}
    ('restamp.dev/enabled' in namespaceObject.metadata.labels ||
      !(request.namespace in ['kube-system', '{{ $root.Release.Namespace }}']))
    {{- else }}
    'restamp.dev/enabled' in namespaceObject.metadata.labels
    {{- end }}
    {{- end }}
{{- end }}

{{/* CEL: restamp may work in the namespace of this request. */}}
{{- define "restamp.isEnabled" -}}
namespaceObject.metadata.?labels[?'restamp.dev/enabled'].orValue('{{ if eq (toString .Values.unlabelled) "opt-in" }}opt-in{{ else }}false{{ end }}') != 'false'
{{- end }}
