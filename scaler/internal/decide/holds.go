package decide

import (
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
)

// Holds says which of Unmoor's holds are in force.
type Holds struct {
	Paused, MostNodesGone bool
	// MostNodesUnready is MostNodesGone with every Node that is not Ready taken for lost.
	MostNodesUnready bool
}

// HoldsOnNodes returns the holds that follow from the count of lost nodes. The view's pools are the scaler's evidence.
func HoldsOnNodes(view *cluster.View, now time.Time) Holds {
	nodes := liveness.Assess(view, now)
	losses := nodes.CountLosses()
	return Holds{MostNodesGone: losses.Most(), MostNodesUnready: nodes.WithUnready(losses).Most()}
}

// OnAny returns the hold that stops every new action, or "".
func (h Holds) OnAny() string { return h.pausedOr(false) }

// OnRemoval returns the hold that stops a machine's termination, or "". That rests on the cluster's
// picture of its nodes, unless Unmoor ordered the machine.
func (h Holds) OnRemoval(instance *api.Instance) string {
	return h.pausedOr(h.MostNodesGone && !instance.Ordered)
}

// OnUnreadyRemoval returns the hold that stops the termination of a machine that may still run pods, or "".
// When most nodes are not Ready, the fault is likelier to be the control plane's or the network's.
func (h Holds) OnUnreadyRemoval() string { return h.pausedOr(h.MostNodesUnready) }

func (h Holds) pausedOr(mostNodesGone bool) string {
	switch {
	case h.Paused:
		return pins.HoldPaused
	case mostNodesGone:
		return pins.HoldMostNodesGone
	}
	return ""
}

// ExplainHold words a hold for an Event, as the cause of something that was not done.
func ExplainHold(hold string) string {
	if hold == pins.HoldPaused {
		return "Unmoor is paused by the annotation " + pins.PausedAnnotation + " on its namespace"
	}
	return "most of the cluster's nodes disappeared at once, and Unmoor waits for them to return or to be replaced"
}
