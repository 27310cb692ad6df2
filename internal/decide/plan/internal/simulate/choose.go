package simulate

import (
	"cmp"
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// option is an empty node that would accept a pod, and how well its kind would serve the pods that wait.
type option struct {
	placement
	estimate
	// crowding is how many of the pods that the pod is spread among are in the node's domains.
	crowding int32
}

// choose picks among empty nodes: by the pools' failures and priority, then by least waste, and among equal pools
// the smallest.
func (p *placer) choose(pod *Pod, empty []placement) placement {
	first := slices.MinFunc(empty, comparePools)
	empty = slices.DeleteFunc(empty, func(at placement) bool { return comparePools(at, first) != 0 })
	if len(empty) == 1 {
		return first
	}
	options := make([]option, 0, 8)
	for _, at := range empty {
		options = append(options, option{at, newEstimate(pod, at, p.groups[pod.group.rank:], p.cluster.NodesLeft()), pod.crowding(at)})
	}
	best := slices.MinFunc(options, option.compare)
	smallest := best
	for _, o := range options {
		if o.isAsGoodAs(best) && o.node.Pool.Size() < smallest.node.Pool.Size() {
			smallest = o
		}
	}
	return smallest.placement
}

func comparePools(a, b placement) int {
	if a.node.Pool == nil || b.node.Pool == nil {
		return falseFirst(a.node.Pool != nil, b.node.Pool != nil)
	}
	return a.node.Pool.Compare(b.node.Pool.Pool)
}

func (o option) compare(other option) int {
	return cmp.Or(
		cmp.Compare(o.excess, other.excess),
		falseFirst(o.isOrderedForZone(), other.isOrderedForZone()),
		cmp.Compare(o.waste, other.waste),
		cmp.Compare(o.cpu, other.cpu),
		cmp.Compare(o.node.Free.Size(), other.node.Free.Size()),
		cmp.Compare(o.crowding, other.crowding),
		falseFirst(o.asksForZone(), other.asksForZone()),
	)
}

// Machines of one type report slightly different amounts, so equal pools need not match exactly.
const (
	sizeTolerancePercent = 5
	wasteTolerance       = 50
)

// isAsGoodAs reports whether both are new nodes of the same size and pricing, which would serve the waiting pods equally well.
func (o option) isAsGoodAs(best option) bool {
	similar := func(column int) bool {
		a, b := o.node.Allocatable[column], best.node.Allocatable[column]
		return (max(a, b)-min(a, b))*100 <= max(a, b)*sizeTolerancePercent
	}
	return o.node.List.Stage == state.Planned && o.nodes == best.nodes && o.waste-best.waste <= wasteTolerance &&
		o.crowding == best.crowding && o.asksForZone() == best.asksForZone() && similar(resources.CPU) && similar(resources.Memory) &&
		o.node.Pool.Spot == best.node.Pool.Spot
}

// asksForZone reports whether the cloud would have to be asked for a zone, which not every pool can honour at once.
func (p placement) asksForZone() bool { return p.template() != nil && p.template().AskedZone() != "" }

// isOrderedForZone reports whether the node is on its way for a pod that may have no other choice.
func (p placement) isOrderedForZone() bool {
	return p.node.List.Stage == state.Upcoming && p.asksForZone()
}

func (p *Pod) crowding(at placement) (pods int32) {
	for _, i := range p.group.perClass {
		if spread := p.Info.Constraints[i].Spread; spread != nil {
			pods += spread.Crowding(at.class())
		}
	}
	return pods
}
