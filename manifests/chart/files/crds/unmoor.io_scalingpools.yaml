---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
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
