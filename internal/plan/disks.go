package plan

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// disk is a volume as it counts against a node's attach limit. The zero disk counts against none.
type disk struct {
	handle, driver string
}

func diskOf(volume *corev1.PersistentVolume) disk {
	if csi := volume.Spec.CSI; csi != nil {
		return disk{driver: csi.Driver, handle: csi.VolumeHandle}
	}
	return disk{}
}

// unmadeDisk stands for the volume that the class will make for a claim.
func unmadeDisk(claim cluster.Key, class *storagev1.StorageClass) disk {
	driver, err := translator.GetCSINameFromInTreeName(class.Provisioner)
	if err != nil {
		driver = class.Provisioner
	}
	return disk{driver: driver, handle: "claim " + claim.String()}
}

func inlineDisks(shape *cluster.Shape) []disk {
	var disks []disk
	for i := range shape.InlineDisks {
		if volume := &shape.InlineDisks[i]; translator.IsInlineMigratable(volume) {
			if translated, err := translator.TranslateInTreeInlineVolumeToCSI(logr.Discard(), volume, ""); err == nil {
				disks = append(disks, diskOf(translated))
			}
		}
	}
	return disks
}

func (t *storage) claimedDisks(pod *cluster.Pod) []disk {
	disks := make([]disk, 0, len(pod.Claims))
	for _, mounted := range pod.Claims {
		key := cluster.Key{Namespace: pod.Namespace, Name: mounted.Name}
		if c := t.claims[key]; c != nil {
			disks = append(disks, c.disk)
		} else if object := t.view.Claims[key]; object == nil {
			continue
		} else if volume := t.view.Volumes[object.Spec.VolumeName]; volume != nil {
			disks = append(disks, diskOf(asCSI(volume)))
		} else if class := t.view.Classes[volumehelpers.GetPersistentVolumeClaimClass(object)]; class != nil {
			disks = append(disks, unmadeDisk(key, class))
		}
	}
	return disks
}

// attachedTo returns the disks that have a VolumeAttachment to the node.
func (t *storage) attachedTo(node string) []disk {
	if t.attachments == nil {
		t.attachments = map[string][]disk{}
		for _, attachment := range t.view.Attachments {
			if name := attachment.Spec.Source.PersistentVolumeName; name != nil && t.view.Volumes[*name] != nil {
				t.attachments[attachment.Spec.NodeName] = append(t.attachments[attachment.Spec.NodeName], diskOf(t.view.Volumes[*name]))
			}
		}
	}
	return t.attachments[node]
}

// diskLoad is a node's attach limits and what counts against them.
type diskLoad struct {
	limits map[string]int32
	disks  []heldDisk
}

// heldDisk counts while a pod on the node uses it, and until it has been detached.
type heldDisk struct {
	disk
	users    int32
	attached bool
}

func (s *simulation) diskLoadOf(n *node) *diskLoad {
	if n.disks != nil {
		return n.disks
	}
	n.disks = &diskLoad{limits: s.attachLimits(n)}
	if len(n.disks.limits) == 0 {
		return n.disks
	}
	if n.object != nil {
		for _, d := range s.storage.attachedTo(n.object.Name) {
			n.disks.find(d).attached = true
		}
	}
	for _, pod := range n.mounting {
		n.disks.add(s.storage.claimedDisks(pod), 1)
	}
	for _, shape := range n.exclusive {
		n.disks.add(inlineDisks(shape), 1)
	}
	return n.disks
}

// attachLimits takes the pool's word where the node's drivers have not had their say.
func (s *simulation) attachLimits(n *node) map[string]int32 {
	if n.object == nil {
		return n.pool.attachLimits
	}
	limits := limitsOf(s.view.CSINodes[n.object.Name])
	if n.pool != nil && (s.isYoung(n.object) || len(s.view.CSINodes) == 0) {
		limits, _ = withMissing(limits, n.pool.attachLimits, func(driver string) bool {
			_, known := limits[driver]
			return !known
		})
	}
	return limits
}

func limitsOf(csiNode *storagev1.CSINode) map[string]int32 {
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

func (l *diskLoad) find(d disk) *heldDisk {
	for i := range l.disks {
		if l.disks[i].disk == d {
			return &l.disks[i]
		}
	}
	l.disks = append(l.disks, heldDisk{disk: d})
	return &l.disks[len(l.disks)-1]
}

func (l *diskLoad) add(disks []disk, delta int32) {
	for _, d := range disks {
		if _, limited := l.limits[d.driver]; limited {
			l.find(d).users += delta
		}
	}
}

// exceeded returns the index of a disk that is one too many for the node, or -1.
func (l *diskLoad) exceeded(disks []disk) int {
	for i, d := range disks {
		limit, limited := l.limits[d.driver]
		if !limited || l.inUse(d) {
			continue
		}
		for _, held := range l.disks {
			if held.driver == d.driver && (held.users > 0 || held.attached) {
				limit--
			}
		}
		for j, other := range disks[:i+1] {
			if other.driver == d.driver && !slices.Contains(disks[:j], other) && !l.inUse(other) {
				limit--
			}
		}
		if limit < 0 {
			return i
		}
	}
	return -1
}

func (l *diskLoad) inUse(d disk) bool {
	return slices.ContainsFunc(l.disks, func(held heldDisk) bool { return held.users > 0 && held.disk == d })
}

// appendDisks adds all that the subject would attach.
func (sub *subject) appendDisks(disks []disk) []disk {
	for _, c := range sub.claims {
		disks = append(disks, c.disk)
	}
	return append(disks, sub.demand.disks...)
}

// disksClash reports whether two inline disks are the same, and cannot be mounted twice on one node.
func disksClash(a, b *corev1.VolumeSource) bool {
	switch {
	case a.AWSElasticBlockStore != nil && b.AWSElasticBlockStore != nil:
		return a.AWSElasticBlockStore.VolumeID == b.AWSElasticBlockStore.VolumeID
	case a.GCEPersistentDisk != nil && b.GCEPersistentDisk != nil:
		return a.GCEPersistentDisk.PDName == b.GCEPersistentDisk.PDName && (!a.GCEPersistentDisk.ReadOnly || !b.GCEPersistentDisk.ReadOnly)
	case a.ISCSI != nil && b.ISCSI != nil:
		return a.ISCSI.IQN == b.ISCSI.IQN && (!a.ISCSI.ReadOnly || !b.ISCSI.ReadOnly)
	case a.RBD != nil && b.RBD != nil:
		sameCluster := slices.ContainsFunc(a.RBD.CephMonitors, func(monitor string) bool { return slices.Contains(b.RBD.CephMonitors, monitor) })
		return sameCluster && a.RBD.RBDPool == b.RBD.RBDPool && a.RBD.RBDImage == b.RBD.RBDImage && (!a.RBD.ReadOnly || !b.RBD.ReadOnly)
	}
	return false
}
