package csi

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// The names of real drivers under which the lab's runs, and the zone keys of the two zonal ones.
const (
	EBS       = "ebs.csi.aws.com"
	AzureDisk = "disk.csi.azure.com"
	NFS       = "nfs.csi.k8s.io"
	Local     = "local.csi.openebs.io"
	// Ceph has no zones, and its disks have to be attached.
	Ceph = "rbd.csi.ceph.com"
	// PerNode has a provisioner on each node, and the others have one for the cluster.
	PerNode = "hostpath.csi.k8s.io"

	EBSZoneKey   = "topology.ebs.csi.aws.com/zone"
	AzureZoneKey = "topology.disk.csi.azure.com/zone"
)

// zoneKeys has the drivers whose disks are in a zone and have to be attached.
var zoneKeys = map[string]string{EBS: EBSZoneKey, AzureDisk: AzureZoneKey}

var driverNames = []string{EBS, AzureDisk, NFS, Local, PerNode, Ceph}

func attaches(driver string) bool { return zoneKeys[driver] != "" || driver == Ceph }

// The StorageClasses that every lab has. All wait for the first consumer and have the policy Delete.
const (
	ClassEBS = "ebs"
	// ClassPinnedEBS makes zonal disks that are also pinned to the hostname of their first node.
	ClassPinnedEBS = "ebs-pinned"
	ClassAzureDisk = "azure-disk"
	// ClassAzureZRS makes disks that reach zones 1 to 3 of their region, and nodes without a zone.
	ClassAzureZRS = "azure-disk-zrs"
	ClassCeph     = "ceph"
	// ClassPinnedNFS makes network volumes that are pinned to the hostname of their first node, and need no attaching.
	ClassPinnedNFS = "nfs-pinned"
	// ClassLocal makes volumes whose data is on their first node.
	ClassLocal = "local"
	// ClassPerNode is like ClassLocal, but its provisioner goes with the node. So only here does an
	// unbound claim keep naming a node that is gone: a central provisioner clears the annotation.
	ClassPerNode = "per-node"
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
	case ClassCeph:
		class.Provisioner = Ceph
	case ClassPinnedNFS:
		class.Provisioner, class.Parameters = NFS, pinned
	case ClassLocal:
		class.Provisioner, class.Parameters = Local, pinned
	case ClassPerNode:
		class.Provisioner, class.Parameters = PerNode, pinned
	}
	return class
}

// NodePlugins are the CSINode entries that every node has beside that of its cloud's disk driver.
func NodePlugins(node string) []storagev1.CSINodeDriver {
	var plugins []storagev1.CSINodeDriver
	for _, name := range driverNames {
		if !attaches(name) {
			plugins = append(plugins, storagev1.CSINodeDriver{Name: name, NodeID: node, TopologyKeys: []string{corev1.LabelHostname}})
		}
	}
	return plugins
}

// AttacherFinalizer is what external-attacher puts on a driver's VolumeAttachments and attached PVs.
func AttacherFinalizer(driver string) string {
	return "external-attacher/" + strings.ReplaceAll(driver, ".", "-")
}

func install(ctx context.Context, client kubernetes.Interface) error {
	for _, name := range []string{ClassEBS, ClassPinnedEBS, ClassAzureDisk, ClassAzureZRS, ClassCeph, ClassPinnedNFS, ClassLocal, ClassPerNode} {
		if _, err := client.StorageV1().StorageClasses().Create(ctx, Class(name, name), metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create StorageClass %s: %w", name, err)
		}
	}
	for _, name := range driverNames {
		driver := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(attaches(name))}}
		if _, err := client.StorageV1().CSIDrivers().Create(ctx, driver, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create CSIDriver %s: %w", name, err)
		}
	}
	return nil
}
