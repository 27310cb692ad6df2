package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// ReasonVolumeInUse is given for a volume that another pod's use keeps from the pod.
const ReasonVolumeInUse = "VolumeInUse"

// volumeRestrictions gives a ReadWriteOncePod claim to one pod, and an inline disk to one pod on each node.
type volumeRestrictions struct {
	claimHolders map[*volumes.Claim][]*framework.PodInfo
	diskHolders  holders
}

func newVolumeRestrictions() *volumeRestrictions {
	return &volumeRestrictions{claimHolders: map[*volumes.Claim][]*framework.PodInfo{}, diskHolders: holders{}}
}

func (p *volumeRestrictions) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for _, claim := range pod.Volumes {
		if isContested(claim) {
			list = append(list, &unusedClaim{p, claim})
		}
	}
	for i := range pod.InlineDisks {
		disk := &pod.InlineDisks[i]
		list = append(list, &exclusive{
			holders: p.diskHolders, reason: ReasonVolumeInUse, key: intern.Proto(disk), what: "the disk of volume " + disk.Name,
			conflicts: func(other *cluster.Pod) bool {
				return slices.ContainsFunc(other.InlineDisks, func(held corev1.Volume) bool { return disksConflict(disk, &held) })
			},
		})
	}
	return list
}

func (p *volumeRestrictions) Usage(pod *framework.PodInfo) framework.Usage {
	if len(pod.InlineDisks) == 0 && !slices.ContainsFunc(pod.Volumes, isContested) {
		return nil
	}
	return nodeUsage(func(node *framework.NodeInfo, delta int32) {
		for _, claim := range pod.Volumes {
			if isContested(claim) {
				p.claimHolders[claim] = adjust(p.claimHolders[claim], pod, delta)
			}
		}
		if len(pod.InlineDisks) > 0 {
			p.diskHolders[node.ID] = adjust(p.diskHolders[node.ID], pod, delta)
		}
	})
}

func isContested(claim *volumes.Claim) bool {
	return claim.Shared && claim.HasMode(corev1.ReadWriteOncePod)
}

type unusedClaim struct {
	plugin *volumeRestrictions
	claim  *volumes.Claim
}

func (c *unusedClaim) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonVolumeInUse, Scope: framework.Everywhere}
}

func (c *unusedClaim) AppendKey(key intern.Key) intern.Key { return c.claim.AppendKey(key) }
func (c *unusedClaim) Filter(framework.Candidate) bool {
	return len(c.plugin.claimHolders[c.claim]) == 0
}

func (c *unusedClaim) Explain(framework.Candidate) string {
	return "claim " + c.claim.Object.Name + " is ReadWriteOncePod and " + c.describeHolder() + " has it"
}

// describeHolder names the pod that has the claim, unless that is only planned.
func (c *unusedClaim) describeHolder() string {
	for _, holder := range c.plugin.claimHolders[c.claim] {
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
