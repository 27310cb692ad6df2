package findings

// Reasons of pods that have a node.
const (
	ReasonNodeDown         = "NodeDown"
	ReasonStuckOnNode      = "TerminatingOnDownNode"
	ReasonNodeDeleted      = "NodeDeleted"
	ReasonStuckTerminating = "StuckTerminating"
	ReasonVolumeHeld       = "VolumeHeldByPod"
	ReasonAwaitsDetach     = "AwaitsDetach"
	ReasonDetachFailing    = "DetachFailing"
	ReasonAttachFailing    = "AttachFailing"
	ReasonMountFailing     = "MountFailing"
	ReasonDriverMissing    = "DriverMissing"
	ReasonWrongNode        = "VolumeNotOnNode"
	ReasonNotStarted       = "NotStarted"
)

// Reasons of pods that have no node. The planner's reasons and those of a Report are used too.
const (
	ReasonNoNodeInZone        = "NoNodeInZone"
	ReasonAwaitsRepair        = "AwaitsRepair"
	ReasonProvisionerMissing  = "ProvisionerMissing"
	ReasonProvisioningFailing = "ProvisioningFailing"
	ReasonProvisionerSilent   = "ProvisionerSilent"
)

// Reasons of pods with or without a node.
const (
	ReasonVolumeReleased = "VolumeReleased"
	ReasonCannotBind     = "ClaimCannotBind"
)

// Reasons of risks. ReasonOlderThanNode is a pod's reason too.
const (
	ReasonOlderThanNode    = "VolumeOlderThanNode"
	ReasonReleasedOfGone   = "ReleasedOnGoneNode"
	ReasonKept             = "ClaimGivenUp"
	ReasonKeptNodeReturned = "KeptNodeReturned"
	ReasonLocalDataOnSpot  = "LocalDataOnSpot"
	ReasonNodeFinalizers   = "NodeHeldByFinalizers"
	ReasonClaimFinalizers  = "ClaimHeldByFinalizers"
	ReasonUndecodable      = "Undecodable"
	ReasonCannotFailOver   = "FailoverAfterUnusable"
)

// RiskReasons lists every reason that Risks can give.
var RiskReasons = []string{
	ReasonOlderThanNode, ReasonReleasedOfGone, ReasonKept, ReasonKeptNodeReturned, ReasonLocalDataOnSpot,
	ReasonNodeFinalizers, ReasonClaimFinalizers, ReasonUndecodable, ReasonCannotFailOver,
}

// PodReasons lists this package's own reasons for a stuck pod.
var PodReasons = []string{
	ReasonNodeDown, ReasonStuckOnNode, ReasonNodeDeleted, ReasonStuckTerminating, ReasonVolumeHeld, ReasonAwaitsDetach,
	ReasonDetachFailing, ReasonAttachFailing, ReasonMountFailing, ReasonDriverMissing, ReasonWrongNode, ReasonNotStarted,
	ReasonNoNodeInZone, ReasonAwaitsRepair, ReasonProvisionerMissing, ReasonProvisioningFailing, ReasonProvisionerSilent,
	ReasonVolumeReleased, ReasonCannotBind, ReasonOlderThanNode,
}
