package pins

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// place is where a volume's data lives.
type place int

const (
	unknown place = iota
	// network data can be reached from any node that the volume's other requirements allow.
	network
	// zonal data can be reached from any node of one zone.
	zonal
	nodeLocal
)

// driver is what is known of one kind of storage.
type driver struct {
	place place
	// zoneKey and nodeKey are the driver's own topology labels.
	zoneKey, nodeKey string
}

const (
	ebs       = "ebs.csi.aws.com"
	azureDisk = "disk.csi.azure.com"
	gcePD     = "pd.csi.storage.gke.io"
	cinder    = "cinder.csi.openstack.org"
)

// drivers is keyed by CSI driver name, or by the field of an in-tree source. No driver's name has a slash.
var drivers = map[string]driver{
	"in-tree/nfs":                  {place: network},
	"in-tree/iscsi":                {place: network},
	"in-tree/cephfs":               {place: network},
	"in-tree/rbd":                  {place: network},
	"in-tree/glusterfs":            {place: network},
	"in-tree/azureFile":            {place: network},
	"nfs.csi.k8s.io":               {place: network},
	"smb.csi.k8s.io":               {place: network},
	"efs.csi.aws.com":              {place: network},
	"fsx.csi.aws.com":              {place: network},
	"s3.csi.aws.com":               {place: network},
	"file.csi.azure.com":           {place: network},
	"blob.csi.azure.com":           {place: network},
	"filestore.csi.storage.gke.io": {place: network},
	"rbd.csi.ceph.com":             {place: network},
	"cephfs.csi.ceph.com":          {place: network},
	"nfs.csi.ceph.com":             {place: network},

	ebs:       {place: zonal, zoneKey: "topology.ebs.csi.aws.com/zone"},
	azureDisk: {place: zonal, zoneKey: "topology.disk.csi.azure.com/zone"},
	gcePD:     {place: zonal, zoneKey: "topology.gke.io/zone"},
	cinder:    {place: zonal, zoneKey: "topology.cinder.csi.openstack.org/zone"},

	"in-tree/local":           {place: nodeLocal},
	"in-tree/hostPath":        {place: nodeLocal},
	"topolvm.io":              {place: nodeLocal, nodeKey: "topology.topolvm.io/node"},
	"topolvm.cybozu.com":      {place: nodeLocal, nodeKey: "topology.topolvm.cybozu.com/node"},
	"local.csi.openebs.io":    {place: nodeLocal, nodeKey: "openebs.io/nodename"},
	"zfs.csi.openebs.io":      {place: nodeLocal, nodeKey: "openebs.io/nodeid"},
	"localdisk.csi.acstor.io": {place: nodeLocal, nodeKey: "topology.localdisk.csi.acstor.io/node"},
	"hostpath.csi.k8s.io":     {place: nodeLocal, nodeKey: "topology.hostpath.csi/node"},

	// These keep replicas on nodes. Whether one outlives the pinned node depends on their settings.
	"linstor.csi.linbit.com": {place: unknown, nodeKey: "linbit.com/hostname"},
	"driver.longhorn.io":     {place: unknown},
}

// nodeKeys maps each driver's per-node label to where that driver keeps data.
var nodeKeys = func() map[string]place {
	keys := map[string]place{}
	for _, driver := range drivers {
		if driver.nodeKey != "" {
			keys[driver.nodeKey] = driver.place
		}
	}
	return keys
}()

// nodeKeyNames are how per-node labels end by convention.
var nodeKeyNames = []string{"node", "nodename", "nodeid", "hostname"}

// isPin reports whether the requirement ties a volume of this driver to single nodes.
func (d driver) isPin(requirement corev1.NodeSelectorRequirement) bool {
	if requirement.Operator != corev1.NodeSelectorOpIn || len(requirement.Values) == 0 {
		return false
	}
	if _, known := nodeKeys[requirement.Key]; known || requirement.Key == corev1.LabelHostname {
		return true
	}
	return (d.place == unknown || d.place == nodeLocal) && slices.Contains(nodeKeyNames, path.Base(requirement.Key))
}

