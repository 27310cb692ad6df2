// Package report tells people what the controller has done, and what it has decided and not done.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/report/metrics"
)

// The reasons of Events, beside those of the rules.
const (
	eventReleaseScheduled = "ReleaseScheduled" // The claim will be replaced after --release-grace.
	eventNodeReturned     = "KeptNodeReturned" // The node of its old volume is back.
)

// Reporter tells of the decisions that change nothing now. The recorder holds back its repeats.
type Reporter struct {
	*Outcomes
	// announced are the actions that a dry run has already counted.
	announced sets.Set[claimAction]
	// wouldRun are the pods that it has.
	wouldRun map[cluster.Key]types.UID
	givenUp  metrics.Named
	// pausedAt is in the Event, so that a second pause is no repeat of the first.
	pausedAt    time.Time
	undecodable sets.Set[string]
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
func NewReporter(outcomes *Outcomes) *Reporter {
	return &Reporter{Outcomes: outcomes, givenUp: metrics.Named{Gauge: dataGivenUp}, wouldRun: map[cluster.Key]types.UID{}}
}

// Report takes each pass's decisions, which may be nil.
func (r *Reporter) Report(d *recovery.Decisions) {
	if d == nil {
		return
	}
	stranded, held, announced := map[string]int{}, map[heldAction]int{}, sets.New[claimAction]()
	for _, decision := range d.All {
		waits := withCommand(decision.Message+" "+decision.Wait.Message, decision.Wait.Command)
		switch reason := decision.Wait.Reason; {
		case decision.Early || decision.Tidying && reason != recovery.WaitDryRun:
		case decision.Action == pins.Report:
			if held[heldAction{decision.Held, decision.Reason}] += count(decision); decision.Node == "" {
				stranded[decision.Reason]++
			}
			r.warn(d, decision, decision.Reason, withCommand(decision.Message, decision.Fix))
		case reason == pins.HoldPaused:
			held[heldAction{decision.Action, reason}] += count(decision)
			r.warn(d, decision, reason, waits)
		case reason == recovery.WaitDryRun:
			announced.Insert(r.announce(d, decision))
		case reason == recovery.WaitLimit:
			r.warn(d, decision, reason, waits)
		case reason == recovery.WaitGrace && decision.Action.GivesUpData() && !d.DryRun:
			r.warn(d, decision, eventReleaseScheduled, waits)
		}
	}
	r.announced = announced
	maps.DeleteFunc(r.wouldRun, func(key cluster.Key, _ types.UID) bool { return d.View.Pods.Get(key) == nil })
	setGauges(stranded, held)
	countOutages(d)
	r.givenUp.Set(givenUp(d))
	r.reportKept(d)
	r.observe(d.View)
	r.reportPause(d)
	r.reportUndecodables(d.View)
}

// count is what a decision adds to the metrics: one for each disk of a detach, and one for anything else.
func count(decision recovery.Decision) int {
	if cmp.Or(decision.Held, decision.Action) == pins.DetachVolume {
		return len(decision.Claims)
	}
	return 1
}

func setGauges(stranded map[string]int, held map[heldAction]int) {
	for _, reason := range pins.ReportReasons {
		strandedVolumes.WithLabelValues(reason).Set(float64(stranded[reason]))
	}
	for _, action := range pins.Actions {
		for hold, applies := range map[string]bool{
			pins.HoldPaused: true, pins.HoldMostNodesGone: action.GivesUpData() || action.FailsOver(), pins.HoldAllReplicasLost: action.GivesUpData(),
		} {
			if applies {
				metrics.SetHeld(string(action), hold, held[heldAction{action, hold}])
			}
		}
	}
}

func countOutages(d *recovery.Decisions) {
	open := map[api.NodeState]float64{api.NodeAlive: 0, api.NodeUnreachable: 0, api.NodeGone: 0, api.NodeOff: 0}
	for _, outage := range d.View.Outages {
		if outage.Open() && d.WorthStoring(outage) {
			open[outage.Status.State]++
		}
	}
	for state, count := range open {
		openOutages.WithLabelValues(string(state)).Set(count)
	}
	lostNodes.Set(float64(d.Losses.Lost))
}

func withCommand(message, command string) string {
	if command == "" {
		return message
	}
	return message + " Command: " + command
}

// warn puts an Event on the claims and on the pods that wait for them.
func (r *Reporter) warn(d *recovery.Decisions, decision recovery.Decision, reason, message string) {
	if decision.Wipe != nil {
		r.Warning(events.Pod(decision.Wipe.Pod), reason, message)
	}
	for _, claim := range decision.Claims {
		r.Warning(Claim(d, claim), reason, message)
		for _, pod := range d.WaitingPods(claim) {
			r.Warning(events.Pod(pod), reason, message)
		}
	}
}

// announce says once what an action would do.
func (r *Reporter) announce(d *recovery.Decisions, decision recovery.Decision) claimAction {
	key := claimAction{claim: Claim(d, decision.Claim).UID, action: decision.Action}
	if !r.announced.Has(key) {
		for range count(decision) {
			metrics.Controller.Count(decision.Action, metrics.DryRun)
		}
		r.log.Info("Dry run: would repair", "action", decision.Action, "object", decision.Object(), "why", decision.Message)
	}
	for _, claim := range decision.Claims {
		if !r.announced.Has(key) {
			r.Normal(Claim(d, claim), recovery.WaitDryRun, fmt.Sprintf("Would do %s. %s", decision.Action, decision.Message))
		}
		for _, pod := range d.Pods(claim) {
			stuck := decision.Node != "" || !decision.Tidying && pod.NodeName == "" && !pod.Deleting
			if uid, counted := r.wouldRun[pod.Key]; stuck && (!counted || uid != pod.UID) {
				r.wouldRun[pod.Key] = pod.UID
				podsInDryRun.WithLabelValues(string(decision.Action)).Inc()
				r.log.Info("Dry run: would free a pod", "pod", pod.String(), "action", decision.Action)
			}
		}
	}
	return key
}
