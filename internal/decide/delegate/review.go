package delegate

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

const (
	// viewLag is how long a try and its placeholder may be seen without each other, since they come by two watches.
	viewLag = 10 * time.Second
	// answerTime is how long one autoscaler's refusal waits for another's answer: three of Cluster Autoscaler's scans.
	answerTime = 30 * time.Second
)

// review gives an open try its outcome, if it has one by now. It returns the words of a refusal.
func (d *decider) review(pod *cluster.Pod, need *need, try *Try, number int) (quote string) {
	placeholder, age := d.view.Pods.Get(d.placeholderKey(pod.UID, number)), d.now.Sub(try.Started.Time).Abs()
	switch {
	case need != nil && need.hasNode:
		try.Outcome = NodeCame
	case need == nil || len(need.helpful) == 0:
		try.Outcome = Withdrawn
	case placeholder == nil || placeholder.Deleting:
		if age > viewLag {
			try.Outcome = Withdrawn
		}
	case d.heard(d.events.OnPod(pod)).NodeComing:
		try.Outcome = TakenOn
	default:
		answers := d.events.OnPod(placeholder)
		refused, firm := autoscalers.Refused(answers)
		if node := d.arrival(need, *try, placeholder, answers); node != nil {
			try.Outcome, try.Node, try.NodeZone, try.NodePool = need.judge(*try, node), node.Name, nodestate.Zone(node), need.poolOf(node)
		} else if refused && (age >= answerTime || autoscalers.Authors(answers).IsSuperset(autoscalers.Authors(d.events.OnPod(pod)))) {
			try.Outcome, try.Firm = Refused, firm
			return " " + d.heard(answers).Message
		} else if age > d.Plan.MaxNodeProvisionTime {
			try.Outcome = TimedOut
		}
	}
	return ""
}

// arrival returns the node that has come for a placeholder, or nil. One that cannot take the placeholder counts too, or the
// autoscaler would order again and again. One in the zone that was asked for is left to the planner, which knows how many pods it can take.
func (d *decider) arrival(need *need, try Try, placeholder *cluster.Pod, answers []*corev1.Event) (arrived *corev1.Node) {
	if placeholder.NodeName != "" {
		return d.view.Nodes[placeholder.NodeName]
	}
	orders, admits, selected := cluster.Filter(answers, autoscalers.IsOrder), nodepools.Matcher(placeholder.NodeSelector, placeholder.Affinity), need.rules.matcher()
	for _, node := range need.nodes {
		key, zone := nodepools.PoolLabel(node), nodestate.Zone(node)
		asked, named := placeholder.NodeSelector[key]
		wanted := admits(node) && slices.Contains(need.suitable, node)
		stray := !wanted && len(orders) > 0 && selected(node) && (!named || asked == node.Labels[key]) &&
			!node.CreationTimestamp.Time.Before(cmp.Or(orders[len(orders)-1].FirstTimestamp, orders[len(orders)-1].LastTimestamp).Time)
		// A try for any zone rules out the nodes that were there before it.
		if zone != "" && (try.Fresh && wanted || stray) && (arrived == nil || slices.Contains(try.Zones, zone)) {
			arrived = node
		}
	}
	return arrived
}

func (n *need) judge(try Try, node *corev1.Node) Outcome {
	switch zone, zones := nodestate.Zone(node), n.pools()[n.poolOf(node)]; {
	case slices.Contains(try.Zones, zone):
		return NodeCame
	case zones[zone] > 1 && n.reached(zones) == 0:
		return KnownZone
	}
	return OtherZone
}

func (d *decider) heard(events []*corev1.Event) autoscalers.Verdict {
	return autoscalers.OnPod(events, d.Plan.MaxNodeProvisionTime, d.now)
}
