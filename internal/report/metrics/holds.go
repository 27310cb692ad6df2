package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var heldActions = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "unmoor_held_actions",
	Help: "Actions that are due and wait because Unmoor is paused or too many nodes or replicas are lost.",
}, []string{"action", "hold"})

// SetHeld says how many of an action wait on a hold. The action's owner sets it back to zero too.
func SetHeld(action, hold string, count int) {
	heldActions.WithLabelValues(action, hold).Set(float64(count))
}
