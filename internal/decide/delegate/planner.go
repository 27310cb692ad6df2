package delegate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
func (d *decider) askPlanner(needs map[cluster.Key]*need) {
	offered, options := *d.view, d.Plan
	offered.Pools, options.Withheld = map[string]*api.ScalingPool{}, map[cluster.Key]string{}
	for _, pod := range d.view.Pods.Pending() {
		options.Withheld[pod.Key] = "it is left to the autoscaler"
	}
	for _, need := range needs {
		delete(options.Withheld, need.pod.Key)
		for _, zone := range need.zones {
			template := need.bestLabels(zone)
			name := template.String()
			if offered.Pools[name] == nil {
				offered.Pools[name] = &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: api.ScalingPoolStatus{
					Max: int32(len(needs)) + 1, Zones: []string{zone}, Template: api.NodeTemplate{Labels: template, Allocatable: maps.Clone(largestMachine)},
				}}
			}
			// Only some machines have GPUs and the like. This one has any number.
			for wanted := range need.pod.Requests {
				if _, fixed := largestMachine[wanted]; !fixed {
					offered.Pools[name].Status.Template.Allocatable[wanted] = largestMachine[corev1.ResourceMemory]
				}
			}
		}
	}
	registered := d.view.RegisteredDrivers()
	for _, answer := range plan.Make(&offered, nil, options, d.now).Pods {
		if need := needs[answer.Pod.Key]; need != nil {
			need.hasNode = answer.Verdict == plan.FitsNode || answer.Verdict == plan.FitsUpcoming
			need.helpful = cluster.Filter(need.zones, func(zone string) bool {
				pool := need.bestLabels(zone).String()
				return answer.Verdict == plan.NeedsScaleUp && slices.ContainsFunc(answer.Pools, func(a plan.PoolAnswer) bool { return a.Pool == pool && a.Helps })
			})
			need.checkDriver(d.view, registered, d.now.Add(-options.MaxNodeProvisionTime))
		}
	}
}

// bestLabels are those of a suitable node, moved to the zone. Without one they are made from the pod's rules.
func (n *need) bestLabels(zone string) labels.Set {
	best := labels.Set{}
	for _, requirement := range n.rules.terms[0] {
		if requirement.Operator == corev1.NodeSelectorOpIn && len(requirement.Values) > 0 {
			best[requirement.Key] = requirement.Values[0]
		} else if requirement.Operator == corev1.NodeSelectorOpExists {
			best[requirement.Key] = cmp.Or(best[requirement.Key], "true")
		}
	}
	if best = labels.Merge(best, n.pod.NodeSelector); len(n.suitable) > 0 {
		best = likeOf(n.suitable[0], zone)
	}
	for _, key := range slices.Concat(n.zoneKeys, n.rules.zoneKeys, []string{corev1.LabelTopologyZone}) {
		best[key] = zone
	}
	return best
}

// likeOf returns the labels of another node of the same pool, in the zone.
func likeOf(node *corev1.Node, zone string) labels.Set {
	like := labels.Merge(node.Labels, nil)
	for key, value := range like {
		if value != "" && (value == node.Name || value == node.Labels[corev1.LabelHostname]) {
			delete(like, key)
		} else if value != "" && value == nodestate.Zone(node) {
			like[key] = zone
		}
	}
	return like
}
