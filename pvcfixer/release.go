package pvcfixer

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

// release is one step of giving a claim up. Its volume is Retain before the claim is deleted,
// and stays so.
func (j *job) release(ctx context.Context, found sighting) error {
	if j.record.Status.Committed && !found.claimLives() {
		return j.awaitSuccessor(ctx, found)
	}
	objection, err := j.review(ctx, j.record, found)
	switch {
	case err != nil:
		return err
	case objection != "":
		return j.cancel(ctx, found, objection)
	case !j.secured(found.volume):
		return j.secure(ctx, found.volume)
	case !j.record.Status.Committed:
		return j.commit(ctx)
	}
	if err := j.checkReady(ctx, found); err != nil {
		return err
	}
	return describe("delete the claim", j.client.Delete(ctx, found.claim, unchanged(found.claim)))
}

// awaitSuccessor keeps the repair open until there is a new claim and, for a StatefulSet, its pod
// is Ready. That holds back the release of the set's other replicas.
func (j *job) awaitSuccessor(ctx context.Context, found sighting) error {
	spec := j.record.Spec
	released := fmt.Sprintf("Released the claim from volume %s on lost node %s. The volume is kept as Retain.", spec.Volume.Name, spec.LostNode)
	if j.record.DeletionTimestamp != nil {
		return j.finish(ctx, api.RepairAbandoned, released+" The VolumeRepair was deleted before its pod was back.")
	}
	if found.claim != nil {
		return waitFor(waitFinalizer, "The deleted claim waits for its finalizers: %s.", strings.Join(found.claim.Finalizers, ", "))
	}
	pod, err := read[corev1.Pod](ctx, j.client, spec.Claim.Namespace, spec.Pod)
	if err != nil {
		return describe("read the pod", err)
	}
	wanted, err := j.podWanted(ctx, pod)
	switch {
	case err != nil:
		return err
	case !wanted:
		return j.finish(ctx, api.RepairSucceeded, released+" Its pod is no longer wanted.")
	case found.nextClaim == nil:
		return waitFor(waitNoNewClaim, "The claim is deleted, and no new one has appeared. Deleting pod %s makes its owner create one.", spec.Pod)
	case spec.StatefulSet != "" && (pod == nil || !cluster.NewPod(pod).Ready):
		return waitFor(waitReplica, "Pod %s has a new claim and is not Ready yet. No other replica's claim is released until it is.", spec.Pod)
	}
	if err := j.finish(ctx, api.RepairSucceeded, released); err != nil {
		return err
	}
	j.recorder.Normal(found.nextClaim, pins.ReasonNodeGone, fmt.Sprintf(
		"This claim is new and empty. The earlier one's volume %s was on lost node %s, and is kept as Retain.", spec.Volume.Name, spec.LostNode))
	return nil
}

// podWanted is false once the ephemeral volume's pod is gone, or the StatefulSet has no such replica.
func (j *job) podWanted(ctx context.Context, pod *corev1.Pod) (bool, error) {
	spec := j.record.Spec
	if spec.StatefulSet == "" {
		return pod != nil && pod.DeletionTimestamp == nil, nil
	}
	set, err := read[appsv1.StatefulSet](ctx, j.client, spec.Claim.Namespace, spec.StatefulSet)
	if err != nil || set == nil {
		return false, describe("read the StatefulSet", err)
	}
	_, wanted := pins.Replica(set, strings.TrimPrefix(spec.Pod, set.Name+"-"))
	return wanted, nil
}
