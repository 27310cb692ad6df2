# eks, aks, gke or bare-metal. It chooses scaler.mode, webhook.volumes and affinity, unless you set them. None needs cloud credentials.
platform: ""

image:
  # Where you pushed the result of `make image`.
  repository: localhost/unmoor
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
global:
  # A registry that replaces the host in every image's name.
  imageRegistry: ""

# Report what would be done, and change no claim, volume or cloud pool.
dryRun: false
# A trial: dry-run, without the webhook, and with no right to change a claim, volume, pod or node.
readOnly: false

repairs:
  # An action that is off loses its rights. Turn one off only while no VolumeRepair is open.
  # Remove a claim's selected-node annotation when that node is gone.
  stripSelectedNode: true
  # Remove a lost node from a volume's node affinity if the data is elsewhere.
  rewriteAffinity: true
  # Start a pod on a new, empty volume, only where the class or volume has unmoor.io/on-node-loss=release or recreate.
  releaseClaims: true
  # Most volumes or claims replaced, and most nodes failed over: at a time, and in an hour.
  # 0 means 5 replacements at a time, 60 claims an hour, and no other limit.
  maxConcurrent: 0
  maxPerHour: 0
  # How long a node must be lost before anything is repaired.
  nodeGoneGrace: 10s
  # How long a node must be lost before its pods start on new, empty volumes.
  releaseGrace: 5m
  # A label selector for the namespaces whose claims are repaired. Empty means all.
  namespaceSelector: ""
  # Free the pods and disks of a lost node, if its machine is off or the detach cuts it off.
  detachFromGoneNodes: true

scaler:
  # "off": repairs only. delegate: asks the cluster's own autoscaler, and needs no cloud access.
  # companion: grows pools beside another autoscaler. standalone: the pools' only autoscaler.
  # Empty is delegate on eks, aks and gke while admissionPolicies confine it, and otherwise "off".
  mode: ""
  # The image of the pods with which delegate asks for a node.
  placeholderImage: registry.k8s.io/pause:3.10
  # aws or azure. Companion and standalone need it. In the other modes, given no pools, Unmoor only
  # asks that cloud whether the machines of silent nodes are off.
  cloudProvider: ""
  # Values of --node-group-auto-discovery, such as asg:tag=k8s.io/cluster-autoscaler/enabled.
  autoDiscovery: []
  # Values of --nodes, as MIN:MAX:NAME.
  nodes: []
  # In any mode: the namespace of Cluster Autoscaler's priority and status ConfigMaps, if not kube-system. It must exist.
  clusterAutoscalerNamespace: ""
  # Report what the scaler would do, and taint no node out of service. Other repairs go on.
  dryRun: false
  # Let a standalone scaler remove unneeded nodes. Off, it loses the right to evict for that.
  scaleDown: true
  # How long a NotReady node must be unneeded before it is removed, as in 20m. Empty keeps it.
  scaleDownUnreadyTime: ""
  # Leave DaemonSet pods out of a node's utilization.
  ignoreDaemonSetsUtilization: false
  # Let a standalone scaler grow a pool that is below its minimum.
  enforceMinSize: false
  # Keys of taints that mark one node's condition, and that a new node will not have.
  statusTaints: []
  # Taint a Node out-of-service once its machine is known to be off. It works in every mode, "off" too.
  taintOutOfService: true

aws:
  region: ""
  # The IAM role for IRSA. EKS Pod Identity needs none here.
  roleArn: ""

azure:
  subscriptionId: ""
  # The resource group of the scale sets. Only the scaler needs it.
  resourceGroup: ""
  # The identity for workload identity.
  clientId: ""
  # Only if it differs from the cluster's tenant.
  tenantId: ""

webhook:
  # The controller repairs everything without the webhook, a little later.
  enabled: true
  # Off, volumes are repaired only after they are stored. Null is off on aks and gke, where Automatic and Autopilot refuse it, and otherwise on.
  volumes: null
  port: 9443
  timeoutSeconds: 3
  # Send the API server to this host instead of the pods, to run Unmoor outside the cluster.
  externalName: ""
  # For the MutatingWebhookConfiguration.
  annotations: {}

certs:
  # self, cert-manager or files.
  mode: self
  # For cert-manager: your own issuer, as KIND[.GROUP]/NAME. Empty makes a self-signed Issuer.
  issuer: ""
  # For files: your Secret with tls.crt, tls.key and, for Unmoor to keep the caBundle, ca.crt.
  secretName: ""

# The ValidatingAdmissionPolicies that confine Unmoor's account, protect VolumeRepairs and NodeOutages,
# and refuse an uninstall during a repair.
admissionPolicies:
  enabled: true

metrics:
  port: 8080
  # Needs the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
    relabelings: []
    metricRelabelings: []
  # A PrometheusRule. Needs the Prometheus Operator.
  alerts:
    enabled: false
    labels: {}
    # For every alert, to route it.
    ruleLabels: {}
    # The URL of your copy of docs/troubleshooting.md. Without one, alerts name their section and link nowhere.
    runbookUrl: ""
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
    # Sets the annotation grafana_folder. For a sidecar that reads another, use annotations.
    folder: ""
    annotations: {}

health:
  port: 8081

networkPolicy:
  enabled: false
  # NetworkPolicy peers. An empty list admits any source to that port.
  webhookFrom: []
  metricsFrom: []
  # DNS, the API server and the clouds. Port 80 is how pods reach most clouds' credential endpoints.
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        - {protocol: TCP, port: 80}
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}

# Render the Namespace too, unless it is one of Kubernetes' own. With Helm, use --create-namespace instead.
# Only one named unmoor or unmoor-* is labelled, with its Pod Security level.
createNamespace: false

crds:
  # Off, apply files/crds yourself, before each upgrade too.
  enabled: true
# For every object and pod. Selectors do not use them.
commonLabels: {}

replicas: 2
podDisruptionBudget:
  enabled: true
# A system- class comes with a ResourceQuota for it, without which GKE admits no such pod.
priorityClassName: system-cluster-critical
# Enough for the scaler with 2,000 nodes and 25,000 pods; repairs alone need half. See docs/performance.md.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
# For a control plane that cannot reach pods. The restricted Pod Security level forbids it.
hostNetwork: false
nodeSelector:
  kubernetes.io/os: linux
# They come before the chart's own, which move a replica off an unreachable node at once, and off a NotReady one after 30 s.
tolerations: []
# On eks, null prefers nodes that Karpenter does not replace.
affinity: null
# Empty keeps the replicas on different nodes, unless there are too few, and prefers different zones.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
# These two meet the restricted Pod Security level. Set a field to null to drop it, as OpenShift needs for the IDs.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
extraVolumes: []
extraVolumeMounts: []
serviceAccount:
  # Off, the chart binds its roles to your account of this name.
  create: true
  name: unmoor
  annotations: {}

# Further flags of `unmoor run`, as --name=value.
extraArgs: []
env: []
envFrom: []
