// Package recovery gives every action that a view calls for, due or waiting, and why. `run`, `explain`
// and `fix` differ only in what they do with that list.
package recovery

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
)

// Decision is one action, or the Report of why it is not taken.
type Decision struct {
	pins.Repair
	// Node is set if the action is on a node, and not on one claim or its volume.
	Node string
	// Claims are all that it is about, sorted.
	Claims []cluster.Key
	// Pods and Disks are what DetachVolume deletes, in that order. Disks is empty, but not nil, once their detach has begun.
	Pods  []*cluster.Pod
	Disks []Disk

	// Outages are those of the nodes that it rests on.
	Outages []*api.NodeOutage
	// LostAt is when the last of those was lost. It is zero if there are none.
	LostAt time.Time
	// Early is set until --node-gone-grace has passed. The node may yet return, so nobody is told.
	Early bool
	// Wait is zero for a Report, and for an action that is due.
	Wait Wait
	// Behind is a second hold, which applies once MostNodesGone is lifted.
	Behind *pins.Repair

	// silence is how long the owner has asked to wait for an Unreachable node.
	silence time.Duration
}

// Disk is a claim's volume as it is attached to one node.
type Disk struct {
	Claim      cluster.Key
	Attachment *storagev1.VolumeAttachment
}

// Due reports whether the action is to be taken now.
func (d Decision) Due() bool { return d.Action != pins.Report && d.Wait.Reason == "" }

// NeedsRecord reports whether the action is due, and is carried out through a VolumeRepair.
func (d Decision) NeedsRecord() bool {
	return d.Due() && (d.Action == pins.RewriteAffinity || d.Action.GivesUpData())
}

// Object is "node/NAME", "pv/NAME" or "pvc/NAMESPACE/NAME".
func (d Decision) Object() string {
	if d.Node != "" {
		return "node/" + d.Node
	}
	return d.Repair.Object()
}

// Drastic reports whether the action would do harm if the machine still ran.
func (d Decision) Drastic() bool { return d.Node != "" || d.Action.GivesUpData() || d.Unfenced }

// Decisions is one view with all that follows from it. It never changes, so any goroutine may read it.
type Decisions struct {
	Settings
	// View has its Outages brought up to date, and also those that are not worth storing.
	View *cluster.View
	// Usable is View less the Nodes whose machines are off.
	Usable *cluster.View
	Time   time.Time
	// All has the decisions about claims and volumes, sorted by claim, and then those about nodes.
	All    []Decision
	Losses liveness.Losses
	Paused bool

	// tied has the outages of the nodes that a volume is still pinned or attached to.
	tied map[string]bool
	// The indexes are built on first use.
	byClaim     func() map[cluster.Key][]Decision
	pods        func() map[cluster.Key][]*cluster.Pod
	attachments func() map[string][]*storagev1.VolumeAttachment
	openRepairs func() map[types.UID]*api.VolumeRepair
	marks       func() map[string]string
	turns       func() map[cluster.Key]Wait
}

// Decide changes nothing. The same input gives the same answer.
func Decide(view *cluster.View, settings Settings, now time.Time) *Decisions {
	d, nodes := begin(view, settings, now)
	usable := *d.View
	usable.Nodes, d.Usable = nodes.Usable(), &usable
	// The rules answer for every claim, so that the count and the records do not depend on who asks.
	var all []Decision
	for _, repair := range pins.Decide(&usable) {
		all = append(all, d.aboutClaim(repair, nodes))
	}
	all = append(all, d.aboutNodes(nodes)...)
	d.Losses = nodes.CountLosses()

	allowance := d.newNodeAllowance()
	for _, decision := range all {
		if !d.excludes(decision) {
			d.check(&decision, allowance)
			d.All = append(d.All, decision)
		}
	}
	d.keepReplicasWhole()
	d.chronicle(all)
	return d
}

// Repairs is for a caller that plans on the corrected state.
func Repairs(view *cluster.View, policy pins.Policy, now time.Time) []pins.Repair {
	return Decide(view, Settings{Policy: policy}, now).Repairs()
}

// Arriving applies the same checks to the repair of an object that is being created or updated, and gives a bare Report if it is excluded.
// A node that Unmoor never saw, such as one of the cluster that a backup came from, gets no grace and cannot be asked.
func Arriving(view *cluster.View, repair pins.Repair, settings Settings, now time.Time) Decision {
	d, nodes := begin(view, settings, now)
	decision := d.aboutClaim(repair, nodes)
	decision.Outages = slices.DeleteFunc(decision.Outages, func(outage *api.NodeOutage) bool { return outage.Spec.Labels == nil && outage.Spec.NodeUID == "" })
	if d.check(&decision, nil); d.excludes(decision) {
		return Decision{Repair: pins.Repair{Action: pins.Report}}
	}
	return decision
}

