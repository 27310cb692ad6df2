package plan

import "unmoor.io/unmoor/internal/decide/plan/internal/plugins"

// Reasons of pods that have a place.
const (
	ReasonRoomOnNode       = "RoomOnNode"
	ReasonNominated        = "Nominated"
	ReasonPreempts         = "PreemptsExpendable"
	ReasonCapacityOnItsWay = "CapacityOnItsWay"
	ReasonNeedsNode        = "NeedsNode"
)

// Reasons of pods that a new node would help, were it allowed.
const (
	ReasonPoolAtMaximum = "PoolAtMaximum"
	ReasonPoolBackedOff = "PoolBackedOff"
	ReasonPoolSkipped   = "PoolSkipped"
	ReasonMaxNodesTotal = "MaxNodesTotal"
	ReasonExpendable    = "Expendable"
	ReasonWithheld      = "Withheld"
)

// Reasons of pods that a constraint keeps off a new node of every pool or, without pools, off every existing node.
const (
	ReasonNodeSelector    = plugins.ReasonNodeSelector
	ReasonTaint           = plugins.ReasonTaint
	ReasonVolumeTopology  = plugins.ReasonVolumeTopology
	ReasonTooLarge        = plugins.ReasonTooLarge
	ReasonHostPort        = plugins.ReasonHostPort
	ReasonAttachLimit     = plugins.ReasonAttachLimit
	ReasonNoFreeVolume    = plugins.ReasonNoFreeVolume
	ReasonStorageCapacity = plugins.ReasonStorageCapacity
	ReasonDriverMissing   = plugins.ReasonDriverMissing
	ReasonNodeFeature     = plugins.ReasonNodeFeature
	ReasonTopologySpread  = plugins.ReasonTopologySpread
	ReasonPodAffinity     = plugins.ReasonPodAffinity
	ReasonPodAntiAffinity = plugins.ReasonPodAntiAffinity
	ReasonTiedToNode      = "TiedToNode"
	ReasonVolumeInUse     = plugins.ReasonVolumeInUse
	ReasonVolumeStranded  = "VolumeStranded"
)

// Reasons of pods that no existing node takes, whatever the pools could add.
const (
	ReasonNoRoom           = "NoRoom"
	ReasonConflictingRules = "ConflictingRules"
	ReasonSchedulerRefuses = "SchedulerRefuses"
)

// Reasons of pods that the scheduler does not get as far as trying on a node, or that the planner cannot judge.
const (
	ReasonClaimMissing  = "ClaimMissing"
	ReasonClaimUnbound  = "ClaimUnbound"
	ReasonClaimUnusable = "ClaimUnusable"
	ReasonClassMissing  = "StorageClassMissing"
	ReasonVolumeMissing = "VolumeMissing"
	ReasonGated         = "SchedulingGated"
	ReasonDeleting      = "PodDeleting"
	ReasonNotModelled   = "NotModelled"
)
