{{- /* GKE admits a pod of a critical class only where a quota covers that class, and has one for kube-system. This one is not meant to limit. */}}
{{- if and (hasPrefix "system-" (.Values.priorityClassName | default "")) (ne .Release.Namespace "kube-system") }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: unmoor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
