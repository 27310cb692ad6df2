package volumerepair

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

const (
	eventReplacing = "ReplacingVolume" // The claim will be Lost for a moment. The disk is not touched.
	// rebindPrompts bounds the writes to a Lost claim. By then the volume controller has looked by itself.
	rebindPrompts = 30 * time.Second
)

// rewrite changes a volume's affinity in place if it can. Otherwise it deletes the object and creates it again.
//
// A provisioner destroys the disk of a volume that is Released and Delete. So the volume is Retain
// from before the delete until its replacement is Bound, and the claim has a finalizer all that time.
type rewrite struct{}

func (a rewrite) prepare(r *repair) step {
	if !r.dryRun && r.hasOriginal() && hasNewAffinity(r.volume, r.record) {
		return a.succeed(r, fmt.Sprintf("Rewrote the node affinity of volume %s in place.", r.volume.Name))
	}
	decision, instead := r.review()
	switch {
	case instead != nil:
		return *instead
	case !r.immutable:
		return writing(a.inPlace(r)).needing(liveRules)
	}
	return r.begin(decision, tryingOut("volume", replacementOf(r.record)))
}

// inPlace finds out by a dry run whether this API server lets the affinity change.
func (rewrite) inPlace(r *repair) write {
	change := func(volume *corev1.PersistentVolume) {
		volume.Spec.NodeAffinity = r.record.Spec.NodeAffinity.DeepCopy()
	}
	return write{"try to rewrite the affinity in place", func(ctx context.Context, e effects) error {
		err := guarded.Patch(ctx, e.client, r.volume, change, client.DryRunAll)
		switch {
		case err == nil:
			return guarded.Patch(ctx, e.client, r.volume, change)
		// With no lost node the volume may be in use, and a renamed key is not worth a replacement.
		case apierrors.IsInvalid(err) && r.record.Spec.LostNode != "":
			e.progress.immutable = true
			return nil
		}
		return err
	}}
}

func (a rewrite) advance(r *repair) step {
	committed := r.record.Status.Committed
	switch {
	case r.hasOriginal() && (r.volume.DeletionTimestamp == nil || !committed):
		return a.deleteOriginal(r)
	case r.hasOriginal():
		return a.removeFinalizers(r)
	case r.volume == nil && committed:
		return writing(write{"create the PersistentVolume object again", func(ctx context.Context, e effects) error { return e.client.Create(ctx, replacementOf(r.record)) }})
	case r.volume != nil && standsIn(r.volume, r.record):
		return a.rebind(r)
	case !committed:
		return r.cancel("Someone else deleted the volume.")
	case r.record.DeletionTimestamp != nil:
		return writing(r.conclude(api.RepairAbandoned, "Another volume has taken the name, and the VolumeRepair was deleted.")...)
	}
	return waiting(waitFor(waitNameTaken,
		"Someone created another volume %s, with a different source or claim. Set that one to Retain and delete it, and Unmoor restores the original.", r.volume.Name))
}

func (a rewrite) deleteOriginal(r *repair) step {
	decision, instead := r.review()
	if instead != nil {
		return *instead
	}
	if !controllerutil.ContainsFinalizer(r.claim, pins.Finalizer) {
		return a.holdClaim(r)
	}
	if next := r.secure(); next != nil {
		return *next
	}
	// A deleted volume cannot be attached, so this wait comes while the repair can still be undone.
	if at := slices.IndexFunc(r.volume.Finalizers, pins.IsReclaimFinalizer); at >= 0 {
		return waiting(waitFor(recovery.WaitFinalizer,
			"The volume is Retain, and its provisioner has not removed the finalizer %s yet. Check the storage driver's controller.", r.volume.Finalizers[at]))
	}
	if !r.record.Status.Committed {
		return writing(r.commit())
	}
	if obstacle := waitOn(r.decisions.Obstacle(decision)); obstacle != nil {
		return waiting(obstacle)
	}
	return writing(tryingOut("volume", replacementOf(r.record)), deleting("delete the PersistentVolume object (the disk stays)", r.volume)).needing(liveUsers)
}

