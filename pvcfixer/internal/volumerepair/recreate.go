package volumerepair

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// recreate deletes a cache's claim and creates it again, empty. The new claim is in the journal before
// the delete, and is created afterwards whatever else happens: nothing else may have a copy of it.
type recreate struct{}

func (a recreate) prepare(r *repair) step {
	decision, instead := r.review()
	if instead != nil {
		return *instead
	}
	return r.begin(decision, tryingOut("claim", newClaimOf(r.claim)))
}

func (a recreate) advance(r *repair) step {
	if r.claimDeleted() {
		return a.createClaim(r)
	}
	decision, instead := r.review()
	if instead != nil {
		return *instead
	}
	if newClaim := newClaimOf(r.claim); !equality.Semantic.DeepEqual(newClaim, r.record.Spec.NewClaim) {
		return writing(r.save("store the new claim", func(record *api.VolumeRepair) { record.Spec.NewClaim = newClaim }))
	}
	return r.deleteClaim(decision, tryingOut("claim", newClaimOf(r.claim)))
}

// createClaim is content with a claim that Helm, Argo CD or a StatefulSet has made first. The repair
// stays open while a pod waits for that claim's volume, since the kept one can be put back until then.
func (recreate) createClaim(r *repair) step {
	spec := &r.record.Spec
	recreated := fmt.Sprintf("Gave up the data of volume %s %s. %s", spec.Volume.Name, r.where(), r.keptNote())
	switch next := cmp.Or(r.keepVolume(), r.putBack()); {
	case r.claim != nil:
		return r.awaitDeletion()
	case next != nil && r.nextClaim != nil:
		return *next
	case r.nextClaim != nil && r.record.DeletionTimestamp == nil && r.newClaimWait() != nil:
		return waiting(r.newClaimWait())
	case r.nextClaim != nil:
		return r.onceKept(writing(r.finish(api.RepairSucceeded, "The claim has been made again, empty. "+recreated), r.announceNewClaim()))
	case r.hasOriginal() && r.volume.Labels[pins.KeptLabel] != "" && !r.record.Status.ClaimWithdrawn:
		// The label is written once the new claim exists.
		return r.onceKept(writing(r.finish(api.RepairSucceeded, "The claim was made again, and someone has deleted it. "+recreated)))
	case spec.NewClaim == nil:
		return writing(r.finish(api.RepairAbandoned, "Someone removed spec.newClaim, so make the claim again yourself. "+recreated))
	case r.namespaceDeleted():
		return writing(r.finish(api.RepairSucceeded, "The claim's namespace was deleted. "+recreated)).needing(liveRules)
	}
	return writing(write{"create the new claim", func(ctx context.Context, e effects) error { return e.client.Create(ctx, spec.NewClaim.DeepCopy()) }})
}

func (r *repair) newClaimWait() *waitError {
	switch claim := r.nextClaim; {
	case claim.DeletionTimestamp != nil && pointedBack(claim, r.record):
		return waitFor(recovery.WaitFinalizer, "The claim that could not get its old volume back is being deleted.")
	case claim.Spec.VolumeName != "" || r.record.Spec.DiskMissing:
		return nil
	case r.decisions == nil:
		return errViewStale
	}
	if pods := r.decisions.WaitingPods(r.claimKey()); len(pods) > 0 {
		return waitFor(recovery.WaitReplica, "Pod %s has a new claim, which has no volume yet. If %s returns first, the old volume is put back.", pods[0].Name, r.lostNode())
	}
	return nil
}

func (r *repair) namespaceDeleted() bool {
	if r.decisions == nil {
		return false
	}
	namespace := r.decisions.View.Namespaces[r.record.Spec.Claim.Namespace]
	return namespace == nil || namespace.DeletionTimestamp != nil
}

func newClaimOf(old *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	claim := pins.RecreatedClaim(old)
	claim.APIVersion, claim.Kind = "v1", "PersistentVolumeClaim"
	return claim
}
