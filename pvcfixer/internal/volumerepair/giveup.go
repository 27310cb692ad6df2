package volumerepair

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

// claimDeleted reports whether an action that gives data up is past its delete.
func (r *repair) claimDeleted() bool { return r.record.Status.Committed && !r.claimLives() }

// deleteClaim makes the volume Retain, which it stays, and then deletes the claim once the checks have passed.
func (r *repair) deleteClaim(obstacle *waitError, checks ...write) step {
	if next := r.secure(); next != nil {
		return *next
	}
	if obstacle != nil {
		return waiting(obstacle)
	}
	if !r.record.Status.Committed {
		return writing(r.commit())
	}
	writes := append(append(checks, r.tryEvictions()...), deleting("delete the claim", r.claim))
	// An instance is counted when its successor is Ready, which may or may not have the same claim.
	if (len(r.decisions.WaitingPods(r.claimKey())) > 0 || r.record.Spec.DiskMissing) && len(r.record.Spec.InstanceClaims) == 0 {
		writes = append(writes, notifying(func(outcomes *report.Outcomes) { outcomes.Unblocked(r.action(), r.claimKey()) }))
	}
	return writing(writes...).needing(liveUsers)
}

// deletedClaimWait says why the deleted claim is still there.
func (r *repair) deletedClaimWait() *waitError {
	if r.decisions != nil {
		for _, pod := range r.decisions.Pods(r.claimKey()) {
			if r.decisions.View.Nodes[pod.NodeName] != nil {
				return waitFor(waitInUse, "Node %s, or its disk, came back just as the claim was deleted, and pod %s runs on the old data. "+
					"Its next start may get an empty claim: copy out what you need, then delete the pod.", pod.NodeName, pod.Name)
			}
		}
	}
	return waitFor(waitFinalizer, "The deleted claim waits for its finalizers: %s.", strings.Join(r.claim.Finalizers, ", "))
}

// claimInUse waits while the claim is not Bound, or a pod on a node mounts it and is not to be evicted.
func claimInUse(d *recovery.Decisions, decision recovery.Decision, key cluster.Key) *waitError {
	if claim := d.View.Claims[key]; claim.Status.Phase != corev1.ClaimBound {
		return claimNotBound(claim)
	}
	for _, pod := range d.Pods(key) {
		switch {
		case pod.NodeName == "":
		case decision.Wipe == nil || pod.Mounted || pod.NodeName != decision.Wipe.Pod.NodeName:
			return waitFor(waitInUse, "Pod %s on node %s still uses the claim.", pod.Name, pod.NodeName)
		case pod.Owner == nil && !decision.Decided:
			return waitFor(waitInUse, "Pod %s would be evicted, and no controller makes it again. To accept that: %s",
				pod.Name, terminal.Command("unmoor", "fix", pod.Name, "-n", pod.Namespace, "--give-up-data"))
		}
	}
	return nil
}

func claimNotBound(claim *corev1.PersistentVolumeClaim) *waitError {
	return waitFor(waitNotBound, "The claim is %s, not Bound.", claim.Status.Phase)
}

// foreignFinalizer waits for a finalizer that could keep the claim, and so its successor, for ever
// after a delete that cannot be undone.
func foreignFinalizer(claim *corev1.PersistentVolumeClaim) *waitError {
	if finalizer := pins.ForeignClaimFinalizer(claim); finalizer != "" {
		return waitFor(waitFinalizer, "Claim %s has the finalizer %s, so it is not deleted yet. Have its owner remove it.", claim.Name, finalizer)
	}
	return nil
}
