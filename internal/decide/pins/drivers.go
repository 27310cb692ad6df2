package pins

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// place is where a volume's data lives.
type place int

const (
	// unknown is the place of an unlisted driver. Most pinned volumes of such drivers are node-local.
	unknown place = iota
	// network data can be reached from any node that the volume's other requirements allow.
	network
	// zonal data can be reached from any node of one zone.
	zonal
	nodeLocal
	// mayOutliveNode is for data that is often whole after its node is lost, depending on settings
	// that Unmoor cannot see. A class's annotation is not enough to give it up.
	mayOutliveNode
)

// driver is what is known of one kind of storage.
type driver struct {
	place place
	// zoneKey and nodeKey are the driver's own topology labels.
	zoneKey, nodeKey string
	// fences means that a detach cuts a running machine off from the disk, and that the driver waits for that.
	fences bool
	// rawBlock storage has one writer, whatever its access modes say.
	rawBlock bool
	// onDelete is what the driver may do when a PersistentVolume object is deleted, even under Retain.
	onDelete string
}

// offNode reports whether the data is known to outlive any one node.
func (d driver) offNode() bool { return d.place == network || d.place == zonal }

const (
	ebs       = "ebs.csi.aws.com"
	azureDisk = "disk.csi.azure.com"
	gcePD     = "pd.csi.storage.gke.io"
	cinder    = "cinder.csi.openstack.org"
	smb       = "smb.csi.k8s.io"
	longhorn  = "driver.longhorn.io"
	vSphere   = "csi.vsphere.vmware.com"
	portworx  = "pxd.portworx.com"
)

// drivers is keyed by CSI driver name, or by the field of an in-tree source. No driver's name has a slash.
var drivers = map[string]driver{
	"in-tree/iscsi":                {place: network, rawBlock: true},
	"in-tree/fc":                   {place: network, rawBlock: true},
	"in-tree/nfs":                  {place: network},
	"in-tree/cephfs":               {place: network},
	"in-tree/rbd":                  {place: network},
	"in-tree/glusterfs":            {place: network},
	"in-tree/azureFile":            {place: network},
	"nfs.csi.k8s.io":               {place: network},
	smb:                            {place: network},
	"efs.csi.aws.com":              {place: network},
	"fsx.csi.aws.com":              {place: network},
	"s3.csi.aws.com":               {place: network},
	"file.csi.azure.com":           {place: network},
	"blob.csi.azure.com":           {place: network},
	"filestore.csi.storage.gke.io": {place: network},
	"rbd.csi.ceph.com":             {place: network},
	"cephfs.csi.ceph.com":          {place: network},
	"nfs.csi.ceph.com":             {place: network},

	ebs:                         {place: zonal, fences: true, zoneKey: "topology.ebs.csi.aws.com/zone"},
	"ebs.csi.eks.amazonaws.com": {place: zonal, fences: true, zoneKey: "topology.ebs.csi.eks.amazonaws.com/zone"},
	azureDisk:                   {place: zonal, fences: true, zoneKey: "topology.disk.csi.azure.com/zone"},
	gcePD:                       {place: zonal, fences: true, zoneKey: "topology.gke.io/zone"},
	cinder:                      {place: zonal, fences: true, zoneKey: "topology.cinder.csi.openstack.org/zone"},

	"in-tree/local":            {place: nodeLocal},
	"in-tree/hostPath":         {place: nodeLocal},
	"lis.csi.aws.com":          {place: nodeLocal}, // EC2's instance store.
	"topolvm.io":               {place: nodeLocal, nodeKey: "topology.topolvm.io/node"},
	"topolvm.cybozu.com":       {place: nodeLocal, nodeKey: "topology.topolvm.cybozu.com/node"},
	"local.csi.openebs.io":     {place: nodeLocal, nodeKey: "openebs.io/nodename"},
	"zfs.csi.openebs.io":       {place: nodeLocal, nodeKey: "openebs.io/nodeid"},
	"rawfile.csi.openebs.io":   {place: nodeLocal}, // Its label, "hostname", is too common to identify it.
	"localdisk.csi.acstor.io":  {place: nodeLocal, nodeKey: "topology.localdisk.csi.acstor.io/node"},
	"hostpath.csi.k8s.io":      {place: nodeLocal, nodeKey: "topology.hostpath.csi/node"},
	"hostpath.csi.kubevirt.io": {place: nodeLocal, nodeKey: "topology.hostpath.csi/node"},
	"directpv-min-io":          {place: nodeLocal, nodeKey: "directpv.min.io/node"},
	"local.csi.scylladb.com":   {place: nodeLocal, nodeKey: "local.csi.scylladb.com/node"},
	"lvm.csi.metal-stack.io":   {place: nodeLocal, nodeKey: "topology.lvm.csi/node"},
	"disk.hwameistor.io":       {place: nodeLocal, nodeKey: "topology.disk.hwameistor.io/node"},
	// The administrator names this driver, so it is found by its label.
	"any-name/democratic-csi": {place: nodeLocal, nodeKey: "org.democratic-csi.topology/node"},

	"linstor.csi.linbit.com":   {place: mayOutliveNode, nodeKey: "linbit.com/hostname"},
	"lvm.hwameistor.io":        {place: mayOutliveNode, nodeKey: "topology.lvm.hwameistor.io/node"},
	longhorn:                   {place: mayOutliveNode},
	portworx:                   {place: mayOutliveNode},
	"csi.hetzner.cloud":        {place: mayOutliveNode, fences: true},
	"csi.proxmox.sinextra.dev": {place: mayOutliveNode},
	"csi.kubevirt.io":          {place: mayOutliveNode},
	"io.openebs.csi-mayastor":  {place: mayOutliveNode, onDelete: "destroy the data"},
	vSphere:                    {place: mayOutliveNode, fences: true, onDelete: "unregister the disk"},

	"dobs.csi.digitalocean.com": {fences: true},
	"linodebs.csi.linode.com":   {fences: true},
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

// driverOf looks a volume up, and corrects its driver's usual place by what the volume says. The class may be nil.
func driverOf(volume *corev1.PersistentVolume, class *storagev1.StorageClass) driver {
	name := driverName(volume)
	found, listed := drivers[name]
	found.fences = found.fences && fencesThis(volume, class)
	switch {
	case servedByItsNode(volume),
		volume.Spec.CSI != nil && strings.HasPrefix(volume.Spec.CSI.VolumeHandle, "local-ebs://"),
		name == longhorn && attribute(volume, class, "dataLocality") == "strict-local":
		found.place = nodeLocal
	case name == azureDisk && strings.HasSuffix(strings.ToLower(attribute(volume, class, "skuName", "storageAccountType")), "zrs"):
		found.place = network
	case strings.HasSuffix(name, ".csi.ceph.com") && listed && slices.ContainsFunc(cluster.Requirements(volume.Spec.NodeAffinity), isCephHost):
		found.place = mayOutliveNode
	case !listed:
		found.place = placeByLabel(volume)
	}
	return found
}

func driverIn(view *cluster.View, volume *corev1.PersistentVolume) driver {
	return driverOf(volume, view.Classes[storagehelpers.GetPersistentVolumeClass(volume)])
}

// isCephHost finds the label by which ceph-csi ties a volume to a pool that may be on one host.
func isCephHost(requirement corev1.NodeSelectorRequirement) bool {
	return strings.HasSuffix(requirement.Key, ".csi.ceph.com/hostname")
}

// placeByLabel recognises a listed driver that was installed under another name.
func placeByLabel(volume *corev1.PersistentVolume) place {
	for _, requirement := range cluster.Requirements(volume.Spec.NodeAffinity) {
		if place, known := nodeKeys[requirement.Key]; known {
			return place
		}
	}
	return unknown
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

// inTreeName gives a migrated source the name of the CSI driver that now serves it.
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
	case source.FC != nil:
		return "in-tree/fc"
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
	case source.VsphereVolume != nil:
		return vSphere
	case source.PortworxVolume != nil:
		return portworx
	}
	return "in-tree/other"
}

