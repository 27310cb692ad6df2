package sim

import (
	"testing"
	"time"

	"unmoor.io/unmoor/scaler/internal/config"
)

// These tests are about what bounds a growth or a scale-down. They run without faults.

func TestNoMoreNodesAreTakenAtATimeThanTheBudgetAllows(t *testing.T) {
	for _, budget := range []int{1, 2, 3} {
		w, spot := busyWorld(t, 3)
		w.restartWith(func(s *config.Settings) { s.MaxRemovals, s.DelayAfterTaint = budget, time.Hour })
		for _, m := range spot.members() {
			w.deletePod(w.podsOn(m.node)[0], false)
		}
		w.pass(5*time.Minute, time.Second)
		tainted := 0
		for _, m := range spot.members() {
			tainted += len(w.nodes[m.node].Spec.Taints)
		}
		if tainted != budget {
			t.Errorf("%d nodes are tainted, want %d", tainted, budget)
		}
	}
}

// Both pools are empty. It takes three machines of the first choice to be sure of zone c.
func TestZoneBalancingStaysWithinMaxNodesTotal(t *testing.T) {
	for _, c := range []struct {
		total           int
		balanced, aimed int32
	}{{4, 3, 0}, {3, 0, 1}} {
		w := calmWorld(t)
		w.group("on-demand").max = 1
		balanced, aimed := w.group("a-spot"), &group{name: "aimed", max: 3, zones: []string{"a", "b", "c"}, aims: true}
		balanced.zones, w.groups = aimed.zones, append(w.groups, aimed)
		w.restartWith(func(s *config.Settings) { s.Plan.MaxNodesTotal, s.ScaleDown = c.total, false })
		w.pass(time.Minute, time.Second)
		w.createPod(workload{cpus: nodeCPUs, zone: "c"})
		w.pass(3*time.Minute, time.Second)
		if balanced.desired != c.balanced || aimed.desired != c.aimed || len(w.pendingPods()) > 0 {
			t.Errorf("with at most %d nodes, the pools have %d and %d machines, want %d and %d; pods %v wait",
				c.total, balanced.desired, aimed.desired, c.balanced, c.aimed, w.pendingPods())
		}
	}
}
