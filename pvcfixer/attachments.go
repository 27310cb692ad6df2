package pvcfixer

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

func isAttacherFinalizer(finalizer string) bool {
	return strings.HasPrefix(finalizer, "external-attacher/")
}

// readAttachments returns the VolumeAttachments that name the volume, uncached.
func (f *fixer) readAttachments(ctx context.Context, volume string) ([]*storagev1.VolumeAttachment, error) {
	var found []*storagev1.VolumeAttachment
	err := cluster.List(ctx, f.client, cluster.Attachments, func(object client.Object) {
		attachment := object.(*storagev1.VolumeAttachment)
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil && *name == volume {
			found = append(found, attachment)
		}
	})
	return found, err
}

// checkDetached waits while a VolumeAttachment names the volume: detaching needs the object.
func (f *fixer) checkDetached(ctx context.Context, volume string) error {
	attachments, err := f.readAttachments(ctx, volume)
	if err != nil || len(attachments) == 0 {
		return err
	}
	return stillAttached(attachments[0].Spec.NodeName)
}

func stillAttached(node string) error {
	return waitFor(waitAttached, "The volume is still attached to node %s. Kubernetes detaches it about six minutes after its pod is gone; Unmoor never forces that.", node)
}

// attachmentInView spares a list of all attachments where the answer is only to wait. It can be nil.
func (f *fixer) attachmentInView(volume string) *storagev1.VolumeAttachment {
	if o := f.outlook.Load(); o != nil {
		return o.attachments()[volume]
	}
	return nil
}

// passLateAttachment is for a deleted volume whose node came back, and took the pod, before the object had gone.
//
// The attacher neither attaches a deleted volume nor lets it go while an attachment names it, so a failed
// attachment would hold the pod forever. No pod has the disk through it, and the new volume is created
// with the attacher's finalizer, so that finalizer can come off the old one.
func (j *job) passLateAttachment(ctx context.Context, volume *corev1.PersistentVolume, seen *storagev1.VolumeAttachment) error {
	if seen.Status.Attached {
		return waitFor(waitInUse, "The disk was attached to node %s just as its old volume was deleted, and is safe to use there. "+
			"The replacement goes on once it is detached: when it suits you, cordon the node and delete the pod.", seen.Spec.NodeName)
	}
	attachments, err := j.readAttachments(ctx, volume.Name)
	if err != nil {
		return err
	}
	if len(attachments) == 0 || slices.ContainsFunc(attachments, mayMoveOn) {
		return heldBy(volume)
	}
	return describe("free the old volume of its failed attachment", patch(ctx, j.client, volume, func(volume *corev1.PersistentVolume) {
		volume.Finalizers = slices.DeleteFunc(volume.Finalizers, isAttacherFinalizer)
	}))
}

// mayMoveOn reports whether the attachment can yet succeed or go away while its volume is deleted.
func mayMoveOn(attachment *storagev1.VolumeAttachment) bool {
	return attachment.Status.Attached || attachment.Status.AttachError == nil || attachment.DeletionTimestamp != nil
}
