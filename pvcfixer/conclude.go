package pvcfixer

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/pins"
)

// cancel undoes a repair that has deleted nothing.
func (j *job) cancel(ctx context.Context, found sighting, why string) error {
	if j.record.Status.CancelledBecause == "" {
		return j.save(ctx, func(record *api.VolumeRepair) { record.Status.CancelledBecause = why })
	}
	// A delete of the claim may still be on its way, and must not arrive once the volume is no longer
	// Retain. It is guarded by the claim's resourceVersion, so a write defeats it.
	if j.releases() && found.claimLives() && marked(found.volume, j.record) {
		if err := j.touch(ctx, found.claim); err != nil {
			return describe("keep the claim", err)
		}
	}
	return j.conclude(ctx, found, api.RepairCancelled, j.record.Status.CancelledBecause)
}

// conclude gives the volume its policy back, lets the claim go and finishes the record, in that order.
func (j *job) conclude(ctx context.Context, found sighting, state api.RepairState, message string) error {
	if marked(found.volume, j.record) {
		restore := func(volume *corev1.PersistentVolume) { unretain(volume, j.record) }
		if found.claimedAnew() {
			j.recorder.Warning(found.nextClaim, eventKeptRetain, fmt.Sprintf(
				"Volume %s is left as Retain, since it still names the earlier claim and would be reclaimed. Remove its spec.claimRef.uid to bind it to this one.", found.volume.Name))
			restore = func(volume *corev1.PersistentVolume) { delete(volume.Annotations, retainedBy) }
		}
		if err := patch(ctx, j.client, found.volume, restore); err != nil {
			return describe("restore the reclaim policy", err)
		}
	}
	// Once the claim is let go the volume may be reclaimed, and must not be brought back.
	if j.record.Status.Committed && state != api.RepairAbandoned {
		if err := j.save(ctx, func(record *api.VolumeRepair) { record.Status.Committed = false }); err != nil {
			return err
		}
	}
	// The mark is also due if another writer made the new volume: a pin in that one has come back.
	rewritten := state == api.RepairSucceeded || found.volume != nil && !found.hasOriginal(j.record) && standsIn(found.volume, j.record)
	if found.claim != nil && (rewritten || controllerutil.ContainsFinalizer(found.claim, pins.Finalizer)) {
		err := patch(ctx, j.client, found.claim, func(claim *corev1.PersistentVolumeClaim) {
			controllerutil.RemoveFinalizer(claim, pins.Finalizer)
			if rewritten {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, pins.RepairedAt, time.Now().UTC().Format(time.RFC3339))
			}
			// Renaming a key removes no pin, and a later loss of the pinned node is still repaired.
			if rewritten && j.record.Spec.LostNode != "" {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, pins.RemovedAffinity, pins.EncodeAffinity(j.record.Spec.Volume.Spec.NodeAffinity))
			}
		})
		if err != nil {
			return describe("let the claim go", err)
		}
	}
	return j.finish(ctx, state, message)
}
