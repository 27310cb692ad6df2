package delegate

import (
	"cmp"
	"fmt"
	"strings"

	"unmoor.io/unmoor/internal/cluster"
)

// Describe tells a pod's tries in sentences. It is empty if there were none.
func Describe(view *cluster.View, pod *cluster.Pod) string {
	_, tries := triesOf(view, pod)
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
	came := fmt.Sprintf("node %s came in zone %s", t.Node, t.NodeZone)
	return cmp.Or(map[Outcome]string{
		"": "no node has come yet", NodeCame: "a node for the pod has come", OtherZone: came, KnownZone: came + ", where the pool already had one",
		Refused: "the autoscaler refused", TimedOut: "no node came within --max-node-provision-time", TakenOn: "the autoscaler ordered a node for the pod itself",
	}[t.Outcome], "the placeholder was withdrawn")
}

func describeGivingUp(tries []Try) string {
	return fmt.Sprintf("Unmoor has given up, since %d tries did not place the pod. Once the autoscaler can add a node in %s, delete the pod to start again.",
		len(tries), tries[len(tries)-1].zones())
}
