package pins

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
)

// Decide returns the repairs that the view's claims call for, sorted by claim. Every node that the
// view lacks counts as lost. Package recovery says which of them may be made, and when.
func Decide(view *cluster.View) []Repair {
	rules := newRules(view)
	var repairs []Repair
	var ignored []claimInfo
	for _, claim := range view.Claims {
		info, considered := rules.consider(claim, view.Volumes[claim.Spec.VolumeName])
		if info.onLoss.ignore {
			ignored = append(ignored, info)
		}
		if !considered {
			continue
		}
		if repair, needed := rules.forVolume(info); needed {
			repairs = append(repairs, repair)
		}
		if strip, needed := rules.forSelectedNode(info); needed {
			repairs = append(repairs, strip)
		}
	}
	slices.SortFunc(repairs, func(a, b Repair) int {
		return cmp.Or(cluster.CompareKeys(a.Claim, b.Claim), cmp.Compare(a.Action, b.Action))
	})
	rules.applyHolds(repairs)
	rules.keepReplicasWhole(repairs, ignored)
	return repairs
}

// DecideArriving returns the rewrite, if any, for a volume that is being created. A restore creates
// volumes before their claims, so here a claimRef is enough to count as claimed.
func DecideArriving(view *cluster.View, volume *corev1.PersistentVolume) (_ Repair, needed bool) {
	reference := volume.Spec.ClaimRef
	if reference == nil {
		return Repair{}, false
	}
	claim := view.Claims[cluster.ClaimOf(volume)]
	if claim == nil {
		claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: reference.Namespace, Name: reference.Name, UID: reference.UID}}
	}
	rules := newRules(view)
	if info, considered := rules.consider(claim, volume); considered {
		if repair, _ := rules.forVolume(info); repair.Action == RewriteAffinity {
			return repair, true
		}
	}
	return Repair{}, false
}

// Considers reports whether the claim is Unmoor's to touch: the policy covers it and nothing opts it out.
func Considers(view *cluster.View, claim *corev1.PersistentVolumeClaim, policy Policy) bool {
	return claim.DeletionTimestamp == nil && policy.Covers(view, claim.Namespace) &&
		!nodeLossPolicyOf(view, claim, view.Volumes[claim.Spec.VolumeName]).ignore
}

// MayAct is Considers, and false too while an OnNodeLoss annotation has an unknown value.
func MayAct(view *cluster.View, claim *corev1.PersistentVolumeClaim, policy Policy) bool {
	return Considers(view, claim, policy) && nodeLossPolicyOf(view, claim, view.Volumes[claim.Spec.VolumeName]).invalid == ""
}

// Excluded reports whether the policy or an annotation keeps Unmoor from a claim's pods and disks. The claim may be missing or Terminating.
func Excluded(view *cluster.View, key cluster.Key, policy Policy) bool {
	var onLoss nodeLossPolicy
	if claim := view.Claims[key]; claim != nil {
		onLoss = nodeLossPolicyOf(view, claim, view.Volumes[claim.Spec.VolumeName])
	}
	return !policy.Covers(view, key.Namespace) || onLoss.ignore || onLoss.invalid != ""
}

// rules holds one decision's inputs. The indexes are built on first use.
type rules struct {
	view      *cluster.View
	nodes     *nodeIndex
	outages   *liveness.Index
	workloads *workloadIndex
	// complaints are by volume.
	complaints func() map[string][]Wipe
}

func newRules(view *cluster.View) *rules {
	complaints := sync.OnceValue(func() map[string][]Wipe { return indexComplaints(view) })
	return &rules{view: view, complaints: complaints, nodes: newNodeIndex(view.Nodes), outages: liveness.NewIndex(view.Outages), workloads: newWorkloadIndex(view)}
}

// claimInfo is a claim with its volume, driver and annotations.
type claimInfo struct {
	claim *corev1.PersistentVolumeClaim
	// volume is nil for an unbound claim, and if the view lacks it.
	volume *corev1.PersistentVolume
	driver driver
	onLoss nodeLossPolicy
	wipe   *Wipe
}

