{{/* The parts of an entry in webhook.yaml. A test keeps them equal to src/webhook/registration.rs. */}}

{{- define "restamp.hook" -}}
admissionReviewVersions: [v1]
failurePolicy: Ignore
reinvocationPolicy: IfNeeded
timeoutSeconds: 3
clientConfig:
  service:
    name: {{ include "restamp.name" . }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}

{{/*
Takes (list $ LIVE). The same for an upgrade entry. During the upgrade that it is for, it starts with
the live caBundle, so that no write passes before that is filled in.
*/}}
{{- define "restamp.upgradeHook" -}}
{{ include "restamp.hook" (first .) }}
    path: /mutate
{{- range (last .).webhooks }}
{{- if and (eq .name "workloads.restamp.dev") (eq ((.clientConfig.service).path | default "") "/mutate") .clientConfig.caBundle }}
  caBundle: {{ .clientConfig.caBundle }}
{{- end }}
{{- end }}
{{- end }}

{{- define "restamp.podRules" -}}
sideEffects: None
rules:
  {{ include "restamp.rule" (list "" "v1" "pods" "CREATE") }}
matchConditions:
  - name: pins-{{ include "restamp.allowedPin" . }}
    expression: "object.metadata.?ownerReferences.orValue([]).exists(o, o.kind != 'Job') || 'restamp.dev/pins' in object.metadata.?annotations.orValue({})"
{{- end }}

{{- define "restamp.workloadRules" -}}
sideEffects: {{ if include "restamp.allowedPin" . }}NoneOnDryRun{{ else }}None{{ end }}
rules:
  {{- range include "restamp.workloads" . | fromYamlArray }}
  {{ include "restamp.rule" (list .group .version .plural "CREATE, UPDATE") }}
  {{- end }}
# Keeps restamp out of an UPDATE that it would leave alone, such as of a label or a replica count.
matchConditions:
  - name: may-matter
    expression: >-
      oldObject == null || request.resource.group != 'apps' ||
      object.metadata.?annotations != oldObject.metadata.?annotations ||
      object.spec.template != oldObject.spec.template ||
      object.metadata.?annotations[?'restamp.dev/status'].orValue('').contains('"waiting"') ||
      object.metadata.?labels.orValue({}).exists(k, k.matches('(?i)^restamp[./]')) ||
      has(request.options.fieldManager) && (request.options.fieldManager in
      ['argocd-controller', 'helm', 'helm-controller', 'kubectl-client-side-apply', 'kubectl-replace'] ||
      object.metadata.?managedFields.orValue([]).exists(e, e.operation == 'Apply' &&
      e.manager == request.options.fieldManager))
{{- end }}

{{/* CEL: the key `k` is meant for restamp, however it is misspelt, and is not one of its records. */}}
{{- define "restamp.isSetting" -}}
k.matches('(?i)^restamp[./]') && !k.matches('/(checksum|state|status|pins|copy|copy-of|copy-keys)$')
{{- end }}

{{- define "restamp.hasSettings" -}}
[object.metadata.?annotations, object.metadata.?labels].exists(m, m.orValue({}).exists(k,
{{ include "restamp.isSetting" . }}))
{{- end }}

{{- define "restamp.adviceRules" -}}
sideEffects: None
rules:
  {{ include "restamp.rule" (list "" "v1" "configmaps, secrets, pods" "CREATE, UPDATE") }}
  {{ include "restamp.rule" (list "apps" "v1" "replicasets" "CREATE, UPDATE") }}
  {{ include "restamp.rule" (list "batch" "v1" "jobs, cronjobs" "CREATE, UPDATE") }}
# These keep restamp out of the write path of every pod and source that has nothing to be warned of.
objectSelector:
  matchExpressions:
    - {key: pod-template-hash, operator: DoesNotExist}
    - {key: controller-revision-hash, operator: DoesNotExist}
matchConditions:
  - name: has-settings
    expression: >-
      !has(object.spec) ?
      {{- include "restamp.hasSettings" . | nindent 6 }} :
      !has(object.metadata.ownerReferences) &&
      [object.metadata.?annotations, object.?spec.?template.?metadata.?annotations,
      object.?spec.?jobTemplate.?spec.?template.?metadata.?annotations].exists(m, m.orValue({}).exists(k,
      {{ include "restamp.isSetting" . }} ||
      k.contains('reloader.stakater.com/')))
{{- end }}

{{- define "restamp.labelled" -}}
namespaceSelector:
  matchExpressions:
    - {key: restamp.dev/enabled, operator: Exists}
    - {key: restamp.dev/enabled, operator: NotIn, values: ["false"]}
    {{- include "restamp.served" . }}
{{- end }}

{{- define "restamp.unlabelled" -}}
namespaceSelector:
  matchExpressions:
    - {key: restamp.dev/enabled, operator: DoesNotExist}
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote .Release.Namespace }}]}
    {{- include "restamp.served" . }}
{{- end }}

{{- define "restamp.served" -}}
{{- with .Values.namespaces }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ sortAlpha . | toJson }}}
{{- end }}
{{- end }}

{{/*
Takes (list $ LIVE NAME). The terms that a platform such as AKS has added to the namespaceSelector of
that entry. The selector is atomic, so a server-side apply without them would conflict.
*/}}
{{- define "restamp.foreignTerms" -}}
{{- $own := list "kube-system" (first .).Release.Namespace }}
{{- $name := last . }}
{{- range (index . 1).webhooks }}
{{- if eq .name $name }}
{{- range (.namespaceSelector).matchExpressions }}
{{- $isByName := and (eq .key "kubernetes.io/metadata.name") (or (eq .operator "In") (and (hasPrefix "unlabelled" $name) (deepEqual .values $own))) }}
{{- if not (or $isByName (eq .key "restamp.dev/enabled")) }}
        - {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
