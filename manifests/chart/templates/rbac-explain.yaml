{{- /* For people who run `unmoor explain` and `unmoor snapshot`. The chart binds it to nobody. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-explain
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces, pods, persistentvolumes, persistentvolumeclaims, services, events], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-priority-expander, cluster-autoscaler-status], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, statefulsets], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [unmoor], verbs: [list]}
  - {apiGroups: [unmoor.io], resources: [nodeoutages, volumerepairs, scalingpools], verbs: [list]}
