package simulate

import (
	"math"

	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// lookahead is how many groups an estimate takes in. It keeps the cost of choosing a node constant.
const lookahead = 16

// estimate is what it would take to run the waiting pods on nodes of one kind alone.
type estimate struct {
	// excess is how many of the nodes the cluster may not have.
	nodes, excess int64
	// waste is the unused share of CPU plus that of memory, in thousandths.
	waste int64
	cpu   int64
}

// batch is a group's pods, as an estimate packs them.
type batch struct {
	requests      resources.Amounts
	left, perNode int64
	taken         int64
}

// newEstimate is made anew for each node, so the last few pods can get a smaller machine than the rest.
// The groups begin with the pod's own.
func newEstimate(pod *Pod, at placement, waiting groups, nodesLeft int) estimate {
	batches := make([]batch, 0, lookahead)
	var usedCPU, usedMemory float64
	for _, g := range waiting[:min(lookahead, len(waiting))] {
		if len(g.waiting) > 0 && (g == pod.group || g.mayShare(at)) {
			b := g.batchFor(at)
			batches = append(batches, b)
			usedCPU += float64(b.left) * float64(b.requests[resources.CPU])
			usedMemory += float64(b.left) * float64(b.requests[resources.Memory])
		}
	}
	nodes, size := pack(batches, at.node.Free), at.node.Free
	if t := at.template(); t != nil {
		size = t.Allocatable
	}
	waste := 2 - usedCPU/max(float64(nodes)*float64(size[resources.CPU]), 1) - usedMemory/max(float64(nodes)*float64(size[resources.Memory]), 1)
	if at.node.Pool != nil && at.node.Pool.HasGPU && !resources.HasGPU(pod.Requests) {
		waste += 2
	}
	e := estimate{nodes: nodes, waste: int64(math.Round(waste * 1000)), cpu: nodes * size[resources.CPU]}
	if at.node.List.Stage == state.Planned {
		e.excess = max(nodes-int64(nodesLeft), 0)
	}
	return e
}

// mayShare guesses whether the group's pods would go to nodes of the same kind.
func (g *group) mayShare(at placement) bool {
	if g.noNewNode || !at.node.Free.Covers(g.requests) {
		return false
	}
	if t := at.template(); t != nil {
		return g.filter.passesTemplate(t)
	}
	return g.filter.passes(at.node)
}

func (g *group) batchFor(at placement) batch {
	b := batch{requests: g.requests, left: int64(len(g.waiting)), perNode: math.MaxInt64}
	for _, constraint := range g.waiting[0].Info.Constraints[g.firstPerNode:] {
		if constraint.MaxPerNode != nil {
			b.perNode = min(b.perNode, constraint.MaxPerNode(&at.node.NodeInfo))
		}
		if constraint.MaxPerZone != nil {
			b.left = constraint.MaxPerZone(at.class(), b.left)
		}
	}
	return b
}

// pack returns how many nodes with the given room the batches fill, first fit. Nodes that come out alike are counted at once.
func pack(batches []batch, room resources.Amounts) (nodes int64) {
	free := append(make(resources.Amounts, 0, 8), room...)
	for {
		copy(free, room)
		repeats := int64(math.MaxInt64)
		for i := range batches {
			b := &batches[i]
			if b.taken = 0; b.left > 0 && free.Covers(b.requests) {
				b.taken = min(b.left, b.perNode, free.Times(b.requests))
				free.Add(b.requests, -b.taken)
				repeats = min(repeats, b.left/b.taken)
			}
		}
		if repeats == math.MaxInt64 {
			return nodes
		}
		for i := range batches {
			batches[i].left -= batches[i].taken * repeats
		}
		nodes += repeats
	}
}
