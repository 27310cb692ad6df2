package placeholders

import (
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
	"unmoor.io/unmoor/internal/decide/recovery"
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

func newReporter(recorder *events.Recorder, log logr.Logger) *reporter {
	for _, step := range append([]delegate.Outcome{stepAsked, stepGaveUp, stepDryRun, stepError}, delegate.Outcomes...) {
		requests.WithLabelValues(string(step))
	}
	metrics.SetHeld(string(delegate.Action), pins.HoldPaused, 0)
	return &reporter{recorder: recorder, log: log, freed: freed.NewCounter(clock.RealClock{}, delegate.Action)}
}

// observe reports the states that last. The recorder holds back the repeats.
func (r *reporter) observe(view *cluster.View, decisions delegate.Decisions) {
	r.freed.Observe(view)
	pods := map[delegate.Step]sets.Set[types.UID]{pins.HoldPaused: {}, recovery.WaitDryRun: {}}
	for _, decision := range decisions.Pods {
		if same, counted := pods[decision.Step]; counted {
			same.Insert(decision.Pod.UID)
		}
		if decision.Step == recovery.WaitDryRun && !r.counted.Has(decision.Pod.UID) {
			requests.WithLabelValues(stepDryRun).Inc()
			r.log.Info(decision.Message, "pod", decision.Pod.Key)
		}
		if decision.Record == "" {
			r.tell(decision)
		}
	}
	r.counted = pods[recovery.WaitDryRun]
	metrics.SetHeld(string(delegate.Action), pins.HoldPaused, len(pods[pins.HoldPaused]))
}

func (r *reporter) done(decision delegate.Decision) {
	r.log.Info(decision.Message, "pod", decision.Pod.Key)
	requests.WithLabelValues(map[delegate.Step]string{delegate.Ask: stepAsked, delegate.End: string(decision.Try.Outcome), delegate.GiveUp: stepGaveUp}[decision.Step]).Inc()
	if r.tell(decision); decision.Step == delegate.Ask {
		r.freed.Acted(delegate.Action, decision.Claim)
	}
}

func (r *reporter) tell(decision delegate.Decision) {
	record := r.recorder.Warning
	if step := decision.Step; step == delegate.Ask || step == delegate.End || step == recovery.WaitDryRun {
		record = r.recorder.Normal
	}
	record(events.Pod(decision.Pod), string(decision.Step), decision.Message)
}

func (r *reporter) failed(decision delegate.Decision, err error) {
	requests.WithLabelValues(stepError).Inc()
	r.log.Error(err, "Failed", "step", decision.Step, "pod", decision.Pod.Key)
	r.recorder.Warning(events.Pod(decision.Pod), "NodeRequestFailed", "Asking the autoscaler for a node failed and is tried again: "+err.Error())
}
