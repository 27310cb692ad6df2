package csi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"unmoor.io/unmoor/test/lab/work"
)

const attacherPrefix = "external-attacher/"

// AttacherFinalizer is what external-attacher puts on a driver's VolumeAttachments and attached PVs.
func AttacherFinalizer(driver string) string {
	return attacherPrefix + strings.ReplaceAll(driver, ".", "-")
}

// attacher keeps external-attacher's rules, for every driver:
//   - It attaches no PV that is being deleted, and says so in the VolumeAttachment's status.
//   - Before it attaches, it puts its finalizer on the PV and the VolumeAttachment.
//   - It cannot detach without the PV object.
//   - It takes its finalizer off a PV only once that is being deleted and no VolumeAttachment names it.
type attacher struct {
	*Drivers
	volumes     corelisters.PersistentVolumeLister
	attachments storagelisters.VolumeAttachmentLister
}

func startAttacher(ctx context.Context, drivers *Drivers, factory informers.SharedInformerFactory) error {
	volumes, attachments := factory.Core().V1().PersistentVolumes(), factory.Storage().V1().VolumeAttachments()
	a := attacher{drivers, volumes.Lister(), attachments.Lister()}
	volumeQueue, attachmentQueue := work.NewQueue(), work.NewQueue()
	if err := errors.Join(volumeQueue.Follow(volumes.Informer()), attachmentQueue.Follow(attachments.Informer())); err != nil {
		return fmt.Errorf("start the attacher: %w", err)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	volumeQueue.Run(ctx, 2, a.syncVolume)
	attachmentQueue.Run(ctx, 4, a.syncAttachment)
	return nil
}

func (a attacher) syncAttachment(ctx context.Context, name string) error {
	attachment, err := a.attachments.Get(name)
	if err != nil || attachment.Spec.Source.PersistentVolumeName == nil {
		return client.IgnoreNotFound(err)
	}
	if a.troubleOf(*attachment.Spec.Source.PersistentVolumeName) == attacherDown {
		return errors.New("the attacher is down")
	}
	if attachment.DeletionTimestamp != nil {
		return a.detach(ctx, attachment.DeepCopy())
	}
	if attachment.Status.Attached {
		return nil
	}
	return a.attach(ctx, attachment.DeepCopy())
}

func (a attacher) attach(ctx context.Context, attachment *storagev1.VolumeAttachment) error {
	volume, err := a.volumes.Get(*attachment.Spec.Source.PersistentVolumeName)
	if err != nil {
		return err
	}
	if volume.DeletionTimestamp != nil {
		return a.fail(ctx, attachment, fmt.Errorf("volume %s is being deleted", volume.Name))
	}
	finalizer := AttacherFinalizer(attachment.Spec.Attacher)
	if volume = volume.DeepCopy(); controllerutil.AddFinalizer(volume, finalizer) {
		if _, err := a.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if controllerutil.AddFinalizer(attachment, finalizer) {
		if attachment, err = a.client.StorageV1().VolumeAttachments().Update(ctx, attachment, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if a.troubleOf(volume.Name) == driverHangs {
		return a.fail(ctx, attachment, fmt.Errorf("the driver timed out attaching volume %s", volume.Name))
	}
	attachment.Status = storagev1.VolumeAttachmentStatus{Attached: true}
	_, err = a.client.StorageV1().VolumeAttachments().UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
	return err
}

// fail notes the cause on the attachment and returns it, so that the attach is tried again.
func (a attacher) fail(ctx context.Context, attachment *storagev1.VolumeAttachment, cause error) error {
	// Times are stored in whole seconds, so a repeat within one changes nothing and wakes no watch.
	attachment.Status.AttachError = &storagev1.VolumeError{Time: metav1.Now(), Message: cause.Error()}
	_, err := a.client.StorageV1().VolumeAttachments().UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
	return errors.Join(cause, err)
}

func (a attacher) detach(ctx context.Context, attachment *storagev1.VolumeAttachment) error {
	if !controllerutil.RemoveFinalizer(attachment, AttacherFinalizer(attachment.Spec.Attacher)) {
		return nil
	}
	volume, err := a.volumes.Get(*attachment.Spec.Source.PersistentVolumeName)
	if err != nil {
		return err
	}
	if a.troubleOf(volume.Name) == driverHangs {
		return fmt.Errorf("volume %s does not detach", volume.Name)
	}
	_, err = a.client.StorageV1().VolumeAttachments().Update(ctx, attachment, metav1.UpdateOptions{})
	return err
}

func (a attacher) syncVolume(ctx context.Context, name string) error {
	volume, err := a.volumes.Get(name)
	if err != nil || volume.DeletionTimestamp == nil || volume.Spec.CSI == nil {
		return client.IgnoreNotFound(err)
	}
	if volume = volume.DeepCopy(); !controllerutil.RemoveFinalizer(volume, AttacherFinalizer(volume.Spec.CSI.Driver)) {
		return nil
	}
	attachments, err := a.attachments.List(labels.Everything())
	if err != nil {
		return err
	}
	if slices.ContainsFunc(attachments, func(attachment *storagev1.VolumeAttachment) bool {
		source := attachment.Spec.Source.PersistentVolumeName
		return source != nil && *source == name
	}) {
		return fmt.Errorf("volume %s is still attached", name)
	}
	_, err = a.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	return err
}
