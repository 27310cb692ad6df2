package volumes

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// Disk is a volume as a CSI driver attaches it. The zero Disk stands for a volume without a driver.
type Disk struct {
	Handle, Driver string
}

func diskOf(volume *corev1.PersistentVolume) Disk {
	if csi := volume.Spec.CSI; csi != nil {
		return Disk{Driver: csi.Driver, Handle: csi.VolumeHandle}
	}
	return Disk{}
}

// futureDisk stands for the volume that the class will provision for a claim.
func futureDisk(claim cluster.Key, class *storagev1.StorageClass) Disk {
	driver, err := translator.GetCSINameFromInTreeName(class.Provisioner)
	if err != nil {
		driver = class.Provisioner
	}
	return Disk{Driver: driver, Handle: "claim " + claim.String()}
}

// InlineDisks returns the disks that a pod names without a claim.
func InlineDisks(pod *cluster.Pod) (disks []Disk) {
	for i := range pod.InlineDisks {
		if volume := &pod.InlineDisks[i]; translator.IsInlineMigratable(volume) {
			if translated, err := translator.TranslateInTreeInlineVolumeToCSI(logr.Discard(), volume, ""); err == nil {
				disks = append(disks, diskOf(translated))
			}
		}
	}
	return disks
}

// Disks returns all the disks of any pod, whether or not Read has seen its claims.
func (s *Claims) Disks(pod *cluster.Pod) []Disk {
	disks := InlineDisks(pod)
	for _, mount := range pod.Claims {
		key := cluster.Key{Namespace: pod.Namespace, Name: mount.Name}
		if c := s.byKey[key]; c != nil {
			disks = append(disks, c.Disk)
		} else if claim := s.view.Claims[key]; claim == nil {
			continue
		} else if volume := s.view.Volumes[claim.Spec.VolumeName]; volume != nil {
			disks = append(disks, diskOf(asCSI(volume)))
		} else if class := s.view.Classes[volumehelpers.GetPersistentVolumeClaimClass(claim)]; class != nil {
			disks = append(disks, futureDisk(key, class))
		}
	}
	return disks
}

// Attached returns, by node, the disks that have a VolumeAttachment.
func Attached(view *cluster.View) map[string][]Disk {
	attached := map[string][]Disk{}
	for _, attachment := range view.Attachments {
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil && view.Volumes[*name] != nil {
			attached[attachment.Spec.NodeName] = append(attached[attachment.Spec.NodeName], diskOf(view.Volumes[*name]))
		}
	}
	return attached
}

// HasDriver reports whether a CSINode, which may be nil, lists the driver.
func HasDriver(csiNode *storagev1.CSINode, name string) bool {
	return csiNode != nil && slices.ContainsFunc(csiNode.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool { return driver.Name == name })
}

// AttachLimits returns how many disks each driver of a CSINode, which may be nil, can attach.
func AttachLimits(csiNode *storagev1.CSINode) map[string]int32 {
	limits := map[string]int32{}
	if csiNode != nil {
		for _, driver := range csiNode.Spec.Drivers {
			if driver.Allocatable != nil && driver.Allocatable.Count != nil {
				limits[driver.Name] = *driver.Allocatable.Count
			}
		}
	}
	return limits
}
