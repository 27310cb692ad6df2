package stuck

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/terminal"
)

var (
	stuckPods = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_stuck_pods",
		Help: "Pods with a volume that have been stuck for two minutes, with or without a node.",
	}, []string{"reason"})
	stuckWorkloads = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_stuck_workloads",
		Help: "1 for each workload with a stuck pod, and absent otherwise. It names the 100 that have waited longest, and at most 20 in a namespace.",
	}, []string{"workload_namespace", "workload", "reason", "command"})
	risks = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_risks",
		Help: "Findings that stop no pod yet, but put a volume at risk.",
	}, []string{"reason"})
)

// tally counts findings by reason. It remembers every reason that it has seen, so that its series returns to zero.
type tally struct {
	gauge   *prometheus.GaugeVec
	reasons sets.Set[string]
}

func (t tally) set(found []findings.Finding) {
	counts := map[string]float64{}
	for _, finding := range found {
		t.reasons.Insert(finding.Reason)
		counts[finding.Reason]++
	}
	for reason := range t.reasons {
		t.gauge.WithLabelValues(reason).Set(counts[reason])
	}
}

// workloadsOf has one series for each workload and reason. Its command is `explain`, which changes nothing and gives the
// cure with its risks: someone who is paged should not be handed --give-up-data alone.
func workloadsOf(stuck []findings.Finding) (series [][]string) {
	seen := map[[4]string]bool{}
	for _, finding := range slices.SortedStableFunc(slices.Values(stuck), func(a, b findings.Finding) int { return a.Since.Compare(b.Since) }) {
		pod := finding.Pod
		kind, name := pod.Workload()
		// An owner reference is free text, and an alert puts it beside a command.
		if len(validation.IsDNS1123Label(kind))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			kind, name = "pod", pod.Name
		}
		if key := [4]string{pod.Namespace, kind, name, finding.Reason}; !seen[key] {
			seen[key] = true
			series = append(series, []string{pod.Namespace, kind + "/" + name, finding.Reason, terminal.Command("unmoor", "explain", pod.Name, "-n", pod.Namespace)})
		}
	}
	return series
}
