package delegate

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan"
)

// largestMachine is about the most that a cloud sells.
var largestMachine = corev1.ResourceList{
	corev1.ResourceCPU: resource.MustParse("896"), corev1.ResourceMemory: resource.MustParse("32Ti"), corev1.ResourcePods: resource.MustParse("250"),
}

// askPlanner sets each need's hasNode and helpful.
//
// Only the autoscaler knows the pools, since an empty one leaves no trace in the cluster. So the planner is offered,
// in each zone, the best node that a pool could have. That leaves it the rules which a placeholder does not carry:
// those about volumes and other pods.
func askPlanner(view *cluster.View, needs []*need, options plan.Options, now time.Time) {
	offered := *view
	offered.Pools = map[string]*api.ScalingPool{}
	options.Withheld = map[cluster.Key]string{}
	for _, pod := range view.Pods.Pending() {
		options.Withheld[pod.Key] = "it is left to the autoscaler"
	}
	byTemplate := map[string]*api.ScalingPool{}
	poolsOf := map[cluster.Key][]string{}
	for _, need := range needs {
		delete(options.Withheld, need.pod.Key)
		for _, zone := range need.zones {
			template := need.bestLabels(zone)
			pool := byTemplate[template.String()]
			if pool == nil {
				pool = &api.ScalingPool{Status: api.ScalingPoolStatus{
					Max: int32(len(needs)) + 1, Zones: []string{zone}, Template: api.NodeTemplate{Labels: template, Allocatable: maps.Clone(largestMachine)},
				}}
				pool.Name = fmt.Sprint("pool-", len(byTemplate))
				byTemplate[template.String()], offered.Pools[pool.Name] = pool, pool
			}
			addRoom(pool.Status.Template.Allocatable, need.pod.Requests)
			poolsOf[need.pod.Key] = append(poolsOf[need.pod.Key], pool.Name)
		}
	}

	answers := map[cluster.Key]plan.PodPlan{}
	for _, answer := range plan.Make(&offered, nil, options, now).Pods {
		answers[answer.Pod.Key] = answer
	}
	for _, need := range needs {
		answer := answers[need.pod.Key]
		need.hasNode = answer.Verdict == plan.FitsNode || answer.Verdict == plan.FitsUpcoming
		for i, pool := range poolsOf[need.pod.Key] {
			if answer.Verdict == plan.NeedsScaleUp && slices.ContainsFunc(answer.Pools, func(a plan.PoolAnswer) bool { return a.Pool == pool && a.Helps }) {
				need.helpful = append(need.helpful, need.zones[i])
			}
		}
	}
}

// addRoom adds what a pod asks for of the resources that only some machines have.
func addRoom(allocatable, requests corev1.ResourceList) {
	for name, wanted := range requests {
		if _, fixed := largestMachine[name]; !fixed {
			sum := allocatable[name].DeepCopy()
			sum.Add(wanted)
			allocatable[name] = sum
		}
	}
}

// bestLabels are those of a suitable node, moved to the zone. Without one they are made from the pod's rules.
func (n *need) bestLabels(zone string) labels.Set {
	best := n.rules.labels()
	if len(n.suitable) > 0 {
		node := n.suitable[0]
		best = map[string]string{}
		for key, value := range node.Labels {
			switch {
			case value == "":
			case value == node.Name || value == node.Labels[corev1.LabelHostname]:
				continue
			case value == nodestate.Zone(node):
				value = zone
			}
			best[key] = value
		}
	}
	for _, key := range slices.Concat(n.zoneKeys, n.rules.zoneKeys, []string{corev1.LabelTopologyZone}) {
		best[key] = zone
	}
	return best
}
