package pins

import (
	"cmp"
	"fmt"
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

// applyHolds turns into Reports the repairs that give data up on a class's word while the cluster looks wrong.
func (r *rules) applyHolds(repairs []Repair) {
	if !slices.ContainsFunc(repairs, func(repair Repair) bool { return repair.Action.GivesUpData() }) {
		return
	}
	lost, left := CountLostNodes(r.view, repairs), len(r.view.Nodes)
	peers := newPeerIndex(r)
	for _, group := range groupByInstance(repairs) {
		decided, several, survivor := true, false, true
		var volumes []string
		for _, repair := range group {
			volumes = append(volumes, repair.Volume)
			decided = decided && Decided(r.view.Volumes[repair.Volume])
			// A cache needs no peer to refill it.
			if repair.Action == ReleaseClaim {
				hasPeers, peerHasData := peers.peersOf(*repair)
				several, survivor = several || hasPeers, survivor && peerHasData
			}
		}
		successor := cmp.Or(group[0].Successor, &Successor{})
		for _, repair := range group {
			s := r.strandedBy(*repair)
			switch {
			case !decided && MostNodesGone(lost, left):
				*repair = s.held(*repair, HoldMostNodesGone, volumes, fmt.Sprintf(
					"Most nodes look gone (%d missing, %d left), so their machines may still run. %s waits until they return", lost, left, repair.Action))
			case successor.DeletePod && !survivor && (decided || !several):
				*repair = s.noInstanceToCopy()
			case successor.DeletePod && !survivor:
				*repair = s.held(*repair, HoldAllReplicasLost, nil, fmt.Sprintf(
					"No other instance of %s has the data, and its operator makes no new one without a peer. Bring a node back, or restore from a backup", successor.Owner.Name))
			case !decided && several && !survivor:
				*repair = s.held(*repair, HoldAllReplicasLost, volumes, fmt.Sprintf(
					"No other replica of %s has the data on a Ready node, so pod %s could not be refilled. %s waits until one has", successor.Owner.Name, successor.Pod, repair.Action))
			}
		}
	}
}

// keepInstancesWhole reports the releases of an instance that has a claim which must stay. Its
// operator can use neither part of an instance.
func (r *rules) keepInstancesWhole(repairs []Repair) {
	for _, group := range groupByInstance(repairs) {
		for _, name := range cmp.Or(group[0].Successor, &Successor{}).Claims {
			claim := r.view.Claims[cluster.Key{Namespace: group[0].Claim.Namespace, Name: name}]
			if claim == nil || claim.DeletionTimestamp != nil || slices.ContainsFunc(group, func(repair *Repair) bool { return repair.Claim.Name == name }) {
				continue
			}
			for _, repair := range group {
				*repair = r.strandedBy(*repair).claimMustStay(name, repair.Successor)
			}
			break
		}
	}
}

// groupByInstance returns the repairs that give data up, with those that must go together in one group.
func groupByInstance(repairs []Repair) (groups [][]*Repair) {
	byPod := map[cluster.Key]int{}
	for i := range repairs {
		repair := &repairs[i]
		if !repair.Action.GivesUpData() {
			continue
		}
		if repair.Successor != nil && repair.Successor.DeletePod {
			pod := cluster.Key{Namespace: repair.Claim.Namespace, Name: repair.Successor.Pod}
			if at, seen := byPod[pod]; seen {
				groups[at] = append(groups[at], repair)
				continue
			}
			byPod[pod] = len(groups)
		}
		groups = append(groups, []*Repair{repair})
	}
	return groups
}

func (r *rules) strandedBy(repair Repair) stranded {
	return stranded{claimInfo: r.infoOf(r.view.Claims[repair.Claim], r.view.Volumes[repair.Volume]), lost: repair.Lost}
}
