package plan

import (
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// Reasons of pods that have a place.
const (
	ReasonRoomOnNode       = "RoomOnNode"         // A node has room.
	ReasonNominated        = "Nominated"          // The scheduler is making room.
	ReasonPreempts         = "PreemptsExpendable" // It can preempt expendable pods.
	ReasonCapacityOnItsWay = "CapacityOnItsWay"   // A node is coming.
	ReasonNeedsNode        = "NeedsNode"          // It gets a new node.
)

// Reasons of pods that a new node would help, were it allowed.
const (
	ReasonPoolAtMaximum = "PoolAtMaximum" // The pool is full.
	ReasonPoolBackedOff = "PoolBackedOff" // The pool failed lately.
	ReasonPoolSkipped   = "PoolSkipped"   // The pool cannot be used.
	ReasonMaxNodesTotal = "MaxNodesTotal" // --max-nodes-total is reached.
	ReasonExpendable    = "Expendable"    // Its priority is too low.
	ReasonWithheld      = "Withheld"      // The scaler is not buying for it now.
)

// Reasons of pods that a constraint keeps off a new node of every pool or, without pools, off every existing node.
const (
	ReasonNodeSelector    = plugins.ReasonNodeSelector    // Its node selector or affinity.
	ReasonTaint           = plugins.ReasonTaint           // A taint that it does not tolerate.
	ReasonVolumeTopology  = plugins.ReasonVolumeTopology  // Its volume's affinity or zone.
	ReasonTooLarge        = plugins.ReasonTooLarge        // Its requests.
	ReasonHostPort        = plugins.ReasonHostPort        // A host port in use.
	ReasonAttachLimit     = plugins.ReasonAttachLimit     // The limit on attached volumes.
	ReasonNoFreeVolume    = plugins.ReasonNoFreeVolume    // No static volume is free.
	ReasonStorageCapacity = plugins.ReasonStorageCapacity // The driver has no capacity there.
	ReasonDriverMissing   = plugins.ReasonDriverMissing   // Its CSI driver is missing.
	ReasonNodeFeature     = plugins.ReasonNodeFeature     // The kubelet lacks a feature.
	ReasonTopologySpread  = plugins.ReasonTopologySpread  // A topology spread constraint.
	ReasonPodAffinity     = plugins.ReasonPodAffinity     // Affinity to other pods.
	ReasonPodAntiAffinity = plugins.ReasonPodAntiAffinity // Anti-affinity to other pods.
	ReasonTiedToNode      = "TiedToNode"                  // It or its volume names a node that cannot take it.
	ReasonVolumeInUse     = plugins.ReasonVolumeInUse     // Another pod has its single-pod volume.
	ReasonVolumeStranded  = "VolumeStranded"              // Its volume's node is lost, and Unmoor does not repair it.
)

// Reasons of pods that no existing node takes, whatever the pools could add.
const (
	ReasonNoRoom           = "NoRoom"           // Every suitable node is full.
	ReasonConflictingRules = "ConflictingRules" // It and its volumes need labels that no node can have together.
	ReasonSchedulerRefuses = "SchedulerRefuses" // It fits a node, and the scheduler has not put it there.
)

// Reasons of pods that the scheduler does not get as far as trying on a node, or that the planner cannot judge.
const (
	ReasonClaimMissing  = volumes.ReasonClaimMissing  // Its claim does not exist.
	ReasonClaimUnbound  = volumes.ReasonClaimUnbound  // Its claim is not bound.
	ReasonClaimUnusable = volumes.ReasonClaimUnusable // Its claim is Terminating, or cannot bind.
	ReasonClassMissing  = volumes.ReasonClassMissing  // Its claim's class does not exist.
	ReasonVolumeMissing = volumes.ReasonVolumeMissing // Its claim's volume does not exist.
	ReasonGated         = state.ReasonGated           // It has a scheduling gate.
	ReasonDeleting      = state.ReasonDeleting        // It is being deleted.
	ReasonNotModelled   = state.ReasonNotModelled     // It uses dynamic resources, a pod group or another scheduler.
)
