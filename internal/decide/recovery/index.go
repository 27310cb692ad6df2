package recovery

import (
	"cmp"
	"maps"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// Repairs returns the decisions about claims and volumes, as the planner takes them.
func (d *Decisions) Repairs() (repairs []pins.Repair) {
	for _, decision := range d.All {
		if decision.Node == "" {
			repairs = append(repairs, decision.Repair)
		}
	}
	return repairs
}

// About returns the decisions that concern the claim, those about its node last.
func (d *Decisions) About(claim cluster.Key) []Decision { return d.byClaim()[claim] }

// Strip returns the decision to strip the claim's selected-node, if there is one.
func (d *Decisions) Strip(claim cluster.Key) (_ Decision, found bool) {
	return d.find(claim, func(decision Decision) bool { return decision.Action == pins.StripSelectedNode })
}

// AboutVolume returns the decision about the claim's volume, which may be a Report.
func (d *Decisions) AboutVolume(claim cluster.Key) (_ Decision, found bool) {
	return d.find(claim, func(decision Decision) bool { return decision.Action != pins.StripSelectedNode && decision.Node == "" })
}

func (d *Decisions) find(claim cluster.Key, matches func(Decision) bool) (_ Decision, found bool) {
	if at := slices.IndexFunc(d.About(claim), matches); at >= 0 {
		return d.About(claim)[at], true
	}
	return Decision{}, false
}

// Pods returns the pods that mount the claim, sorted by name.
func (d *Decisions) Pods(claim cluster.Key) []*cluster.Pod { return d.pods()[claim] }

// WaitingPods returns those of them that wait for a node.
func (d *Decisions) WaitingPods(claim cluster.Key) []*cluster.Pod {
	return cluster.Filter(d.Pods(claim), func(pod *cluster.Pod) bool { return pod.NodeName == "" && !pod.Deleting })
}

// Attachments returns the VolumeAttachments that name the volume, sorted by node.
func (d *Decisions) Attachments(volume string) []*storagev1.VolumeAttachment {
	return d.attachments()[volume]
}

// Attachment returns the volume's to the node, or nil.
func (d *Decisions) Attachment(volume, node string) *storagev1.VolumeAttachment {
	all := d.Attachments(volume)
	if i, found := slices.BinarySearchFunc(all, node, func(a *storagev1.VolumeAttachment, node string) int { return cmp.Compare(a.Spec.NodeName, node) }); found {
		return all[i]
	}
	return nil
}

// OpenRepair returns the claim's unfinished VolumeRepair, or nil.
func (d *Decisions) OpenRepair(claim types.UID) *api.VolumeRepair { return d.openRepairs()[claim] }

// WaitOf is the decision's Wait or, once it is due, what its VolumeRepair waits for, such as a limit or a detach.
func (d *Decisions) WaitOf(decision Decision) Wait {
	if claim := d.View.Claims[decision.Claim]; claim != nil && decision.Due() {
		if record := d.OpenRepair(claim.UID); record != nil && record.Spec.Action == string(decision.Action) && record.Status.Reason != "" {
			return Wait{Reason: record.Status.Reason, Message: record.Status.Message}
		}
	}
	return decision.Wait
}

// TurnOf foresees what a VolumeRepair will wait for. It leaves out the obstacles to a rewrite, which some API servers make in place.
func (d *Decisions) TurnOf(decision Decision) Wait {
	switch {
	case !decision.NeedsRecord():
		return Wait{}
	case decision.Action.GivesUpData():
		return cmp.Or(d.Obstacle(decision), d.turns()[decision.Claim])
	}
	return d.turns()[decision.Claim]
}

// Marks returns pins.Marks of the view.
func (d *Decisions) Marks() map[string]string { return d.marks() }

// RepairsKnown is false while View.Repairs may be out of date.
func (d *Decisions) RepairsKnown() bool { return d.View.History == nil || !d.View.History.RepairsStale }

// Idle reports whether the coming and going of pods can change nothing.
func (d *Decisions) Idle() bool {
	for _, outage := range d.View.Outages {
		if outage.Open() || d.Time.Sub(outage.Status.Ended.Time) < followFor && slices.ContainsFunc(outage.Status.Pods, func(hit api.OutagePod) bool { return hit.RanAgain.IsZero() }) {
			return false
		}
	}
	return len(d.All)+len(d.openRepairs()) == 0
}

func (d *Decisions) indexDecisions() map[cluster.Key][]Decision {
	byClaim := map[cluster.Key][]Decision{}
	for _, decision := range d.All {
		for _, claim := range decision.Claims {
			byClaim[claim] = append(byClaim[claim], decision)
		}
	}
	return byClaim
}

func (d *Decisions) indexPods() map[cluster.Key][]*cluster.Pod {
	byClaim := map[cluster.Key][]*cluster.Pod{}
	for pod := range d.View.Pods.All() {
		for _, key := range pod.ClaimKeys() {
			byClaim[key] = append(byClaim[key], pod)
		}
	}
	for _, pods := range byClaim {
		slices.SortFunc(pods, cluster.ComparePods)
	}
	return byClaim
}

func (d *Decisions) indexAttachments() map[string][]*storagev1.VolumeAttachment {
	byVolume := map[string][]*storagev1.VolumeAttachment{}
	for _, attachment := range slices.SortedFunc(maps.Values(d.View.Attachments), func(a, b *storagev1.VolumeAttachment) int {
		return cmp.Or(cmp.Compare(a.Spec.NodeName, b.Spec.NodeName), cmp.Compare(a.Name, b.Name))
	}) {
		if volume := attachment.Spec.Source.PersistentVolumeName; volume != nil {
			byVolume[*volume] = append(byVolume[*volume], attachment)
		}
	}
	return byVolume
}

func (d *Decisions) indexOpenRepairs() map[types.UID]*api.VolumeRepair {
	open := map[types.UID]*api.VolumeRepair{}
	for _, record := range d.View.Repairs {
		if record.Open() {
			open[record.Spec.Claim.UID] = record
		}
	}
	return open
}
