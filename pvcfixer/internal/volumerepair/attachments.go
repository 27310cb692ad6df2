package volumerepair

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// passAttacher takes the attacher's finalizer off the deleted volume, if the attacher never would.
func (r *repair) passAttacher() step {
	if r.decisions == nil {
		return waiting(finalizersWait(r.volume))
	}
	if wait := attacherWait(r.volume, r.decisions.Attachments(r.volume.Name)); wait != nil {
		return waiting(wait)
	}
	return writing(r.patchVolume("free the old volume of its failed attachment", func(volume *corev1.PersistentVolume) {
		volume.Finalizers = slices.DeleteFunc(volume.Finalizers, pins.IsAttacherFinalizer)
	})).needing(liveUsers)
}

// attacherWait is nil only if the deleted volume has attachments, and the attacher has failed each since the delete.
//
// That happens if the node came back and took the pod before the object had gone. The attacher neither attaches
// a deleted volume nor lets it go while an attachment names it. No pod has the disk, and no attach is under way.
func attacherWait(volume *corev1.PersistentVolume, attachments []*storagev1.VolumeAttachment) *waitError {
	deadlocked := len(attachments) > 0
	for _, attachment := range attachments {
		switch failure := attachment.Status.AttachError; {
		case attachment.DeletionTimestamp != nil:
			deadlocked = false
		case attachment.Status.Attached:
			return waitFor(recovery.WaitInUse, "The disk was attached to node %s just as its old volume was deleted, and is safe to use there. "+
				"The replacement goes on once it is detached: when it suits you, cordon the node, delete the pod, and uncordon the node once this repair has finished.", attachment.Spec.NodeName)
		case failure == nil || !volume.DeletionTimestamp.Before(&failure.Time):
			deadlocked = false
		}
	}
	if !deadlocked {
		return finalizersWait(volume)
	}
	return nil
}
