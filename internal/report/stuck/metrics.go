package stuck

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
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

// podCounts remembers every reason that has been seen, so that its series returns to zero.
type podCounts map[string]float64

func newPodCounts() podCounts {
	counts := podCounts{}
	for _, reason := range findings.PodReasons {
		counts[reason] = 0
	}
	return counts
}

func (c podCounts) set(stuck []findings.Finding) {
	for reason := range c {
		c[reason] = 0
	}
	for _, finding := range stuck {
		c[finding.Reason]++
	}
	for reason, count := range c {
		stuckPods.WithLabelValues(reason).Set(count)
	}
}

// workloadsOf has one series for each workload and reason. Its command is `explain`, which changes nothing and gives the
// cure with its risks: someone who is paged should not be handed --give-up-data alone.
func workloadsOf(stuck []findings.Finding) (series [][]string) {
	seen := map[[4]string]bool{}
	for _, finding := range slices.SortedStableFunc(slices.Values(stuck), func(a, b findings.Finding) int { return a.Since.Compare(b.Since) }) {
		pod := finding.Pod
		kind, name := pod.Workload()
		if key := [4]string{pod.Namespace, kind, name, finding.Reason}; !seen[key] {
			seen[key] = true
			series = append(series, []string{pod.Namespace, kind + "/" + name, finding.Reason, terminal.Command("unmoor", "explain", pod.Name, "-n", pod.Namespace)})
		}
	}
	return series
}

func setRisks(found []findings.Finding) {
	counts := map[string]float64{}
	for _, risk := range found {
		counts[risk.Reason]++
	}
	for _, reason := range findings.RiskReasons {
		risks.WithLabelValues(reason).Set(counts[reason])
	}
}
