package plan

import (
	"slices"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/simulate"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// Drain simulates taking nodes out of a cluster, one after another. It asks only whether the pods would
// find a place: whether they may be evicted is for the caller to say.
type Drain struct {
	options    Options
	cluster    *state.Cluster
	simulation *simulate.Drain
}

// NewDrain starts from the view. It is as costly as a plan for every pod.
func NewDrain(view *cluster.View, options Options, now time.Time) *Drain {
	in := options.input(view, now)
	in.MovesRunningPods = true
	c := state.New(in)
	return &Drain{options, c, simulate.NewDrain(c, func(pod *state.Pod, node *state.Node) bool { return schedulerRefuses(pod, node, now) })}
}

// Remove reports whether the node's pods fit on the other nodes that exist. If they do, later
// calls find the node gone and its pods moved. Pending pods keep the room that they would take, unless the scheduler
// has gone on refusing them. Pods that go with their node, are being deleted or are expendable need no place.
func (d *Drain) Remove(name string) bool {
	node := d.cluster.Node(name)
	if node == nil || node.Removed {
		return false
	}
	fits, undo := d.simulation.Lose(node, false, among(nil), func(pod *state.Pod) bool {
		return !pod.GoesWithNode() && !pod.Deleting && !d.options.isExpendable(pod.Pod)
	})
	if !fits {
		undo()
	}
	return fits
}

// Survives reports whether, were the node lost, the pods would fit on the others once their rivals have taken what they can.
// A Node that stays still counts as a topology domain, with its other pods. Nothing is changed for later calls.
func (d *Drain) Survives(name string, stays bool, rivals, pods []cluster.Key) bool {
	fits, undo := d.simulation.Lose(d.cluster.Node(name), stays, among(rivals), among(pods))
	undo()
	return fits
}

func among(keys []cluster.Key) func(*state.Pod) bool {
	return func(pod *state.Pod) bool { return slices.Contains(keys, pod.Key) }
}
