{{- $mode := include "unmoor.scalerMode" . }}
{{- if ne $mode "off" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-scaler
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [unmoor.io]
    resources: [scalingpools]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [unmoor.io]
    resources: [scalingpools/status]
    verbs: [update]
  {{- if or (eq $mode "standalone") .Values.scaler.taintOutOfService }}
  # For taints.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- if eq $mode "companion" }}
  # Other autoscalers say in Events which pods they have taken on.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- else }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: unmoor-scaler
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: unmoor-scaler}
{{ include "unmoor.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: unmoor-scaler
  namespace: kube-system
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander]
    verbs: [list, watch]
  {{- if eq $mode "standalone" }}
  # To leave alone the pools of a live Cluster Autoscaler.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: unmoor-scaler
  namespace: kube-system
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: unmoor-scaler}
{{ include "unmoor.subjects" . }}
{{- end }}
