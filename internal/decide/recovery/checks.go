package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
)

// excludes reports whether none of the claims is this caller's to act on. Without strips, the annotation is none of its business.
func (d *Decisions) excludes(decision Decision) bool {
	return decision.Action == pins.StripSelectedNode && slices.Contains(d.Disabled, pins.StripSelectedNode) ||
		!slices.ContainsFunc(decision.Claims, func(claim cluster.Key) bool { return d.Selects(claim) && d.Covers(d.View, claim.Namespace) })
}

// check is the one list that every action passes. The first three can turn it into a Report.
func (d *Decisions) check(decision *Decision, nodes *nodeAllowance) {
	for _, outage := range decision.Outages {
		decision.LostAt = cluster.Latest(decision.LostAt, lostAt(outage, decision.Node != ""))
	}
	if decision.Wipe != nil {
		decision.LostAt = decision.Wipe.Since
	}
	decision.Early = d.Time.Before(decision.LostAt.Add(d.NodeGoneGrace))
	d.checkSwitch(decision)
	d.checkAlive(decision)
	d.checkMostNodesGone(decision)
	lifted := d.noteHold(decision)
	if decision.Action == pins.Report {
		return
	}
	decision.Wait = cmp.Or(d.pause(), d.consent(decision), d.grace(decision, lifted), d.AwaitsSilence(decision), d.Stopped(false))
	if decision.Due() && decision.Node != "" {
		decision.Wait = nodes.admit(decision.Outages[0], d.Time)
	}
}

// lostAt counts a node's silence towards a failover. For a volume, the node is lost once its Node is deleted or its machine is off.
func lostAt(outage *api.NodeOutage, failover bool) time.Time {
	status := &outage.Status
	switch {
	case failover && status.State == api.NodeAlive:
		return status.Deleted.Time
	case failover:
		return status.Began.Time
	case outage.NodeDeleted():
		return status.Deleted.Time
	}
	return status.OffSince.Time
}

// refuse turns an action into a Report.
func (d *Decision) refuse(reason, message, command string) {
	d.Repair = pins.Repair{
		Action: pins.Report, Reason: reason, Message: d.Cause + " " + message, Cause: d.Cause, Fix: command,
		Claim: d.Claim, Volume: d.Volume, Lost: d.Lost, Wipe: d.Wipe, Replica: d.Replica,
	}
	d.Pods, d.Disks, d.Wait = nil, nil, Wait{}
}

func (d *Decisions) checkSwitch(decision *Decision) {
	if action := cmp.Or(decision.Held, decision.Action); slices.Contains(d.Disabled, action) {
		decision.refuse(pins.ReasonActionDisabled, fmt.Sprintf("%s would repair it, but that action is switched off by %s.", action, action.Off()), "")
	}
}

// checkAlive also replaces a Report that invites a person to take the machine for dead.
func (d *Decisions) checkAlive(decision *Decision) {
	at := slices.IndexFunc(decision.Outages, func(outage *api.NodeOutage) bool { return outage.Open() && outage.Status.State == api.NodeAlive })
	harmless := decision.Action == pins.StripSelectedNode || decision.NoWriter || decision.Volume == "" && decision.Node == ""
	invites := decision.Node != "" || decision.Decision != "" || decision.Reason == pins.ReasonPinIsOnlyFence
	if at >= 0 && !harmless && (decision.Action != pins.Report || invites) {
		outage := decision.Outages[at]
		decision.refuse(pins.ReasonMachineRunning, fmt.Sprintf(
			"%s Unmoor takes no volume from a running machine. Restart the kubelet on %s, which brings its Node back, or turn the machine off.", outage.Status.Evidence, outage.Spec.Node), "")
	}
}

func (d *Decisions) checkMostNodesGone(decision *Decision) {
	action := cmp.Or(decision.Held, decision.Action)
	vouched := decision.Wipe == nil && !slices.ContainsFunc(decision.Outages, func(outage *api.NodeOutage) bool { return !liveness.Vouched(outage) })
	switch {
	case !d.Losses.Most() || vouched:
	case decision.Node != "" && action != pins.Report && !d.MachineIsOff:
		d.hold(decision, action, "Its pods are moved once enough nodes are back or replaced, or once you confirm that this machine is off.")
		decision.Fix = liveness.MachineIsOffCommand(decision.Node)
	case action.GivesUpData() && !decision.Decided && (decision.Held == "" || decision.Decision != ""):
		before := decision.Repair
		if before.Held != "" {
			decision.Behind = &before
		}
		d.hold(decision, action, "Its pod gets a new, empty volume only once enough nodes are back or replaced, or once you give up the data yourself.")
		decision.Successor = before.Successor
		decision.Decision, decision.Fix = pins.Deciding(d.View, decision.Repair)
	}
}

// hold gives no count, so that the nodes which return one by one do not each rewrite every Event.
func (d *Decisions) hold(decision *Decision, action pins.Action, until string) {
	decision.refuse(pins.HoldMostNodesGone, "Most nodes disappeared at once, which is more often a fault of the network or the control plane than of the machines. "+until, "")
	decision.Held = action
}

