package pins

import (
	"slices"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

// PausedAnnotation, set to "true" on Unmoor's namespace, stops every new action.
const PausedAnnotation = "unmoor.io/paused"

// The holds. Each is an Event reason and a metric label.
const (
	HoldPaused          = "Paused"          // Unmoor's namespace has unmoor.io/paused.
	HoldMostNodesGone   = "MostNodesGone"   // Most nodes disappeared without explanation.
	HoldAllReplicasLost = "AllReplicasLost" // Too few replicas have the data to refill a new volume.
)

// Paused reports whether no new action may begin. Any value but "false" pauses, since whoever
// mistypes an emergency stop still means to stop.
func (p Policy) Paused(view *cluster.View) bool {
	namespace := view.Namespaces[p.OwnNamespace]
	if namespace == nil {
		return false
	}
	value, set := namespace.Annotations[PausedAnnotation]
	return set && value != "false"
}

// ResumeCommand ends a pause.
func ResumeCommand(namespace string) string {
	return terminal.Command("kubectl", "annotate", "namespace", namespace, PausedAnnotation+"-")
}

// applyHolds turns into Reports the releases that no other replica could refill.
func (r *rules) applyHolds(repairs []Repair) {
	if !slices.ContainsFunc(repairs, func(repair Repair) bool { return repair.Action.GivesUpData() }) {
		return
	}
	peers := newPeerIndex(r)
	for i, repair := range repairs {
		// A cache needs no peer to refill it, and nor does a pod's ephemeral volume.
		if repair.Action != ReleaseClaim || repair.Successor.Owner == (api.PodOwner{}) {
			continue
		}
		s := r.strandedBy(repair)
		switch census := peers.censusOf(repair); {
		case repair.Successor.DeletePod && census.replicas == 1:
			repairs[i] = s.noInstanceToCopy()
		case repair.Successor.DeletePod && !census.primary:
			repairs[i] = s.noPrimary(repair)
		case !repair.Decided && !census.refills():
			repairs[i] = s.tooFewPeers(repair, census)
		}
	}
}
