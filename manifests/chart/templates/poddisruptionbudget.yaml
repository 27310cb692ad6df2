{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: unmoor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "unmoor.selector" . | nindent 6 }}
{{- end }}
