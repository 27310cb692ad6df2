---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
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
