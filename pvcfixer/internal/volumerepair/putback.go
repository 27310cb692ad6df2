package volumerepair

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

// putBackBy, on a new claim, holds the UID of the VolumeRepair that pointed it at the kept volume.
const putBackBy = "unmoor.io/put-back-by"

// putBack returns the next step of binding the kept volume to the new claim, or nil if that is not to be.
//
// First the claim is pointed at the volume. A volumeName is set only once, so either this write or a
// provisioner's volume wins, and the pod cannot start meanwhile. The volume is offered only when every
// claim of the replica has won. If one has lost, the others, which were never bound, are deleted again.
func (r *repair) putBack() *step {
	claim := r.nextClaim
	switch {
	case claim == nil || claim.DeletionTimestamp != nil || r.record.Spec.DiskMissing:
		return nil
	case pointedBack(claim, r.record):
		return new(r.finishPutBack())
	case claim.Spec.VolumeName != "" || r.decisions == nil || r.record.DeletionTimestamp != nil:
		return nil
	}
	node, nodeObjection := returnedNode(r.decisions.View, r.volume)
	others := r.otherClaims()
	objection := cmp.Or(cannotTakeBack(r.decisions, r.record, claim, r.volume), others.objection)
	switch {
	case others.underWay:
		// The pod cannot start until this claim follows.
	case node == "" || r.dryRun || r.decisions.Paused:
		return nil
	default:
		objection = cmp.Or(objection, nodeObjection)
	}
	if objection != "" {
		return r.leaveKept(node, objection)
	}
	return new(writing(patching("point the new claim at the old volume", r.nextClaim, func(claim *corev1.PersistentVolumeClaim) {
		pointBack(claim, r.record)
	})))
}

func pointBack(claim *corev1.PersistentVolumeClaim, record *api.VolumeRepair) {
	claim.Spec.VolumeName = record.Spec.Volume.Name
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, putBackBy, string(record.UID))
	delete(claim.Annotations, pins.SelectedNode)
}

func pointedBack(claim *corev1.PersistentVolumeClaim, record *api.VolumeRepair) bool {
	return claim.Annotations[putBackBy] == string(record.UID) && claim.Spec.VolumeName == record.Spec.Volume.Name
}

// finishPutBack goes on whatever becomes of the node, since the claim can have no other volume.
func (r *repair) finishPutBack() step {
	claim := r.nextClaim
	switch {
	case r.volume == nil || r.volume.Spec.ClaimRef == nil || r.volume.Spec.ClaimRef.UID != claim.UID:
		return r.offerVolume()
	case claim.Status.Phase != corev1.ClaimBound && r.waited() < rebindPrompts:
		return writing(r.touch("ask kube-controller-manager to bind the claim", claim)).thenWaiting(claimNotBound(claim))
	case claim.Status.Phase != corev1.ClaimBound:
		return waiting(claimNotBound(claim))
	case r.volume.Status.Phase != corev1.VolumeBound:
		return waiting(waitFor(recovery.WaitNotBound, "The old volume is %s, not Bound.", r.volume.Status.Phase))
	case marked(r.volume, r.record) || r.volume.Labels[pins.KeptLabel] != "":
		return writing(r.patchVolume("remove Unmoor's marks from the old volume", func(volume *corev1.PersistentVolume) {
			unretain(volume, r.record)
			pins.UnmarkKept(volume)
		}))
	}
	message := fmt.Sprintf("Since %s came back before the new claim had a volume, the claim is bound to volume %s again. "+
		"If that is a new machine under the old name, the data is not there: delete the claim and its pod.", r.lostNode(), r.volume.Name)
	return writing(r.finish(api.RepairCancelled, message), notifying(func(outcomes *report.Outcomes) { outcomes.Normal(claim, eventCancelled, message) }))
}

func (r *repair) offerVolume() step {
	if r.decisions == nil {
		return waiting(errViewStale)
	}
	claim, others := r.nextClaim, r.otherClaims()
	switch {
	case claim.Status.Phase != corev1.ClaimPending:
		return waiting(waitFor(recovery.WaitNotBound, "The claim is %s, and volume %s is gone or no longer names it.", claim.Status.Phase, claim.Spec.VolumeName))
	case cannotTakeBack(r.decisions, r.record, claim, r.volume) != "" || others.objection != "":
		return writing(
			r.save("record the withdrawal", func(record *api.VolumeRepair) { record.Status.ClaimWithdrawn = true }),
			deleting("withdraw the unbound claim", claim),
			remembering(func(p *progress) { p.evicted = false }),
		).needing(liveUsers)
	case others.pending != "":
		return waiting(waitFor(recovery.WaitReplica, "The old volume is bound again together with that of claim %s, which is not ready for that yet.", others.pending))
	}
	return writing(r.patchVolume("offer the old volume to the new claim", func(volume *corev1.PersistentVolume) {
		volume.Spec.ClaimRef.UID, volume.Spec.ClaimRef.ResourceVersion = claim.UID, ""
	})).needing(liveUsers)
}