func (r *rules) infoOf(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) claimInfo {
	info := claimInfo{claim: claim, volume: volume, onLoss: nodeLossPolicyOf(r.view, claim, volume)}
	if volume != nil {
		info.driver = driverIn(r.view, volume)
		if r.servedByLookup(claim, volume) {
			info.driver.place = nodeLocal
		}
		info.wipe = r.wipeOf(info)
	}
	return info
}

// about takes the key of a claim that exists.
func (r *rules) about(key cluster.Key) claimInfo {
	return r.infoOf(r.view.Claims[key], r.view.VolumeOf(key))
}

func (r *rules) consider(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (_ claimInfo, considered bool) {
	if claim.DeletionTimestamp != nil {
		return claimInfo{}, false
	}
	info := r.infoOf(claim, volume)
	return info, !info.onLoss.ignore
}

func (c claimInfo) key() cluster.Key {
	return cluster.Key{Namespace: c.claim.Namespace, Name: c.claim.Name}
}

// reachable reports whether other nodes can reach the data, by its driver or by a person's word.
func (c claimInfo) reachable() bool {
	return c.driver.offNode() || c.driver.place != nodeLocal && c.onLoss.unpin
}

// bound reports whether the volume belongs to this claim, and not to an earlier one of its name.
func (c claimInfo) bound() bool {
	if c.volume == nil || c.volume.Status.Phase == corev1.VolumeReleased || c.volume.Status.Phase == corev1.VolumeFailed {
		return false
	}
	reference := c.volume.Spec.ClaimRef
	return reference != nil && reference.Namespace == c.claim.Namespace && reference.Name == c.claim.Name &&
		(reference.UID == "" || reference.UID == c.claim.UID)
}

func (r *rules) forSelectedNode(c claimInfo) (_ Repair, needed bool) {
	name, selected := c.claim.Annotations[SelectedNode]
	bound := c.claim.Spec.VolumeName != ""
	// Drivers of node-local storage find a lost node's bound claims by the annotation.
	if !selected || r.view.Nodes[name] != nil || bound && (!c.reachable() || c.onLoss.invalid != "") {
		return Repair{}, false
	}
	action, reason, effect := StripSelectedNode, ReasonNodeGone, "No other node can take its pod until the claim's selected-node annotation is removed."
	switch {
	case c.onLoss.invalid != "":
		action, reason, effect = Report, ReasonInvalidAnnotation, settingsOf(r.view, OnNodeLoss, c.claim, c.volume).with(c.onLoss.invalid).invalid().Message
	case bound:
		effect = "The claim is bound, so this stops no pod, and its selected-node annotation can be removed."
	}
	cause := fmt.Sprintf("Claim %s names node %s, %s.", c.key(), name, r.fate(NodeRef{Value: name}))
	return Repair{
		Action: action, Reason: reason, Claim: c.key(), Volume: c.claim.Spec.VolumeName,
		Lost: []NodeRef{{Value: name}}, Tidying: bound,
		Cause: cause, Message: cause + " " + effect,
	}, true
}

func (r *rules) forVolume(c claimInfo) (_ Repair, needed bool) {
	if !c.bound() {
		return Repair{}, false
	}
	affinity := c.volume.Spec.NodeAffinity
	lost, byField := lostNodes(affinity, c.driver, r.nodes)
	if byField && c.reachable() {
		// The scheduler ignores the pin, and the data is there wherever the pod lands.
		lost = nil
	}
	s := stranded{claimInfo: c, lost: lost, rules: r}
	var repair Repair
	switch {
	case c.wipe != nil:
		repair = r.forWiped(s)
	case c.onLoss.invalid == "" && r.nodes.givenUpWithZone(c.volume):
		s.lost = r.nodes.emptyZones(c.volume)
		repair = r.giveUp(s)
	case lost == nil && !needsRetiredKey(affinity, r.nodes):
		return Repair{}, false
	case c.onLoss.invalid != "":
		repair = s.invalidAnnotation()
	case lost == nil && c.volume.DeletionTimestamp != nil:
		repair = s.beingDeleted()
	case lost == nil && c.driver.onDelete != "":
		repair = s.unsafeToReplace()
	case lost == nil:
		repair = s.rewriteTo(withCurrentKeys(affinity, r.nodes))
	case byField:
		repair = s.pinNotEnforced()
	default:
		repair = r.forStranded(s)
	}
	return repair, true
}

// forStranded gives data up only where no other node can reach it.
func (r *rules) forStranded(s stranded) Repair {
	if !s.reachable() {
		s.lost = append(s.lost, recordedNodes(s.claim, s.volume)...)
	}
	for _, ref := range s.lost {
		if node := r.nodes.named(ref); node != nil {
			return s.pinMismatch(node)
		}
	}
	// Unmoor's finalizer marks its own replacement. A Node's volume is deleted by the garbage collector.
	deletedByHand := s.volume.DeletionTimestamp != nil && !slices.Contains(s.claim.Finalizers, Finalizer) &&
		(s.reachable() || ownerNode(s.volume) == "")
	switch {
	case deletedByHand:
		return s.beingDeleted()
	case s.reachable():
		return r.rewrite(s)
	}
	return r.giveUp(s)
}

// rewrite drops the pins of data that other nodes can reach, unless that is unsafe or would be undone.
func (r *rules) rewrite(s stranded) Repair {
	affinity, keepsZone := withoutPins(s.volume, s.driver)
	affinity = withCurrentKeys(affinity, r.nodes)
	allLost := func(holds func(*api.NodeOutage) bool) bool {
		return !slices.ContainsFunc(s.lost, func(ref NodeRef) bool { return !holds(r.outages.Find(ref.Label, ref.Value)) })
	}
	noWriter := allLost(func(outage *api.NodeOutage) bool { return liveness.HasNoWriter(outage, s.key()) })
	unfenced := guardOf(s.claim, s.volume, s.driver) == Unfenced && !noWriter
	switch tool := deployTool(s.volume); {
	case s.driver.onDelete != "":
		return s.unsafeToReplace()
	case !keepsZone:
		return s.zoneUnknown()
	case unfenced && !s.onLoss.unpin && !allLost(liveness.OffForGood):
		return s.pinIsOnlyFence()
	case tool != "" && !s.onLoss.unpin:
		return s.managedElsewhere(tool, affinity)
	case removedBefore(s.claim.Annotations, s.lost):
		return s.pinReturned("pvc", s.claim.Name, "-n", s.claim.Namespace)
	case removedBefore(s.volume.Annotations, s.lost):
		return s.pinReturned("pv", s.volume.Name)
	}
	repair := s.rewriteTo(affinity)
	repair.Unfenced, repair.NoWriter = unfenced, noWriter
	return repair
}

// giveUp decides about data that went, or may have gone, with its node. The holds come later.
func (r *rules) giveUp(s stranded) Repair {
	decided := s.onLoss.onVolume
	marks := r.workloads.marksOf(s.claim)
	switch step := marks.operatorStep(s.claim.Namespace); {
	case !decided && s.driver.onDelete != "":
		return s.unsafeToReplace()
	case !decided && s.driver.place == mayOutliveNode:
		return s.mayBeWhole()
	case s.onLoss.giveUp == "" && s.driver.place == unknown:
		return s.unknownDriver()
	case !decided && step != nil:
		return s.leftToOperator(*step)
	case s.onLoss.giveUp != "" && !decided && !s.identifiesNode():
		return s.labelMayBeMissing()
	}
	successor, operator := r.workloads.successorOf(s.claim), ownerByClaim(s.claim)
	// An owner that replaces whole instances would take an empty claim for a valid one.
	replacesInstance := operator.replacesInstance || successor != nil && successor.DeletePod
	// decision is what a person would set: a claim that no owner makes again can only be recreated.
	decision := cmp.Or(s.onLoss.giveUp, Release)
	if successor == nil && operator.name == "" {
		decision = Recreate
	}
	switch {
	case !decided && marks.redis():
		return s.redisData(decision)
	case s.onLoss.giveUp == "":
		return s.localData(decision)
	case !decided && RevertsToDelete(s.volume, r.view.Repairs):
		return s.cannotBeKept(decision)
	case s.onLoss.giveUp == Recreate && !replacesInstance:
		return s.recreateClaim()
	case successor != nil:
		return s.releaseClaim(successor)
	case operator.name != "":
		return s.awaitsPod(operator.name)
	}
	return s.notRecreated()
}
