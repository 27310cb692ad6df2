package findings

// Reasons of pods that have a node.
const (
	ReasonNodeDown         = "NodeDown"              // Its node is unreachable or not ready.
	ReasonStuckOnNode      = "TerminatingOnDownNode" // It is Terminating on such a node, so a StatefulSet makes no new one.
	ReasonNodeDeleted      = "NodeDeleted"           // It has outlived its Node.
	ReasonStuckTerminating = "StuckTerminating"      // Its node is Ready, and its grace period is over.
	ReasonVolumeHeld       = "VolumeHeldByPod"       // A pod on another node uses its disk.
	ReasonAwaitsDetach     = "AwaitsDetach"          // Its disk is still attached to another node.
	ReasonDetachFailing    = "DetachFailing"         // The driver cannot detach its disk.
	ReasonAttachFailing    = "AttachFailing"         // The driver cannot attach its disk.
	ReasonMountFailing     = "MountFailing"          // The kubelet cannot mount its volume.
	ReasonDriverMissing    = "DriverMissing"         // Its CSI driver is not registered on the node.
	ReasonWrongNode        = "VolumeNotOnNode"       // spec.nodeName put it where its volume cannot go.
	ReasonPodEnded         = "PodEnded"              // A shutdown or an eviction has ended it, and nothing has replaced it.
	ReasonNotStarted       = "NotStarted"            // It has not started, and no volume is seen at fault.
)

// Reasons of pods that have no node. The planner's reasons and those of a Report are used too.
const (
	ReasonNoNodeInZone        = "NoNodeInZone"        // Its disk's zone has no node that takes pods.
	ReasonAwaitsRepair        = "AwaitsRepair"        // A repair would free it.
	ReasonProvisionerMissing  = "ProvisionerMissing"  // No node has the class's CSI driver.
	ReasonProvisioningFailing = "ProvisioningFailing" // The provisioner reports an error.
	ReasonProvisionerSilent   = "ProvisionerSilent"   // The provisioner has not answered.
)

// Reasons of pods with or without a node.
const (
	ReasonVolumeReleased = "VolumeReleased"  // Its volume still refers to a deleted claim.
	ReasonCannotBind     = "ClaimCannotBind" // Its claim and volume do not match, or it bypassed the scheduler.
)

// Reasons of risks. ReasonOlderThanNode is a pod's reason too.
const (
	ReasonOlderThanNode    = "VolumeOlderThanNode"   // A new machine may have taken the name of a local volume's node.
	ReasonReleasedOfGone   = "ReleasedOnGoneNode"    // A Released local volume has outlived its node.
	ReasonKept             = "ClaimGivenUp"          // The old volume of a replaced claim is kept.
	ReasonKeptNodeReturned = "KeptNodeReturned"      // That volume's node is back.
	ReasonLocalDataOnSpot  = "LocalDataOnSpot"       // A claim's data is on a spot node.
	ReasonNodeFinalizers   = "NodeHeldByFinalizers"  // A Node has been Terminating for ten minutes.
	ReasonStillTainted     = "StillOutOfService"     // A node is back, and still has Unmoor's out-of-service taint.
	ReasonClaimFinalizers  = "ClaimHeldByFinalizers" // A claim has been Terminating for ten minutes.
	ReasonUndecodable      = "Undecodable"           // Unmoor cannot read one of its own objects, and skips it.
	ReasonCannotFailOver   = "FailoverAfterUnusable" // unmoor.io/failover-after would not work in an outage.
	ReasonNoEffect         = "AnnotationHasNoEffect" // An annotation is misspelled, on the wrong object, or does not suit the storage.
)

// RiskReasons lists every reason that Risks can give.
var RiskReasons = []string{
	ReasonOlderThanNode, ReasonReleasedOfGone, ReasonKept, ReasonKeptNodeReturned, ReasonLocalDataOnSpot,
	ReasonNodeFinalizers, ReasonStillTainted, ReasonClaimFinalizers, ReasonUndecodable, ReasonCannotFailOver, ReasonNoEffect,
}

// PodReasons lists this package's own reasons for a stuck pod.
var PodReasons = []string{
	ReasonNodeDown, ReasonStuckOnNode, ReasonNodeDeleted, ReasonStuckTerminating, ReasonVolumeHeld, ReasonAwaitsDetach,
	ReasonDetachFailing, ReasonAttachFailing, ReasonMountFailing, ReasonDriverMissing, ReasonWrongNode, ReasonNotStarted, ReasonPodEnded,
	ReasonNoNodeInZone, ReasonAwaitsRepair, ReasonProvisionerMissing, ReasonProvisioningFailing, ReasonProvisionerSilent,
	ReasonVolumeReleased, ReasonCannotBind, ReasonOlderThanNode,
}
