package volumerepair

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

const (
	// promptOwnerAfter leaves time for the usual course, in which the scheduler's retry changes the pod.
	promptOwnerAfter = 3 * time.Second
	// operatorResync allows for an operator that misses a claim only on its timer. Strimzi's is two minutes.
	operatorResync = 3 * time.Minute
)

// release deletes a claim that its pod's owner will make again. The repair stays open until the
// replica is Ready, which holds back the release of the owner's other replicas.
type release struct{}

func (a release) prepare(r *repair) step {
	decision, instead := r.review()
	if instead != nil {
		return *instead
	}
	return r.begin(decision)
}

func (a release) advance(r *repair) step {
	if r.claimDeleted() {
		return a.awaitReplica(r)
	}
	decision, instead := r.review()
	if instead != nil {
		return *instead
	}
	return r.deleteClaim(decision)
}

func (a release) awaitReplica(r *repair) step {
	spec := &r.record.Spec
	released := fmt.Sprintf("Deleted the claim so that its pod gets a new, empty volume, since volume %s was %s. %s", spec.Volume.Name, r.where(), r.keptNote())
	switch next := cmp.Or(r.keepVolume(), r.putBack()); {
	case next != nil:
		return *next
	case r.record.DeletionTimestamp != nil:
		return writing(r.finish(api.RepairAbandoned, "The VolumeRepair was deleted before its pod was back. "+released))
	case r.claim != nil:
		return r.awaitDeletion()
	case r.decisions == nil:
		return waiting(errViewStale)
	}
	pod := r.decisions.View.Pods.Get(cluster.Key{Namespace: spec.Claim.Namespace, Name: spec.Pod})
	switch {
	case !r.replicaWanted(pod):
		return r.onceKept(writing(r.finish(api.RepairSucceeded, "Its pod is no longer wanted. "+released)).needing(liveUsers))
	case len(spec.InstanceClaims) > 0:
		return a.awaitInstance(r, pod, released)
	case r.nextClaim == nil || r.nextClaim.DeletionTimestamp != nil:
		return a.awaitClaim(r, pod)
	case spec.PodOwner().Name != "" && (pod == nil || !pod.Ready):
		return waiting(waitFor(recovery.WaitReplica, "Pod %s has a new claim and is not Ready yet. No other replica gets an empty volume until it is.", spec.Pod))
	}
	return r.onceKept(writing(r.finish(api.RepairSucceeded, released), r.announceNewClaim()).needing(liveUsers))
}

// awaitClaim evicts the waiting pod, once. Its owner does not watch claims: it misses one only when
// the pod changes, which for an unschedulable pod can take five minutes.
func (release) awaitClaim(r *repair, pod *cluster.Pod) step {
	spec := &r.record.Spec
	wait := waitFor(waitNoNewClaim, "The claim is deleted, and no new one has appeared for pod %s. Check the Events of its owner.", spec.Pod)
	if spec.Owner.Name != "" && r.waited() < operatorResync {
		wait = waitFor(recovery.WaitReplica, "The claim is deleted, and %s %s has not made a new one for pod %s yet.", spec.Owner.Kind, spec.Owner.Name, spec.Pod)
	}
	if spec.PodOwner().Name == "" || r.evicted || r.waited() <= promptOwnerAfter || !r.mayEvict(pod) {
		return waiting(wait)
	}
	return writing(evicting(pod)).thenWaiting(wait)
}

// awaitInstance is for an owner that makes a new instance once the old one's claims and pod are all gone.
func (release) awaitInstance(r *repair, pod *cluster.Pod, released string) step {
	spec := &r.record.Spec
	nameReused := false
	for _, name := range spec.InstanceClaims {
		claim := r.decisions.View.Claims[cluster.Key{Namespace: spec.Claim.Namespace, Name: name}]
		if claim != nil && claim.CreationTimestamp.Before(&r.record.CreationTimestamp) {
			return waiting(waitFor(recovery.WaitReplica, "Claim %s of the same instance is still there, and pod %s goes only after it. If its VolumeRepair was cancelled, delete both yourself.", name, spec.Pod))
		}
		nameReused = nameReused || claim != nil
	}
	if !nameReused && r.mayEvict(pod) {
		return writing(evicting(pod)).thenWaiting(waitFor(recovery.WaitReplica, "Pod %s is being deleted.", spec.Pod))
	}
	instance := r.newInstance()
	if instance == nil || pod != nil && !nameReused {
		return waiting(waitFor(recovery.WaitReplica, "%s %s has no new Ready instance in place of %s yet. No other instance is replaced until it has.", spec.Owner.Kind, spec.Owner.Name, spec.Pod))
	}
	writes := []write{r.finish(api.RepairSucceeded, fmt.Sprintf("Pod %s has taken the place of %s. %s", instance.Name, spec.Pod, released))}
	if spec.Claim.Name == spec.InstanceClaims[0] {
		claim := cluster.Key{Namespace: instance.Namespace, Name: instance.Claims[0].Name}
		writes = append(writes, notifying(func(outcomes *report.Outcomes) { outcomes.Unblocked(r.action(), claim) }))
	}
	return r.onceKept(writing(writes...))
}

func (r *repair) announceNewClaim() write {
	return notifying(func(outcomes *report.Outcomes) {
		outcomes.Normal(r.nextClaim, pins.ReasonNodeGone, fmt.Sprintf(
			"This claim is new and empty. The earlier one's volume %s was %s. %s", r.record.Spec.Volume.Name, r.where(), r.keptNote()))
	})
}

func (r *repair) mayEvict(pod *cluster.Pod) bool {
	return pod != nil && pod.NodeName == "" && !pod.Deleting && ownerOf(pod) == r.record.Spec.PodOwner() && !r.dryRun && !r.decisions.Paused
}

// evicting evicts the pod only if it still has no node.
func evicting(waiting *cluster.Pod) write {
	return write{"evict the waiting pod", func(ctx context.Context, e effects) error {
		pod, err := guarded.Get[corev1.Pod](ctx, e.client, waiting.Key)
		if err != nil || pod == nil || pod.UID != waiting.UID || pod.Spec.NodeName != waiting.NodeName || pod.Spec.NodeName != "" && cluster.NewPod(pod).Mounted {
			return err
		}
		unchanged := metav1.Preconditions(guarded.Unchanged(pod))
		err = e.client.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: &unchanged}})
		e.progress.evicted = err == nil && waiting.NodeName == ""
		return err
	}}
}
