// Package autoscalers reads what Cluster Autoscaler and Karpenter have said in their Events and status.
package autoscalers

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Verdict is another autoscaler's latest word on a pod.
type Verdict struct {
	// NodeComing is set if the autoscaler has ordered a node that is not overdue.
	NodeComing bool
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

// OrderReasons returns the reasons of the Events that promise a pod a node, sorted.
func OrderReasons() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(statements)), func(reason string) bool { return !statements[reason].ordered })
}

// Author names the autoscaler that writes Events with the reason.
func Author(reason string) string { return statements[reason].autoscaler }

// OnlyRefused reports whether Cluster Autoscaler has turned the pod down, and no autoscaler ever ordered a node for it.
func OnlyRefused(events []*corev1.Event) bool {
	return slices.ContainsFunc(events, func(event *corev1.Event) bool { return event.Reason == ReasonNotTriggered }) &&
		!slices.ContainsFunc(events, func(event *corev1.Event) bool { return statements[event.Reason].ordered })
}

// OnPod reads a pod's Events, which must be sorted with the newest first. Where both autoscalers run,
// an order from one outweighs a refusal from the other.
func OnPod(events []*corev1.Event, provisionTime time.Duration, now time.Time) Verdict {
	var verdict Verdict
	heard := map[string]bool{}
	for _, event := range events {
		statement, known := statements[event.Reason]
		if !known || heard[statement.autoscaler] {
			continue
		}
		heard[statement.autoscaler] = true
		switch {
		case statement.ordered && now.Sub(event.LastTimestamp.Time) <= provisionTime:
			return Verdict{NodeComing: true, Message: fmt.Sprintf(`%s has ordered a node: "%s".`, statement.autoscaler, event.Message)}
		case verdict.Message != "":
		case statement.ordered:
			verdict.Message = fmt.Sprintf(`%s ordered a node over %.0f minutes ago, and the pod still waits: "%s".`,
				statement.autoscaler, provisionTime.Minutes(), event.Message)
		default:
			verdict.Message = fmt.Sprintf(`%s adds no node: "%s".`, statement.autoscaler, event.Message)
		}
	}
	return verdict
}
