apiVersion: v1
kind: PersistentVolume
metadata:
  annotations:
    pv.kubernetes.io/provisioned-by: local.csi.openebs.io
    unmoor.io/former-pod: cache-57757856b8-pp25r
    unmoor.io/kept-for: shop/cache
    unmoor.io/on-node-loss: recreate
    unmoor.io/restoring-claim: '{"kind":"PersistentVolumeClaim","apiVersion":"v1","metadata":{"name":"cache","namespace":"shop","labels":{"team":"payments"}},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}},"volumeName":"pvc-2e4a5499-80a8-4791-bcd0-d89f2d19605c","storageClassName":"local","volumeMode":"Filesystem"},"status":{}}'
    unmoor.io/retained-by: 58a8cf91-66a7-4e0f-8def-c2df2e26656e
    volume.kubernetes.io/provisioner-deletion-secret-name: ""
    volume.kubernetes.io/provisioner-deletion-secret-namespace: ""
  creationTimestamp: "2027-01-01T01:53:21Z"
  finalizers:
  - kubernetes.io/pv-protection
  labels:
    unmoor.io/kept: "true"
  name: pvc-2e4a5499-80a8-4791-bcd0-d89f2d19605c
  resourceVersion: "331"
  uid: dc36e6cf-a516-45aa-9726-7075aafc132f
spec:
  accessModes:
  - ReadWriteOnce
  capacity:
    storage: 1Gi
  claimRef:
    apiVersion: v1
    kind: PersistentVolumeClaim
    name: cache
    namespace: shop
  csi:
    driver: local.csi.openebs.io
    volumeAttributes:
      storage.kubernetes.io/csiProvisionerIdentity: 1798768401339-4512-local.csi.openebs.io
    volumeHandle: disk-pvc-2e4a5499-80a8-4791-bcd0-d89f2d19605c
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: kubernetes.io/hostname
          operator: In
          values:
          - shop-old
  persistentVolumeReclaimPolicy: Retain
  storageClassName: local
  volumeMode: Filesystem
status:
  lastPhaseTransitionTime: "2027-01-01T01:53:34Z"
  phase: Available
