package pins

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// Decide returns the repairs that the view calls for, sorted by claim. Every node that the view
// lacks counts as gone: callers that act apply the grace and confirm each repair's Lost nodes.
//
// It starts from the view's claims, so a view with one claim gets the answer for that claim alone.
// It reads no pod that has a node.
func Decide(view *cluster.View, policy Policy) []Repair {
	rules := newRules(view, policy)
	var repairs []Repair
	for _, claim := range view.Claims {
		subject, considered := rules.subject(claim, view.Volumes[claim.Spec.VolumeName])
		if !considered {
			continue
		}
		repair, needed := rules.forVolume(subject)
		if needed {
			repairs = append(repairs, repair)
		}
		if strip, needed := rules.forSelectedNode(subject); needed && repair.Action != ReleaseClaim {
			repairs = append(repairs, strip)
		}
	}
	slices.SortFunc(repairs, func(a, b Repair) int {
		return cmp.Or(cmp.Compare(a.Claim.Namespace, b.Claim.Namespace), cmp.Compare(a.Claim.Name, b.Claim.Name), cmp.Compare(a.Action, b.Action))
	})
	return repairs
}

// DecideArriving is Decide for a volume that is being created. A restore creates volumes before
// their claims, so here a claimRef is enough to count as claimed.
func DecideArriving(view *cluster.View, volume *corev1.PersistentVolume, policy Policy) (_ Repair, needed bool) {
	reference := volume.Spec.ClaimRef
	if reference == nil {
		return Repair{}, false
	}
	claim := view.Claims[cluster.Key{Namespace: reference.Namespace, Name: reference.Name}]
	if claim == nil {
		claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: reference.Namespace, Name: reference.Name, UID: reference.UID}}
	}
	rules := newRules(view, policy)
	subject, considered := rules.subject(claim, volume)
	if !considered {
		return Repair{}, false
	}
	return rules.forVolume(subject)
}

// Considers reports whether the claim is Unmoor's to touch: the policy covers it and nothing opts it out.
func Considers(view *cluster.View, claim *corev1.PersistentVolumeClaim, policy Policy) bool {
	return claim.DeletionTimestamp == nil && policy.covers(view, claim.Namespace) &&
		!wishesFor(view, claim, view.Volumes[claim.Spec.VolumeName]).ignore
}

// rules holds one decision's inputs, and indexes that are built on first use.
type rules struct {
	view   *cluster.View
	policy Policy
	nodes  *nodeIndex

	templates map[cluster.Key][]claimTemplate
	machines  map[string]string
}

func newRules(view *cluster.View, policy Policy) *rules {
	return &rules{view: view, policy: policy, nodes: newNodeIndex(view.Nodes)}
}

// subject is a claim with what the rules need to know around it.
type subject struct {
	claim *corev1.PersistentVolumeClaim
	// volume is nil for an unbound claim, and if the view lacks it.
	volume *corev1.PersistentVolume
	driver driver
	wishes wishes
}

