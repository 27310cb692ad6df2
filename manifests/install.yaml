# Generated from manifests/chart by `make manifests`. Do not edit.
---
# Source: unmoor/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
    pod-security.kubernetes.io/enforce: restricted
---
# Source: unmoor/templates/resourcequota.yaml
apiVersion: v1
kind: ResourceQuota
metadata:
  name: unmoor
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-cluster-critical"]}
---
# Source: unmoor/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: unmoor
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: unmoor
---
# Source: unmoor/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "unmoor"
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
---
# Source: unmoor/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    controller-gen.kubebuilder.io/version: v0.22.0
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: 0.3.0
  name: nodeoutages.unmoor.io
spec:
  group: unmoor.io
  names:
    kind: NodeOutage
    listKind: NodeOutageList
    plural: nodeoutages
    singular: nodeoutage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.podsDown
      name: Pods down
      type: string
    - jsonPath: .status.downtime
      name: Downtime
      type: string
    - jsonPath: .status.began
      name: Began
      type: date
    - jsonPath: .status.ended
      name: Ended
      type: date
    - jsonPath: .status.evidence
      name: Evidence
      type: string
    - jsonPath: .status.explanation
      name: Explanation
      priority: 1
      type: string
    - jsonPath: .spec.providerID
      name: Machine
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeOutage records one loss of a node: what is known of its machine, and what was done about it.
          Unmoor's waits run from its times, so deleting it starts them again.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeOutageSpec is the node as it was last seen, and whether
              someone has confirmed that it is off.
            properties:
              addresses:
                description: Addresses show which shares the node itself served.
                items:
                  type: string
                type: array
              labels:
                additionalProperties:
                  type: string
                type: object
              machineIsOff:
                description: MachineIsOff is set by `unmoor fix node/NAME --machine-is-off`.
                  A heartbeat of the kubelet removes it.
                properties:
                  by:
                    type: string
                  time:
                    format: date-time
                    type: string
                type: object
              node:
                description: Node is its name or, if Unmoor never saw it, the value
                  by which a volume's node affinity names it.
                type: string
              nodeUID:
                description: |-
                  UID is a type that holds unique ID values, including UUIDs.  Because we
                  don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                  intent and helps make sure that UIDs and names do not get conflated.
                type: string
              providerID:
                type: string
            required:
            - node
            type: object
          status:
            description: NodeOutageStatus holds the evidence and the course of an
              outage. Its times are by Unmoor's clock, but for LastHeartbeat.
            properties:
              actions:
                items:
                  description: OutageAction is something that Unmoor did.
                  properties:
                    action:
                      type: string
                    claim:
                      description: Claim is NAMESPACE/NAME. It is empty for an action
                        on a node or a pod.
                      type: string
                    object:
                      type: string
                    requested:
                      description: Requested is set if a person asked for it in this
                        outage.
                      type: boolean
                    time:
                      format: date-time
                      type: string
                    volume:
                      description: Volume is the one that the claim had, if that was
                        replaced or given up.
                      type: string
                  required:
                  - action
                  - object
                  - time
                  type: object
                type: array
              admitted:
                description: Admitted is when its failover got a place under a limit
                  that the user has set.
                format: date-time
                type: string
              began:
                format: date-time
                type: string
              changes:
                items:
                  description: OutageChange is a change of the state or of its evidence.
                  properties:
                    evidence:
                      type: string
                    state:
                      description: NodeState is what is known of a node's machine.
                      type: string
                    time:
                      format: date-time
                      type: string
                  required:
                  - evidence
                  - state
                  - time
                  type: object
                type: array
              deleted:
                description: Deleted is when the Node was first missed.
                format: date-time
                type: string
              deletedByCloud:
                description: DeletedByCloud is set if the cloud's controller has said
                  that it deleted this very Node.
                type: boolean
              downtime:
                description: Downtime is the longest among the pods that have.
                type: string
              earlier:
                description: Earlier are the last few losses of a node of this name
                  that stopped a pod or led to an action, oldest first.
                items:
                  description: OutageCourse is what a timeline shows of one loss.
                    Its fields are those of the status.
                  properties:
                    actions:
                      items:
                        description: OutageAction is something that Unmoor did.
                        properties:
                          action:
                            type: string
                          claim:
                            description: Claim is NAMESPACE/NAME. It is empty for
                              an action on a node or a pod.
                            type: string
                          object:
                            type: string
                          requested:
                            description: Requested is set if a person asked for it
                              in this outage.
                            type: boolean
                          time:
                            format: date-time
                            type: string
                          volume:
                            description: Volume is the one that the claim had, if
                              that was replaced or given up.
                            type: string
                        required:
                        - action
                        - object
                        - time
                        type: object
                      type: array
                    began:
                      format: date-time
                      type: string
                    changes:
                      items:
                        description: OutageChange is a change of the state or of its
                          evidence.
                        properties:
                          evidence:
                            type: string
                          state:
                            description: NodeState is what is known of a node's machine.
                            type: string
                          time:
                            format: date-time
                            type: string
                        required:
                        - evidence
                        - state
                        - time
                        type: object
                      type: array
                    deleted:
                      format: date-time
                      type: string
                    ended:
                      format: date-time
                      type: string
                    lastHeartbeat:
                      format: date-time
                      type: string
                    pods:
                      items:
                        description: OutagePod is a pod with a claim that the outage
                          has stopped.
                        properties:
                          claims:
                            items:
                              type: string
                            type: array
                          inlineVolumes:
                            description: InlineVolumes names the remote storage that
                              it may write to without a claim.
                            items:
                              type: string
                            type: array
                          name:
                            type: string
                          namespace:
                            type: string
                          owner:
                            description: Owner is KIND/NAME.
                            type: string
                          ranAgain:
                            description: RanAgain is when it, or its successor, was
                              first seen Ready on a live node.
                            format: date-time
                            type: string
                          stopped:
                            description: Stopped is when its node was lost or, for
                              a pod that never had one, when it was created.
                            format: date-time
                            type: string
                        required:
                        - claims
                        - name
                        - namespace
                        type: object
                      type: array
                    waits:
                      items:
                        description: OutageWait is a time in which claims waited for
                          one reason.
                        properties:
                          action:
                            description: Action is empty if Unmoor had none that it
                              could take.
                            type: string
                          began:
                            format: date-time
                            type: string
                          claims:
                            description: Claims are the first few, each as NAMESPACE/NAME.
                              Message is about the very first.
                            items:
                              type: string
                            type: array
                          ended:
                            format: date-time
                            type: string
                          message:
                            type: string
                          reason:
                            type: string
                        required:
                        - began
                        - reason
                        type: object
                      type: array
                  type: object
                type: array
              ended:
                description: Ended is when the Node was back, or nothing was tied
                  to it any more.
                format: date-time
                type: string
              evidence:
                description: Evidence is the reason for the state, in words.
                type: string
              explanation:
                description: Explanation says why it does not count.
                type: string
              holds:
                items:
                  description: |-
                    OutageHold is an action that waited because too many nodes or replicas were lost. Its grace starts again when
                    that ends, since nodes return one by one.
                  properties:
                    lifted:
                      format: date-time
                      type: string
                    object:
                      description: Object is KIND/NAME or KIND/NAMESPACE/NAME.
                      type: string
                    reason:
                      type: string
                  required:
                  - object
                  - reason
                  type: object
                type: array
              lastHeartbeat:
                description: LastHeartbeat is the renewTime of the kubelet's Lease
                  once it was no longer heard. Any other is a sign of life.
                format: date-time
                type: string
              machine:
                description: Machine is the cloud's latest answer.
                type: string
              offSince:
                format: date-time
                type: string
              pods:
                items:
                  description: OutagePod is a pod with a claim that the outage has
                    stopped.
                  properties:
                    claims:
                      items:
                        type: string
                      type: array
                    inlineVolumes:
                      description: InlineVolumes names the remote storage that it
                        may write to without a claim.
                      items:
                        type: string
                      type: array
                    name:
                      type: string
                    namespace:
                      type: string
                    owner:
                      description: Owner is KIND/NAME.
                      type: string
                    ranAgain:
                      description: RanAgain is when it, or its successor, was first
                        seen Ready on a live node.
                      format: date-time
                      type: string
                    stopped:
                      description: Stopped is when its node was lost or, for a pod
                        that never had one, when it was created.
                      format: date-time
                      type: string
                  required:
                  - claims
                  - name
                  - namespace
                  type: object
                type: array
              podsDown:
                description: PodsDown is how many of the pods have not run again,
                  out of all.
                type: string
              probed:
                description: Probed is since when the deleted Node has had a Lease
                  that a live kubelet would renew.
                format: date-time
                type: string
              replacedBy:
                description: ReplacedBy names the newer Node that is that explanation.
                type: string
              silentSince:
                description: SilentSince is set once the kubelet has been silent for
                  its Lease's duration while most others were heard.
                format: date-time
                type: string
              state:
                description: State is Alive, Unreachable (its kubelet is silent),
                  Gone (its Node was deleted, and the machine may still run) or Off.
                type: string
              stoppedClaims:
                description: 'StoppedClaims have no writer on the node: its kubelet
                  reported their pods'' containers as terminated. Each is NAMESPACE/NAME.'
                items:
                  type: string
                type: array
              taints:
                description: Taints are those on the Node that say that its machine
                  is off.
                items:
                  description: SeenTaint proves nothing once the kubelet has outlived
                    it.
                  properties:
                    key:
                      type: string
                    outlived:
                      type: boolean
                    seen:
                      format: date-time
                      type: string
                  required:
                  - key
                  - seen
                  type: object
                type: array
              waits:
                items:
                  description: OutageWait is a time in which claims waited for one
                    reason.
                  properties:
                    action:
                      description: Action is empty if Unmoor had none that it could
                        take.
                      type: string
                    began:
                      format: date-time
                      type: string
                    claims:
                      description: Claims are the first few, each as NAMESPACE/NAME.
                        Message is about the very first.
                      items:
                        type: string
                      type: array
                    ended:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                  required:
                  - began
                  - reason
                  type: object
                type: array
              witnessed:
                description: Witnessed is set if Unmoor saw the Node, or found a disk
                  or local data on it. Only such a loss can count towards MostNodesGone.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
