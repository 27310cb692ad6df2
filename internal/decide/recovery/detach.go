package recovery

import (
	"fmt"
	"slices"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/terminal"
)

// detaches frees a group only if the machine is off, or if the detach cuts it off from all that the group writes to.
func (d *Decisions) detaches(outage *api.NodeOutage, groups []*group) (decisions []Decision) {
	for _, g := range groups {
		if decision, needed := d.detach(outage, g); needed {
			decisions = append(decisions, decision)
		}
	}
	return decisions
}

func (d *Decisions) detach(outage *api.NodeOutage, g *group) (_ Decision, needed bool) {
	state := outage.Status.State
	own, excluded := d.split(g.claims)
	disks := slices.DeleteFunc(slices.Clone(g.disks), func(disk Disk) bool { return disk.Attachment.DeletionTimestamp != nil })
	silence := d.failoverAfter(g)
	// A detach that the driver has not answered may wait for an attacher on this very node, which only a Node's deletion would remove.
	unanswered := state == api.NodeOff && !outage.NodeDeleted() &&
		slices.ContainsFunc(g.disks, func(disk Disk) bool { return disk.Attachment.Status.DetachError == nil })
	if own == nil || len(g.pods)+len(disks) == 0 && !unanswered || state != api.NodeOff && g.disks == nil || state == api.NodeUnreachable && silence == 0 {
		return Decision{}, false
	}
	decision := aboutNode(pins.DetachVolume, outage, own, "Unmoor force-deletes the pods there that use this storage and detaches their disks, so that they start on another node.")
	decision.Pods, decision.Disks = g.pods, disks
	if state == api.NodeUnreachable {
		decision.silence = silence
	}
	command := liveness.MachineIsOffCommand(decision.Node)
	switch hazards := d.hazards(g); {
	case excluded.Name != "":
		decision.refuse(pins.ReasonClaimExcluded, fmt.Sprintf("Nothing is detached, since the same pod uses claim %s, which "+pins.OnNodeLoss+" or --repair-namespace-selector tells Unmoor to leave alone.", excluded), "")
	case liveness.OffForGood(outage) || d.MachineIsOff && outage.NodeDeleted():
	case state == api.NodeOff:
		if h, found := d.ifResumed(g); found {
			decision.refuse(pins.ReasonShutdownUnproven, mayResume(h), command)
		}
	case hazards != nil:
		decision.refuse(hazards[0].reason, fmt.Sprintf("Its machine may still run, and %s. Two writers could corrupt the data, so turn the machine off or check that it is, and then confirm that.", hazards[0].what), command)
	}
	return decision, true
}

// Deletes reports whether the detach deletes this pod of its node. No disk moves without the driver's attacher,
// so that goes too if its owner makes it again elsewhere. It elects a leader, so a second is harmless.
func (d Decision) Deletes(pod *cluster.Pod) bool {
	attacher := pod.Sidecars&cluster.StandardAttacher != 0 && (pod.OwnedBy("ReplicaSet") || pod.OwnedBy("StatefulSet")) &&
		len(pod.Claims)+len(pod.InlineDisks)+len(pod.InlineShares) == 0
	return d.Disks != nil && attacher || slices.ContainsFunc(d.Pods, func(own *cluster.Pod) bool { return own.Key == pod.Key && own.UID == pod.UID })
}

// failoverAfter returns the longest time that the group's claims ask for, or zero.
func (d *Decisions) failoverAfter(g *group) (longest time.Duration) {
	for _, claim := range g.claims {
		after, err := pins.FailoverTime(d.View, claim)
		if err != nil {
			return 0
		}
		longest = max(longest, after)
	}
	return longest
}

func mayResume(h hazard) string {
	return fmt.Sprintf("A stopped machine may be hibernated and write again when it wakes, and %s. Check that it is not hibernated, and then confirm that it is off.", h.what)
}

func aboutNode(action pins.Action, outage *api.NodeOutage, claims []cluster.Key, consequence string) Decision {
	var names []string
	for _, claim := range claims {
		names = append(names, claim.String())
	}
	node := outage.Spec.Node
	cause := fmt.Sprintf("Node %s still holds claim %s.", node, terminal.Abridge(names))
	if outage.Status.State != api.NodeAlive {
		cause += " " + outage.Status.Evidence
	}
	return Decision{
		Repair: pins.Repair{Action: action, Reason: pins.ReasonNodeGone, Cause: cause, Message: cause + " " + consequence, Claim: claims[0], Lost: []pins.NodeRef{{Value: node}}},
		Node:   node, Claims: claims, Outages: []*api.NodeOutage{outage},
	}
}
