{{- if not .Values.observe -}}
{{- $annotations := deepCopy ((.Values.webhook).annotations | default dict) }}
{{- if eq .Values.tls.source "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "restamp.mountedTLSSecret" .)) }}
{{- else if eq .Values.tls.source "openshift" }}
{{- $_ := set $annotations "service.beta.openshift.io/inject-cabundle" "true" }}
{{- end }}
{{- $live := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (include "restamp.name" .) -}}
# No caBundle or secret path here: they are filled in at run time, and applying this again leaves them alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "restamp.metadata" (list . "" "" (dict "annotations" $annotations)) }}
webhooks:
  - name: workloads.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    {{- include "restamp.labelled" . | nindent 4 }}
    {{- include "restamp.foreignTerms" (list . $live "workloads.restamp.dev") }}
    {{- include "restamp.workloadRules" . | nindent 4 }}
  # The next two only warn, of settings that are misspelt or misplaced.
  - name: advice.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    {{- include "restamp.labelled" . | nindent 4 }}
    {{- include "restamp.foreignTerms" (list . $live "advice.restamp.dev") }}
    {{- include "restamp.adviceRules" . | nindent 4 }}
  - name: namespaces.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    sideEffects: None
    rules:
      {{ include "restamp.rule" (list "" "v1" "namespaces" "CREATE, UPDATE") }}
    matchConditions:
      - name: has-settings
        expression: >-
          {{- include "restamp.hasSettings" . | nindent 10 }}
  # Answers the dry run by which the leader checks that the API server reaches it.
  - name: probe.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    sideEffects: None
    rules:
      {{ include "restamp.rule" (list "coordination.k8s.io" "v1" "leases" "CREATE") }}
    objectSelector:
      matchLabels: {restamp.dev/probe: {{ include "restamp.name" . | quote }}}
  {{- if eq (toString .Values.unlabelled) "opt-in" }}
  - name: unlabelled.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    {{- include "restamp.unlabelled" . | nindent 4 }}
    {{- include "restamp.foreignTerms" (list . $live "unlabelled.restamp.dev") }}
    {{- include "restamp.workloadRules" . | nindent 4 }}
  - name: unlabelled-advice.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    {{- include "restamp.unlabelled" . | nindent 4 }}
    {{- include "restamp.foreignTerms" (list . $live "unlabelled-advice.restamp.dev") }}
    {{- include "restamp.adviceRules" . | nindent 4 }}
  {{- end }}
  {{- if include "restamp.allowedPin" . }}
  - name: pods.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    {{- include "restamp.labelled" . | nindent 4 }}
    {{- include "restamp.foreignTerms" (list . $live "pods.restamp.dev") }}
    {{- include "restamp.podRules" . | nindent 4 }}
  {{- if eq (toString .Values.unlabelled) "opt-in" }}
  - name: unlabelled-pods.restamp.dev
    {{- include "restamp.hook" . | nindent 4 }}
    {{- include "restamp.unlabelled" . | nindent 4 }}
    {{- include "restamp.foreignTerms" (list . $live "unlabelled-pods.restamp.dev") }}
    {{- include "restamp.podRules" . | nindent 4 }}
  {{- end }}
  {{- end }}
  {{- range list "workloads" "unlabelled" "pods" "unlabelled-pods" }}
  {{- $isUnlabelled := hasPrefix "unlabelled" . }}
  {{- $isForPods := hasSuffix "pods" . }}
  {{- if and (or (not $isUnlabelled) (eq (toString $.Values.unlabelled) "opt-in")) (or (not $isForPods) (include "restamp.allowedPin" $)) }}
  # Replicas of earlier releases serve only /mutate. restamp switches this off once none is left.
  - name: {{ . }}-upgrade.restamp.dev
    {{- include "restamp.upgradeHook" (list $ $live) | nindent 4 }}
    {{- include (ternary "restamp.unlabelled" "restamp.labelled" $isUnlabelled) $ | nindent 4 }}
    {{- include "restamp.foreignTerms" (list $ $live (print . "-upgrade.restamp.dev")) }}
    {{- include (ternary "restamp.podRules" "restamp.workloadRules" $isForPods) $ | nindent 4 }}
  {{- end }}
  {{- end }}
{{- end }}
