{{/* What `platform` chooses. These values are empty by default, so that one which is set always wins. */}}

{{/* YAML reads a bare `off` as false. Delegate may create pods, so it is not chosen without the policy that confines them. */}}
{{- define "unmoor.scalerMode" -}}
{{- if or .Values.scaler.mode (kindIs "bool" .Values.scaler.mode) -}}
{{ .Values.scaler.mode | default "off" }}
{{- else if and (has .Values.platform (list "eks" "aks" "gke")) .Values.admissionPolicies.enabled -}}
delegate
{{- else -}}
off
{{- end }}
{{- end }}

{{/* AKS Automatic and GKE Autopilot refuse a webhook for volumes. */}}
{{- define "unmoor.admitsVolumes" -}}
{{- if kindIs "bool" .Values.webhook.volumes }}{{ include "unmoor.unlessFalse" .Values.webhook.volumes }}
{{- else if not (has .Values.platform (list "aks" "gke")) }}true{{ end }}
{{- end }}

{{/* Only preferred, since in EKS Auto Mode every node is Karpenter's. */}}
{{- define "unmoor.affinity" -}}
{{- if kindIs "map" .Values.affinity -}}
{{ toYaml .Values.affinity }}
{{- else if eq (toString .Values.platform) "eks" -}}
nodeAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      preference:
        matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
{{- end }}
{{- end }}