func (r *rules) subject(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (_ subject, considered bool) {
	if claim.DeletionTimestamp != nil || !r.policy.covers(r.view, claim.Namespace) {
		return subject{}, false
	}
	s := subject{claim: claim, volume: volume, wishes: wishesFor(r.view, claim, volume)}
	if volume != nil {
		s.driver = driverOf(volume, r.view.Classes[storagehelpers.GetPersistentVolumeClass(volume)])
	}
	return s, !s.wishes.ignore
}

func (s subject) key() cluster.Key {
	return cluster.Key{Namespace: s.claim.Namespace, Name: s.claim.Name}
}

// reachable reports whether the data is known to outlive any one node.
func (s subject) reachable() bool {
	return s.driver.place == network || s.driver.place == zonal || s.driver.place == unknown && s.wishes.unpin
}

// claimed reports whether the volume belongs to this claim, and not to an earlier one of its name.
func (s subject) claimed() bool {
	if s.volume == nil || s.volume.Status.Phase == corev1.VolumeReleased || s.volume.Status.Phase == corev1.VolumeFailed {
		return false
	}
	reference := s.volume.Spec.ClaimRef
	return reference != nil && reference.Namespace == s.claim.Namespace && reference.Name == s.claim.Name &&
		(reference.UID == "" || reference.UID == s.claim.UID)
}

func (r *rules) forSelectedNode(s subject) (_ Repair, needed bool) {
	name, selected := s.claim.Annotations[SelectedNode]
	bound := s.claim.Spec.VolumeName != ""
	// Drivers of node-local storage find a lost node's bound claims by the annotation.
	if !selected || r.nodes.has(NodeRef{Value: name}) || bound && (!s.reachable() || s.wishes.invalid != "") || !r.policy.allows(StripSelectedNode) {
		return Repair{}, false
	}
	action, reason, effect := StripSelectedNode, ReasonNodeGone, "No other node can take its pod until the selected-node annotation is removed."
	switch {
	case s.wishes.invalid != "":
		action, reason, effect = Report, ReasonInvalidAnnotation, s.wishes.complaint()
	case bound:
		effect = "Removing the selected-node annotation only tidies up: the scheduler ignores it on a bound claim."
	}
	return Repair{
		Action: action, Reason: reason, Claim: s.key(), Volume: s.claim.Spec.VolumeName,
		Lost: []NodeRef{{Value: name}}, Tidying: bound,
		Message: fmt.Sprintf("Claim %s names node %s, which is gone. %s", s.key(), name, effect),
	}, true
}

func (r *rules) forVolume(s subject) (_ Repair, needed bool) {
	if !s.claimed() {
		return Repair{}, false
	}
	affinity := s.volume.Spec.NodeAffinity
	found := finding{subject: s, lost: lostNodes(affinity, s.driver, r.nodes)}
	var repair Repair
	switch {
	case found.lost == nil && !needsRetiredKey(affinity, r.nodes):
		return Repair{}, false
	case s.wishes.invalid != "":
		repair = found.invalidAnnotation()
	case found.lost == nil:
		repair = found.renameKeys(withCurrentKeys(affinity, r.nodes))
	case s.volume.DeletionTimestamp != nil && !slices.Contains(s.claim.Finalizers, Finalizer):
		repair = found.beingDeleted()
	default:
		repair = r.forStranded(found)
	}
	if repair.Action != Report && !r.policy.allows(repair.Action) {
		repair = found.disabled(repair.Action)
	}
	return repair, true
}

// forStranded prefers a repair that loses nothing, even one that has to be made in Git.
func (r *rules) forStranded(found finding) Repair {
	var report Repair
	switch affinity, keepsZone := withoutPins(found.volume, found.driver); {
	case found.driver.place == nodeLocal:
		report = found.localData()
	case !found.reachable():
		report = found.unknownDriver()
	case !keepsZone:
		report = found.zoneUnknown()
	default:
		return found.lossless(withCurrentKeys(affinity, r.nodes))
	}
	if !found.wishes.release {
		return report
	}
	if machine := r.runningMachine(found.lost); machine != "" {
		return found.machineRunning(machine)
	}
	successor := r.successorOf(found.claim)
	if successor == nil {
		return found.notRecreated()
	}
	return found.releaseClaim(successor)
}

// lossless holds back where another writer would undo the repair.
func (f finding) lossless(affinity *corev1.VolumeNodeAffinity) Repair {
	if tool := deployTool(f.volume); tool != "" && !f.wishes.unpin {
		return f.managedElsewhere(tool, affinity)
	}
	if removedBefore(f.claim.Annotations, f.lost) {
		return f.pinReturned(fmt.Sprintf("pvc %s -n %s", f.claim.Name, f.claim.Namespace))
	}
	if removedBefore(f.volume.Annotations, f.lost) {
		return f.pinReturned("pv " + f.volume.Name)
	}
	return f.dropPins(affinity)
}
