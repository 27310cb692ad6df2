package volumerepair

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
)

// A pod whose node has lost its disk stays bound to that node. Its claim is deleted first, or its
// successor would be sent there again, and then the pod is evicted, which lets the claim go.

// tryEvictions makes sure, before the claim is deleted, that no PodDisruptionBudget keeps its pods.
func (r *repair) tryEvictions() (checks []write) {
	for _, pod := range r.decisions.Pods(r.claimKey()) {
		if pod.NodeName == "" || pod.Deleting {
			continue
		}
		checks = append(checks, write{"try the eviction out", func(ctx context.Context, e effects) error {
			err := guarded.Evict(ctx, e.client, pod.Key, pod.UID, metav1.DryRunAll)
			if apierrors.IsTooManyRequests(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
				return waitFor(waitRefused, "Pod %s cannot be evicted, so its claim stays: %v", pod.Name, err)
			}
			return err
		}})
	}
	return checks
}

// awaitDeletion is the step while the deleted claim is still there.
func (r *repair) awaitDeletion() step {
	if !r.record.Spec.DiskMissing || r.decisions == nil {
		return waiting(r.deletedClaimWait())
	}
	for _, pod := range r.decisions.Pods(r.claimKey()) {
		switch {
		case pod.NodeName == "" || pod.Mounted:
		case pod.Deleting:
			return waiting(waitFor(recovery.WaitInUse, "Pod %s is being deleted from node %s.", pod.Name, pod.NodeName))
		case r.dryRun || r.decisions.Paused:
			return waiting(waitFor(recovery.WaitInUse, "Pod %s holds the deleted claim, and is not evicted while Unmoor is paused or runs with --dry-run.", pod.Name))
		// The pod is the only evidence about its other claims.
		case slices.ContainsFunc(pod.ClaimKeys(), func(claim cluster.Key) bool {
			decision, _ := r.decisions.AboutVolume(claim)
			return claim != r.claimKey() && decision.Wipe != nil
		}):
			return waiting(waitFor(recovery.WaitInUse, "Pod %s is evicted once all the claims that it has lost are deleted.", pod.Name))
		default:
			return writing(evicting(pod)).thenWaiting(waitFor(recovery.WaitInUse, "Pod %s is being deleted from node %s.", pod.Name, pod.NodeName))
		}
	}
	return waiting(r.deletedClaimWait())
}

func (r *repair) lostZone() bool { return r.record.Spec.Volume.Annotations[pins.ZoneIsGone] == "true" }

// lostNode names what would have to come back.
func (r *repair) lostNode() string {
	if r.lostZone() {
		return "a node in zone " + r.record.Spec.LostNode
	}
	return "node " + r.record.Spec.LostNode
}

// where follows the volume's name in a message.
func (r *repair) where() string {
	if r.record.Spec.DiskMissing {
		return "missing on node " + r.record.Spec.LostNode
	}
	if r.lostZone() {
		return "in lost zone " + r.record.Spec.LostNode
	}
	return "on lost node " + r.record.Spec.LostNode
}