---
# Source: unmoor/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    controller-gen.kubebuilder.io/version: v0.22.0
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: 0.3.0
  name: scalingpools.unmoor.io
spec:
  group: unmoor.io
  names:
    kind: ScalingPool
    listKind: ScalingPoolList
    plural: scalingpools
    singular: scalingpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.provider
      name: Provider
      type: string
    - jsonPath: .status.min
      name: Min
      type: integer
    - jsonPath: .status.desired
      name: Desired
      type: integer
    - jsonPath: .status.max
      name: Max
      type: integer
    - jsonPath: .status.backoff.reason
      name: Backoff
      type: string
    - jsonPath: .status.skipped
      name: Skipped
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ScalingPool is the scaler's record of one Auto Scaling group
          or scale set.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          status:
            description: ScalingPoolStatus is the pool as the scaler last saw it.
            properties:
              aimsAtZones:
                description: AimsAtZones is set if the cloud can be asked for machines
                  in a given zone.
                type: boolean
              backoff:
                description: Backoff is set after the pool failed to deliver a machine.
                properties:
                  failures:
                    format: int32
                    type: integer
                  message:
                    type: string
                  reason:
                    description: Reason is NoCapacity, Quota, TimedOut, MachineFailed
                      or CloudError.
                    type: string
                  until:
                    format: date-time
                    type: string
                required:
                - failures
                - reason
                - until
                type: object
              cloudName:
                description: CloudName is the pool's name in the cloud, where that
                  is not a valid object name.
                type: string
              desired:
                format: int32
                type: integer
              instances:
                description: Instances are the machines that the cloud lists.
                items:
                  description: Instance is one machine of a pool.
                  properties:
                    firstSeen:
                      description: FirstSeen starts the wait for the machine's Node.
                      format: date-time
                      type: string
                    hostname:
                      description: Hostname is that Node's kubernetes.io/hostname
                        label.
                      type: string
                    id:
                      description: 'ID is never reused: the EC2 instance ID, or Azure''s
                        VMID.'
                      type: string
                    nodeName:
                      description: NodeName is the Node that the machine registered.
                        It stays when that Node is deleted.
                      type: string
                    ordered:
                      description: |-
                        Ordered is set if the machine came in answer to an order of Unmoor's. Any other may have had a Node
                        that Unmoor never saw.
                      type: boolean
                    providerID:
                      description: ProviderID matches a Node's spec.providerID, ignoring
                        letter case.
                      type: string
                    state:
                      description: State is Starting, Running, Terminating or Failed.
                      type: string
                    zone:
                      type: string
                  required:
                  - providerID
                  - state
                  type: object
                type: array
              max:
                format: int32
                type: integer
              min:
                format: int32
                type: integer
              orders:
                description: Orders are requests for capacity that no listed instance
                  answers yet.
                items:
                  description: Order is capacity that was asked of the cloud and has
                    no machine yet.
                  properties:
                    count:
                      format: int32
                      type: integer
                    foreign:
                      description: Foreign is set for capacity that someone else asked
                        for.
                      type: boolean
                    time:
                      format: date-time
                      type: string
                    zone:
                      description: Zone is where the machines are wanted. It is empty
                        if any zone will do.
                      type: string
                  required:
                  - count
                  - time
                  type: object
                type: array
              provider:
                description: Provider is "aws" or "azure".
                type: string
              provisionSeconds:
                description: ProvisionSeconds is how long a new machine has to register
                  its Node.
                format: int32
                type: integer
              rebalances:
                description: Rebalances is set if the cloud evens out uneven zones
                  by terminating machines of its own choice.
                type: boolean
              removals:
                description: Removals are recorded before each call, so that no machine
                  is terminated twice.
                items:
                  description: Removal is the latest attempt to terminate one machine.
                  properties:
                    attempts:
                      format: int32
                      type: integer
                    id:
                      description: ID is the machine's Instance.ID.
                      type: string
                    message:
                      description: Message says why the attempt had no effect.
                      type: string
                    outcome:
                      description: Outcome is Accepted, NoEffect or Unknown. Only
                        NoEffect is tried again.
                      type: string
                    providerID:
                      type: string
                    reason:
                      description: Reason is Unneeded, Unready, Unregistered or Failed.
                      type: string
                    time:
                      format: date-time
                      type: string
                  required:
                  - attempts
                  - id
                  - outcome
                  - providerID
                  - reason
                  - time
                  type: object
                type: array
              resize:
                description: Resize is the size last asked for. It is recorded before
                  the call, and kept until the cloud shows it.
                properties:
                  size:
                    format: int32
                    type: integer
                  time:
                    format: date-time
                    type: string
                required:
                - size
                - time
                type: object
              revision:
                description: Revision identifies the launch template or model that
                  the template describes.
                type: string
              skipped:
                description: Skipped says why Unmoor leaves this pool alone.
                type: string
              startedAt:
                description: StartedAt is when the scaler that writes this status
                  took the pool over.
                format: date-time
                type: string
              stoppedAt:
                description: |-
                  StoppedAt is set by a scaler that shuts down, and cleared by the next. Nothing keeps the rest of
                  the status current while it is set.
                format: date-time
                type: string
              template:
                description: NodeTemplate describes a new member, less the labels
                  that depend on its name and zone.
                properties:
                  allocatable:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: ResourceList is a set of (resource name, quantity)
                      pairs.
                    type: object
                  attachLimits:
                    additionalProperties:
                      format: int32
                      type: integer
                    description: AttachLimits is how many volumes a member can attach,
                      by CSI driver.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                  localStorage:
                    description: LocalStorage is what the pool's tags say that a member
                      brings. Without it, plans go by the members.
                    items:
                      description: 'LocalStorage is a member''s disks for one StorageClass:
                        static volumes or, if the class has a provisioner, capacity.'
                      properties:
                        class:
                          type: string
                        count:
                          format: int32
                          type: integer
                        size:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Size is that of each disk.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      required:
                      - class
                      - count
                      - size
                      type: object
                    type: array
                  taints:
                    items:
                      description: |-
                        The node this Taint is attached to has the "effect" on
                        any pod that does not tolerate the Taint.
                      properties:
                        effect:
                          description: |-
                            Required. The effect of the taint on pods
                            that do not tolerate the taint.
                            Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: Required. The taint key to be applied to a
                            node.
                          type: string
                        timeAdded:
                          description: TimeAdded represents the time at which the
                            taint was added.
                          format: date-time
                          type: string
                        value:
                          description: The taint value corresponding to the taint
                            key.
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    type: array
                type: object
              templateSource:
                description: TemplateSource says whether the template was worked out
                  from the cloud or learned from members.
                type: string
              unfilled:
                description: Unfilled is the part of Desired that has no machine and
                  is no longer expected to get one.
                format: int32
                type: integer
              zones:
                description: Zones are the values of topology.kubernetes.io/zone that
                  members get. A non-zonal pool has none.
                items:
                  type: string
                type: array
            required:
            - desired
            - max
            - min
            - provider
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: unmoor/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    controller-gen.kubebuilder.io/version: v0.22.0
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: 0.3.0
  name: volumerepairs.unmoor.io
