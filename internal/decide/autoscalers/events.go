// Package autoscalers reads what Cluster Autoscaler and Karpenter have said in their Events and status.
package autoscalers

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/cluster"
)

// Verdict is another autoscaler's latest word on a pod.
type Verdict struct {
	// NodeComing is set if the autoscaler has ordered a node that is not overdue.
	NodeComing bool
	// InVain is set if it believes that it has provided for the pod, by order after order or by a node that exists.
	InVain bool
	// Message quotes the autoscaler. It is empty if none has spoken.
	Message string
}

// Cluster Autoscaler's reasons for a pod that it does or does not add a node for. The scaler gives them too, since people filter on them.
const (
	ReasonTriggered    = "TriggeredScaleUp"
	ReasonNotTriggered = "NotTriggerScaleUp"
)

// statements maps the reason of an Event on a pod to what it means.
var statements = map[string]struct {
	autoscaler string
	ordered    bool
}{
	ReasonTriggered:    {"Cluster Autoscaler", true},
	ReasonNotTriggered: {"Cluster Autoscaler", false},
	"FailedScaleUp":    {"Cluster Autoscaler", false},
	"Nominated":        {"Karpenter", true},
	"FailedScheduling": {"Karpenter", false},
}

// OrderReasons returns the reasons of the Events that can promise a pod a node, sorted.
func OrderReasons() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(statements)), func(reason string) bool { return !statements[reason].ordered })
}

// IsOrder reports whether the Event says that a new node was ordered for its pod.
func IsOrder(event *corev1.Event) bool {
	return statements[event.Reason].ordered && !namesExistingNode(event)
}

// namesExistingNode goes by Karpenter's message, which has "nodeclaim/NAME" alone until the node has registered.
func namesExistingNode(event *corev1.Event) bool {
	return event.Reason == "Nominated" && strings.Contains(event.Message, " node/")
}

// Author names the autoscaler that writes Events with the reason.
func Author(reason string) string { return statements[reason].autoscaler }

// Authors names the autoscalers that wrote the Events.
func Authors(events []*corev1.Event) sets.Set[string] {
	authors := sets.New[string]()
	for _, event := range events {
		authors.Insert(Author(event.Reason))
	}
	return authors.Delete("")
}

// Refused reads a pod's Events, the newest first, and reports whether it was turned down and no order stands. An order stands
// through Cluster Autoscaler's backoff, but not through a Warning. Only a refusal that is not firm may come of a poor template.
func Refused(events []*corev1.Event) (refused, firm bool) {
	void, doubtful, failed := map[string]bool{}, false, false
	for _, event := range events {
		switch author := Author(event.Reason); {
		case event.Reason == ReasonNotTriggered:
			doubtful = true
		case author != "" && !statements[event.Reason].ordered:
			void[author], failed = true, failed || author == Author(ReasonNotTriggered)
		case IsOrder(event) && !void[author]:
			return false, false
		}
	}
	return doubtful || len(void) > 0, failed || !doubtful
}

// OnPod reads a pod's Events, which must be sorted with the newest first. Where both autoscalers run,
// an order from one outweighs a refusal from the other.
func OnPod(events []*corev1.Event, provisionTime time.Duration, now time.Time) (verdict Verdict) {
	heard := map[string]bool{}
	for _, event := range events {
		if author := Author(event.Reason); author != "" && !heard[author] {
			heard[author] = true
			own := cluster.Filter(events, func(other *corev1.Event) bool { return Author(other.Reason) == author })
			if said := verdictOf(author, own, provisionTime, now); verdict.Message == "" || said.NodeComing && !verdict.NodeComing {
				verdict = said
			}
		}
	}
	return verdict
}

// verdictOf reads one autoscaler's Events, of which there is at least one.
func verdictOf(author string, events []*corev1.Event, provisionTime time.Duration, now time.Time) Verdict {
	overdue := func(at metav1.Time) bool { return !at.IsZero() && now.Sub(at.Time) > provisionTime }
	orders := cluster.Filter(events, IsOrder)
	// Karpenter goes on to nominate the node that it ordered, once that has registered.
	last := events[max(0, slices.IndexFunc(events, func(event *corev1.Event) bool { return !namesExistingNode(event) }))]
	recent := IsOrder(last) && now.Sub(last.LastTimestamp.Time) <= provisionTime
	switch {
	// One order that failed says little about the next. The message quotes none, since each names another node.
	case IsOrder(last) && len(orders) > 2 && overdue(orders[len(orders)-1].LastTimestamp):
		return Verdict{recent, true, fmt.Sprintf("%s has ordered node after node for over %.0f minutes, and none has taken the pod.", author, provisionTime.Minutes())}
	case recent && !overdue(last.FirstTimestamp):
		return Verdict{true, false, fmt.Sprintf(`%s has ordered a node: "%s".`, author, last.Message)}
	case namesExistingNode(events[0]):
		return Verdict{recent, true, fmt.Sprintf(`%s adds no node, since it expects one that exists to take the pod: "%s".`, author, events[0].Message)}
	case IsOrder(last):
		return Verdict{recent, recent, fmt.Sprintf(`%s ordered a node over %.0f minutes ago, and the pod still waits: "%s".`, author, provisionTime.Minutes(), last.Message)}
	}
	return Verdict{Message: fmt.Sprintf(`%s adds no node: "%s".`, author, last.Message)}
}
