package volumerepair

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/pvcfixer/internal/claims"
)

// nodeIsBack begins the reason for a cancellation that ends the outage.
const nodeIsBack = "The node is back"

// cancel undoes a repair that has deleted nothing.
func (r *repair) cancel(why string) step {
	switch {
	case r.record.Begun() && r.record.Status.CancelledBecause == "":
		return writing(r.save("record the cancellation", func(record *api.VolumeRepair) { record.Status.CancelledBecause = why }))
	case strings.HasPrefix(why, nodeIsBack) && r.hasOriginal() && pins.Decided(r.volume):
		// The node may go again before it is seen well, and that is another outage.
		return writing(r.patchVolume("mark the decision as spent", func(volume *corev1.PersistentVolume) {
			volume.Annotations[pins.SeenWhileWell] = volume.Annotations[pins.OnNodeLoss]
		}))
	case !r.record.Begun():
		return writing(r.finish(api.RepairCancelled, why))
	}
	var writes []write
	// A delete of the claim may still be on its way, and must not arrive once the volume is no longer
	// Retain. It is guarded by the claim's resourceVersion, so a write defeats it.
	if r.action().GivesUpData() && r.claimLives() && marked(r.volume, r.record) {
		writes = append(writes, r.touch("keep the claim", r.claim))
	}
	return writing(append(writes, r.conclude(api.RepairCancelled, r.record.Status.CancelledBecause)...)...)
}

func (r *repair) touch(what string, claim *corev1.PersistentVolumeClaim) write {
	return patching(what, claim, func(claim *corev1.PersistentVolumeClaim) { claims.Touch(claim, r.now) })
}

// conclude gives the volume its policy back, lets the claim go and finishes the record, in that order.
func (r *repair) conclude(state api.RepairState, message string) (writes []write) {
	if marked(r.volume, r.record) {
		writes = r.restorePolicy()
	}
	// Once the claim is let go the volume may be reclaimed, and must not be brought back.
	if r.record.Status.Committed && state != api.RepairAbandoned {
		writes = append(writes, r.save("record that the volume is back", func(record *api.VolumeRepair) { record.Status.Committed = false }))
	}
	// The mark is also due if another writer made the new volume: a pin in that one has come back.
	rewritten := state == api.RepairSucceeded || r.volume != nil && !r.hasOriginal() && standsIn(r.volume, r.record)
	if r.claim != nil && (rewritten || controllerutil.ContainsFinalizer(r.claim, pins.Finalizer)) {
		writes = append(writes, r.patchClaim("mark the claim as done", func(claim *corev1.PersistentVolumeClaim) {
			controllerutil.RemoveFinalizer(claim, pins.Finalizer)
			if rewritten {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, pins.RepairedAt, r.now.UTC().Format(time.RFC3339))
			}
			// Renaming a key removes no pin, and a later loss of the pinned node is still repaired.
			if rewritten && r.record.Spec.LostNode != "" {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, pins.RemovedAffinity, pins.EncodeAffinity(r.record.Spec.Volume.Spec.NodeAffinity))
			}
		}))
	}
	return append(writes, r.finish(state, message))
}

// restorePolicy leaves Retain if someone has made the claim again and still wants the volume's data.
func (r *repair) restorePolicy() []write {
	if !r.wantedAgain() {
		return []write{r.patchVolume("restore the reclaim policy", func(volume *corev1.PersistentVolume) { unretain(volume, r.record) })}
	}
	return []write{
		notifying(r.warnOfStaleClaimRef),
		r.patchVolume("leave the volume as Retain", func(volume *corev1.PersistentVolume) { delete(volume.Annotations, pins.RetainedBy) }),
	}
}
