package pvcfixer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/pins"
)

// rebindPrompts bounds the writes to a Lost claim. By then the volume controller has looked by itself.
const rebindPrompts = 30 * time.Second

// replace is one step of deleting a volume's object and creating it again with the new affinity.
//
// A provisioner destroys the disk of a volume that is Released and Delete. So the volume is Retain
// from before the delete until its replacement is Bound, and the claim is held all that time.
func (j *job) replace(ctx context.Context, found sighting) error {
	committed := j.record.Status.Committed
	switch original := found.hasOriginal(j.record); {
	case original && (found.volume.DeletionTimestamp == nil || !committed):
		return j.deleteOriginal(ctx, found)
	case original:
		return j.seeOriginalOut(ctx, found.volume)
	case found.volume == nil && committed:
		if err := j.client.Create(ctx, replacementOf(j.record)); err != nil {
			return fmt.Errorf("create the new volume: %w", err)
		}
		return nil
	case found.volume != nil && standsIn(found.volume, j.record):
		return j.rebind(ctx, found)
	case !committed:
		return j.cancel(ctx, found, "Someone else deleted the volume.")
	case j.record.DeletionTimestamp != nil:
		return j.conclude(ctx, found, api.RepairAbandoned, "Another volume has taken the name, and the VolumeRepair was deleted.")
	}
	return waitFor(waitNameTaken,
		"Someone created another volume %s, with a different source or claim. Set that one to Retain and delete it, and Unmoor restores the original.", found.volume.Name)
}

func (j *job) deleteOriginal(ctx context.Context, found sighting) error {
	objection, err := j.review(ctx, j.record, found)
	switch {
	case err != nil:
		return err
	case objection != "":
		return j.cancel(ctx, found, objection)
	case !controllerutil.ContainsFinalizer(found.claim, pins.Finalizer):
		j.recorder.Normal(found.claim, eventReplacing, fmt.Sprintf(
			"Replacing the object of volume %s to drop its pin to node %s. The claim will be Lost for a moment, with a warning that its data is lost. It is not: the disk is not touched.",
			found.volume.Name, j.record.Spec.LostNode))
		return describe("hold the claim", patch(ctx, j.client, found.claim, func(claim *corev1.PersistentVolumeClaim) {
			controllerutil.AddFinalizer(claim, pins.Finalizer)
		}))
	case !j.secured(found.volume):
		return j.secure(ctx, found.volume)
	case !j.record.Status.Committed:
		return j.commit(ctx)
	}
	if err := j.checkReady(ctx, found); err != nil {
		return err
	}
	return describe("delete the old volume", j.client.Delete(ctx, found.volume, unchanged(found.volume)))
}

// seeOriginalOut lets the sidecars drop their finalizers, and then removes the one that stays
// for as long as the claim exists.
func (j *job) seeOriginalOut(ctx context.Context, volume *corev1.PersistentVolume) error {
	if !j.secured(volume) {
		return j.secure(ctx, volume)
	}
	if slices.ContainsFunc(volume.Finalizers, isAttacherFinalizer) {
		return j.passAttacher(ctx, volume)
	}
	if !slices.Equal(volume.Finalizers, []string{protectionFinalizer}) {
		return heldBy(volume)
	}
	return describe("remove the old volume's protection", patch(ctx, j.client, volume, func(volume *corev1.PersistentVolume) {
		volume.Finalizers = nil
	}))
}

func heldBy(volume *corev1.PersistentVolume) error {
	others := slices.DeleteFunc(slices.Clone(volume.Finalizers), func(finalizer string) bool { return finalizer == protectionFinalizer })
	return waitFor(waitFinalizer, "The old volume waits for its finalizers: %s. Check the storage driver's controller.", strings.Join(others, ", "))
}

// rebind ends the repair once the claim and the new volume have found each other. A claim that
// was deleted meanwhile is not waited for: with its policy back, the volume is reclaimed as usual.
func (j *job) rebind(ctx context.Context, found sighting) error {
	switch {
	case !found.claimLives():
	case found.volume.Status.Phase != corev1.VolumeBound:
		return waitFor(waitNotBound, "The new volume is %s, not Bound.", found.volume.Status.Phase)
	case found.claim.Status.Phase != corev1.ClaimBound:
		if j.stalledSince.IsZero() || time.Since(j.stalledSince) < rebindPrompts {
			if err := j.touch(ctx, found.claim); err != nil {
				return describe("prompt the volume controller", err)
			}
		}
		return waitFor(waitNotBound, "The claim is %s, not Bound.", found.claim.Status.Phase)
	}
	if !hasNewAffinity(found.volume, j.record) {
		return j.conclude(ctx, found, api.RepairCancelled, "Someone else created the volume again, with an affinity of their own.")
	}
	return j.conclude(ctx, found, api.RepairSucceeded, fmt.Sprintf(
		"Replaced the object of volume %s to drop its pin to node %s. The data was not touched.", found.volume.Name, j.record.Spec.LostNode))
}

// secured reports whether the journal holds the volume as it is, and its disk cannot be reclaimed.
func (j *job) secured(volume *corev1.PersistentVolume) bool {
	return j.journalCurrent(volume) && retained(volume, j.record)
}

func (j *job) journalCurrent(volume *corev1.PersistentVolume) bool {
	return equality.Semantic.DeepEqual(originalOf(volume, j.record), &j.record.Spec.Volume)
}

func (j *job) secure(ctx context.Context, volume *corev1.PersistentVolume) error {
	if !j.journalCurrent(volume) {
		return j.save(ctx, func(record *api.VolumeRepair) { record.Spec.Volume = *originalOf(volume, j.record) })
	}
	return describe("set the volume to Retain", patch(ctx, j.client, volume, func(volume *corev1.PersistentVolume) { retain(volume, j.record) }))
}

func (j *job) commit(ctx context.Context) error {
	return j.save(ctx, func(record *api.VolumeRepair) { record.Status.Committed = true })
}

func describe(doing string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}
