apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-11-20T09:00:00Z"
    labels:
      kubernetes.io/hostname: n1
      topology.kubernetes.io/zone: eu-west-1a
    name: n1
    resourceVersion: "900"
  spec:
    providerID: aws:///eu-west-1a/i-1
  status:
    allocatable:
      cpu: "4"
      memory: 14Gi
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-01T12:03:00Z"
      lastTransitionTime: "2026-11-20T09:00:00Z"
      status: "True"
      type: Ready
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      kubectl.kubernetes.io/last-applied-configuration: '{"env":"SECRET"}'
    creationTimestamp: "2026-12-01T12:00:00Z"
    deletionTimestamp: "2026-12-02T12:00:00Z"
    labels:
      app: web
    name: web
    namespace: apps
  spec:
    containers:
    - args: [--password=SECRET]
      command: [/bin/SECRET]
      env:
      - {name: TOKEN, value: SECRET}
      image: example.com/SECRET
      livenessProbe:
        exec: {command: [SECRET]}
      name: main
      ports:
      - {containerPort: 80, hostPort: 8080}
      resources:
        requests: {cpu: 500m}
    volumes:
    - name: data
      persistentVolumeClaim: {claimName: data}
    - name: keys
      secret: {secretName: SECRET}
  status:
    conditions:
    - lastTransitionTime: "2026-12-01T12:00:01Z"
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    phase: Pending
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent, namespace: kube-system}
  spec:
    template:
      spec:
        initContainers:
        - {name: setup, command: [SECRET]}
        containers:
        - name: agent
          env:
          - {name: KEY, value: SECRET}
          resources:
            requests: {memory: 100Mi}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: apps}
  spec:
    replicas: 2
    template:
      spec:
        containers:
        - {name: db, args: [SECRET]}
    volumeClaimTemplates:
    - metadata: {name: data}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      volume.kubernetes.io/selected-node: gone
    name: data
    namespace: apps
  spec:
    storageClassName: gp3
    volumeName: pv-data
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pv-data}
  spec:
    claimRef: {name: data, namespace: apps}
    csi:
      driver: ebs.csi.aws.com
      volumeAttributes: {accessKey: SECRET}
      volumeHandle: vol-1
    mountOptions: [password=SECRET]
    storageClassName: gp3
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: gp3}
  parameters: {restuserkey: SECRET}
  provisioner: ebs.csi.aws.com
- apiVersion: v1
  data: {password: SECRET}
  kind: ConfigMap
  metadata: {name: settings, namespace: apps}
kind: List
metadata:
  resourceVersion: ""
