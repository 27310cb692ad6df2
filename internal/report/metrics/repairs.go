// Package metrics holds the metrics that several parts of Unmoor write to.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/decide/pins"
)

// Source is the part that made a repair.
type Source string

// The sources.
const (
	Controller Source = "controller"
	Webhook    Source = "webhook"
)

// Result is how a repair ended.
type Result string

// The results.
const (
	Success Result = "success"
	Error   Result = "error"
	DryRun  Result = "dry_run"
)

var repairs = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "unmoor_repairs_total",
	Help: "Repairs, detaches and taints by the webhook or the controller. The result is success, error or dry_run.",
}, []string{"action", "source", "result"})

// Declare starts the source's series at zero, so that a rate shows the first repair too.
func (s Source) Declare(actions ...pins.Action) {
	for _, action := range actions {
		for _, result := range []Result{Success, Error, DryRun} {
			repairs.WithLabelValues(string(action), string(s), string(result))
		}
	}
}

// Count records one repair.
func (s Source) Count(action pins.Action, result Result) {
	repairs.WithLabelValues(string(action), string(s), string(result)).Inc()
}
