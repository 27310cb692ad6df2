package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// keptEvents has, for each kind of object, the reasons of the Events that findings quote or go by.
var keptEvents = map[string][]string{
	"Pod": {
		"TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp", "Nominated", "FailedScheduling",
		"FailedAttachVolume", "FailedMount", "FailedMapVolume", "FailedCreatePodSandBox", "Pulling",
	},
	"PersistentVolumeClaim": {"ProvisioningFailed"},
}

// karpenters are the names under which Karpenter writes Events.
var karpenters = []string{"karpenter", "eks-auto-mode/compute"}

// trimEvent puts the last occurrence in LastTimestamp, wherever its writer recorded it.
func trimEvent(event *corev1.Event) *corev1.Event {
	about, component := event.InvolvedObject, cmp.Or(event.Source.Component, event.ReportingController)
	// The scheduler's message is in the pod's condition. Karpenter uses the same reason.
	if !slices.Contains(keptEvents[about.Kind], event.Reason) || component == "unmoor" || event.Reason == "FailedScheduling" && !slices.Contains(karpenters, component) {
		return nil
	}
	trimmed := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: event.Namespace, Name: event.Name, ResourceVersion: event.ResourceVersion},
		InvolvedObject: corev1.ObjectReference{Kind: about.Kind, Namespace: event.Namespace, Name: about.Name, UID: about.UID},
		Source:         corev1.EventSource{Component: component},
		Reason:         event.Reason,
		FirstTimestamp: event.FirstTimestamp,
		LastTimestamp:  event.LastTimestamp,
	}
	switch {
	case event.Series != nil:
		trimmed.LastTimestamp.Time = event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
	case !event.EventTime.IsZero():
		trimmed.LastTimestamp.Time = event.EventTime.Time
	default:
		trimmed.LastTimestamp = event.CreationTimestamp
	}
	// A snapshot names no image.
	if event.Reason != "Pulling" {
		trimmed.Message = clip(event.Message)
	}
	return trimmed
}
