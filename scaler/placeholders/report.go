package placeholders

import (
	"slices"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	registry "sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/report/freed"
	"unmoor.io/unmoor/internal/report/metrics"
)

var requests = promauto.With(registry.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "unmoor_node_requests_total",
	Help: "Steps in asking the cluster's autoscaler for a node: tries, their outcomes, and pods given up on.",
}, []string{"step"})

// The steps that are counted, beside the outcomes.
const (
	stepAsked  = "Asked"
	stepGaveUp = "GaveUp"
	stepDryRun = "DryRun"
	stepError  = "Error"
)

// reporter writes the Events, the log and the metrics.
type reporter struct {
	recorder *events.Recorder
	log      logr.Logger
	freed    *freed.Counter
	// counted has the waiting pods whose try a dry run has counted.
	counted sets.Set[types.UID]
}

func newReporter(recorder *events.Recorder, log logr.Logger, clock clock.PassiveClock) *reporter {
	for _, step := range []string{stepAsked, stepGaveUp, stepDryRun, stepError} {
		requests.WithLabelValues(step)
	}
	for _, outcome := range delegate.Outcomes {
		requests.WithLabelValues(string(outcome))
	}
	metrics.SetHeld(string(delegate.Action), pins.HoldPaused, 0)
	return &reporter{recorder: recorder, log: log, freed: freed.NewCounter(clock, delegate.Action), counted: sets.New[types.UID]()}
}

func (r *reporter) observe(view *cluster.View, decisions delegate.Decisions) {
	r.freed.Observe(view)
	held := slices.DeleteFunc(slices.Clone(decisions.Pods), func(decision delegate.Decision) bool { return decision.Step != delegate.Paused })
	metrics.SetHeld(string(delegate.Action), pins.HoldPaused, len(held))
	waiting := sets.New[types.UID]()
	for _, decision := range decisions.Pods {
		waiting.Insert(decision.Pod.UID)
	}
	r.counted = r.counted.Intersection(waiting)
}

// standing reports a state that lasts. The recorder holds back the repeats.
func (r *reporter) standing(decision delegate.Decision) {
	r.recorder.Warning(events.Pod(decision.Pod), string(decision.Step), decision.Message)
}

func (r *reporter) done(decision delegate.Decision) {
	r.log.Info(decision.Message, "pod", decision.Pod.Key)
	switch decision.Step {
	case delegate.GiveUp:
		requests.WithLabelValues(stepGaveUp).Inc()
		r.standing(decision)
		return
	case delegate.Ask:
		requests.WithLabelValues(stepAsked).Inc()
		r.freed.Acted(delegate.Action, decision.Claim)
	default:
		requests.WithLabelValues(string(decision.Outcome)).Inc()
	}
	r.recorder.Normal(events.Pod(decision.Pod), string(decision.Step), decision.Message)
}

func (r *reporter) rehearsed(decision delegate.Decision) {
	if decision.Step != delegate.Ask {
		return
	}
	r.recorder.Normal(events.Pod(decision.Pod), "DryRun", "Would do "+string(delegate.Action)+". "+decision.Message)
	if !r.counted.Has(decision.Pod.UID) {
		r.counted.Insert(decision.Pod.UID)
		requests.WithLabelValues(stepDryRun).Inc()
		r.log.Info("Dry run: would ask for a node", "pod", decision.Pod.Key, "detail", decision.Message)
	}
}

func (r *reporter) failed(decision delegate.Decision, err error) {
	requests.WithLabelValues(stepError).Inc()
	r.log.Error(err, "Failed", "step", decision.Step, "pod", decision.Pod.Key)
	r.recorder.Warning(events.Pod(decision.Pod), "NodeRequestFailed", "Asking the autoscaler for a node failed and is tried again: "+err.Error())
}
