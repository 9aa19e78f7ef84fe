{{- /*
The newest version that is served, or the chosen one if that is. Helm lists kinds only when it has a
cluster or --api-versions. Without either, its group versions and its KubeVersion are its own library's.
*/}}
{{- $chosen := (.Values.replacePolicy).version }}
{{- $served := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" $chosen | compact }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $served = . }}
{{- end }}
{{- end }}
{{- /* `helm upgrade --reuse-values` from a release without this value leaves it unset, which is auto. */}}
{{- $enabled := toString (.Values.replacePolicy).enabled }}
{{- if and (ne $enabled "false") (or $served (eq $enabled "true")) (not .Values.observe) }}
{{- $kinds := dict }}
{{- range include "restamp.workloads" . | fromYamlArray }}
{{- $template := .template | default "spec.template" }}
{{- $_ := set $kinds $template (append (get $kinds $template | default list) .) }}
{{- end }}
{{- $version := coalesce $served $chosen "v1beta1" }}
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
    # `rollout undo` to a ReplicaSet from before restamp sends neither, but keeps the present revision
    # number. A manifest that was exported before the stamp has an earlier one.
    - name: not-an-undo
      expression: |-
        !(dyn(request.options)[?'fieldManager'].orValue('') in ['', 'kubectl-rollout'] &&
          dyn(object).metadata[?'annotations'][?'deployment.kubernetes.io/revision'].orValue('none') ==
          dyn(oldObject).metadata[?'annotations'][?'deployment.kubernetes.io/revision'].orValue(''))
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
    # Takes them out again if the object would be too large for etcd: 1.5 MiB, less 5 KiB for its key and status.
    # The text of an object is no smaller than its JSON. If it cannot be made, the first mutation stands.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          size(bytes('%s'.format([dyn(object)]))) -
          size('%s'.format([dyn(object).metadata[?'managedFields'].orValue([])])) <= 1567744 ? [] :
            ['checksum', 'pins'].filter(key, dyn(object){{ $at }}[?'metadata'][?'annotations'][?'restamp.dev/' + key].hasValue())
              .map(key, JSONPatch{op: 'remove', path: '{{ $path }}/annotations/restamp.dev~1' + key}) +
            ['state', 'status'].filter(key, dyn(object).metadata[?'annotations'][?'restamp.dev/' + key].hasValue())
              .map(key, JSONPatch{op: 'remove', path: '/metadata/annotations/restamp.dev~1' + key})
{{- end }}
{{- end }}
