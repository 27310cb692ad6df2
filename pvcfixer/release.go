package pvcfixer

import (
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

// promptSetAfter leaves time for the usual course, in which the scheduler's retry changes the pod.
const promptSetAfter = 3 * time.Second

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

// checkTurn waits while an ordered StatefulSet would make no new claim, since an earlier replica is down.
// Were that one's claim to need releasing too, each release would wait for the other.
func (j *job) checkTurn(ctx context.Context) error {
	spec := j.record.Spec
	if spec.StatefulSet == "" {
		return nil
	}
	set, err := read[appsv1.StatefulSet](ctx, j.client, spec.Claim.Namespace, spec.StatefulSet)
	if err != nil || set == nil || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return describe("read the StatefulSet", err)
	}
	own, _ := pins.Replica(set, strings.TrimPrefix(spec.Pod, set.Name+"-"))
	for ordinal := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start; ordinal < own; ordinal++ {
		name := fmt.Sprint(set.Name, "-", ordinal)
		pod, err := read[corev1.Pod](ctx, j.client, set.Namespace, name)
		if err != nil {
			return describe("read an earlier replica", err)
		}
		if pod == nil || !cluster.NewPod(pod).Ready {
			return waitFor(waitReplica, "Pod %s is not Ready, so the StatefulSet would make no new claim for a later replica.", name)
		}
	}
	return nil
}

// awaitSuccessor keeps the repair open until there is a new claim and, for a StatefulSet, its pod
// is Ready. That holds back the release of the set's other replicas.
func (j *job) awaitSuccessor(ctx context.Context, found sighting) error {
	spec := j.record.Spec
	released := fmt.Sprintf("Released the claim from volume %s on lost node %s. The volume is kept as Retain.", spec.Volume.Name, spec.LostNode)
	if j.record.DeletionTimestamp != nil {
		return j.finish(ctx, api.RepairAbandoned, released+" The VolumeRepair was deleted before its pod was back.")
	}
	pod, err := read[corev1.Pod](ctx, j.client, spec.Claim.Namespace, spec.Pod)
	switch {
	case err != nil:
		return describe("read the pod", err)
	case found.claim != nil && pod != nil && mountsOnNode(pod, spec.Claim.Name):
		return waitFor(waitInUse, "Node %s came back just as the claim was deleted, and pod %s runs on the old data. "+
			"Its next start gets an empty claim: copy out what you need, then delete the pod.", pod.Spec.NodeName, pod.Name)
	case found.claim != nil:
		return waitFor(waitFinalizer, "The deleted claim waits for its finalizers: %s.", strings.Join(found.claim.Finalizers, ", "))
	}
	wanted, err := j.podWanted(ctx, pod)
	switch {
	case err != nil:
		return err
	case !wanted:
		return j.finish(ctx, api.RepairSucceeded, released+" Its pod is no longer wanted.")
	case found.nextClaim == nil:
		if err := j.promptStatefulSet(ctx, pod); err != nil {
			return describe("evict the waiting pod", err)
		}
		return waitFor(waitNoNewClaim, "The claim is deleted, and no new one has appeared for pod %s. Check the Events of its owner.", spec.Pod)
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

// promptStatefulSet evicts the waiting pod, once. A StatefulSet does not watch claims: it misses
// one only when its pod changes, which for an unschedulable pod can take five minutes.
func (j *job) promptStatefulSet(ctx context.Context, pod *corev1.Pod) error {
	overdue := !j.stalledSince.IsZero() && time.Since(j.stalledSince) > promptSetAfter
	waits := pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && cluster.NewPod(pod).OwnedBy("StatefulSet")
	if !overdue || !waits || j.evicted || j.options.DryRun {
		return nil
	}
	guard := metav1.Preconditions(unchanged(pod))
	err := j.client.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: &guard}})
	j.evicted = err == nil
	return err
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