func begin(view *cluster.View, settings Settings, now time.Time) (*Decisions, *liveness.Nodes) {
	nodes, assessed := liveness.Assess(view, now), *view
	assessed.Outages = nodes.Outages
	d := &Decisions{Settings: settings, View: &assessed, Time: now, Paused: settings.Paused(view), tied: map[string]bool{}}
	d.byClaim, d.pods = sync.OnceValue(d.indexDecisions), sync.OnceValue(d.indexPods)
	d.attachments, d.openRepairs = sync.OnceValue(d.indexAttachments), sync.OnceValue(d.indexOpenRepairs)
	d.marks = sync.OnceValue(func() map[string]string { return pins.Marks(d.View, d.Policy) })
	d.turns = sync.OnceValue(func() map[cluster.Key]Wait { return d.Turns(slices.Collect(maps.Values(d.View.Repairs)), nil) })
	return d, nodes
}

// aboutClaim finds the outages behind a repair. A tenant can write any name on a claim, so only a
// volume's own pin ties an outage, and makes it count.
func (d *Decisions) aboutClaim(repair pins.Repair, nodes *liveness.Nodes) Decision {
	decision := Decision{Repair: repair, Claims: []cluster.Key{repair.Claim}}
	pinned := repair.Volume != "" && repair.Action != pins.StripSelectedNode && repair.Reason != pins.ReasonPinMismatch
	if len(repair.Lost) > 0 && repair.Lost[0].IsZone() {
		decision.Outages = d.outagesIn(repair.Lost)
		return decision
	}
	for _, ref := range repair.Lost {
		// A recorded name adds nothing to a node that was seen. Of any other, it may be the only name that its kubelet knows.
		if ref.Label == "" && repair.Lost[0].Label != "" && decision.Outages[0].Spec.Labels != nil {
			continue
		}
		outage := nodes.Missing(ref.Label, ref.Value)
		if pinned {
			nodes.Reopen(outage)
			d.tied[outage.Name] = true
			outage.Status.Witnessed = outage.Status.Witnessed || ref.Label == repair.Lost[0].Label && cmp.Or(repair.Held, repair.Action).GivesUpData()
		}
		if !slices.Contains(decision.Outages, outage) {
			decision.Outages = append(decision.Outages, outage)
		}
	}
	return decision
}

// outagesIn ties the lost nodes of a zone, so that each of their kubelets is asked.
func (d *Decisions) outagesIn(zones []pins.NodeRef) (outages []*api.NodeOutage) {
	for _, name := range slices.Sorted(maps.Keys(d.View.Outages)) {
		outage := d.View.Outages[name]
		if outage.Open() && slices.ContainsFunc(zones, func(zone pins.NodeRef) bool { return outage.Spec.Labels[zone.Label] == zone.Value }) {
			outages, d.tied[name] = append(outages, outage), true
		}
	}
	return outages
}

func (d *Decisions) aboutNodes(nodes *liveness.Nodes) (decisions []Decision) {
	disks := map[string][]Disk{}
	for _, attachment := range d.View.Attachments {
		name := attachment.Spec.NodeName
		if d.View.Nodes[name] == nil {
			outage := nodes.Missing("", name)
			nodes.Reopen(outage)
			outage.Status.Witnessed = outage.Status.Witnessed || attachment.DeletionTimestamp == nil
		}
		if outage := nodes.Of(name); outage != nil {
			d.tied[outage.Name] = true
			if claim, found := claimOf(d.View, attachment); found {
				disks[name] = append(disks[name], Disk{Claim: claim, Attachment: attachment})
			}
		}
	}
	for _, outage := range nodes.Outages {
		if outage.Open() {
			groups := groupsOn(d.View, outage.Spec.Node, disks[outage.Spec.Node])
			decisions = append(append(decisions, d.taint(outage, groups)...), d.detaches(outage, groups)...)
		}
	}
	slices.SortStableFunc(decisions, func(a, b Decision) int { return strings.Compare(a.Node, b.Node) })
	return decisions
}

// claimOf returns the claim that an attachment serves. It fails for an inline or a released volume.
func claimOf(view *cluster.View, attachment *storagev1.VolumeAttachment) (_ cluster.Key, found bool) {
	volume := view.Volumes[ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "")]
	if volume == nil {
		return cluster.Key{}, false
	}
	return cluster.ClaimOf(volume), view.VolumeOf(cluster.ClaimOf(volume)) == volume
}
