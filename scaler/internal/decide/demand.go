package decide

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan"
)

// PlacementTime is how long drains wait for a pod that fits an existing node. If the scheduler has
// not placed it by then, it knows of a filter that the planner does not, and may never place it.
const PlacementTime = 2 * time.Minute

// Demand is what the pending pods need, and so what removals must leave alone.
type Demand struct {
	// Growing has the pools that pods wait for to grow, and Starting those whose new nodes pods wait for.
	Growing, Starting sets.Set[string]
	// Nodes are the existing nodes that pods are planned on.
	Nodes sets.Set[string]
	// PlacingUntil is when the last pod that fits an existing node has had its PlacementTime.
	PlacingUntil time.Time
	// Unplanned is set while there are newly unschedulable pods that the rest does not reflect.
	Unplanned bool

	// fitsSince is when each pending pod was first found to fit an existing node.
	fitsSince map[types.UID]time.Time
}

// Next returns the demand that follows this one, given a new plan.
func (d Demand) Next(made plan.Plan, now time.Time) Demand {
	next := Demand{Growing: sets.New[string](), Starting: sets.New[string](), Nodes: sets.New[string](), fitsSince: map[types.UID]time.Time{}}
	for _, up := range made.ScaleUps {
		if up.Ready > 0 {
			next.Growing.Insert(up.Pool)
		}
	}
	for i := range made.Pods {
		pod := &made.Pods[i]
		since := d.fitsSince[pod.Pod.UID]
		switch pod.Verdict {
		case plan.FitsUpcoming:
			next.Starting.Insert(pod.Pool)
		case plan.FitsNode:
			since = cmp.Or(since, now)
			next.PlacingUntil = cluster.Latest(next.PlacingUntil, since.Add(PlacementTime))
		}
		if !since.IsZero() {
			next.fitsSince[pod.Pod.UID] = since
		}
		if pod.Node != "" {
			next.Nodes.Insert(pod.Node)
		}
	}
	return next
}
