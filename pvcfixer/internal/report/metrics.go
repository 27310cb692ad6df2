package report

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	strandedVolumes = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_stranded_volumes",
		Help: "Volumes that no node can use and that Unmoor only reports.",
	}, []string{"reason"})
	keptVolumes = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_kept_volumes",
		Help: "Volumes that were kept when their claims were given up, by whether their node is gone or has returned.",
	}, []string{"node"})
	lostNodes = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "unmoor_lost_nodes",
		Help: "Nodes that were lost without explanation. MostNodesGone weighs them against the Ready ones.",
	})
	openOutages = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_open_outages",
		Help: "NodeOutages that have not ended, by state: Unreachable, Gone, Off, or Alive if a machine outlives its Node.",
	}, []string{"state"})
	dataGivenUp = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_data_given_up",
		Help: "1 for each claim that got a new, empty volume, until an hour after its repair, and absent otherwise. It names the newest 100, and at most 20 in a namespace.",
	}, []string{"claim_namespace", "claim", "volume", "lost_node", "action", "command"})
	repairDelay = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "unmoor_repair_delay_seconds",
		Help:    "Time from missing a node to finishing the repair, grace included.",
		Buckets: []float64{1, 5, 10, 15, 30, 60, 120, 300, 450, 600, 1800, 3600},
	}, []string{"action"})
)
