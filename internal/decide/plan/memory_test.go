package plan

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
)

func bytesToPlan(view *cluster.View) (uint64, Plan) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	made := Make(view, nil, DefaultOptions(), now)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, made
}

func TestMemoryGrowsWithThePods(t *testing.T) {
	small, large := busyCluster("small", 60, 5), busyCluster("large", 600, 5)
	for _, workload := range workloads {
		few, _ := bytesToPlan(withPending(small, "pending", workload.make))
		many, _ := bytesToPlan(withPending(large, "pending", workload.make))
		if many > 15*few {
			t.Errorf("%s: ten times the cluster takes %d bytes instead of %d", workload.name, many, few)
		}
	}
}

func TestAPodThatNamesManyResourcesCostsOnlyItself(t *testing.T) {
	view := withPending(busyCluster("busy", 200, 5), "pending", allDifferent)
	without, _ := bytesToPlan(view)
	add(view, pods("a-greedy", 1, "1", func(p *corev1.Pod) {
		for i := range 10_000 {
			requesting(corev1.ResourceName(fmt.Sprint("example.com/r", i)), "1")(p)
		}
	}))
	with, made := bytesToPlan(view)
	if with > without*5/4 {
		t.Errorf("the plan takes %d bytes with the pod, and %d without", with, without)
	}
	if greedy := made.Pods[0]; greedy.Reason != ReasonTooLarge || !strings.Contains(greedy.Message, "has no example.com/r0,") {
		t.Errorf("got %s: %s", greedy.Reason, greedy.Message)
	}
}
