{{/* A policy's binding, and the policy up to its spec. It takes the root and the name. */}}
{{- define "unmoor.policy" -}}
---
{{ include "unmoor.policyBinding" (dict "root" (first .) "name" (last .)) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ last . }}
  labels:
    {{- include "unmoor.labels" (first .) | nindent 4 }}
spec:
  failurePolicy: Fail
{{- end }}

{{- define "unmoor.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels:
    {{- include "unmoor.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end }}

{{/* The same, for the requests of Unmoor's account. */}}
{{- define "unmoor.policyOnUnmoor" -}}
{{ include "unmoor.policy" . }}
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == '{{ include "unmoor.username" (first .) }}'
{{- end }}

{{/* The same, for everyone else's but those of the controllers that look after every kind. */}}
{{- define "unmoor.policyOnOthers" -}}
{{ include "unmoor.policy" . }}
  matchConditions:
    - name: not-unmoor-or-kubernetes
      expression: >-
        !(request.userInfo.username in ['{{ include "unmoor.username" (first .) }}',
        'system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:storage-version-migrator-controller'])
{{- end }}

{{/* Variables for an update. Each lists the keys or entries that it adds, alters or removes. */}}
{{- define "unmoor.changes" -}}
variables:
{{- range $name, $path := dict "changedLabels" "metadata.?labels" "changedAnnotations" "metadata.?annotations" "changedSpec" "spec" }}
{{- $now := printf "dyn(object).%s.orValue({})" (eq $path "spec" | ternary "?spec" $path) }}
{{- $was := replace "(object)" "(oldObject)" $now }}
    - name: {{ $name }}
      expression: >-
        {{ $now }}.filter(key, !(key in {{ $was }}) || {{ $now }}[key] != {{ $was }}[key])
        + {{ $was }}.filter(key, !(key in {{ $now }}))
{{- end }}
{{- range $name, $field := dict "changedFinalizers" "finalizers" "changedOwners" "ownerReferences" }}
    - name: {{ $name }}
      expression: >-
        object.metadata.?{{ $field }}.orValue([]).filter(entry, !(entry in oldObject.metadata.?{{ $field }}.orValue([])))
        + oldObject.metadata.?{{ $field }}.orValue([]).filter(entry, !(entry in object.metadata.?{{ $field }}.orValue([])))
{{- end }}
{{- end }}
