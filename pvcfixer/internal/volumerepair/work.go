package volumerepair

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
)

var (
	oldestOpenRepair = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "unmoor_oldest_open_repair_seconds",
		Help: "Age of the oldest unfinished VolumeRepair, or 0.",
	})
	stuckRepairs = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_stuck_repairs",
		Help: "VolumeRepairs that have waited past their deadline.",
	}, []string{"reason"})
)

// Work plans the budget, and queues each VolumeRepair with a version of what its next step depends on.
func (rc *Reconciler) Work(d *recovery.Decisions, queue func(cluster.Key, string)) {
	rc.budget.plan(d)
	setGauges(d)
	for name, record := range d.View.Repairs {
		if record.DecodeError != "" || !d.Selects(record.Spec.Claim.Key()) {
			continue
		}
		version := record.ResourceVersion
		if record.Open() {
			version += inputsVersion(d, record) + fmt.Sprint(rc.budget.answer(record.Spec.Claim.Key()) == nil)
		}
		queue(cluster.Key{Name: name}, version)
	}
}

func inputsVersion(d *recovery.Decisions, record *api.VolumeRepair) string {
	var version strings.Builder
	key, volumeName := record.Spec.Claim.Key(), record.Spec.Volume.Name
	decision, _ := d.AboutVolume(key)
	fmt.Fprintln(&version, decision.Action, decision.Wait.Reason, d.Paused)
	if actions[decision.Action] != nil {
		fmt.Fprintln(&version, d.Obstacle(decision).Reason)
	}
	if claim := d.View.Claims[key]; claim != nil {
		fmt.Fprintln(&version, claim.ResourceVersion)
		if claim.Spec.VolumeName == "" {
			// A put-back races the scheduler, so it cannot wait for the next look.
			node, objection := returnedNode(d.View, d.View.Volumes[volumeName])
			fmt.Fprintln(&version, node, objection)
		}
	}
	if volume := d.View.Volumes[volumeName]; volume != nil {
		fmt.Fprintln(&version, volume.ResourceVersion)
	}
	for _, attachment := range d.Attachments(volumeName) {
		fmt.Fprintln(&version, attachment.ResourceVersion)
	}
	for _, pod := range d.Pods(key) {
		fmt.Fprintln(&version, pod.UID, pod.NodeName, pod.Ready, pod.Mounted)
	}
	return version.String()
}

func setGauges(d *recovery.Decisions) {
	var oldest time.Duration
	stuck := map[string]int{}
	for _, record := range d.View.Repairs {
		if record.Open() && record.DecodeError == "" {
			oldest = max(oldest, d.Time.Sub(record.CreationTimestamp.Time))
		}
		if record.Status.State == api.RepairStuck {
			stuck[record.Status.Reason]++
		}
	}
	oldestOpenRepair.Set(oldest.Seconds())
	for _, reason := range waitReasons {
		stuckRepairs.WithLabelValues(reason).Set(float64(stuck[reason]))
	}
}
