package delegate

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// viewLag is how long a try and its placeholder may be seen without each other, since they come by two watches.
const viewLag = 10 * time.Second

// review returns an open try with its outcome, if it has one by now.
func (d *decider) review(pod *cluster.Pod, need *need, try Try, number int) Try {
	placeholder := d.view.Pods.Get(placeholderKey(d.options.Repairs.OwnNamespace, pod.UID, number))
	age := d.now.Sub(try.Started.Time)
	switch {
	case need != nil && need.hasNode:
		try.Outcome = NodeCame
	case need == nil || len(need.helpful) == 0:
		try.Outcome = Withdrawn
	case placeholder == nil || placeholder.Deleting:
		if age.Abs() > viewLag {
			try.Outcome = Withdrawn
		}
	case d.takenOn(pod):
		try.Outcome = TakenOn
	default:
		if node := d.arrival(need, try, placeholder); node != nil {
			try.Outcome, try.Node, try.NodeZone = d.judge(need, try, placeholder, node), node.Name, nodestate.Zone(node)
		} else if d.refused(placeholder) {
			try.Outcome = Refused
		} else if age.Abs() > d.options.Plan.MaxNodeProvisionTime {
			try.Outcome = TimedOut
		}
	}
	return try
}

// arrival returns the node that has come for a placeholder, or nil. A fresh node is judged as soon as it has a
// zone. A node in the right zone is left to the planner, which knows how many of the waiting pods it can take.
func (d *decider) arrival(need *need, try Try, placeholder *cluster.Pod) (arrived *corev1.Node) {
	if placeholder.NodeName != "" || !try.Fresh {
		return d.view.Nodes[placeholder.NodeName]
	}
	// The placeholder rules out the nodes that were there before it.
	admits := matcher(placeholder.NodeSelector, placeholder.Affinity)
	for _, node := range need.suitable {
		if nodestate.Zone(node) != "" && admits(node) && (arrived == nil || slices.Contains(try.Zones, nodestate.Zone(node))) {
			arrived = node
		}
	}
	return arrived
}

func (d *decider) judge(need *need, try Try, placeholder *cluster.Pod, node *corev1.Node) Outcome {
	if !try.Fresh || slices.Contains(try.Zones, nodestate.Zone(node)) {
		return NodeCame
	}
	isNew := matcher(placeholder.NodeSelector, placeholder.Affinity)
	if slices.ContainsFunc(need.members(try.Pool), func(member *corev1.Node) bool {
		return !isNew(member) && nodestate.Zone(member) == nodestate.Zone(node)
	}) {
		return KnownZone
	}
	return OtherZone
}

// refused is false after an order. A refusal is then a backoff, which is worth waiting out.
func (d *decider) refused(placeholder *cluster.Pod) bool {
	return autoscalers.OnlyRefused(d.eventsOn(placeholder))
}

func (d *decider) takenOn(pod *cluster.Pod) bool {
	return autoscalers.OnPod(d.eventsOn(pod), d.options.Plan.MaxNodeProvisionTime, d.now).NodeComing
}

// eventsOn returns the newest first. A name ends in the time of the first occurrence, which breaks ties.
func (d *decider) eventsOn(pod *cluster.Pod) (events []*corev1.Event) {
	for _, event := range d.view.Events {
		// An Event in any namespace can name the pod's UID.
		if event.Namespace == pod.Namespace && event.InvolvedObject.UID == pod.UID {
			events = append(events, event)
		}
	}
	slices.SortFunc(events, func(a, b *corev1.Event) int {
		return cmp.Or(b.LastTimestamp.Compare(a.LastTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	return events
}

// obsolete returns the placeholders that no open try of a waiting pod stands behind, and during a pause all of them.
func (d *decider) obsolete() (placeholders []*cluster.Pod) {
	own, paused := d.options.Repairs.OwnNamespace, d.options.Repairs.Paused(d.view)
	for pod := range d.view.Pods.All() {
		if !IsPlaceholder(pod, own) || pod.Deleting {
			continue
		}
		if served := d.records.waiting[types.UID(pod.Labels[PlaceholderLabel])]; paused || served == nil || !d.serves(pod, served) {
			placeholders = append(placeholders, pod)
		}
	}
	slices.SortFunc(placeholders, cluster.ComparePods)
	return placeholders
}

func (d *decider) serves(placeholder, pod *cluster.Pod) bool {
	_, tries := d.records.of(pod)
	switch placeholder.Key {
	case placeholderKey(placeholder.Namespace, pod.UID, len(tries)):
		return len(tries) > 0 && tries[len(tries)-1].open()
	case placeholderKey(placeholder.Namespace, pod.UID, len(tries)+1):
		return d.now.Sub(placeholder.Created).Abs() <= viewLag
	}
	return false
}