spec:
  group: unmoor.io
  names:
    kind: VolumeRepair
    listKind: VolumeRepairList
    plural: volumerepairs
    singular: volumerepair
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claim.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.claim.name
      name: Claim
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.lostNode
      name: Node or zone
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: VolumeRepair records one replacement of a volume or claim, so
          that it can be finished after a crash.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: VolumeRepairSpec is what is to be done, and to what.
            properties:
              action:
                description: Action is RewriteAffinity, which keeps the data, or ReleaseClaim
                  or RecreateClaim, which give the pod a new, empty volume.
                enum:
                - RewriteAffinity
                - ReleaseClaim
                - RecreateClaim
                type: string
              claim:
                description: ClaimReference names one claim, and no later claim of
                  the same name.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                - namespace
                - uid
                type: object
              diskMissing:
                description: DiskMissing is set if the node is up but its disk is
                  gone. Unmoor then does not put the old volume back by itself.
                type: boolean
              instanceClaims:
                description: InstanceClaims is set if the owner makes a new pod, under
                  another name, once these claims and the pod are gone.
                items:
                  type: string
                type: array
              lostNode:
                description: |-
                  LostNode names the lost node to which the volume was tied, or the zone if that was declared lost. It is empty
                  if the repair only replaces a retired zone label.
                type: string
              newClaim:
                description: NewClaim is the claim that RecreateClaim creates.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              nodeAffinity:
                description: NodeAffinity is what RewriteAffinity leaves. It is absent
                  if nothing is left.
                properties:
                  required:
                    description: required specifies hard node constraints that must
                      be met.
                    properties:
                      nodeSelectorTerms:
                        description: Required. A list of node selector terms. The
                          terms are ORed.
                        items:
                          description: |-
                            A null or empty node selector term matches no objects. The requirements of
                            them are ANDed.
                            The TopologySelectorTerm type implements a subset of the NodeSelectorTerm.
                          properties:
                            matchExpressions:
                              description: A list of node selector requirements by
                                node's labels.
                              items:
                                description: |-
                                  A node selector requirement is a selector that contains values, a key, and an operator
                                  that relates the key and values.
                                properties:
                                  key:
                                    description: The label key that the selector applies
                                      to.
                                    type: string
                                  operator:
                                    description: |-
                                      Represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                    type: string
                                  values:
                                    description: |-
                                      An array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. If the operator is Gt or Lt, the values
                                      array must have a single element, which will be interpreted as an integer.
                                      This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchFields:
                              description: A list of node selector requirements by
                                node's fields.
                              items:
                                description: |-
                                  A node selector requirement is a selector that contains values, a key, and an operator
                                  that relates the key and values.
                                properties:
                                  key:
                                    description: The label key that the selector applies
                                      to.
                                    type: string
                                  operator:
                                    description: |-
                                      Represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                    type: string
                                  values:
                                    description: |-
                                      An array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. If the operator is Gt or Lt, the values
                                      array must have a single element, which will be interpreted as an integer.
                                      This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - nodeSelectorTerms
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
              owner:
                description: Owner is that pod's owner, if that is an operator's.
                  An ephemeral volume has neither.
                properties:
                  group:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - group
                - kind
                - name
                type: object
              pod:
                description: Pod is the pod that gets a new claim after ReleaseClaim.
                type: string
              statefulSet:
                description: StatefulSet is that pod's owner, if that is Kubernetes's
                  own StatefulSet.
                type: string
              volume:
                description: |-
                  Volume is the PersistentVolume as it was before the repair. If it went with the Node that owned it and was
                  made again, it has the copy's UID and owners.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - action
            - claim
            - volume
            type: object
          status:
            description: VolumeRepairStatus holds what the claim and the volume cannot
              tell about a repair.
            properties:
              begunAs:
                description: BegunAs is this object's UID, written before the first
                  change. A copy from a backup has another.
                type: string
              cancelledBecause:
                description: CancelledBecause is set before a repair is undone. From
                  then on nothing is deleted.
                type: string
              claimWithdrawn:
                description: |-
                  ClaimWithdrawn is set just before Unmoor deletes a new claim that was never bound, since the
                  kept volume could not be put back under it after all.
                type: boolean
              committed:
                description: |-
                  Committed is set just before Unmoor deletes the volume or the claim, to tell its delete from
                  anyone else's. A replacement clears it once the volume is back.
                type: boolean
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              finished:
                format: date-time
                type: string
              message:
                description: Message says what is being done, or what is in the way.
                type: string
              reason:
                description: Reason is what the repair waits for.
                type: string
              started:
                format: date-time
                type: string
              state:
                description: |-
                  State is Pending (nothing changed yet), Running, Stuck (see reason and message), Succeeded, Cancelled (undone)
                  or Abandoned (left as found).
                type: string
              waitingSince:
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
---
# Source: unmoor/templates/rbac-explain.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-explain
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [""], resources: [nodes, namespaces, pods, persistentvolumes, persistentvolumeclaims, services, events], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-priority-expander, cluster-autoscaler-status], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, statefulsets], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [unmoor], verbs: [list]}
  - {apiGroups: [unmoor.io], resources: [nodeoutages, volumerepairs, scalingpools], verbs: [list]}
