// Package plugins has the constraints on where a pod may run. Each is in a file that is named after the filter
// plugin of kube-scheduler that it models, with its filter, its explanation and what it notes of placed pods.
package plugins

import (
	"cmp"
	"slices"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/topology"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// Input is what the plugins read. They register with Selectors every node label that their constraints look at.
type Input struct {
	View                     *cluster.View
	Selectors                *nodematch.Registry
	Topology                 *topology.Registry
	Resources                *resources.Table
	Claims                   *volumes.Claims
	ExpendablePriorityCutoff int32
}

// Read gives the pods to be placed their constraints, and then works out how every pod bears on those.
func Read(in Input, pods []*PodInfo) {
	taints, restrictions, limits := taintToleration{}, volumeRestrictions{}, newNodeVolumeLimits(in)
	spread, affinity := newPodTopologySpread(in, taints), newInterPodAffinity(in.Topology, pods)
	for _, pod := range pods {
		if !pod.ToPlace {
			continue
		}
		pod.Constraints = make([]*Constraint, 0, 4)
		// This is the checklist. The further a node gets, the better its refusal explains a blocked pod.
		nodeAffinity(pod, in.Selectors)
		pod.require(taints.constraintOf(pod))
		nodeDeclaredFeatures(pod, in.Selectors)
		nodeResourcesFit(pod, in.Resources)
		nodePorts(pod)
		restrictions.constrain(pod)
		limits.constrain(pod)
		volumeBinding(pod)
		volumeZone(pod, in.Selectors)
		spread.constrain(pod)
		affinity.constrain(pod)
		// Those that are tried on each node keep their order, whether or not they can rule out a class.
		slices.SortStableFunc(pod.Constraints, func(a, b *Constraint) int { return cmp.Compare(max(b.Scope, PerClass), max(a.Scope, PerClass)) })
	}
	for _, pod := range pods {
		trackExclusive(pod)
		restrictions.track(pod)
		limits.track(pod)
		trackBinding(pod)
		spread.track(pod)
		affinity.track(pod)
		slices.SortFunc(pod.counts, func(a, b *topology.Counts) int { return cmp.Compare(a.ID, b.ID) })
		pod.counts = slices.Compact(pod.counts)
		pod.Preemptible = pod.Priority < in.ExpendablePriorityCutoff && len(pod.counts) == 0
	}
}

// adjust adds the item to the list or, with a delta of -1, removes it once.
func adjust[T comparable](list []T, item T, delta int32) []T {
	if delta > 0 {
		return append(list, item)
	}
	i := slices.Index(list, item)
	return slices.Delete(list, i, i+1)
}
