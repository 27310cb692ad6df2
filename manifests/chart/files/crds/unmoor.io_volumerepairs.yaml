---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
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