// driverOf looks a volume up. The class may be nil.
func driverOf(volume *corev1.PersistentVolume, class *storagev1.StorageClass) driver {
	name := driverName(volume)
	found, listed := drivers[name]
	switch {
	case name == azureDisk && zoneRedundant(volume, class):
		found.place = network
	case servedByLoopback(volume):
		found.place = nodeLocal
	case !listed && anyRequirement(volume, func(r corev1.NodeSelectorRequirement) bool { return nodeKeys[r.Key] == nodeLocal }):
		// A node-local driver that was installed under another name.
		found.place = nodeLocal
	}
	return found
}

// cephDrivers get a prefix from Rook and OpenShift, as in rook-ceph.rbd.csi.ceph.com.
var cephDrivers = []string{"rbd.csi.ceph.com", "cephfs.csi.ceph.com", "nfs.csi.ceph.com"}

func driverName(volume *corev1.PersistentVolume) string {
	if volume.Spec.CSI == nil {
		return inTreeName(&volume.Spec.PersistentVolumeSource)
	}
	for _, name := range cephDrivers {
		if strings.HasSuffix(volume.Spec.CSI.Driver, "."+name) {
			return name
		}
	}
	return volume.Spec.CSI.Driver
}

// inTreeName gives a cloud disk the name of the CSI driver that now serves it.
func inTreeName(source *corev1.PersistentVolumeSource) string {
	switch {
	case source.Local != nil:
		return "in-tree/local"
	case source.HostPath != nil:
		return "in-tree/hostPath"
	case source.NFS != nil:
		return "in-tree/nfs"
	case source.ISCSI != nil:
		return "in-tree/iscsi"
	case source.CephFS != nil:
		return "in-tree/cephfs"
	case source.RBD != nil:
		return "in-tree/rbd"
	case source.Glusterfs != nil:
		return "in-tree/glusterfs"
	case source.AzureFile != nil:
		return "in-tree/azureFile"
	case source.AWSElasticBlockStore != nil:
		return ebs
	case source.AzureDisk != nil:
		return azureDisk
	case source.GCEPersistentDisk != nil:
		return gcePD
	case source.Cinder != nil:
		return cinder
	}
	return "in-tree/other"
}

// zoneRedundant trusts the volume over its class, which may have been created anew since.
func zoneRedundant(volume *corev1.PersistentVolume, class *storagev1.StorageClass) bool {
	var sku string
	if volume.Spec.CSI != nil {
		sku = azureSKU(volume.Spec.CSI.VolumeAttributes)
	}
	if sku == "" && class != nil {
		sku = azureSKU(class.Parameters)
	}
	return strings.HasSuffix(strings.ToLower(sku), "zrs")
}

func azureSKU(parameters map[string]string) string {
	for _, name := range []string{"skuName", "storageAccountType"} {
		for key, value := range parameters {
			if strings.EqualFold(key, name) {
				return value
			}
		}
	}
	return ""
}

// servedByLoopback finds a network protocol whose server is the node itself.
func servedByLoopback(volume *corev1.PersistentVolume) bool {
	var server string
	switch {
	case volume.Spec.NFS != nil:
		server = volume.Spec.NFS.Server
	case volume.Spec.ISCSI != nil:
		server = volume.Spec.ISCSI.TargetPortal
	case volume.Spec.CSI != nil:
		server = volume.Spec.CSI.VolumeAttributes[cluster.NFSServer]
	default:
		return false
	}
	if withPort, err := netip.ParseAddrPort(server); err == nil {
		return withPort.Addr().IsLoopback()
	}
	if address, err := netip.ParseAddr(strings.Trim(server, "[]")); err == nil {
		return address.IsLoopback()
	}
	host, _, _ := strings.Cut(server, ":")
	return host == "localhost"
}

// NodeLocal reports whether the volume's data is, or may be, on one node: its driver is known to
// keep it there, or the driver is unknown and the volume is pinned to a node.
func NodeLocal(volume *corev1.PersistentVolume) bool {
	driver := driverOf(volume, nil)
	return driver.place == nodeLocal ||
		driver.place == unknown && volume.Annotations[OnNodeLoss] != unpin && anyRequirement(volume, driver.isPin)
}
