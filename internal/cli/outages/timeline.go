// Package outages shows the NodeOutages, as a list and as timelines. It reads what was recorded and decides nothing.
package outages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// These types are the promised JSON form. Fields may be added, but none changed or removed.
type (
	// Outage is one loss of a node.
	Outage struct {
		Node        string        `json:"node"`
		State       api.NodeState `json:"state"`
		Evidence    string        `json:"evidence"`
		Began       time.Time     `json:"began"`
		Ended       time.Time     `json:"ended,omitzero"`
		Timeline    []Entry       `json:"timeline"`
		Pods        []Pod         `json:"pods"`
		DataGivenUp []GivenUp     `json:"dataGivenUp"`
		// Truncated is set if the record was full, so that later entries may be missing.
		Truncated bool `json:"truncated,omitempty"`

		// lasted is how long it took, or has taken so far.
		lasted time.Duration
		// back is set if the Node is Ready, and the record has not been ended.
		back bool
	}
	// Entry is one line of a timeline. Its kind is Heartbeat, Evidence, Wait, Action, Pod or End.
	Entry struct {
		Time    time.Time `json:"time"`
		Kind    string    `json:"kind"`
		Action  string    `json:"action,omitempty"`
		Reason  string    `json:"reason,omitempty"`
		Message string    `json:"message"`
	}
	// Pod has its downtime so far if it has not run again, and none if the outage ended without that.
	Pod struct {
		Pod      string    `json:"pod"`
		Owner    string    `json:"owner,omitempty"`
		RanAgain time.Time `json:"ranAgain,omitzero"`
		Downtime int64     `json:"downtimeSeconds,omitempty"`
	}
	// GivenUp is a claim that was started on a new, empty volume.
	GivenUp struct {
		Claim   string `json:"claim"`
		Volume  string `json:"volume"`
		Message string `json:"message"`
		Command string `json:"command,omitempty"`
	}
)

// Of returns the losses in the view, oldest first. The node may be empty, for all.
func Of(view *cluster.View, node string, now time.Time) []Outage {
	outages := []Outage{}
	for _, record := range view.Outages {
		if record.DecodeError != "" || node != "" && node != record.Name && node != record.Spec.Node && node != record.Spec.Labels[corev1.LabelHostname] {
			continue
		}
		for _, course := range append(slices.Clone(record.Status.Earlier), latest(record)) {
			// A record that only remembers a taint on a healthy node ends as it begins.
			if !course.Began.Equal(&course.Ended) || len(course.Pods)+len(course.Actions) > 0 {
				outages = append(outages, tell(view, cmp.Or(record.Spec.Node, record.Name), course, now))
			}
		}
	}
	slices.SortFunc(outages, func(a, b Outage) int { return cmp.Or(a.Began.Compare(b.Began), strings.Compare(a.Node, b.Node)) })
	return outages
}

// latest adds the present evidence if the changes lack it, as when no controller has run since a person gave their word.
func latest(record *api.NodeOutage) api.OutageCourse {
	status, course := &record.Status, record.Status.Course()
	if count := len(course.Changes); count == 0 || course.Changes[count-1].Evidence != status.Evidence {
		since := cmp.Or(status.OffSince, status.Deleted, status.Began)
		if status.State == api.NodeAlive {
			since = cmp.Or(status.Ended, since)
		}
		if count > 0 {
			since.Time = cluster.Latest(since.Time, course.Changes[count-1].Time.Time)
		}
		course.Changes = append(slices.Clone(course.Changes), api.OutageChange{Time: since, State: status.State, Evidence: status.Evidence})
	}
	return course
}

func tell(view *cluster.View, node string, course api.OutageCourse, now time.Time) Outage {
	o := Outage{
		Node: node, Began: course.Began.UTC(), Ended: course.Ended.UTC(), Pods: []Pod{}, DataGivenUp: []GivenUp{},
		Truncated: max(len(course.Changes), len(course.Waits)) >= recovery.MostNotes || max(len(course.Pods), len(course.Actions)) >= recovery.MostEntries,
	}
	// Without a controller, the record begins only with `unmoor fix`.
	for _, hit := range course.Pods {
		if course.LastHeartbeat.IsZero() && hit.Stopped.Before(&course.Began) && !hit.Stopped.IsZero() {
			o.Began = cluster.Earliest(o.Began, hit.Stopped.UTC())
			o.add(hit.Stopped.Time, Entry{Kind: "Pod", Message: fmt.Sprintf("Pod %s/%s began to wait, before Unmoor knew of the loss.", hit.Namespace, hit.Name)})
		}
	}
	o.add(course.LastHeartbeat.Time, Entry{Kind: "Heartbeat", Message: "Last heartbeat from the kubelet."})
	for _, change := range course.Changes {
		// A sign of life moves the record's beginning, since the graces start again.
		o.Began, o.State, o.Evidence = cluster.Earliest(o.Began, change.Time.UTC()), change.State, change.Evidence
		o.add(change.Time.Time, Entry{Kind: "Evidence", Reason: string(change.State), Message: fmt.Sprintf("%s: %s", change.State, change.Evidence)})
	}
	if !slices.ContainsFunc(course.Changes, func(change api.OutageChange) bool { return strings.Contains(change.Evidence, "deleted") }) {
		o.add(course.Deleted.Time, Entry{Kind: "Evidence", Message: "Its Node was deleted."})
	}
	for _, wait := range course.Waits {
		length := "Still waiting"
		if end := cmp.Or(wait.Ended, course.Ended); !end.IsZero() {
			length = "Waited " + between(wait.Began.Time, end.Time).String()
		}
		if verb := pins.Traits[pins.Action(wait.Action)].Verb; verb != "" {
			length += " to " + verb
		}
		o.add(wait.Began.Time, Entry{Kind: "Wait", Action: wait.Action, Reason: wait.Reason,
			Message: fmt.Sprintf("%s (%s: %s). %s", length, wait.Reason, terminal.Abridge(wait.Claims), wait.Message)})
	}
	for _, done := range course.Actions {
		o.addAction(view, done)
	}
	for _, hit := range course.Pods {
		if !hit.RanAgain.IsZero() {
			o.add(hit.RanAgain.Time, Entry{Kind: "Pod", Message: fmt.Sprintf("Pod %s/%s runs again.", hit.Namespace, hit.Name)})
		}
	}
	if present := view.Nodes[node]; o.Ended.IsZero() && present != nil && nodestate.Ready(present) {
		o.back, o.State, o.Evidence = true, api.NodeAlive, "Its Node is Ready."
	}
	o.add(o.Ended, Entry{Kind: "End", Message: "The outage ended."})
	slices.SortStableFunc(o.Timeline, func(a, b Entry) int { return a.Time.Compare(b.Time) })

	// A file may not say when it was made.
	if len(o.Timeline) > 0 {
		now = cluster.Latest(now, o.Timeline[len(o.Timeline)-1].Time)
	}
	o.lasted = between(o.Began, cmp.Or(course.Ended.Time, now))
	for _, hit := range course.Pods {
		pod := Pod{Pod: hit.Namespace + "/" + hit.Name, Owner: hit.Owner, RanAgain: hit.RanAgain.UTC()}
		if !hit.RanAgain.IsZero() || o.Ended.IsZero() {
			pod.Downtime = int64(between(cmp.Or(hit.Stopped.Time, o.Began), cmp.Or(hit.RanAgain.Time, now)).Seconds())
		}
		o.Pods = append(o.Pods, pod)
	}
	return o
}

