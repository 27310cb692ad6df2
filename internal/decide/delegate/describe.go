package delegate

import (
	"fmt"
	"strings"

	"unmoor.io/unmoor/internal/cluster"
)

// Describe tells a pod's tries in sentences. It is empty if there were none.
func Describe(view *cluster.View, pod *cluster.Pod) string {
	r := records{byClaim: map[cluster.Key][]Try{}, unreadable: map[cluster.Key]error{}}
	for _, claim := range pod.ClaimKeys() {
		r.read(view, claim)
	}
	_, tries := r.of(pod)
	var sentences []string
	for i, try := range tries {
		sentences = append(sentences, fmt.Sprintf("Unmoor's try %d asked the autoscaler for %s: %s.", i+1, try.request(), try.result()))
		if try.GaveUp {
			sentences = append(sentences, describeGivingUp(tries))
		}
	}
	return strings.Join(sentences, " ")
}

func (t Try) zones() string { return "zone " + strings.Join(t.Zones, " or ") }

func (t Try) request() string {
	switch {
	case !t.Fresh:
		return "a node in " + t.zones()
	case t.Pool == "":
		return "a new node of any pool, which may land in " + t.zones()
	}
	return fmt.Sprintf("a new node with %s, which may land in %s", t.Pool, t.zones())
}

func (t Try) result() string {
	switch t.Outcome {
	case "":
		return "no node has come yet"
	case NodeCame:
		return "a node for the pod has come"
	case OtherZone:
		return fmt.Sprintf("node %s came in zone %s", t.Node, t.NodeZone)
	case KnownZone:
		return fmt.Sprintf("node %s came in zone %s, where the pool already had one", t.Node, t.NodeZone)
	case Refused:
		return "the autoscaler refused"
	case TimedOut:
		return "no node came within --max-node-provision-time"
	case TakenOn:
		return "the autoscaler ordered a node for the pod itself"
	}
	return "the placeholder was withdrawn"
}

func describeGivingUp(tries []Try) string {
	last := tries[len(tries)-1]
	why := fmt.Sprintf("%d tries did not place the pod", len(tries))
	if last.Outcome == KnownZone {
		why = "more nodes of that pool may never reach " + last.zones()
	}
	return fmt.Sprintf("Unmoor has given up, since %s. Once the autoscaler can add a node in %s, delete the pod to start again.", why, last.zones())
}