// noteHold records a hold on the outage, and returns when an earlier one was lifted.
func (d *Decisions) noteHold(decision *Decision) (lifted time.Time) {
	// A word about one pod lifts no hold in the record, which the cluster's controller would put back.
	if d.MachineIsOff || len(decision.Outages) == 0 || decision.Held == "" && (decision.Action == pins.Report || !decision.Drastic()) {
		return time.Time{}
	}
	object, holds := decision.Object(), &decision.Outages[0].Status.Holds
	if decision.Node == "" {
		object = "pvc/" + decision.Claim.String()
	}
	switch at := slices.IndexFunc(*holds, func(hold api.OutageHold) bool { return hold.Object == object }); {
	case at < 0 && decision.Held != "":
		*holds = append(*holds, api.OutageHold{Object: object, Reason: decision.Reason})
	case at < 0:
	case decision.Held != "":
		(*holds)[at] = api.OutageHold{Object: object, Reason: decision.Reason}
	default:
		if (*holds)[at].Lifted.IsZero() {
			(*holds)[at].Lifted = metav1.NewMicroTime(d.Time)
		}
		// A person has looked, so the wait for returning nodes need not start again.
		if !decision.Decided && !liveness.Vouched(decision.Outages[0]) {
			return (*holds)[at].Lifted.Time
		}
	}
	return time.Time{}
}

// Stopped returns what keeps back even an action that rests on no outage, such as a request for a node. That may have a dry run of its own.
func (d *Decisions) Stopped(dryRun bool) Wait {
	if !d.Paused && (d.DryRun || dryRun) {
		return Wait{Reason: WaitDryRun, Message: "Unmoor runs with --dry-run, so it changes nothing."}
	}
	return d.pause()
}

func (d *Decisions) pause() Wait {
	if !d.Paused {
		return Wait{}
	}
	return Wait{Reason: pins.HoldPaused, Message: "It waits while Unmoor is paused.", Command: pins.ResumeCommand(d.OwnNamespace)}
}

// complaintLasts allows for the kubelet, which in time writes only one Event in five minutes for a pod.
const complaintLasts = 15 * time.Minute

// wipeGrace has the kubelet miss the disk once more after the grace, since the pod may by then wait for something else.
func (d *Decisions) wipeGrace(wipe *pins.Wipe) Wait {
	length := max(d.NodeGoneGrace, d.ReleaseGrace)
	wait := Wait{Reason: WaitGrace, Message: fmt.Sprintf("This happens if the kubelet still misses the disk after %s (--release-grace).", length)}
	switch until := wipe.Since.Add(length); {
	case d.Time.Before(until):
		wait.Until = until
	case !wipe.Repeated.Before(until) && d.Time.Sub(wipe.Repeated) < complaintLasts:
		return Wait{}
	}
	return wait
}

func (d *Decisions) consent(decision *Decision) Wait {
	if d.Allows(*decision) {
		return Wait{}
	}
	return Wait{Reason: WaitConsent, Message: "It is not among the changes that `unmoor fix` has shown."}
}

func (d *Decisions) grace(decision *Decision, lifted time.Time) Wait {
	if decision.Wipe != nil {
		return d.wipeGrace(decision.Wipe)
	}
	since, length, what := cluster.Latest(decision.LostAt, lifted), d.NodeGoneGrace, "has been gone for %s (--node-gone-grace)"
	for _, outage := range decision.Outages {
		switch {
		case decision.Action.GivesUpData():
			since, length, what = cluster.Latest(since, outage.Status.Began.Time), max(d.NodeGoneGrace, d.ReleaseGrace), "has been gone for %s (--release-grace)"
		case decision.silence > 0:
			since, length, what = cluster.Latest(since, outage.Status.SilentSince.Time), decision.silence, "has been silent for %s ("+pins.FailoverAfter+")"
		}
	}
	if until := since.Add(length); d.Time.Before(until) {
		return Wait{Reason: WaitGrace, Message: fmt.Sprintf("This happens once the node "+what+".", length), Until: until}
	}
	return Wait{}
}

// AwaitsSilence is zero unless a kubelet has yet to be asked. It does not hold a dry run back, since that asks no kubelet.
func (d *Decisions) AwaitsSilence(decision *Decision) Wait {
	if !decision.Drastic() || d.DryRun {
		return Wait{}
	}
	for _, outage := range decision.Outages {
		switch history := d.View.History; {
		case history != nil && !history.Listening:
			return Wait{Reason: WaitViewStale, Message: "It waits until Unmoor can read NodeOutages, and the Leases in namespace kube-node-lease. Its log says why it cannot."}
		case !liveness.Unheard(outage):
			return Wait{Reason: WaitSilence, Message: fmt.Sprintf(
				"Unmoor first checks that the kubelet of %s sends no heartbeat for 40 seconds, while most others do.", outage.Spec.Node)}
		}
	}
	return Wait{}
}

// keepReplicasWhole lets no lost claim of a replica go while the checks keep another back.
func (d *Decisions) keepReplicasWhole() {
	behind := map[cluster.Key]Decision{}
	for _, decision := range d.All {
		if decision.Replica != nil && !decision.Due() && behind[decision.Replica[0]].Action != pins.Report {
			behind[decision.Replica[0]] = decision
		}
	}
	for i := range d.All {
		decision := &d.All[i]
		if decision.Replica == nil || !decision.Action.GivesUpData() {
			continue
		}
		switch other := behind[decision.Replica[0]]; {
		case other.Action == pins.Report:
			held := decision.Action
			decision.refuse(other.Reason, fmt.Sprintf("Its pod has lost claim %s too, and they are replaced together or not at all.", other.Claim.Name), other.Fix)
			if other.Held != "" {
				decision.Held = held
			}
		case decision.Due():
			decision.Wait = other.Wait
		}
	}
}
