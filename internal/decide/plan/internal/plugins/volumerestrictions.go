package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// ReasonVolumeInUse is given for a volume that another pod's use keeps from the pod.
const ReasonVolumeInUse = "VolumeInUse"

// volumeRestrictions gives a ReadWriteOncePod claim to one pod, and an inline disk to one pod on each node.
// It has the holders of each such claim.
type volumeRestrictions map[*volumes.Claim][]*PodInfo

func (p volumeRestrictions) constrain(pod *PodInfo) {
	for _, claim := range pod.Volumes {
		if isContested(claim) {
			pod.require(&Constraint{
				Reason: ReasonVolumeInUse, Scope: Everywhere, key: claim.Key(),
				Filter: func(Candidate) bool { return len(p[claim]) == 0 },
				Explain: func(Candidate) string {
					return "claim " + claim.Object.Name + " is ReadWriteOncePod and " + describeHolder(p[claim]) + " has it"
				},
			})
		}
	}
	for i := range pod.InlineDisks {
		disk := &pod.InlineDisks[i]
		pod.require(exclusive(ReasonVolumeInUse, intern.Proto(disk), "the disk of volume "+disk.Name, func(other *cluster.Pod) bool {
			return slices.ContainsFunc(other.InlineDisks, func(held corev1.Volume) bool { return disksConflict(disk, &held) })
		}))
	}
}

func (p volumeRestrictions) track(pod *PodInfo) {
	for _, claim := range pod.Volumes {
		if isContested(claim) {
			pod.usages = append(pod.usages, func(_ *NodeInfo, delta int32) { p[claim] = adjust(p[claim], pod, delta) })
		}
	}
}

func isContested(claim *volumes.Claim) bool {
	return claim.Shared && claim.HasMode(corev1.ReadWriteOncePod)
}

// describeHolder names the pod that has a claim, unless that is only planned.
func describeHolder(holders []*PodInfo) string {
	for _, holder := range holders {
		if holder.NodeName != "" {
			return "pod " + holder.Name + " on node " + holder.NodeName
		}
	}
	return "another pod"
}

// disksConflict reports whether two inline disks are the same, and cannot be mounted twice on one node.
func disksConflict(a, b *corev1.Volume) bool {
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
