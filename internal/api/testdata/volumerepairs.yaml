apiVersion: unmoor.io/v1alpha1
kind: VolumeRepairList
items:
  - apiVersion: unmoor.io/v1alpha1
    kind: VolumeRepair
    metadata:
      name: pv-data-b120b01a-1
      uid: 0b8f6c1e-5d0a-4c58-9a55-3f1f2d7c9e01
      finalizers: [unmoor.io/repair]
    spec:
      action: RewriteAffinity
      claim: {namespace: shop, name: data, uid: 4e738038-832b-4686-a30e-1be70edaec57}
      lostNode: ip-10-0-0-7
      nodeAffinity:
        required:
          nodeSelectorTerms:
            - matchExpressions:
                - {key: topology.ebs.csi.aws.com/zone, operator: In, values: [eu-west-1a]}
      volume:
        apiVersion: v1
        kind: PersistentVolume
        metadata:
          name: pv-data
          uid: 959353c5-14a1-59fc-bd7f-dca4669b3c8b
          labels: {team: payments}
          annotations: {pv.kubernetes.io/provisioned-by: ebs.csi.aws.com}
          finalizers: [external-provisioner.volume.kubernetes.io/finalizer, kubernetes.io/pv-protection]
        spec:
          accessModes: [ReadWriteOnce]
          capacity: {storage: 10Gi}
          claimRef: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: shop, name: data, uid: 4e738038-832b-4686-a30e-1be70edaec57}
          csi: {driver: ebs.csi.aws.com, volumeHandle: vol-4ed5a0c7, fsType: ext4}
          mountOptions: [noatime]
          nodeAffinity:
            required:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: topology.ebs.csi.aws.com/zone, operator: In, values: [eu-west-1a]}
                    - {key: kubernetes.io/hostname, operator: In, values: [ip-10-0-0-7]}
          persistentVolumeReclaimPolicy: Delete
          storageClassName: gp3
          volumeMode: Filesystem
        status: {}
    status:
      state: Stuck
      reason: FinalizerHeld
      message: The old volume waits for its finalizers.
      waitingSince: "2026-12-01T12:00:02Z"
      begunAs: 0b8f6c1e-5d0a-4c58-9a55-3f1f2d7c9e01
      committed: true
      started: "2026-12-01T12:00:00Z"
  - apiVersion: unmoor.io/v1alpha1
    kind: VolumeRepair
    metadata:
      name: pv-db-0-7c41d9aa-1
      uid: 6a1d4f70-2b7e-4f0c-8d33-5c9b1e0a7f02
    spec:
      action: ReleaseClaim
      claim: {namespace: shop, name: data-db-0, uid: 6300dd30-7ff7-5296-b4b6-913f76f299b9}
      lostNode: ip-10-0-0-7
      pod: db-0
      statefulSet: db
      volume:
        apiVersion: v1
        kind: PersistentVolume
        metadata: {name: pv-db-0, uid: ac8dd913-f648-5ca1-9c2c-fdd105d2167c}
        spec:
          hostPath: {path: /opt/data}
          persistentVolumeReclaimPolicy: Delete
        status: {}
    status:
      state: Cancelled
      message: The node is back.
      begunAs: 6a1d4f70-2b7e-4f0c-8d33-5c9b1e0a7f02
      cancelledBecause: The node is back.
      started: "2026-12-01T12:05:00Z"
      finished: "2026-12-01T12:05:01Z"
