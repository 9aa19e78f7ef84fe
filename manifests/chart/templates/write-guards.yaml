{{/*
A validating policy sees a write only after every mutating webhook, and cannot tell restamp's change from
theirs. A webhook's match condition sees the write as it stands at that point of the chain. So a guard is a
webhook that sorts first, matches only the writes that restamp may not make, and can never be called.

The condition must not refuse by an error, though that would give a better message: when a later webhook
changes the write, the API server evaluates every condition again. It calls none that it had skipped.
*/}}

{{/*
Takes a dict. `policy` names the policy whose variables the CEL in `allows` may use. `rules` are rows of
restamp.rule's arguments. `namespaces` and `label`, if given, narrow what the guard sees.
*/}}
{{- define "restamp.guard" -}}
{{- $root := .root }}
{{- $variables := include (printf "restamp.%sVariables" .policy) $root | fromYamlArray }}
{{- $terms := dict .policy (dict "key" "restamp.dev/enabled" "operator" "Exists") }}
{{- if .namespaces }}
{{- $terms = dict .policy (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .namespaces) }}
{{- else if eq (toString $root.Values.unlabelled) "opt-in" }}
{{- $_ := set $terms "unlabelled" (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" $root.Release.Namespace)) }}
{{- end }}
{{- /* AKS would otherwise add to the selector, and leave namespaces that the policy takes for guarded. */}}
{{- $more := dict "annotations" (dict "admissions.enforcer/disabled" "true") }}
---
# Judges restamp's write before other webhooks add to it. The API server calls webhooks in order of name.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "restamp.metadata" (list $root (print "-" .policy) "" $more) | replace "metadata:\n  name: " "metadata:\n  name: 0--" }}
webhooks:
  {{- range $name, $term := $terms }}
  - name: {{ $name }}.guard.restamp.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # There is no such Service, so a write that matches is refused.
    failurePolicy: Fail
    timeoutSeconds: 1
    clientConfig:
      service: {name: restamp-may-not-make-this-write, namespace: {{ quote $root.Release.Namespace }}}
    namespaceSelector:
      matchExpressions:
        - {{ toJson $term }}
    {{- with $.label }}
    objectSelector:
      matchExpressions:
        - {key: {{ . }}, operator: Exists}
    {{- end }}
    rules:
      {{- range $.rules }}
      {{ include "restamp.rule" . }}
      {{- end }}
    matchConditions:
      # One condition, so that nothing past the first line is evaluated for anyone else's write.
      - name: not-allowed
        expression: |-
          {{ include "restamp.isOwnAccount" $root }} &&
          {{ include "restamp.isOwnManager" $root }} && !
          {{- range $variables }}
          {{- printf "[%s].all(%s," (replace "variables." "" .expression) .name | nindent 10 }}
          {{- end }}
          {{ $.allows }}{{ repeat (len $variables) ")" }}
  {{- end }}
{{- end }}

{{- if and .Values.admissionPolicy.enabled (has "Deny" .Values.admissionPolicy.actions) (not .Values.observe) }}
{{- $rules := list }}
{{- range include "restamp.workloads" . | fromYamlArray }}
{{- $rules = append $rules (list .group .version .plural "UPDATE") }}
{{- end }}
{{- include "restamp.guard" (dict "root" . "policy" "workloads" "rules" $rules "allows" "forbidden == []") }}

{{- with .Values.reload.namespaces }}
{{- $rules = list (list "" "v1" "pods, pods/ephemeralcontainers" "UPDATE") }}
{{- include "restamp.guard" (dict "root" $ "policy" "pods" "rules" $rules "namespaces" . "allows" "forbidden == [] && addsOwnImage") }}
{{- end }}

{{- if include "restamp.allowedPin" . }}
{{- $rules = list (list "" "v1" "configmaps, secrets" "CREATE") }}
{{- include "restamp.guard" (dict "root" . "policy" "pin" "rules" $rules "label" "restamp.dev/copy" "allows" "isInert") }}
{{- end }}
{{- end }}
