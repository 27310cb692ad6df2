// Package csi runs the lab's storage drivers: the real provisioner library and an attacher, over disks that exist only as names.
package csi

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"unmoor.io/unmoor/test/lab/work"
)

// The provisioners, under the names of the real ones, and the zone keys of the two zonal ones.
const (
	EBS       = "ebs.csi.aws.com"
	AzureDisk = "disk.csi.azure.com"
	NFS       = "nfs.csi.k8s.io"
	LocalPath = "rancher.io/local-path"

	EBSZoneKey   = "topology.ebs.csi.aws.com/zone"
	AzureZoneKey = "topology.disk.csi.azure.com/zone"
)

// The StorageClasses that every lab has. All wait for the first consumer and have the policy Delete.
const (
	ClassEBS = "ebs"
	// ClassPinnedEBS makes zonal disks that are also pinned to the hostname of their first node.
	ClassPinnedEBS = "ebs-pinned"
	ClassAzureDisk = "azure-disk"
	// ClassAzureZRS makes disks that reach zones 1 to 3 of their region, and nodes without a zone.
	ClassAzureZRS = "azure-disk-zrs"
	// ClassPinnedNFS makes network volumes that are pinned to the hostname of their first node, and need no attaching.
	ClassPinnedNFS = "nfs-pinned"
	// ClassLocal makes hostPath volumes on their first node.
	ClassLocal = "local-path"
)

const (
	pinParameter = "pinToHostname"
	skuParameter = "skuName"
)

// Class returns a StorageClass like the built-in one named like, to change and create under another name.
func Class(name, like string) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: name},
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	pinned := map[string]string{pinParameter: "true"}
	switch like {
	case ClassEBS:
		class.Provisioner = EBS
	case ClassPinnedEBS:
		class.Provisioner, class.Parameters = EBS, pinned
	case ClassAzureDisk:
		class.Provisioner = AzureDisk
	case ClassAzureZRS:
		class.Provisioner, class.Parameters = AzureDisk, map[string]string{skuParameter: "Premium_ZRS"}
	case ClassPinnedNFS:
		class.Provisioner, class.Parameters = NFS, pinned
	case ClassLocal:
		class.Provisioner, class.Parameters = LocalPath, pinned
	}
	return class
}

// Drivers are the running drivers and their disks. They serve hand-made PVs of the same drivers too.
type Drivers struct {
	client kubernetes.Interface

	mutex     sync.Mutex
	destroyed []string
	troubles  map[string]trouble
}

// Start creates the StorageClasses and runs the drivers for as long as the context lasts.
func Start(ctx context.Context, client kubernetes.Interface) (*Drivers, error) {
	for _, name := range []string{ClassEBS, ClassPinnedEBS, ClassAzureDisk, ClassAzureZRS, ClassPinnedNFS, ClassLocal} {
		if _, err := client.StorageV1().StorageClasses().Create(ctx, Class(name, name), metav1.CreateOptions{}); err != nil {
			return nil, fmt.Errorf("create StorageClass %s: %w", name, err)
		}
	}
	for name, attaches := range map[string]bool{EBS: true, AzureDisk: true, NFS: false} {
		driver := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSIDriverSpec{AttachRequired: &attaches}}
		if _, err := client.StorageV1().CSIDrivers().Create(ctx, driver, metav1.CreateOptions{}); err != nil {
			return nil, fmt.Errorf("create CSIDriver %s: %w", name, err)
		}
	}
	d := &Drivers{client: client, troubles: map[string]trouble{}}
	// The library writes to client-go's global scheme as it starts.
	starting.Lock()
	provisioning := controller.NewProvisionController(ctx, client, EBS, provisioner{d},
		controller.AdditionalProvisionerNames([]string{AzureDisk, NFS, LocalPath}),
		controller.AddFinalizer(true), controller.LeaderElection(false), controller.RateLimiter(work.Retries()),
		controller.FailedProvisionThreshold(0), controller.FailedDeleteThreshold(0))
	starting.Unlock()
	go provisioning.Run(ctx)
	return d, startAttacher(ctx, d, informers.NewSharedInformerFactory(client, 0))
}

var starting sync.Mutex

// Destroyed returns the disks that a driver has been told to delete, by the names that Disk gives.
func (d *Drivers) Destroyed() []string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return slices.Clone(d.destroyed)
}

// WasDestroyed reports whether the disk behind a volume has ever been deleted.
func (d *Drivers) WasDestroyed(volume *corev1.PersistentVolume) bool {
	return slices.Contains(d.Destroyed(), Disk(volume))
}

// Disk names the storage behind a volume, which outlives the PV object.
func Disk(volume *corev1.PersistentVolume) string {
	switch source := volume.Spec.PersistentVolumeSource; {
	case source.CSI != nil:
		return source.CSI.VolumeHandle
	case source.HostPath != nil:
		return source.HostPath.Path
	default:
		return volume.Name
	}
}

// trouble is what a test has done to one volume.
type trouble int

const (
	driverHangs trouble = iota + 1
	attacherDown
)

// HangDriver makes the driver's attaches and detaches of a volume fail until release is called.
func (d *Drivers) HangDriver(volume string) (release func()) { return d.cause(driverHangs, volume) }

// StopAttacher keeps the attacher from looking at a volume's VolumeAttachments until release is called.
func (d *Drivers) StopAttacher(volume string) (release func()) { return d.cause(attacherDown, volume) }

func (d *Drivers) cause(what trouble, volume string) (release func()) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.troubles[volume] = what
	return func() {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		delete(d.troubles, volume)
	}
}

func (d *Drivers) troubleOf(volume string) trouble {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.troubles[volume]
}
