package recovery

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
)

// group is pods of one node that share claims, with those claims' disks. It stays or goes as a whole.
type group struct {
	pods   []*cluster.Pod
	claims []cluster.Key
	disks  []Disk
}

// groupsOn returns the groups of a node, sorted by claim.
func groupsOn(view *cluster.View, node string, disks []Disk) (groups []*group) {
	byClaim := map[cluster.Key]*group{}
	join := func(g *group, claims ...cluster.Key) {
		for _, claim := range claims {
			switch other := byClaim[claim]; other {
			case nil:
				g.claims = append(g.claims, claim)
			case g:
			default:
				g.pods, g.claims, g.disks = append(g.pods, other.pods...), append(g.claims, other.claims...), append(g.disks, other.disks...)
				*other = group{}
			}
			for _, member := range g.claims {
				byClaim[member] = g
			}
		}
		groups = append(groups, g)
	}
	for _, disk := range disks {
		join(&group{disks: []Disk{disk}}, disk.Claim)
	}
	for _, resident := range view.Pods.On(node) {
		if resident.Mounts {
			join(&group{pods: []*cluster.Pod{resident.Pod}}, resident.Pod.ClaimKeys()...)
		}
	}
	groups = slices.DeleteFunc(groups, func(g *group) bool { return g.claims == nil })
	for _, g := range groups {
		slices.SortFunc(g.pods, cluster.ComparePods)
		slices.SortFunc(g.claims, cluster.CompareKeys)
		slices.SortFunc(g.disks, func(a, b Disk) int { return cmp.Compare(a.Attachment.Name, b.Attachment.Name) })
	}
	slices.SortFunc(groups, func(a, b *group) int { return cluster.CompareKeys(a.claims[0], b.claims[0]) })
	return groups
}

// hazard is storage that a running machine could go on writing to after the group's disks are detached.
type hazard struct {
	reason, what string
	// singleWriter is false for a share that expects many writers, and for data that no other node can reach.
	singleWriter bool
}

// hazards also goes by the pods that wait elsewhere for the disks, since those on the node may be deleted already.
func (d *Decisions) hazards(g *group) (hazards []hazard) {
	weighClaim := func(claim cluster.Key, onNode bool) {
		at := slices.IndexFunc(g.disks, func(disk Disk) bool { return disk.Claim == claim })
		guard := pins.GuardOf(d.View, claim)
		switch {
		// The finalizer is the attacher's promise to detach.
		case guard == pins.ReadOnly, guard == pins.Fenced && (at < 0 || len(g.disks[at].Attachment.Finalizers) > 0), guard == pins.Local && !onNode:
		case at >= 0:
			hazards = append(hazards, hazard{pins.ReasonDetachIsNoFence, fmt.Sprintf(
				"a detach by driver %s may not stop a running machine from writing to claim %s", g.disks[at].Attachment.Spec.Attacher, claim.Name), guard.SingleWriter()})
		default:
			hazards = append(hazards, hazard{pins.ReasonNoAttachment, fmt.Sprintf("claim %s has no VolumeAttachment, so nothing can stop a running machine from writing to it", claim.Name), guard.SingleWriter()})
		}
	}
	const inline = "nothing can stop a running machine from writing to inline volume %s of pod %s"
	weighPod := func(pod *cluster.Pod, onNode bool) {
		for _, claim := range pod.Claims {
			if !claim.ReadOnly {
				weighClaim(cluster.Key{Namespace: pod.Namespace, Name: claim.Name}, onNode)
			}
		}
		for _, disk := range pod.InlineDisks {
			hazards = append(hazards, hazard{pins.ReasonNoAttachment, fmt.Sprintf(inline, disk.Name, pod.Name), true})
		}
		for _, share := range pod.InlineShares {
			hazards = append(hazards, hazard{pins.ReasonNoAttachment, fmt.Sprintf(inline, share, pod.Name), false})
		}
	}
	for _, disk := range g.disks {
		weighClaim(disk.Claim, true)
	}
	for _, pod := range g.pods {
		weighPod(pod, true)
	}
	if g.pods == nil {
		for _, pod := range d.Pods(g.claims[0]) {
			weighPod(pod, false)
		}
		for _, hit := range d.formerPods(g.disks[0]) {
			for _, name := range hit.Claims {
				weighClaim(cluster.Key{Namespace: hit.Namespace, Name: name}, false)
			}
			for _, name := range hit.InlineVolumes {
				hazards = append(hazards, hazard{pins.ReasonNoAttachment, fmt.Sprintf(inline, name, hit.Name), true})
			}
		}
	}
	return hazards
}

// formerPods returns the disk's deleted pods, for as long as those have no successor.
func (d *Decisions) formerPods(disk Disk) []api.OutagePod {
	outage := d.View.Outages[liveness.ObjectName(disk.Attachment.Spec.NodeName)]
	if outage == nil || d.Pods(disk.Claim) != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(outage.Status.Pods), func(hit api.OutagePod) bool {
		return hit.Namespace != disk.Claim.Namespace || !slices.Contains(hit.Claims, disk.Claim.Name)
	})
}

// FailoverObstacle says why pins.FailoverAfter would not move a pod off its node, or returns "". It holds while the node is well too.
func (d *Decisions) FailoverObstacle(pod *cluster.Pod) string {
	var disks []Disk
	for _, resident := range d.View.Pods.On(pod.NodeName) {
		for _, key := range resident.Pod.ClaimKeys() {
			if attachment := d.Attachment(ptr.Deref(d.View.Claims[key], corev1.PersistentVolumeClaim{}).Spec.VolumeName, pod.NodeName); attachment != nil {
				disks = append(disks, Disk{Claim: key, Attachment: attachment})
			}
		}
	}
	groups := groupsOn(d.View, pod.NodeName, disks)
	g := groups[slices.IndexFunc(groups, func(g *group) bool { return slices.Contains(g.pods, pod) })]
	_, excluded := d.split(g.claims)
	switch hazards := d.hazards(g); {
	case slices.Contains(d.Disabled, pins.DetachVolume):
		return fmt.Sprintf("%s is switched off by %s", pins.DetachVolume, pins.DetachVolume.Off())
	case excluded.Name != "":
		return fmt.Sprintf("Unmoor is told to leave claim %s alone", excluded.Name)
	case hazards != nil:
		return hazards[0].what
	case g.disks == nil:
		return "it has no attached disk"
	}
	return ""
}

// ifResumed returns a hazard that a hibernated machine would be a second writer to, if there is one.
func (d *Decisions) ifResumed(groups ...*group) (_ hazard, found bool) {
	for _, g := range groups {
		for _, h := range d.hazards(g) {
			if h.singleWriter {
				return h, true
			}
		}
	}
	return hazard{}, false
}

// split returns the claims that are Unmoor's to act on, and one that is not, if there is one.
func (d *Decisions) split(claims []cluster.Key) (own []cluster.Key, excluded cluster.Key) {
	for _, claim := range claims {
		if pins.Excluded(d.View, claim, d.Policy) {
			excluded = claim
		} else {
			own = append(own, claim)
		}
	}
	return own, excluded
}
