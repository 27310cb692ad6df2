package freed

import (
	"maps"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

var podsInDryRun = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "unmoor_dry_run_pods_freed_total",
	Help: "Pods that were stuck on a volume that Unmoor would have acted on, but for --dry-run.",
}, []string{"action"})

// DryRun counts each pod that an action would have freed, once. It is for one goroutine.
type DryRun struct {
	log     logr.Logger
	counted map[cluster.Key]types.UID
}

// NewDryRun starts the actions' series at zero.
func NewDryRun(log logr.Logger, actions ...pins.Action) *DryRun {
	for _, action := range actions {
		podsInDryRun.WithLabelValues(string(action))
	}
	return &DryRun{log: log, counted: map[cluster.Key]types.UID{}}
}

// WouldFree notes the pods of the view that wait on an action that was withheld.
func (d *DryRun) WouldFree(view *cluster.View, action pins.Action, pods ...*cluster.Pod) {
	for _, pod := range pods {
		if uid, counted := d.counted[pod.Key]; counted && uid == pod.UID {
			continue
		}
		maps.DeleteFunc(d.counted, func(key cluster.Key, _ types.UID) bool { return view.Pods.Get(key) == nil })
		d.counted[pod.Key] = pod.UID
		podsInDryRun.WithLabelValues(string(action)).Inc()
		d.log.Info("Dry run: would free a pod", "pod", pod.String(), "action", action)
	}
}
