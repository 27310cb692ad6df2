# A node and a pod of the size that kubectl prints them at on EKS. BenchmarkLargeDump repeats them, with a number for NUMBER.
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      csi.volume.kubernetes.io/nodeid: '{"ebs.csi.aws.com":"i-0NUMBER"}'
      node.alpha.kubernetes.io/ttl: "0"
      volumes.kubernetes.io/controller-managed-attach-detach: "true"
    creationTimestamp: "2026-11-20T09:00:00Z"
    labels:
      eks.amazonaws.com/capacityType: SPOT
      eks.amazonaws.com/nodegroup: workers
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: node-NUMBER
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: m6i.4xlarge
      topology.ebs.csi.aws.com/zone: eu-west-1a
      topology.kubernetes.io/region: eu-west-1
      topology.kubernetes.io/zone: eu-west-1a
    name: node-NUMBER
    resourceVersion: vNUMBER
    uid: 5c1f0a52-7d3b-4c8e-9a61-nNUMBER
  spec:
    providerID: aws:///eu-west-1a/i-0NUMBER
  status:
    allocatable: {cpu: 15890m, ephemeral-storage: "95491281146", memory: 61623004Ki, pods: "234"}
    capacity: {cpu: "16", ephemeral-storage: 104779756Ki, memory: 64622300Ki, pods: "234"}
    conditions:
    - {type: MemoryPressure, status: "False", reason: KubeletHasSufficientMemory, message: kubelet has sufficient memory available, lastHeartbeatTime: "2026-12-01T12:03:00Z", lastTransitionTime: "2026-11-20T09:00:00Z"}
    - {type: DiskPressure, status: "False", reason: KubeletHasNoDiskPressure, message: kubelet has no disk pressure, lastHeartbeatTime: "2026-12-01T12:03:00Z", lastTransitionTime: "2026-11-20T09:00:00Z"}
    - {type: Ready, status: "True", reason: KubeletReady, message: kubelet is posting ready status, lastHeartbeatTime: "2026-12-01T12:03:00Z", lastTransitionTime: "2026-11-20T09:00:00Z"}
    images: [&image {names: ["registry.example/shop/web@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08", "registry.example/shop/web:1.42.0"], sizeBytes: 183500800},
      *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image, *image]
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {prometheus.io/port: "9090", prometheus.io/scrape: "true"}
    creationTimestamp: &time "2026-12-01T12:00:00Z"
    generateName: web-7d9f8b6c5-
    labels: {app.kubernetes.io/instance: web-NODE, app.kubernetes.io/name: web, app.kubernetes.io/version: 1.42.0, pod-template-hash: 7d9f8b6c5}
    name: web-7d9f8b6c5-NUMBER
    namespace: shop
    ownerReferences:
    - {apiVersion: apps/v1, blockOwnerDeletion: true, controller: true, kind: ReplicaSet, name: web-7d9f8b6c5, uid: 0b7c4f1a-2d36-4a59-8f10-6c2d9b3a7f45}
    resourceVersion: vNUMBER
    uid: 5c1f0a52-7d3b-4c8e-9a61-pNUMBER
  spec:
    containers:
    - &container
      name: web
      args: [--listen=:8080, --config=/etc/web/config.yaml, --log-level=info]
      env: [&variable {name: DATABASE_URL, valueFrom: {secretKeyRef: {key: url, name: database}}}, *variable, *variable, *variable, *variable, *variable]
      image: registry.example/shop/web:1.42.0
      imagePullPolicy: IfNotPresent
      livenessProbe: &probe {failureThreshold: 3, httpGet: {path: /healthz, port: 8080, scheme: HTTP}, periodSeconds: 10, successThreshold: 1, timeoutSeconds: 1}
      ports: [{containerPort: 8080, name: http, protocol: TCP}]
      readinessProbe: *probe
      resources: &resources {limits: {memory: 1Gi}, requests: &requests {cpu: 250m, memory: 512Mi}}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts: &mounts [{mountPath: /var/run/secrets/kubernetes.io/serviceaccount, name: kube-api-access, readOnly: true}]
    - {<<: *container, name: proxy}
    dnsPolicy: ClusterFirst
    nodeName: node-NODE
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    serviceAccountName: web
    terminationGracePeriodSeconds: 30
    tolerations:
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
    volumes:
    - {name: scratch, emptyDir: {}}
    - name: kube-api-access
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken: {expirationSeconds: 3607, path: token}
        - configMap: {items: [{key: ca.crt, path: ca.crt}], name: kube-root-ca.crt}
        - downwardAPI: {items: [{fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}, path: namespace}]}
  status:
    conditions:
    - &condition {lastProbeTime: null, lastTransitionTime: *time, status: "True", type: PodReadyToStartContainers}
    - {<<: *condition, type: Initialized}
    - {<<: *condition, type: Ready}
    - {<<: *condition, type: ContainersReady}
    - {<<: *condition, type: PodScheduled}
    containerStatuses:
    - &status
      name: web
      allocatedResources: *requests
      containerID: containerd://2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266NUMBER
      image: registry.example/shop/web:1.42.0
      imageID: registry.example/shop/web@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
      ready: true
      resources: *resources
      restartCount: 0
      started: true
      state: {running: {startedAt: *time}}
      volumeMounts: *mounts
    - {<<: *status, name: proxy}
    hostIP: 10.0.12.34
    phase: Running
    podIP: 10.0.56.78
    qosClass: Burstable
    startTime: *time