// leaveKept says once why a node's return changes nothing.
func (r *repair) leaveKept(node, objection string) *step {
	if node == "" || r.keptBecause == objection {
		return nil
	}
	return &step{writes: []write{
		notifying(func(outcomes *report.Outcomes) {
			outcomes.Warning(r.nextClaim, eventKept, fmt.Sprintf("Node %s is back, but the claim does not get its old volume %s again: %s.", node, r.volume.Name, objection))
		}),
		remembering(func(p *progress) { p.keptBecause = objection }),
	}}
}

// returnedNode names a Node that the volume, which may be nil, can be used on, and says why no pod could go there.
func returnedNode(view *cluster.View, volume *corev1.PersistentVolume) (name, objection string) {
	if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return "", ""
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required)
	for _, node := range view.Nodes {
		if matches, _ := selector.Match(node); !matches { // A term that cannot be read matches no node.
			continue
		}
		why := unusable(node)
		if name == "" || cmp.Or(cmp.Compare(why, objection), cmp.Compare(node.Name, name)) < 0 {
			name, objection = node.Name, why
		}
	}
	return name, objection
}

func unusable(node *corev1.Node) string {
	switch {
	case !nodestate.Ready(node):
		return "the node is not Ready"
	case node.Spec.Unschedulable:
		return "the node is cordoned"
	case node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }):
		return "the node is being deleted or is out of service"
	}
	return ""
}

// cannotTakeBack says why the new claim must not get the record's volume, which may be nil, or returns "".
func cannotTakeBack(d *recovery.Decisions, record *api.VolumeRepair, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) string {
	switch {
	case len(record.Spec.InstanceClaims) > 0:
		return "its operator takes no old volume for a new instance"
	case volume == nil || volume.UID != record.Spec.Volume.UID:
		return "the volume's object is gone"
	case volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain:
		return "the volume is no longer Retain"
	case pins.AwaitsPerson(volume):
		return "it is a host path whose PersistentVolume Unmoor created again, and only `unmoor restore` binds those"
	case volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != record.Spec.Claim.UID:
		return "someone has changed the volume's claimRef"
	case pins.Ephemeral(claim):
		return "the claim is an ephemeral volume"
	case claim.Spec.DataSource != nil || claim.Spec.DataSourceRef != nil:
		return "the claim asks for data from another source"
	case claim.Spec.VolumeName == "" && (!pins.MayAct(d.View, claim, d.Policy) || volume.Annotations[pins.OnNodeLoss] == pins.Ignore):
		return "Unmoor is told to leave it alone"
	}
	return pins.Mismatch(volume, claim)
}

// otherClaims is how far the replica's other claims are from having their old data.
type otherClaims struct {
	// underWay is set once one points at its kept volume.
	underWay bool
	// pending names one that may yet get there, and objection says why one never will.
	pending, objection string
}

func (r *repair) otherClaims() (others otherClaims) {
	view := r.decisions.View
	records := replicaRecords(r.decisions, r.record)
	for _, name := range slices.Sorted(maps.Keys(records)) {
		record, claim := records[name], view.Claims[cluster.Key{Namespace: r.record.Spec.Claim.Namespace, Name: name}]
		lives, objection := claim != nil && claim.DeletionTimestamp == nil, ""
		switch {
		case record == nil || record.Status.State == api.RepairCancelled:
			if !lives || claim.Spec.VolumeName == "" {
				objection = "it has no volume, and none is kept for it"
			}
		case lives && claim.UID != record.Spec.Claim.UID && claim.Spec.VolumeName == record.Spec.Volume.Name:
			others.underWay = others.underWay || record.Open() && pointedBack(claim, record)
		case !record.Open() || lives && claim.UID != record.Spec.Claim.UID && claim.Spec.VolumeName != "":
			objection = "it has gone on without its old volume"
		case !lives || claim.UID == record.Spec.Claim.UID:
			others.pending = name
		default:
			others.pending, objection = name, cannotTakeBack(r.decisions, record, claim, view.Volumes[record.Spec.Volume.Name])
		}
		if objection != "" {
			others.objection = fmt.Sprintf("claim %s of the same pod cannot follow, since %s", name, objection)
		}
	}
	return others
}

// replicaRecords maps each other claim of the record's pod to its newest repair for the same node, or to nil.
func replicaRecords(d *recovery.Decisions, own *api.VolumeRepair) map[string]*api.VolumeRepair {
	records := map[string]*api.VolumeRepair{}
	for _, pod := range d.Pods(own.Spec.Claim.Key()) {
		for _, claim := range pod.Claims {
			if claim.Template == nil {
				records[claim.Name] = nil
			}
		}
	}
	for _, record := range d.View.Repairs {
		spec := &record.Spec
		known, mounted := records[spec.Claim.Name]
		// The pod may be missing just now.
		samePod := mounted || spec.Pod != "" && spec.Pod == own.Spec.Pod && spec.PodOwner() == own.Spec.PodOwner()
		if samePod && spec.Claim.Namespace == own.Spec.Claim.Namespace && spec.LostNode == own.Spec.LostNode && pins.Action(spec.Action).GivesUpData() &&
			(known == nil || record.Open() || !known.Open() && known.CreationTimestamp.Before(&record.CreationTimestamp)) {
			records[spec.Claim.Name] = record
		}
	}
	delete(records, own.Spec.Claim.Name)
	return records
}
