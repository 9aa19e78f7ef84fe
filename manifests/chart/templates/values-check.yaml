{{/* Values that people often get wrong. The schema's own message would show a pattern, and no example. */}}

{{/* Takes (list PATH VALUE PATTERN EXAMPLE). */}}
{{- define "restamp.check" -}}
{{- $value := index . 1 }}
{{- if not (or (kindIs "invalid" $value) (regexMatch (index . 2) (toString $value))) }}
{{- fail (printf "%s is %s; write %s" (first .) (toJson $value) (last .)) }}
{{- end }}
{{- end }}

{{- $durations := dict "resyncPeriod" .Values.resyncPeriod "pin.retention" (.Values.pin).retention }}
{{- range $key := list "quietPeriod" "maxWait" "canarySoak" "rolloutTimeout" }}
{{- $_ := set $durations (print "pacing." $key) (index ($.Values.pacing | default dict) $key) }}
{{- end }}
{{- range $path, $value := $durations }}
{{- $example := ternary (printf "%vs" $value) "a duration such as 30s or 1h30m" (regexMatch "^[0-9]+$" (toString $value)) }}
{{- include "restamp.check" (list $path $value "^(0|([0-9]+(ms|s|m|h|d))+)$" $example) }}
{{- end }}
{{- range $key := list "interval" "scrapeTimeout" }}
{{- include "restamp.check" (list (print "serviceMonitor." $key) (index $.Values.serviceMonitor $key) "^([0-9]+(ms|s|m|h))+$" "a duration such as 30s") }}
{{- end }}

{{- $label := "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$" }}
{{- $name := "lower-case letters, digits and hyphens, such as" }}
{{- range $path, $list := dict "namespaces" .Values.namespaces "reload.namespaces" .Values.reload.namespaces }}
{{- if kindIs "string" $list }}
{{- fail (printf "%s is not a list; write [%s], or with --set {%s}" $path $list $list) }}
{{- end }}
{{- range $list }}
{{- include "restamp.check" (list (print "one of " $path) . $label (print $name " team-a")) }}
{{- end }}
{{- end }}
{{- include "restamp.check" (list "pacing.group" (.Values.pacing).group $label (print $name " fleet")) }}
{{- include "restamp.check" (list "fullnameOverride" .Values.fullnameOverride "^([a-z]([-a-z0-9]{0,48}[a-z0-9])?)?$" (print "at most 50 " $name " restamp")) }}

{{- if not (or (kindIs "invalid" .Values.image.tag) (kindIs "string" .Values.image.tag)) }}
{{- fail (printf "image.tag is a number; write \"%v\" in quotes, or use --set-string" .Values.image.tag) }}
{{- end }}
{{- include "restamp.check" (list "image.tag" .Values.image.tag "^[-A-Za-z0-9_.]*$" (print "a tag alone, such as " .Chart.AppVersion)) }}
{{- include "restamp.check" (list "image.digest" .Values.image.digest "^(sha256:[0-9a-f]{64})?$" "sha256: and 64 hex digits") }}
