{{/* The arguments of `restamp serve`, one a line. */}}
{{- define "restamp.args" -}}
serve
--name={{ include "restamp.name" . }}
{{- if ne (int .Values.ports.webhook) 8443 }}
--listen=:{{ .Values.ports.webhook }}
{{- end }}
{{- if ne (int .Values.ports.metrics) 8080 }}
--ops-listen=:{{ .Values.ports.metrics }}
{{- end }}
{{- with .Values.namespaces }}
--namespaces={{ join "," . }}
{{- end }}
{{- if eq (toString .Values.unlabelled) "opt-in" }}
--unlabelled=opt-in
{{- end }}
{{- range $key, $value := .Values.pacing }}
--{{ kebabcase $key }}={{ $value }}
{{- end }}
{{- with and (.Values.prometheus).url .Values.prometheus }}
--prometheus-url={{ .url }}
{{- with .gateAlerts }}
--gate-alerts={{ . }}
{{- end }}
{{- with .tenant }}
--prometheus-tenant={{ . }}
{{- end }}
{{- if .caConfigMapName }}
--prometheus-ca-file=/etc/restamp/prometheus-ca/ca.crt
{{- end }}
{{- if .user }}
{{- $_ := required "prometheus.user needs prometheus.secretName, with the password under the key password" .secretName }}
--prometheus-user={{ .user }}
--prometheus-password-file=/etc/restamp/prometheus/password
{{- else if .secretName }}
--prometheus-token-file=/etc/restamp/prometheus/token
{{- end }}
{{- end }}
{{- if .Values.withApply }}
--with-apply
{{- end }}
{{- if hasKey .Values "resyncPeriod" }}
--resync-period={{ .Values.resyncPeriod }}
{{- end }}
{{- range $key, $value := .Values.log }}
--log-{{ $key }}={{ $value }}
{{- end }}
{{- with (.Values.metrics).namespaces }}
--metrics-namespaces={{ . }}
{{- end }}
{{- if .Values.kinds }}
--kinds-file=/etc/restamp/kinds/kinds.yaml
{{- end }}
{{- if .Values.observe }}
--observe
{{- else }}
{{- with .Values.key.secretName }}
--key-secret={{ . }}
{{- end }}
{{- if include "restamp.mountedTLSSecret" . }}
--tls-cert-file=/etc/restamp/tls/tls.crt
--tls-key-file=/etc/restamp/tls/tls.key
{{- end }}
{{- if eq .Values.tls.source "own-files" }}
--tls-ca-file=/etc/restamp/tls/ca.crt
{{- end }}
{{- if .Values.tls.clientCA.configMapName }}
--client-ca=/etc/restamp/client-ca/{{ .Values.tls.clientCA.key }}
{{- end }}
{{- if .Values.notifications.secretName }}
--notify-format={{ .Values.notifications.format }}
{{- end }}
{{- range $name, $receiver := .Values.notifications.receivers }}
--notify-receivers={{ $name }}:{{ $receiver.format | default $.Values.notifications.format }}
{{- end }}
{{- with include "restamp.allowedPin" . }}
--allow-pin={{ . }}
{{- with include "restamp.pinLevel" $.Values.pin.default }}
--pin={{ . }}
{{- end }}
{{- with $.Values.pin.labels }}
--pin-labels={{ join "," . }}
{{- end }}
{{- with $.Values.pin.retention }}
--pin-retention={{ . }}
{{- end }}
{{- end }}
{{- if .Values.reload.namespaces }}
--allow-reload
--helper-image={{ include "restamp.image" . }}
{{- end }}
{{- end }}
{{- end }}
