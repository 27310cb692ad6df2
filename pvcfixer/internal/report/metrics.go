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
	podsFreed = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "unmoor_pods_freed_total",
		Help: "Pods that were stuck on a volume and became Ready within 30 minutes of an action.",
	}, []string{"action"})
	downtime = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "unmoor_pod_downtime_seconds",
		Help:    "How long each freed pod was down: from the loss of its node, or else from its creation, until it was Ready.",
		Buckets: []float64{10, 20, 30, 45, 60, 90, 120, 180, 300, 420, 600, 900, 1800, 3600, 4 * 3600},
	}, []string{"action"})
	podsInDryRun = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "unmoor_dry_run_pods_freed_total",
		Help: "Pods that were stuck on a volume that Unmoor would have acted on, but for --dry-run.",
	}, []string{"action"})
	nodeRequests = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "unmoor_node_requests_total",
		Help: "Steps in asking the cluster's autoscaler for a node: tries, their outcomes, and pods given up on.",
	}, []string{"step"})
)