func (rewrite) holdClaim(r *repair) step {
	return writing(
		notifying(func(outcomes *report.Outcomes) {
			outcomes.Normal(r.claim, eventReplacing, fmt.Sprintf(
				"Creating PersistentVolume %s again without its node affinity for node %s. The claim will be Lost for a moment, with a warning that its data is lost. It is not: the disk is not touched.",
				r.volume.Name, r.record.Spec.LostNode))
		}),
		r.patchClaim("put a finalizer on the claim", func(claim *corev1.PersistentVolumeClaim) { controllerutil.AddFinalizer(claim, pins.Finalizer) }),
	)
}

// removeFinalizers lets the sidecars drop theirs from the deleted volume, and then removes the one
// that stays for as long as the claim exists.
func (rewrite) removeFinalizers(r *repair) step {
	if next := r.secure(); next != nil {
		return *next
	}
	switch {
	case slices.ContainsFunc(r.volume.Finalizers, pins.IsAttacherFinalizer):
		return r.passAttacher()
	case !slices.Equal(r.volume.Finalizers, []string{pins.VolumeProtection}):
		return waiting(finalizersWait(r.volume))
	}
	return writing(r.patchVolume("remove the old object's finalizer", func(volume *corev1.PersistentVolume) { volume.Finalizers = nil }))
}

func finalizersWait(volume *corev1.PersistentVolume) *waitError {
	others := slices.DeleteFunc(slices.Clone(volume.Finalizers), func(finalizer string) bool { return finalizer == pins.VolumeProtection })
	if len(others) == 0 {
		others = volume.Finalizers
	}
	return waitFor(recovery.WaitFinalizer, "The old volume waits for its finalizers: %s. Check the storage driver's controller.", strings.Join(others, ", "))
}

// rebind ends the repair once the claim and the new volume are both Bound. A claim that was deleted
// meanwhile is not waited for.
func (a rewrite) rebind(r *repair) step {
	held := r.claim != nil && controllerutil.ContainsFinalizer(r.claim, pins.Finalizer)
	switch {
	case !r.claimLives() && (held || r.record.Status.Committed || marked(r.volume, r.record) || pins.KeptClaim(r.volume) == r.claimKey()):
		return r.keepReplacement()
	case !r.claimLives():
		// It was Bound and let go, so this is a delete like any other.
	case r.volume.Status.Phase != corev1.VolumeBound:
		return waiting(waitFor(recovery.WaitNotBound, "The new volume is %s, not Bound.", r.volume.Status.Phase))
	case r.claim.Status.Phase != corev1.ClaimBound && r.waited() < rebindPrompts:
		return writing(r.touch("ask kube-controller-manager to bind the claim", r.claim)).thenWaiting(claimNotBound(r.claim))
	case r.claim.Status.Phase != corev1.ClaimBound:
		return waiting(claimNotBound(r.claim))
	}
	if !hasNewAffinity(r.volume, r.record) {
		return writing(r.conclude(api.RepairCancelled, "Someone else created the volume again, with an affinity of their own.")...)
	}
	return a.succeed(r, fmt.Sprintf("Created PersistentVolume %s again without its node affinity for node %s. The data was not touched.", r.volume.Name, r.record.Spec.LostNode))
}

func (rewrite) succeed(r *repair, message string) step {
	if advice := pins.ManifestAdvice(&r.record.Spec.Volume, r.record.Spec.NodeAffinity); advice != "" {
		message += " " + advice
	}
	writes := r.conclude(api.RepairSucceeded, message)
	if r.decisions != nil && len(r.decisions.Pods(r.claimKey())) > 0 {
		writes = append(writes, notifying(func(outcomes *report.Outcomes) { outcomes.Unblocked(r.action(), r.claimKey()) }))
	}
	return writing(writes...)
}
