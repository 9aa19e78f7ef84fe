{{- /*
A template, since `helm upgrade` installs nothing from crds/. The value is absent under --reuse-values
from a chart that lacked it. Helm refuses an object that belongs to another release, so the first
installation in a cluster keeps the definition and later ones leave it out.
*/}}
{{- if and (dig "crd" "install" true .Values.AsMap) (not .Values.observe) }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $found }}
{{- $isOwn := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if or (not $found) $isOwn }}
{{- $_ := set $crd.metadata "labels" (merge (include "restamp.labels" . | fromYaml) (.Values.commonLabels | default dict)) }}
{{- toYaml $crd }}
{{- end }}
{{- end }}