func (o *Outage) add(at time.Time, entry Entry) {
	if entry.Time = at.UTC(); !at.IsZero() {
		o.Timeline = append(o.Timeline, entry)
	}
}

// between goes by whole seconds, so that it agrees with the times that are shown.
func between(from, to time.Time) time.Duration { return max(0, seconds(to.Unix()-from.Unix())) }

func (o *Outage) addAction(view *cluster.View, done api.OutageAction) {
	kind, name, _ := strings.Cut(done.Object, "/")
	action, claim := pins.Action(done.Action), cmp.Or(done.Claim, name)
	var repair *api.VolumeRepair
	if kind == "volumerepair" && view.Repairs[name] != nil {
		repair = view.Repairs[name]
		claim, done.Volume = repair.Spec.Claim.Key().String(), cmp.Or(done.Volume, repair.Spec.Volume.Name)
	}
	what := done.Action + " on " + done.Object
	switch {
	case action == pins.TaintOutOfService:
		what = "Tainted the node out of service"
	case action == pins.DetachVolume && kind == "pod":
		what = "Deleted pod " + name + " from the node"
	case action == pins.DetachVolume:
		what = "Asked the driver to detach " + claim
	case action == pins.StripSelectedNode:
		what = "Cleared the selected node of claim " + claim
	case done.Volume == "":
	case action == pins.RewriteAffinity:
		what = fmt.Sprintf("Began to remove the node from the affinity of volume %s, for claim %s", done.Volume, claim)
	case action.GivesUpData():
		what = fmt.Sprintf("Began to give claim %s a new, empty volume", claim)
		o.addGivenUp(view, claim, done.Volume, repair)
	}
	if done.Requested {
		what += ", as a person asked"
	}
	o.add(done.Time.Time, Entry{Kind: "Action", Action: done.Action, Message: what + "."})
	switch {
	case repair == nil || repair.Status.State == api.RepairSucceeded:
	case !repair.Open():
		o.add(repair.Status.Finished.Time, Entry{Kind: "Action", Action: done.Action, Reason: string(repair.Status.State),
			Message: fmt.Sprintf("%s the repair of claim %s. %s", repair.Status.State, claim, repair.Status.Message)})
	case repair.Status.Committed && repair.Status.Reason != "":
		// The record has only the waits that come before the delete.
		o.add(cluster.Latest(repair.Status.WaitingSince.Time, done.Time.Time), Entry{Kind: "Wait", Action: done.Action, Reason: repair.Status.Reason,
			Message: fmt.Sprintf("Still waiting (%s: %s). %s", repair.Status.Reason, claim, repair.Status.Message)})
	}
}

// addGivenUp goes by the repair, which may have been cancelled, and by the volume as it is now. Either may be missing from the view.
func (o *Outage) addGivenUp(view *cluster.View, claim, name string, repair *api.VolumeRepair) {
	if repair != nil && !repair.GaveUpData(view.Claims[repair.Spec.Claim.Key()]) {
		return
	}
	lost := GivenUp{Claim: claim, Volume: name, Message: "The old volume is kept as " + name + "."}
	switch volume := view.Volumes[name]; {
	case volume == nil && len(view.Volumes) > 0:
		lost.Message = "The old volume, " + name + ", no longer exists."
	case volume != nil && volume.Status.Phase == corev1.VolumeBound && repair != nil && repair.Open():
		// Its claim has yet to go.
	case volume != nil && volume.Status.Phase == corev1.VolumeBound:
		lost.Message = "The old volume, " + name + ", is in use again."
	case repair != nil && !repair.Restorable() || terminal.LooksLikeFlag(name):
		lost.Message += " It cannot go back under that claim. To read it, bind it to a claim of another name."
	default:
		lost.Message, lost.Command = lost.Message+" Once its node is back, this restores it:", terminal.Command("unmoor", "restore", name)
	}
	o.DataGivenUp = append(o.DataGivenUp, lost)
}