---
# Source: unmoor/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, pods, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [statefulsets]
    verbs: [list, watch]
  - apiGroups: ["storage.k8s.io"]
    resources: [storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: ["storage.k8s.io"]
    resources: [csinodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [patch]
  - apiGroups: ["unmoor.io"]
    resources: [volumerepairs]
    verbs: [get, list, watch, update, delete]
  - apiGroups: ["unmoor.io"]
    resources: [volumerepairs]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, patch]
  - apiGroups: ["storage.k8s.io"]
    resources: [storageclasses]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [create]
  - apiGroups: ["apps"]
    resources: [statefulsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: ["unmoor.io"]
    resources: [nodeoutages]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: ["storage.k8s.io"]
    resources: [volumeattachments]
    verbs: [delete]
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [unmoor]
    verbs: [get]
  - apiGroups: ["admissionregistration.k8s.io"]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [unmoor]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
# Source: unmoor/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: unmoor
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: unmoor}
subjects:
  - {kind: ServiceAccount, name: "unmoor", namespace: "unmoor-system"}
---
# Source: unmoor/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: unmoor
  namespace: "kube-node-lease"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
---
# Source: unmoor/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: unmoor
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [create]
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    resourceNames: [unmoor]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [unmoor-webhook-tls]
    verbs: [get, create, update, patch]
---
# Source: unmoor/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: unmoor
  namespace: "kube-node-lease"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: unmoor}
