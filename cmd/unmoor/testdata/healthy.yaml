# Three nodes on EC2, and three StatefulSets: db has disks, search one in a zone of one node, and queue local data.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: a1, uid: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}}
  spec: {providerID: "aws:///a/i-00"}
  status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: a2, uid: a2, labels: {kubernetes.io/hostname: a2, topology.kubernetes.io/zone: a}}
  spec: {providerID: "aws:///a/i-01"}
  status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: b1, uid: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}}
  spec: {providerID: "aws:///b/i-02"}
  status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: topolvm.io, volumeBindingMode: WaitForFirstConsumer}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}
- apiVersion: v1
  kind: Pod
  metadata: {namespace: shop, name: db-0, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]}
  spec: {nodeName: a1, containers: [{name: main}], volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]}
  status: {phase: Running}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: data-db-0}, spec: {storageClassName: disk, volumeName: pv-db}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pv-db}
  spec:
    storageClassName: disk
    accessModes: [ReadWriteOnce]
    claimRef: {namespace: shop, name: data-db-0}
    csi: {driver: ebs.csi.aws.com, volumeHandle: db}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: search}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}
- apiVersion: v1
  kind: Pod
  metadata: {namespace: shop, name: search-0, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: search, controller: true}]}
  spec: {nodeName: b1, containers: [{name: main}], volumes: [{name: data, persistentVolumeClaim: {claimName: data-search-0}}]}
  status: {phase: Running}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: data-search-0}, spec: {storageClassName: disk, volumeName: pv-search}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pv-search}
  spec:
    storageClassName: disk
    accessModes: [ReadWriteOnce]
    claimRef: {namespace: shop, name: data-search-0}
    csi: {driver: ebs.csi.aws.com, volumeHandle: search}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}]}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: queue}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}
- apiVersion: v1
  kind: Pod
  metadata: {namespace: shop, name: queue-0, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: queue, controller: true}]}
  spec: {nodeName: a2, containers: [{name: main}], volumes: [{name: data, persistentVolumeClaim: {claimName: data-queue-0}}]}
  status: {phase: Running}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: data-queue-0}, spec: {storageClassName: local, volumeName: pv-queue}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pv-queue}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    claimRef: {namespace: shop, name: data-queue-0}
    csi: {driver: topolvm.io, volumeHandle: queue}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a2]}]}]}}
