{{- /* `helm upgrade --reuse-values` from a release without this value leaves it unset. */}}
{{- if and (.Values.replacePolicy).enabled (not .Values.observe) }}
{{- $kinds := dict }}
{{- range include "restamp.workloads" . | fromYamlArray }}
{{- $template := .template | default "spec.template" }}
{{- $_ := set $kinds $template (append (get $kinds $template | default list) .) }}
{{- end }}
{{- $version := .Values.replacePolicy.version | default "v1beta1" }}
{{- range $template, $rows := $kinds }}
{{- $suffix := eq $template "spec.template" | ternary "-replace" (printf "-replace-%s" (sha256sum $template | trunc 8)) }}
{{- $at := printf "[?'%s']" (replace "." "'][?'" $template) }}
{{- $path := printf "/%s/metadata" (replace "." "/" $template) }}
---
# Carries restamp's annotations across a full replace, as the webhook does when a replica answers.
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
{{ include "restamp.metadata" (list $ $suffix "") }}
spec:
  policyName: {{ include "restamp.name" $ }}{{ $suffix }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
{{ include "restamp.metadata" (list $ $suffix "") }}
spec:
  failurePolicy: Ignore
  # The webhook comes later, and has the last word.
  reinvocationPolicy: Never
  matchConstraints:
    matchPolicy: Equivalent
    {{- if $.Values.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ sortAlpha $.Values.namespaces | toJson }}}
    {{- else }}
    namespaceSelector: {}
    {{- end }}
    objectSelector: {}
    resourceRules:
      {{- range $rows }}
      {{ include "restamp.rule" (list .group .version .plural "UPDATE") }}
      {{- end }}
  matchConditions:
    # A rollback keeps a stamp or a ledger, and so does a patch of one annotation.
    - name: drops-stamp-and-ledger
      expression: |-
        dyn(oldObject).metadata[?'annotations'][?'restamp.dev/state'].hasValue() &&
        !dyn(object).metadata[?'annotations'][?'restamp.dev/state'].hasValue() &&
        !dyn(object){{ $at }}[?'metadata'][?'annotations'][?'restamp.dev/checksum'].hasValue()
    - name: has-a-template
      expression: |-
        dyn(object){{ $at }}.hasValue() && !dyn(object)[?'spec'][?'workloadRef'].hasValue()
    # restamp is the controller and `restamp uninstall`. Terraform fails if it reads back more than it wrote.
    - name: not-on-purpose
      expression: |-
        !(dyn(request.options)[?'fieldManager'].orValue('') in ['restamp', 'Terraform'])
    # `rollout undo` to a ReplicaSet from before restamp sends neither, but keeps the revision number.
    - name: not-an-undo
      expression: |-
        !(dyn(request.options)[?'fieldManager'].orValue('') in ['', 'kubectl-rollout'] &&
          dyn(object).metadata[?'annotations'][?'deployment.kubernetes.io/revision'].hasValue())
  variables:
    - name: stamp
      expression: |-
        dyn(oldObject){{ $at }}[?'metadata'][?'annotations'][?'restamp.dev/checksum'].orValue('')
    - name: pins
      expression: |-
        dyn(oldObject){{ $at }}[?'metadata'][?'annotations'][?'restamp.dev/pins'].orValue('')
    - name: records
      expression: |-
        ['restamp.dev/state', 'restamp.dev/status'].filter(key, key in dyn(oldObject).metadata.annotations)
    # The bytes of annotations that were sent, on the workload and on its template. Each may have 256 KiB.
    - name: used
      expression: |-
        [dyn(object)[?'metadata'], dyn(object){{ $at }}[?'metadata']].map(metadata,
          metadata[?'annotations'].orValue({})).map(all,
          all.map(key, size(bytes(string(key))) + size(bytes(string(all[key])))).sum())
    - name: stampFits
      expression: |-
        variables.used[1] + size('restamp.dev/checksum') + size(bytes(string(variables.stamp))) +
        (variables.pins == '' ? 0 : size('restamp.dev/pins') + size(bytes(string(variables.pins)))) <= 262144
    - name: recordsFit
      expression: |-
        variables.used[0] + 512 + variables.records.map(key,
          size(key) + size(bytes(string(dyn(oldObject).metadata.annotations[key])))).sum() <= 262144
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          (variables.stamp == '' || !variables.stampFits ? [] :
            !dyn(object){{ $at }}[?'metadata'].hasValue() ?
              [JSONPatch{op: 'add', path: '{{ $path }}', value: {'annotations': {'restamp.dev/checksum': variables.stamp} } }] :
            !dyn(object){{ $at }}[?'metadata'][?'annotations'].hasValue() ?
              [JSONPatch{op: 'add', path: '{{ $path }}/annotations', value: {'restamp.dev/checksum': variables.stamp} }] :
              [JSONPatch{op: 'add', path: '{{ $path }}/annotations/restamp.dev~1checksum', value: variables.stamp}]
          ) + (variables.stamp == '' || variables.pins == '' || !variables.stampFits ? [] :
            [JSONPatch{op: 'add', path: '{{ $path }}/annotations/restamp.dev~1pins', value: variables.pins}]
          ) + (!variables.stampFits || !variables.recordsFit ? [] :
            (dyn(object).metadata[?'annotations'].hasValue() ? [] :
              [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'restamp.dev/state': ''} }]) +
            variables.records.map(key, JSONPatch{
              op: 'add',
              path: '/metadata/annotations/' + jsonpatch.escapeKey(key),
              value: dyn(oldObject).metadata.annotations[key],
            })
          )
{{- end }}
{{- end }}
