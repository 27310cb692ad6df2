apiVersion: v1
items:
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    name: agent
    namespace: kube-system
  spec:
    selector: null
    template:
      metadata: {}
      spec:
        containers:
        - name: agent
          resources:
            requests:
              memory: 100Mi
        initContainers:
        - name: setup
          resources: {}
    updateStrategy: {}
  status:
    currentNumberScheduled: 0
    desiredNumberScheduled: 0
    numberMisscheduled: 0
    numberReady: 0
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
    - lastHeartbeatTime: null
      lastTransitionTime: "2026-11-20T09:00:00Z"
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    name: pv-data
  spec:
    claimRef:
      name: data
      namespace: apps
    csi:
      driver: ebs.csi.aws.com
      volumeHandle: vol-1
    storageClassName: gp3
  status: {}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      volume.kubernetes.io/selected-node: gone
    name: data
    namespace: apps
  spec:
    resources: {}
    storageClassName: gp3
    volumeName: pv-data
  status:
    phase: Bound
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    creationTimestamp: "2026-12-01T12:00:00Z"
    deletionTimestamp: "2026-12-02T12:00:00Z"
    labels:
      app: web
    name: web
    namespace: apps
  spec:
    containers:
    - name: main
      ports:
      - containerPort: 80
        hostPort: 8080
      resources:
        requests:
          cpu: 500m
    volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-01T12:00:01Z"
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    phase: Pending
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: db
    namespace: apps
  spec:
    replicas: 2
    selector: null
    serviceName: ""
    template:
      metadata: {}
      spec:
        containers: null
    updateStrategy: {}
    volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        resources: {}
      status: {}
  status:
    availableReplicas: 0
    replicas: 0
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    name: gp3
  provisioner: ebs.csi.aws.com
kind: List
takenAt: "2026-12-01T12:03:00Z"
