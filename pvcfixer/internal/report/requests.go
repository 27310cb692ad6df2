package report

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/report/metrics"
)

// The steps that are counted, beside the outcomes.
const (
	stepAsked  = "Asked"
	stepGaveUp = "GaveUp"
	stepDryRun = "DryRun"
	stepError  = "Error"
)

// Requests tells of the requests for a node. It is for one goroutine.
type Requests struct {
	*Outcomes
	// announced has the waiting pods whose try a dry run has counted.
	announced sets.Set[types.UID]
}

// NewRequests starts their series at zero.
func NewRequests(outcomes *Outcomes) *Requests {
	for _, step := range append([]delegate.Outcome{stepAsked, stepGaveUp, stepDryRun, stepError}, delegate.Outcomes...) {
		nodeRequests.WithLabelValues(string(step))
	}
	podsFreed.WithLabelValues(string(delegate.Action))
	downtime.WithLabelValues(string(delegate.Action))
	metrics.SetHeld(string(delegate.Action), pins.HoldPaused, 0)
	return &Requests{Outcomes: outcomes}
}

// Waiting tells of the decisions that change nothing now. The recorder holds back the repeats.
func (r *Requests) Waiting(decisions []delegate.Decision) {
	paused, announced := 0, sets.New[types.UID]()
	for _, decision := range decisions {
		switch {
		case decision.Record != "":
			continue
		case decision.Step == pins.HoldPaused:
			paused++
		case decision.Step == recovery.WaitDryRun:
			if announced.Insert(decision.Pod.UID); !r.announced.Has(decision.Pod.UID) {
				nodeRequests.WithLabelValues(stepDryRun).Inc()
				r.log.Info(decision.Message, "pod", decision.Pod.Key)
			}
		}
		r.tellPod(decision)
	}
	r.announced = announced
	metrics.SetHeld(string(delegate.Action), pins.HoldPaused, paused)
}

// Done tells of a step that has been recorded.
func (r *Requests) Done(decision delegate.Decision) {
	r.log.Info(decision.Message, "pod", decision.Pod.Key)
	nodeRequests.WithLabelValues(map[delegate.Step]string{delegate.Ask: stepAsked, delegate.End: string(decision.Try.Outcome), delegate.GiveUp: stepGaveUp}[decision.Step]).Inc()
	if r.tellPod(decision); decision.Step == delegate.Ask {
		r.Unblocked(delegate.Action, decision.Claim)
	}
}

// NotDone tells of a step that has failed.
func (r *Requests) NotDone(decision delegate.Decision, err error) {
	nodeRequests.WithLabelValues(stepError).Inc()
	r.log.Error(err, "Failed", "step", decision.Step, "pod", decision.Pod.Key)
	r.Warning(events.Pod(decision.Pod), "NodeRequestFailed", "Asking the autoscaler for a node failed and is tried again: "+err.Error())
}

func (r *Requests) tellPod(decision delegate.Decision) {
	record := r.Warning
	if step := decision.Step; step == delegate.Ask || step == delegate.End || step == recovery.WaitDryRun {
		record = r.Normal
	}
	record(events.Pod(decision.Pod), string(decision.Step), decision.Message)
}
