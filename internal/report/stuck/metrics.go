package stuck

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/decide/findings"
)

var (
	stuckPods = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_stuck_pods",
		Help: "Pods with a volume that have been stuck for two minutes, with or without a node.",
	}, []string{"reason"})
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

func setRisks(found []findings.Finding) {
	counts := map[string]float64{}
	for _, risk := range found {
		counts[risk.Reason]++
	}
	for _, reason := range findings.RiskReasons {
		risks.WithLabelValues(reason).Set(counts[reason])
	}
}