subjects:
  - {kind: ServiceAccount, name: "unmoor", namespace: "unmoor-system"}
---
# Source: unmoor/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: unmoor
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: unmoor}
subjects:
  - {kind: ServiceAccount, name: "unmoor", namespace: "unmoor-system"}
---
# Source: unmoor/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: unmoor-webhook
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    app.kubernetes.io/name: unmoor
  ports:
    - {name: webhook, port: 9443, targetPort: webhook, protocol: TCP}
---
# Source: unmoor/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unmoor
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: unmoor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: unmoor
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: "unmoor"
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: unmoor
          image: "localhost/unmoor:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --namespace=unmoor-system
            - --node-gone-grace=10s
            - --release-grace=5m
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            - --webhook-bind-address=:9443
            - --certs=self
          ports:
            - {name: metrics, containerPort: 8080, protocol: TCP}
            - {name: health, containerPort: 8081, protocol: TCP}
            - {name: webhook, containerPort: 9443, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: unmoor
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: unmoor
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      nodeSelector:
        kubernetes.io/os: linux
---
# Source: unmoor/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: unmoor
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
  annotations:
    # Keeps AKS from editing namespaceSelector.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: claims.unmoor.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
    clientConfig:
      service: {name: unmoor-webhook, namespace: "unmoor-system", port: 9443, path: /mutate-claim}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE, UPDATE], scope: Namespaced}
    matchConditions:
      - name: has-selected-node
        expression: object.metadata.?annotations[?'volume.kubernetes.io/selected-node'].hasValue()
      # An update that sets the annotation is the scheduler's.
      - name: not-being-scheduled
        expression: >-
          request.operation == 'CREATE' ||
          oldObject.metadata.?annotations[?'volume.kubernetes.io/selected-node'] ==
          object.metadata.?annotations[?'volume.kubernetes.io/selected-node']
      - name: not-unmoors-own-write
        expression: request.dryRun || request.userInfo.username != 'system:serviceaccount:unmoor-system:unmoor'
  - name: volumes.unmoor.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
    clientConfig:
      service: {name: unmoor-webhook, namespace: "unmoor-system", port: 9443, path: /mutate-volume}
    rules:
      # Never UPDATE: affinity is immutable, so a patch would fail the update.
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE], scope: Cluster}
    matchConditions:
      - name: needs-more-than-a-current-zone-key
        expression: >-
          object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([]).exists(term,
          term.?matchExpressions.orValue([]).exists(requirement,
          requirement.key.startsWith('failure-domain.beta.') ||
          !(requirement.key.endsWith('/zone') || requirement.key.endsWith('/region'))))
      - name: not-unmoors-own-write
        expression: request.dryRun || request.userInfo.username != 'system:serviceaccount:unmoor-system:unmoor'
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-deletes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, persistentvolumes, persistentvolumeclaims], operations: [DELETE]}
      - {apiGroups: [storage.k8s.io], apiVersions: [v1], resources: [volumeattachments], operations: [DELETE]}
  variables:
    - name: old
      expression: dyn(oldObject)
    - name: isPlaceholder
      expression: request.namespace == 'unmoor-system' && 'unmoor.io/placeholder' in variables.old.metadata.?labels.orValue({})
    - name: mountsClaim
      expression: variables.old.spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim) || has(volume.ephemeral))
    - name: runsAttacher
      expression: >-
        variables.old.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind in ['ReplicaSet', 'StatefulSet'])
        && variables.old.spec.containers.exists(container, container.image.matches('(csi|external)-attacher'))
  validations:
    - expression: >-
        request.kind.kind != 'Pod' || variables.isPlaceholder
        || has(variables.old.spec.nodeName) && (variables.mountsClaim || variables.runsAttacher)
      message: Unmoor's account may delete only placeholders, and pods on a node that mount a claim or run a CSI attacher
      reason: Forbidden
    - expression: >-
        request.kind.kind != 'PersistentVolume' || variables.old.spec.persistentVolumeReclaimPolicy == 'Retain'
        && 'unmoor.io/retained-by' in variables.old.metadata.?annotations.orValue({})
      message: Unmoor's account may delete only a volume that a repair has set to Retain
      reason: Forbidden
    - expression: request.kind.kind != 'PersistentVolumeClaim' || has(variables.old.spec.volumeName)
      message: Unmoor's account may delete only a claim that names a volume
      reason: Forbidden
    - expression: request.kind.kind != 'VolumeAttachment' || has(variables.old.spec.source.persistentVolumeName)
      message: Unmoor's account may delete only the attachment of a PersistentVolume
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-evictions
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  validations:
    # An eviction does not show its pod.
    - expression: dyn(object).?deleteOptions.?preconditions.?uid.hasValue() && !has(dyn(object).deleteOptions.gracePeriodSeconds)
      message: Unmoor's account may evict a pod only by its UID, and with its own grace period
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-node-changes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  variables:
    - name: changedAnnotations
      expression: >-
        dyn(object).metadata.?annotations.orValue({}).filter(key, !(key in dyn(oldObject).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[key] != dyn(oldObject).metadata.?annotations.orValue({})[key])
        + dyn(oldObject).metadata.?annotations.orValue({}).filter(key, !(key in dyn(object).metadata.?annotations.orValue({})))
    - name: changedLabels
      expression: >-
        dyn(object).metadata.?labels.orValue({}).filter(key, !(key in dyn(oldObject).metadata.?labels.orValue({})) || dyn(object).metadata.?labels.orValue({})[key] != dyn(oldObject).metadata.?labels.orValue({})[key])
        + dyn(oldObject).metadata.?labels.orValue({}).filter(key, !(key in dyn(object).metadata.?labels.orValue({})))
    - name: changedSpec
      expression: >-
        dyn(object).?spec.orValue({}).filter(key, !(key in dyn(oldObject).?spec.orValue({})) || dyn(object).?spec.orValue({})[key] != dyn(oldObject).?spec.orValue({})[key])
        + dyn(oldObject).?spec.orValue({}).filter(key, !(key in dyn(object).?spec.orValue({})))
    - name: changedFinalizers
      expression: >-
        object.metadata.?finalizers.orValue([]).filter(entry, !(entry in oldObject.metadata.?finalizers.orValue([])))
        + oldObject.metadata.?finalizers.orValue([]).filter(entry, !(entry in object.metadata.?finalizers.orValue([])))
    - name: changedOwners
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(entry, !(entry in oldObject.metadata.?ownerReferences.orValue([])))
        + oldObject.metadata.?ownerReferences.orValue([]).filter(entry, !(entry in object.metadata.?ownerReferences.orValue([])))
    - name: addedTaints
      expression: object.spec.?taints.orValue([]).filter(taint, !(taint in oldObject.spec.?taints.orValue([])))
    - name: liftedTaints
      expression: oldObject.spec.?taints.orValue([]).filter(taint, !(taint in object.spec.?taints.orValue([])))
    - name: ready
      expression: oldObject.status.?conditions.orValue([]).exists(condition, condition.type == 'Ready' && condition.status == 'True')
  validations:
    - expression: >-
        size(variables.changedLabels) + size(variables.changedAnnotations) + size(variables.changedFinalizers) + size(variables.changedOwners) == 0
        && variables.changedSpec.all(field, field == 'taints')
        && (variables.addedTaints + variables.liftedTaints).all(taint, taint.?value.orValue('') == 'unmoor')
      message: Unmoor's account may change nothing of a Node but the taints with the value unmoor
      reason: Forbidden
    - expression: >-
        variables.addedTaints.all(taint, taint.key == 'node.kubernetes.io/out-of-service' && !variables.ready)
      message: Unmoor's account may add only the out-of-service taint to a Node that is not Ready, and a standalone scaler's own
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-new-leases
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE]}
  validations:
    - expression: >-
        request.namespace != 'kube-node-lease' ? object.metadata.name == 'unmoor' :
        !has(object.spec.renewTime) && !has(object.metadata.finalizers)
        && object.metadata.?ownerReferences.orValue([]).map(owner, owner.kind + '/' + owner.name) == ['NodeOutage/' + object.metadata.name]
      message: Unmoor's account may create only its own Lease, and a kubelet's that has no renewTime and belongs to that node's NodeOutage
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-lease-changes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: kube-node-lease}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [UPDATE]}
  variables:
    - name: changedAnnotations
      expression: >-
        dyn(object).metadata.?annotations.orValue({}).filter(key, !(key in dyn(oldObject).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[key] != dyn(oldObject).metadata.?annotations.orValue({})[key])
        + dyn(oldObject).metadata.?annotations.orValue({}).filter(key, !(key in dyn(object).metadata.?annotations.orValue({})))
    - name: changedLabels
      expression: >-
        dyn(object).metadata.?labels.orValue({}).filter(key, !(key in dyn(oldObject).metadata.?labels.orValue({})) || dyn(object).metadata.?labels.orValue({})[key] != dyn(oldObject).metadata.?labels.orValue({})[key])
        + dyn(oldObject).metadata.?labels.orValue({}).filter(key, !(key in dyn(object).metadata.?labels.orValue({})))
    - name: changedSpec
      expression: >-
        dyn(object).?spec.orValue({}).filter(key, !(key in dyn(oldObject).?spec.orValue({})) || dyn(object).?spec.orValue({})[key] != dyn(oldObject).?spec.orValue({})[key])
        + dyn(oldObject).?spec.orValue({}).filter(key, !(key in dyn(object).?spec.orValue({})))
    - name: changedFinalizers
      expression: >-
        object.metadata.?finalizers.orValue([]).filter(entry, !(entry in oldObject.metadata.?finalizers.orValue([])))
        + oldObject.metadata.?finalizers.orValue([]).filter(entry, !(entry in object.metadata.?finalizers.orValue([])))
    - name: changedOwners
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(entry, !(entry in oldObject.metadata.?ownerReferences.orValue([])))
        + oldObject.metadata.?ownerReferences.orValue([]).filter(entry, !(entry in object.metadata.?ownerReferences.orValue([])))
  validations:
    # A renewal would pass a dead node off as alive.
    - expression: >-
        size(variables.changedLabels) + size(variables.changedAnnotations) + size(variables.changedFinalizers) + size(variables.changedSpec) == 0
        && oldObject.metadata.?ownerReferences.orValue([]).all(owner, owner.kind == 'NodeOutage')
        && size(object.metadata.?ownerReferences.orValue([])) == 1
        && object.metadata.ownerReferences.all(owner, owner.kind in ['Node', 'NodeOutage'] && owner.name == object.metadata.name)
      message: Unmoor's account may only give a kubelet's Lease that no Node owns to its Node or its NodeOutage
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-new-claims
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE]}
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
  validations:
    # The webhook's probe is a dry run that names a node.
    - expression: >-
        !has(object.spec.volumeName) && !has(object.spec.dataSource) && !has(object.spec.dataSourceRef)
        && (!('volume.kubernetes.io/selected-node' in variables.annotations) || request.dryRun && 'unmoor.io/probe' in variables.annotations)
      message: Unmoor's account may create only an empty claim, which names no volume, data source or node
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-claim-changes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [UPDATE]}
  variables:
    - name: changedAnnotations
      expression: >-
        dyn(object).metadata.?annotations.orValue({}).filter(key, !(key in dyn(oldObject).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[key] != dyn(oldObject).metadata.?annotations.orValue({})[key])
        + dyn(oldObject).metadata.?annotations.orValue({}).filter(key, !(key in dyn(object).metadata.?annotations.orValue({})))
    - name: changedLabels
      expression: >-
        dyn(object).metadata.?labels.orValue({}).filter(key, !(key in dyn(oldObject).metadata.?labels.orValue({})) || dyn(object).metadata.?labels.orValue({})[key] != dyn(oldObject).metadata.?labels.orValue({})[key])
        + dyn(oldObject).metadata.?labels.orValue({}).filter(key, !(key in dyn(object).metadata.?labels.orValue({})))
    - name: changedSpec
      expression: >-
        dyn(object).?spec.orValue({}).filter(key, !(key in dyn(oldObject).?spec.orValue({})) || dyn(object).?spec.orValue({})[key] != dyn(oldObject).?spec.orValue({})[key])
        + dyn(oldObject).?spec.orValue({}).filter(key, !(key in dyn(object).?spec.orValue({})))
    - name: changedFinalizers
      expression: >-
        object.metadata.?finalizers.orValue([]).filter(entry, !(entry in oldObject.metadata.?finalizers.orValue([])))
        + oldObject.metadata.?finalizers.orValue([]).filter(entry, !(entry in object.metadata.?finalizers.orValue([])))
    - name: changedOwners
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(entry, !(entry in oldObject.metadata.?ownerReferences.orValue([])))
        + oldObject.metadata.?ownerReferences.orValue([]).filter(entry, !(entry in object.metadata.?ownerReferences.orValue([])))
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        variables.changedAnnotations.all(key,
        key.startsWith('unmoor.io/') && !(key in ['unmoor.io/on-node-loss', 'unmoor.io/failover-after'])
        || key == 'volume.kubernetes.io/selected-node' && !(key in variables.annotations))
        && variables.changedFinalizers.all(name, name == 'unmoor.io/repair')
        && size(variables.changedLabels) + size(variables.changedOwners) == 0
      message: Unmoor's account may change only its own annotations and finalizer on a claim, and remove selected-node
      reason: Forbidden
    - expression: variables.changedSpec.all(field, field == 'volumeName' && 'unmoor.io/put-back-by' in variables.annotations)
      message: Unmoor's account may change a claim's spec only to put its kept volume back
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-no-host-volumes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      # An update cannot change a PV's source, and ReleaseClaim has to set Retain on local PVs.
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE]}
  validations:
    # No claim can have this UID, so no pod can mount the volume.
    - expression: "!has(object.spec.hostPath) && !has(object.spec.local) || object.spec.?claimRef.?uid.orValue('') == 'unmoor.io/no-claim'"
      message: Unmoor's account may not create hostPath or local volumes that a claim could bind to
      reason: Forbidden
    - expression: >-
        object.spec.persistentVolumeReclaimPolicy == 'Retain' && has(object.spec.claimRef)
        && 'unmoor.io/retained-by' in object.metadata.?annotations.orValue({})
      message: Unmoor's account may create only a repair's volume, which is Retain and names its claim
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-volume-changes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE]}
  variables:
    - name: changedAnnotations
      expression: >-
        dyn(object).metadata.?annotations.orValue({}).filter(key, !(key in dyn(oldObject).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[key] != dyn(oldObject).metadata.?annotations.orValue({})[key])
        + dyn(oldObject).metadata.?annotations.orValue({}).filter(key, !(key in dyn(object).metadata.?annotations.orValue({})))
    - name: changedLabels
      expression: >-
        dyn(object).metadata.?labels.orValue({}).filter(key, !(key in dyn(oldObject).metadata.?labels.orValue({})) || dyn(object).metadata.?labels.orValue({})[key] != dyn(oldObject).metadata.?labels.orValue({})[key])
        + dyn(oldObject).metadata.?labels.orValue({}).filter(key, !(key in dyn(object).metadata.?labels.orValue({})))
    - name: changedSpec
      expression: >-
        dyn(object).?spec.orValue({}).filter(key, !(key in dyn(oldObject).?spec.orValue({})) || dyn(object).?spec.orValue({})[key] != dyn(oldObject).?spec.orValue({})[key])
        + dyn(oldObject).?spec.orValue({}).filter(key, !(key in dyn(object).?spec.orValue({})))
    - name: changedFinalizers
      expression: >-
        object.metadata.?finalizers.orValue([]).filter(entry, !(entry in oldObject.metadata.?finalizers.orValue([])))
        + oldObject.metadata.?finalizers.orValue([]).filter(entry, !(entry in object.metadata.?finalizers.orValue([])))
    - name: changedOwners
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(entry, !(entry in oldObject.metadata.?ownerReferences.orValue([])))
        + oldObject.metadata.?ownerReferences.orValue([]).filter(entry, !(entry in object.metadata.?ownerReferences.orValue([])))
    - name: retain
      expression: object.spec.persistentVolumeReclaimPolicy == 'Retain'
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    # A decision to give data up is a person's. Unmoor only takes it off a volume that it has put back.
    - expression: >-
        variables.changedAnnotations.all(key,
        key.startsWith('unmoor.io/') && !(key in ['unmoor.io/on-node-loss', 'unmoor.io/failover-after'])
        || key == 'unmoor.io/on-node-loss' && !(key in object.metadata.?annotations.orValue({})) && variables.oldAnnotations[key] != 'ignore')
        && variables.changedLabels.all(key, key.startsWith('unmoor.io/'))
        && variables.changedOwners.all(owner, owner.kind == 'Node' && !(owner in object.metadata.?ownerReferences.orValue([])))
      message: Unmoor's account may change only its own labels and annotations on a volume, and remove a Node from its owners
      reason: Forbidden
    - expression: >-
        variables.changedFinalizers.all(name, name in object.metadata.?finalizers.orValue([])
        ? name in ['external-provisioner.volume.kubernetes.io/finalizer', 'kubernetes.io/pv-controller']
        : variables.retain && has(object.metadata.deletionTimestamp))
      message: Unmoor's account may only give a volume its provisioner's finalizer back, or remove finalizers from a deleted one that is Retain
      reason: Forbidden
    - expression: >-
        variables.changedSpec.all(field, field == 'nodeAffinity'
        || field == 'persistentVolumeReclaimPolicy' && (variables.retain || 'unmoor.io/retained-by' in variables.oldAnnotations)
        || field == 'claimRef' && variables.retain && object.spec.?claimRef.?uid.hasValue()
        && dyn(object).spec.claimRef.?namespace == dyn(oldObject).spec.?claimRef.?namespace && object.spec.claimRef.?name == oldObject.spec.?claimRef.?name)
      message: Unmoor's account may only change a volume's affinity, set Retain and undo that, and offer it to a new claim of the same name
      reason: Forbidden
    # Another claimRef would let a pod mount the path, and another reclaim policy would have it wiped.
    - expression: oldObject.spec.?claimRef.?uid.orValue('') != 'unmoor.io/no-claim' || size(variables.changedSpec) == 0
      message: Unmoor's account may not change the spec of a hostPath or local volume that it has made again
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-ca-bundle-only
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == 'system:serviceaccount:unmoor-system:unmoor'
  matchConstraints:
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], operations: [UPDATE]}
  validations:
    # Whoever can widen a mutating webhook's rules can rewrite any object in the cluster.
    - expression: >-
        object.?webhooks.orValue([]).all(now, oldObject.webhooks.exists(was, now.name == was.name
        && now.?rules == was.?rules
        && now.?matchConditions == was.?matchConditions
        && now.?namespaceSelector == was.?namespaceSelector
        && now.?objectSelector == was.?objectSelector
        && now.?failurePolicy == was.?failurePolicy
        && now.?timeoutSeconds == was.?timeoutSeconds
        && now.clientConfig.?url == was.clientConfig.?url
        && now.clientConfig.?service == was.clientConfig.?service))
      message: Unmoor's account may not change what its webhook sees or where it is sent
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-repair-writers
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: not-unmoor-or-kubernetes
      expression: >-
        !(request.userInfo.username in ['system:serviceaccount:unmoor-system:unmoor',
        'system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:storage-version-migrator-controller'])
  matchConstraints:
    resourceRules:
      - {apiGroups: [unmoor.io], apiVersions: ["*"], resources: [volumerepairs], operations: [CREATE, UPDATE, DELETE]}
  validations:
    # Administrators and their backup tools pass, and gain nothing that they did not have.
    - expression: authorizer.group('').resource('persistentvolumes').check('create').allowed()
      message: Unmoor creates PersistentVolumes from VolumeRepairs, so only those who may create PersistentVolumes may write them
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-outage-writers
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: not-unmoor-or-kubernetes
      expression: >-
        !(request.userInfo.username in ['system:serviceaccount:unmoor-system:unmoor',
        'system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:storage-version-migrator-controller'])
  matchConstraints:
    resourceRules:
      - {apiGroups: [unmoor.io], apiVersions: ["*"], resources: [nodeoutages], operations: [CREATE, UPDATE, DELETE]}
  validations:
    - expression: >-
        authorizer.group('').resource('nodes').check('delete').allowed()
        || authorizer.group('').resource('persistentvolumes').check('create').allowed()
      message: A NodeOutage can free a node's pods and disks, so only those who may delete Nodes or create PersistentVolumes may write one
      reason: Forbidden
