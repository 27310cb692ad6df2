// Package report tells people what the controller has done, and what it has decided and not done.
package report

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/events"
	"unmoor.io/unmoor/internal/freed"
	"unmoor.io/unmoor/internal/metrics"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/terminal"
	"unmoor.io/unmoor/pvcfixer/internal/decisions"
)

// The reasons of Events, beside those of the rules.
const (
	eventDryRun           = "DryRun"
	eventReleaseScheduled = "ReleaseScheduled"
	eventNodeReturned     = "KeptNodeReturned"
)

// Reporter tells of the decisions that change nothing now. The recorder holds back its repeats.
type Reporter struct {
	outcomes *Outcomes
	dryRun   bool
	// announced are the actions that a dry run has already counted.
	announced sets.Set[claimAction]
	wouldFree *freed.DryRun
}

type claimAction struct {
	claim  types.UID
	action pins.Action
}

type heldAction struct {
	action pins.Action
	hold   string
}

// NewReporter returns a reporter for one goroutine.
func NewReporter(outcomes *Outcomes, dryRun bool) *Reporter {
	return &Reporter{outcomes: outcomes, dryRun: dryRun, wouldFree: freed.NewDryRun(outcomes.log, actions...)}
}

// Report takes each pass's decisions, which may be nil.
func (r *Reporter) Report(d *decisions.Decisions) {
	if d == nil {
		return
	}
	stranded, held, announced := map[string]int{}, map[heldAction]int{}, sets.New[claimAction]()
	for _, decision := range d.All {
		switch {
		case !decision.NodeGone:
		case decision.Action == pins.Report:
			stranded[decision.Reason]++
			held[heldAction{decision.Held, decision.Reason}]++
			r.warn(d, decision, decision.Reason, withCommand(decision.Message, decision.Fix))
		case d.Paused && decision.Tidying:
		case d.Paused:
			held[heldAction{decision.Action, pins.HoldPaused}]++
			r.warn(d, decision, pins.HoldPaused, withCommand(
				fmt.Sprintf("%s %s waits while Unmoor is paused.", decision.Message, decision.Action),
				pins.ResumeCommand(d.Policy.OwnNamespace)))
		case r.dryRun && decision.Due:
			announced.Insert(r.announce(d, decision))
		case !r.dryRun && !decision.Due:
			r.warn(d, decision, eventReleaseScheduled, fmt.Sprintf("%s This happens once the node has been gone for %s.", decision.Message, d.ReleaseGrace))
		}
	}
	r.announced = announced
	setGauges(stranded, held)
	r.reportKept(d)
	r.outcomes.freed.Observe(d.View)
}

func setGauges(stranded map[string]int, held map[heldAction]int) {
	for _, reason := range pins.ReportReasons {
		strandedVolumes.WithLabelValues(reason).Set(float64(stranded[reason]))
	}
	for _, action := range actions {
		holds := []string{pins.HoldPaused}
		if action.GivesUpData() {
			holds = append(holds, pins.HoldMostNodesGone, pins.HoldAllReplicasLost)
		}
		for _, hold := range holds {
			metrics.SetHeld(string(action), hold, held[heldAction{action, hold}])
		}
	}
}

func withCommand(message, command string) string {
	if command == "" {
		return message
	}
	return message + " Command: " + command
}

// warn puts an Event on the claim and on the pods that wait for it.
func (r *Reporter) warn(d *decisions.Decisions, decision decisions.Decision, reason, message string) {
	r.outcomes.Warning(d.View.Claims[decision.Claim], reason, message)
	for _, pod := range d.WaitingPods(decision.Claim) {
		r.outcomes.Warning(events.Pod(pod), reason, message)
	}
}

// announce says once what a repair would do.
func (r *Reporter) announce(d *decisions.Decisions, decision decisions.Decision) claimAction {
	claim := d.View.Claims[decision.Claim]
	key := claimAction{claim: claim.UID, action: decision.Action}
	if !r.announced.Has(key) {
		metrics.Controller.Count(decision.Action, metrics.DryRun)
		r.outcomes.log.Info("Dry run: would repair", "action", decision.Action, "object", decision.Object(), "why", decision.Message)
		r.outcomes.Normal(claim, eventDryRun, fmt.Sprintf("Would do %s. %s", decision.Action, decision.Message))
	}
	if !decision.Tidying {
		r.wouldFree.WouldFree(d.View, decision.Action, d.WaitingPods(decision.Claim)...)
	}
	return key
}

func (r *Reporter) reportKept(d *decisions.Decisions) {
	var gone, returned float64
	for _, kept := range pins.Kept(d.View) {
		if kept.ReturnedNode == "" {
			gone++
			continue
		}
		returned++
		if !d.Policy.Selects(kept.Claim) {
			continue
		}
		message := withCommand(fmt.Sprintf(
			"Node %s exists again. If it is the same machine, volume %s still has the earlier data of claim %s, and can be put back under it.",
			kept.ReturnedNode, kept.Volume, kept.Claim), terminal.Command("unmoor", "restore", kept.Volume))
		r.outcomes.Normal(d.View.Volumes[kept.Volume], eventNodeReturned, message)
		if claim := d.View.Claims[kept.Claim]; claim != nil {
			r.outcomes.Normal(claim, eventNodeReturned, message)
		}
	}
	keptVolumes.WithLabelValues("gone").Set(gone)
	keptVolumes.WithLabelValues("returned").Set(returned)
}
