// Package pins holds the repair rules: which claims and volumes are tied to a node that no longer
// exists, and what may be done about each. It reads a view and changes nothing.
package pins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
)

// The marks that repairs read and leave.
const (
	// SelectedNode is the scheduler's note, on a claim, of the node to provision for.
	SelectedNode = "volume.kubernetes.io/selected-node"
	// OnNodeLoss changes the default: Ignore, Unpin, Release or Recreate.
	OnNodeLoss = "unmoor.io/on-node-loss"
	// RemovedSelectedNode keeps the SelectedNode that was stripped from a claim.
	RemovedSelectedNode = "unmoor.io/removed-selected-node"
	// RemovedAffinity keeps a volume's former affinity as JSON. The webhook puts it on the volume.
	// The controller puts it on the claim, where it outlives a volume that someone creates again.
	RemovedAffinity = "unmoor.io/removed-affinity"
	// RepairedAt is when a claim or its volume was last repaired, in RFC 3339.
	RepairedAt = "unmoor.io/repaired-at"
	// NudgedAt is written to a claim only to make the scheduler or the volume controller look at it again.
	NudgedAt = "unmoor.io/nudged-at"
	// RetainedBy holds the UID of the VolumeRepair that set a volume to Retain. Without it, Retain is
	// somebody's own choice and stays.
	RetainedBy = "unmoor.io/retained-by"
	// Finalizer holds a claim, and its VolumeRepair, while a repair is under way.
	Finalizer = "unmoor.io/repair"
)

// FieldManager signs the controller's writes, so that the webhook can leave them alone.
const FieldManager = "unmoor"

// Reasons of repairs.
const (
	ReasonNodeGone   = "NodeGone"           // A claim or volume was tied to a lost node.
	ReasonRetiredKey = "RetiredTopologyKey" // A volume needed a failure-domain.beta.kubernetes.io label.
)

// Reasons of volumes that are not repaired. The holds are such reasons too.
const (
	ReasonLocalData         = "LocalDataLost"       // The data was on the lost node or disk.
	ReasonUnknownDriver     = "UnknownDriver"       // Unmoor cannot tell where the driver keeps the data.
	ReasonZoneUnknown       = "ZoneUnknown"         // A zonal disk names no zone.
	ReasonManagedElsewhere  = "ManagedByGitOps"     // Argo CD, Flux or Helm would undo the repair.
	ReasonPinReturned       = "PinReturned"         // Something put back the node affinity that Unmoor removed.
	ReasonNotRecreated      = "ClaimNotRecreated"   // Nothing would make a new claim.
	ReasonMachineRunning    = "MachineStillRunning" // The deleted Node's machine runs.
	ReasonActionDisabled    = "ActionDisabled"      // The action is switched off.
	ReasonInvalidAnnotation = "InvalidAnnotation"   // An annotation of Unmoor's has a value that it cannot read.
	ReasonVolumeDeleting    = "VolumeBeingDeleted"  // Someone deleted the volume.
	ReasonPinMismatch       = "PinMismatch"         // The volume's node exists, without the label that the volume needs.
	ReasonPinNotEnforced    = "PinNotEnforced"      // Only matchFields ties local data to its node, and the scheduler ignores that.
	ReasonPinIsOnlyFence    = "PinIsOnlyFence"      // Only the node affinity keeps a second writer off the volume.
	ReasonUnsafeToReplace   = "UnsafeToReplace"     // The driver reacts when the PersistentVolume object is deleted.
	ReasonOperatorStep      = "OperatorStepNeeded"  // The operator has its own way to replace a member.
)

// Reasons of disks that are not detached.
const (
	ReasonNoAttachment     = "NoAttachment"     // The machine may run, and the pod writes to storage that cannot be detached.
	ReasonDetachIsNoFence  = "DetachIsNoFence"  // The machine may run, and a detach would not cut it off.
	ReasonShutdownUnproven = "ShutdownUnproven" // The shutdown taint is no proof here, or the machine may be hibernated.
	ReasonClaimExcluded    = "ClaimExcluded"    // The action would affect a claim that Unmoor must leave alone.
)

