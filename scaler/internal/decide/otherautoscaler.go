package decide

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/report/events"
)

// groupName matches both the YAML status and the plain text of versions before 1.30.
var groupName = regexp.MustCompile(`(?mi)^[ -]*name: +["']?(.+?)["']? *$`)

// ClusterAutoscalerPools returns the lower-case names of the pools that a live Cluster Autoscaler reports.
// The ConfigMap may be nil.
func ClusterAutoscalerPools(status *corev1.ConfigMap, now time.Time) map[string]bool {
	if status == nil || !autoscalers.SilentSince(status, now).IsZero() {
		return nil
	}
	owned := map[string]bool{}
	for _, match := range groupName.FindAllStringSubmatch(status.Data["status"], -1) {
		owned[strings.ToLower(match[1])] = true
	}
	return owned
}

// OtherScaleUp is a node that another autoscaler says it is adding for a pod.
type OtherScaleUp struct {
	Autoscaler string
	Until      time.Time
}

// EventSubject is the pod that an Event is about. It has the Event's own namespace, since a tenant's Event can name any UID.
type EventSubject struct {
	Namespace string
	UID       types.UID
}

// OtherScaleUps reads other autoscalers' Events, by pod. Each counts for the provision time.
func OtherScaleUps(announcements []corev1.Event, provisionTime time.Duration) map[EventSubject]OtherScaleUp {
	taken := map[EventSubject]OtherScaleUp{}
	for i := range announcements {
		event := &announcements[i]
		times := []time.Time{event.LastTimestamp.Time, event.EventTime.Time}
		if event.Series != nil {
			times = append(times, event.Series.LastObservedTime.Time)
		}
		until := slices.MaxFunc(times, time.Time.Compare).Add(provisionTime)
		if pod := (EventSubject{event.Namespace, event.InvolvedObject.UID}); event.Source.Component != events.Component && autoscalers.IsOrder(event) && until.After(taken[pod].Until) {
			taken[pod] = OtherScaleUp{Autoscaler: autoscalers.Author(event.Reason), Until: until}
		}
	}
	return taken
}