// attribute trusts the volume's attributes over its class, which may have been created anew since.
func attribute(volume *corev1.PersistentVolume, class *storagev1.StorageClass, names ...string) string {
	var onVolume, onClass string
	if volume.Spec.CSI != nil {
		onVolume = parameter(volume.Spec.CSI.VolumeAttributes, names...)
	}
	if class != nil {
		onClass = parameter(class.Parameters, names...)
	}
	return cmp.Or(onVolume, onClass)
}

// parameter returns the first of the named parameters that is set. Drivers ignore letter case.
func parameter(parameters map[string]string, names ...string) string {
	for _, name := range names {
		for key, value := range parameters {
			if strings.EqualFold(key, name) {
				return value
			}
		}
	}
	return ""
}

// NodeLocal reports whether the volume's data is, or may be, on one node: its driver is known to
// keep it there, or it is pinned to a node and nothing says that the data is elsewhere.
func NodeLocal(volume *corev1.PersistentVolume) bool {
	driver := driverOf(volume, nil)
	return driver.place == nodeLocal ||
		!driver.offNode() && volume.Annotations[OnNodeLoss] != Unpin && slices.ContainsFunc(cluster.Requirements(volume.Spec.NodeAffinity), driver.isPin)
}

// KeepsNode is NodeLocal with what the claim and the class add: a share that the selected node serves
// keeps it, and a pin that Unmoor may drop does not.
func KeepsNode(view *cluster.View, volume *corev1.PersistentVolume) bool {
	claim := cmp.Or(view.Claims[cluster.ClaimOf(volume)], &corev1.PersistentVolumeClaim{})
	if ServerOf(volume) != "" && newRules(view).servedByLookup(claim, volume) {
		return true
	}
	if !NodeLocal(volume) {
		return false
	}
	policy := nodeLossPolicyOf(view, claim, volume)
	unpinned := policy.unpin && !policy.ignore && policy.invalid == "" && policy.giveUp == ""
	return !unpinned || driverIn(view, volume).place == nodeLocal
}