// ReportReasons lists every reason that a Report about a volume can have.
var ReportReasons = []string{
	ReasonLocalData, ReasonUnknownDriver, ReasonZoneUnknown, ReasonManagedElsewhere, ReasonPinReturned,
	ReasonNotRecreated, ReasonMachineRunning, ReasonActionDisabled, ReasonInvalidAnnotation, ReasonVolumeDeleting,
	ReasonPinMismatch, ReasonPinNotEnforced, ReasonPinIsOnlyFence, ReasonUnsafeToReplace, ReasonOperatorStep,
	HoldMostNodesGone, HoldAllReplicasLost,
}

// Repair is one decision about a claim or its volume.
type Repair struct {
	Action  Action
	Reason  string
	Message string
	// Cause is how Message begins: what is tied to which node.
	Cause string
	// Fix is a command that a person can run about a Report.
	Fix string
	// Decision is Release or Recreate if Fix gives the data up, by setting that on the volume.
	Decision string
	// Held is the action that waits, if this is a Report whose Reason is a hold.
	Held Action
	// LeftToOperator marks a Report that names an operator's own step. Only an annotation by hand overrides it.
	LeftToOperator bool

	Claim cluster.Key
	// Volume is empty for an unbound claim.
	Volume string
	// Lost are the nodes whose absence the decision rests on. Callers confirm it before they act.
	Lost []NodeRef
	// Wipe is set instead if the node lives, and has lost the volume's data.
	Wipe *Wipe

	// NodeAffinity is what RewriteAffinity leaves. It is nil if nothing is left.
	NodeAffinity *corev1.VolumeNodeAffinity
	// Successor is set for ReleaseClaim, also while that is held.
	Successor *Successor
	// Replica has the lost claims of the same pod, if it has data to give up. Decided means that a person has, for this outage.
	Replica []cluster.Key
	Decided bool
	// Unfenced marks a rewrite that would let a second writer in if the machine ran, and NoWriter one that would not even then.
	Unfenced, NoWriter bool
	// Tidying marks a repair that no pod waits for.
	Tidying bool
}

// Object is "pv/NAME" or "pvc/NAMESPACE/NAME".
func (r Repair) Object() string {
	if r.Action == StripSelectedNode || r.Action.GivesUpData() || r.Volume == "" {
		return "pvc/" + r.Claim.String()
	}
	return "pv/" + r.Volume
}

// LostNodes names the lost nodes for a person: as the pins do or, for a custom label, as recorded.
func (r Repair) LostNodes() string {
	if r.Wipe != nil {
		return r.Wipe.Pod.NodeName
	}
	refs := cluster.Filter(r.Lost, func(ref NodeRef) bool { return ref.Label != "" && !ref.custom() })
	if refs == nil {
		refs = cluster.Filter(r.Lost, func(ref NodeRef) bool { return ref.Label == "" })
	}
	if refs == nil {
		refs = r.Lost
	}
	var names []string
	for _, ref := range refs {
		names = append(names, ref.Value)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

// Policy limits what the rules may do. The zero value allows everything.
type Policy struct {
	// Disabled actions are not taken. A volume that needs one is reported.
	Disabled []Action
	// Namespaces selects, by their labels, the namespaces whose claims are looked at.
	Namespaces labels.Selector
	// OwnNamespace is where Unmoor runs, and so where it is paused.
	OwnNamespace string
	// Claims, if set, are the only ones to act on. The holds still weigh them all.
	Claims []cluster.Key
}

// Selects reports whether the claim is among those to act on.
func (p Policy) Selects(claim cluster.Key) bool {
	return p.Claims == nil || slices.Contains(p.Claims, claim)
}

// Covers reports whether the namespace is among those selected.
func (p Policy) Covers(view *cluster.View, name string) bool {
	if p.Namespaces == nil || p.Namespaces.Empty() {
		return true
	}
	namespace := view.Namespaces[name]
	return namespace != nil && p.Namespaces.Matches(labels.Set(namespace.Labels))
}
