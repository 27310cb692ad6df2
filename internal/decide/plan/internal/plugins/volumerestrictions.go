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
	// diskHolders is by node ID.
	diskHolders map[int32][]*framework.PodInfo
}

func newVolumeRestrictions() *volumeRestrictions {
	return &volumeRestrictions{claimHolders: map[*volumes.Claim][]*framework.PodInfo{}, diskHolders: map[int32][]*framework.PodInfo{}}
}

func (p *volumeRestrictions) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for _, claim := range pod.Volumes {
		if isContested(claim) {
			list = append(list, &unusedClaim{p, claim})
		}
	}
	for i := range pod.InlineDisks {
		list = append(list, &unusedDisk{p, &pod.InlineDisks[i]})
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

type unusedDisk struct {
	plugin *volumeRestrictions
	volume *corev1.Volume
}

var (
	_ framework.NodeLimiter = (*unusedDisk)(nil)
	_ framework.PodRelation = (*unusedDisk)(nil)
)

func (c *unusedDisk) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonVolumeInUse, KeepsApart: true}
}

func (c *unusedDisk) AppendKey(key intern.Key) intern.Key { return key.Text(intern.Proto(c.volume)) }

func (c *unusedDisk) Filter(at framework.Candidate) bool {
	return !slices.ContainsFunc(c.plugin.diskHolders[at.Node.ID], func(other *framework.PodInfo) bool { return c.Concerns(other.Pod) })
}

func (c *unusedDisk) SameDomain(at, other framework.Candidate) bool { return at.Node == other.Node }

func (c *unusedDisk) Concerns(pod *cluster.Pod) bool {
	for i := range pod.InlineDisks {
		if disksConflict(&c.volume.VolumeSource, &pod.InlineDisks[i].VolumeSource) {
			return true
		}
	}
	return false
}

// disksConflict reports whether two inline disks are the same, and cannot be mounted twice on one node.
func disksConflict(a, b *corev1.VolumeSource) bool {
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

func (c *unusedDisk) MaxPerNode(*framework.NodeInfo) int64 { return 1 }

func (c *unusedDisk) Explain(framework.Candidate) string {
	return "has another pod on the disk of volume " + c.volume.Name
}
