{{- $name := include "restamp.name" . }}
{{- $volumes := list }}
{{- with include "restamp.mountedTLSSecret" . }}
{{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" .)) }}
{{- end }}
{{- with and (not .Values.observe) .Values.tls.clientCA.configMapName }}
{{- $volumes = append $volumes (dict "name" "client-ca" "configMap" (dict "name" .)) }}
{{- end }}
{{- if .Values.kinds }}
{{- $volumes = append $volumes (dict "name" "kinds" "configMap" (dict "name" (printf "%s-kinds" $name))) }}
{{- end }}
{{- with (.Values.prometheus).caConfigMapName }}
{{- $volumes = append $volumes (dict "name" "prometheus-ca" "configMap" (dict "name" .)) }}
{{- end }}
{{- with (.Values.prometheus).secretName }}
{{- $volumes = append $volumes (dict "name" "prometheus" "secret" (dict "secretName" .)) }}
{{- end }}
{{- $volumes = concat $volumes (.Values.extraVolumes | default list) }}
{{- $env := .Values.extraEnv | default list }}
{{- with and (not .Values.observe) .Values.notifications.secretName }}
{{- $from := dict "secretKeyRef" (dict "name" . "key" $.Values.notifications.secretKey) }}
{{- $env = prepend $env (dict "name" "RESTAMP_NOTIFY_URL" "valueFrom" $from) }}
{{- end }}
{{- if not .Values.observe }}
{{- range $receiver, $url := .Values.notifications.receivers }}
{{- $from := dict "secretKeyRef" (dict "name" $url.secretName "key" ($url.secretKey | default "url")) }}
{{- $env = append $env (dict "name" (print "RESTAMP_NOTIFY_URL_" (upper $receiver | replace "-" "_")) "valueFrom" $from) }}
{{- end }}
{{- end }}
{{- $meshLabels := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" "kuma.io/sidecar-injection" "disabled" }}
{{- $annotations := merge (dict) (.Values.podAnnotations | default dict) (dict "linkerd.io/inject" "disabled") }}
{{- with .Values.kinds }}
{{- $_ := set $annotations "checksum/kinds" (toJson . | sha256sum) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "restamp.metadata" (list . "" .Release.Namespace (dict "annotations" .Values.deploymentAnnotations)) }}
spec:
  {{- with pick .Values "revisionHistoryLimit" "minReadySeconds" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- /* Observers hold no Lease, so a second one would count everything twice. */}}
  replicas: {{ if .Values.observe }}1{{ else }}{{ .Values.replicas }}{{ end }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network a new pod may need the port that an old one holds. */}}
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  selector:
    matchLabels:
      {{- include "restamp.labels" . | nindent 6 }}
  template:
    metadata:
      # The API server is in no mesh, so a sidecar would only stand in its way.
      labels:
        {{- merge (include "restamp.labels" . | fromYaml) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) $meshLabels | toYaml | nindent 8 }}
      annotations:
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # The Service would otherwise set variables named RESTAMP_*, which are read as flags.
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.dnsPolicy | default (ternary "ClusterFirstWithHostNet" "" .Values.hostNetwork) }}
      dnsPolicy: {{ . }}
      {{- end }}
      {{- with pick .Values "hostUsers" "terminationGracePeriodSeconds" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      # No runAsUser: the image names a numeric user, and OpenShift assigns its own.
      securityContext:
        {{- $pod := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- include "restamp.over" (list $pod .Values.podSecurityContext) | nindent 8 }}
      containers:
        - name: restamp
          image: {{ include "restamp.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- concat (include "restamp.args" . | splitList "\n") (.Values.extraArgs | default list) | toYaml | nindent 12 }}
          {{- with $env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            {{- if not .Values.observe }}
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
            {{- end }}
            - name: metrics
              containerPort: {{ .Values.ports.metrics }}
          {{- with .Values.extraEnvFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          readinessProbe:
            {{- $ready := dict "httpGet" (dict "path" "/readyz" "port" "metrics") "periodSeconds" 2 "timeoutSeconds" 2 }}
            {{- include "restamp.over" (list $ready .Values.readinessProbe) | nindent 12 }}
          livenessProbe:
            {{- $live := dict "httpGet" (dict "path" "/livez" "port" "metrics") "timeoutSeconds" 5 "failureThreshold" 6 }}
            {{- include "restamp.over" (list $live .Values.livenessProbe) | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- $container := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
            {{- include "restamp.over" (list $container .Values.securityContext) | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $volumes }}
          volumeMounts:
            {{- range . }}
            - name: {{ .name }}
              mountPath: /etc/restamp/{{ .name }}
              readOnly: true
            {{- end }}
      volumes:
        {{- toYaml . | nindent 8 }}
          {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "restamp.labels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "imagePullSecrets" "dnsConfig" "hostAliases" "runtimeClassName" "schedulerName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- $budget := .Values.podDisruptionBudget | default dict }}
{{- if and (dig "enabled" true $budget) (not .Values.observe) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "restamp.metadata" (list . "" .Release.Namespace) }}
spec:
  {{- pick $budget "minAvailable" "maxUnavailable" | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "restamp.labels" . | nindent 6 }}
{{- end }}
