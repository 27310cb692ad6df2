package volumerepair

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

// claimDeleted reports whether an action that gives data up is past its delete.
func (r *repair) claimDeleted() bool { return r.record.Status.Committed && !r.claimLives() }

// deleteClaim makes the volume Retain, which it stays, and then deletes the claim once the checks have passed.
func (r *repair) deleteClaim(decision recovery.Decision, checks ...write) step {
	if next := r.secure(); next != nil {
		return *next
	}
	if obstacle := waitOn(r.decisions.Obstacle(decision)); obstacle != nil {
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
				return waitFor(recovery.WaitInUse, "Node %s, or its disk, came back just as the claim was deleted, and pod %s runs on the old data. "+
					"Its next start may get an empty claim: copy out what you need, then delete the pod.", pod.NodeName, pod.Name)
			}
		}
	}
	return waitFor(recovery.WaitFinalizer, "The deleted claim waits for its finalizers: %s.", strings.Join(r.claim.Finalizers, ", "))
}

func claimNotBound(claim *corev1.PersistentVolumeClaim) *waitError {
	return waitFor(recovery.WaitNotBound, "The claim is %s, not Bound.", claim.Status.Phase)
}
