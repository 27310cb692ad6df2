package pins

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

// PausedAnnotation, set to "true" on Unmoor's namespace, stops every new action.
const PausedAnnotation = "unmoor.io/paused"

// The holds. Each is an Event reason and a metric label.
const (
	HoldPaused          = "Paused"
	HoldMostNodesGone   = "MostNodesGone"
	HoldAllReplicasLost = "AllReplicasLost"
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

// MostNodesGone weighs the lost nodes that drastic actions wait on against the Nodes that are left.
// When it is true, a fault of the control plane is likelier than the loss of so many machines.
func MostNodesGone(lost, left int) bool {
	return lost > 0 && left == 0 || lost > 2 && lost > left
}

// CountLostNodes counts the missing nodes that drastic actions wait on: those under data that the
// repairs give up or hold, and those that still have a pod with a claim or an attached disk. Nodes
// that were lost long ago leave only reports and failing detaches, and so do not add up.
func CountLostNodes(view *cluster.View, repairs []Repair) int {
	names, labelValues, sameAsName := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, repair := range repairs {
		if !repair.Action.GivesUpData() && repair.Held == "" {
			continue
		}
		recorded := slices.IndexFunc(repair.Lost, func(ref NodeRef) bool { return ref.Label == "" })
		for _, ref := range repair.Lost {
			if recorded >= 0 {
				names.Insert(repair.Lost[recorded].Value)
				sameAsName.Insert(ref.Value)
			} else if ref.Label == repair.Lost[0].Label {
				labelValues.Insert(ref.Value)
			}
		}
	}
	inUse := sets.New[string]()
	for pod := range view.Pods.All() {
		if pod.NodeName != "" && len(pod.Claims) > 0 && !pod.Deleting && view.Nodes[pod.NodeName] == nil {
			inUse.Insert(pod.NodeName)
		}
	}
	for _, attachment := range view.Attachments {
		if attachment.DeletionTimestamp == nil && view.Nodes[attachment.Spec.NodeName] == nil {
			inUse.Insert(attachment.Spec.NodeName)
		}
	}
	// A label's value and a name may be one node, so the two are never added.
	return max(names.Union(labelValues.Difference(sameAsName)).Len(), names.Union(inUse).Len())
}

// applyHolds turns into Reports the repairs that give data up on a policy's word while the cluster
// looks wrong, or while no other replica could refill it.
func (r *rules) applyHolds(repairs []Repair) {
	if !slices.ContainsFunc(repairs, func(repair Repair) bool { return repair.Action.GivesUpData() }) {
		return
	}
	lost, left := CountLostNodes(r.view, repairs), len(r.view.Nodes)
	peers := newPeerIndex(r)
	for i, repair := range repairs {
		if !repair.Action.GivesUpData() {
			continue
		}
		s := r.strandedBy(repair)
		decided := s.onLoss.onVolume
		if !decided && MostNodesGone(lost, left) {
			repairs[i] = s.mostNodesGone(repair, lost, left)
			continue
		}
		// A cache needs no peer to refill it, and nor does a pod's ephemeral volume.
		if repair.Action != ReleaseClaim || repair.Successor.Owner == (Owner{}) {
			continue
		}
		switch census := peers.censusOf(repair); {
		case repair.Successor.DeletePod && census.replicas == 1:
			repairs[i] = s.noInstanceToCopy()
		case repair.Successor.DeletePod && !census.primary:
			repairs[i] = s.noPrimary(repair)
		case !decided && !census.refills():
			repairs[i] = s.tooFewPeers(repair, census)
		}
	}
}
