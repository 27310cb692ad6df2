{{- if (include "unmoor.features" . | fromYaml).placeholders }}
{{- /* It owns the placeholders, so they go when it does: with the chart, the mode, or a switch to dry-run. */}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: unmoor-placeholder
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
value: -9
preemptionPolicy: Never
description: For pods with which Unmoor asks for a node. Just above the -10 below which Cluster Autoscaler ignores a pod.
{{- if .Values.admissionPolicies.enabled }}
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-placeholders-only") }}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    # With Unmoor's own label, a pod would get the webhook's requests.
    - expression: >-
        'unmoor.io/placeholder' in object.metadata.?labels.orValue({})
        && !('app.kubernetes.io/name' in object.metadata.labels) && !has(object.metadata.finalizers)
        && object.spec.?priorityClassName.orValue('') == 'unmoor-placeholder' && !has(object.spec.nodeName)
        && has(object.spec.activeDeadlineSeconds)
      message: Unmoor's account may create only placeholders, with their label, PriorityClass and deadline
      reason: Forbidden
    - expression: >-
        object.spec.?serviceAccountName.orValue('default') == 'default'
        && !object.spec.?automountServiceAccountToken.orValue(true)
        {{- range list "hostNetwork" "hostPID" "hostIPC" }}
        && !object.spec.?{{ . }}.orValue(false)
        {{- end }}
        {{- range list "volumes" "initContainers" "resourceClaims" "runtimeClassName" "securityContext.sysctls" "securityContext.windowsOptions" }}
        && !object.spec.?{{ . }}.hasValue()
        {{- end }}
      message: A placeholder has no token, no volume and no access to its node
      reason: Forbidden
    # Plain variables pass, since platforms inject proxy settings into every pod.
    - expression: >-
        size(object.spec.containers) == 1 && object.spec.containers.all(container,
        container.image == '{{ include "unmoor.placeholderImage" . }}'
        {{- range list "command" "args" "envFrom" "ports" "lifecycle" "livenessProbe" "readinessProbe" "startupProbe" "securityContext.capabilities.add" "securityContext.windowsOptions" "securityContext.seLinuxOptions" }}
        && !container.?{{ . }}.hasValue()
        {{- end }}
        && container.?env.orValue([]).all(variable, !has(variable.valueFrom))
        && container.?securityContext.runAsNonRoot.orValue(false)
        && !container.?securityContext.allowPrivilegeEscalation.orValue(true)
        && container.?securityContext.seccompProfile.type.orValue('') == 'RuntimeDefault'
        && 'ALL' in container.?securityContext.capabilities.drop.orValue([]))
      message: A placeholder runs only the image of scaler.placeholderImage, unchanged and without privileges
      reason: Forbidden
{{- end }}
{{- end }}