---
# Source: unmoor/templates/uninstall-guard.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-uninstall-guard
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  # Without the CRD there is no repair to wait for.
  failurePolicy: Ignore
  paramKind: {apiVersion: unmoor.io/v1alpha1, kind: VolumeRepair}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "unmoor-system"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [unmoor-uninstall-check], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE]}
      - apiGroups: ["", apps, rbac.authorization.k8s.io, apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [serviceaccounts, deployments, roles, rolebindings, clusterroles, clusterrolebindings, customresourcedefinitions]
        resourceNames: ["unmoor","volumerepairs.unmoor.io"]
        operations: [DELETE]
  validations:
    - expression: "!params.metadata.?finalizers.orValue([]).exists(name, name.startsWith('unmoor.io/'))"
      messageExpression: >-
        'VolumeRepair ' + params.metadata.name + ' is unfinished. Uninstall Unmoor once `kubectl get volumerepairs` shows that it has ended'
      reason: Forbidden
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-deletes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-deletes
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-evictions
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-evictions
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-node-changes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-node-changes
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-new-leases
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-new-leases
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-lease-changes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-lease-changes
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-new-claims
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-new-claims
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-claim-changes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-claim-changes
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-no-host-volumes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-no-host-volumes
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-volume-changes
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-volume-changes
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-ca-bundle-only
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-ca-bundle-only
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-repair-writers
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-repair-writers
  validationActions: [Deny]
---
# Source: unmoor/templates/admission-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-outage-writers
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-outage-writers
  validationActions: [Deny]
---
# Source: unmoor/templates/uninstall-guard.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-uninstall-guard
  labels:
    app.kubernetes.io/name: unmoor
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: unmoor-uninstall-guard
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
