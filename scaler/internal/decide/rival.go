package decide

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/events"
)

// StatusConfigMap is where Cluster Autoscaler lists its pools.
var StatusConfigMap = cluster.Key{Namespace: "kube-system", Name: "cluster-autoscaler-status"}

// Rivals names the autoscaler behind each reason for an Event that takes a pod on.
var Rivals = map[string]string{"TriggeredScaleUp": "Cluster Autoscaler", "Nominated": "Karpenter"}

const (
	lastUpdatedLayout = "2006-01-02 15:04:05.999999999 -0700 MST"
	// statusLife is many of Cluster Autoscaler's scan intervals, and covers its restart.
	statusLife = 5 * time.Minute
)

// groupName matches both the YAML status and the plain text of versions before 1.30.
var groupName = regexp.MustCompile(`(?mi)^[ -]*name: +["']?(.+?)["']? *$`)

// OwnedByRival returns the lower-case names of the pools that a live Cluster Autoscaler reports.
// The ConfigMap may be nil.
func OwnedByRival(status *corev1.ConfigMap, now time.Time) map[string]bool {
	if status == nil {
		return nil
	}
	updated, err := time.Parse(lastUpdatedLayout, status.Annotations[annotationPrefix+"last-updated"])
	if err == nil && now.Sub(updated) > statusLife {
		return nil
	}
	owned := map[string]bool{}
	for _, match := range groupName.FindAllStringSubmatch(status.Data["status"], -1) {
		owned[strings.ToLower(match[1])] = true
	}
	return owned
}

// Promise is another autoscaler's word that a pod will get a node.
type Promise struct {
	Rival string
	Until time.Time
}

// TakenOn returns the promises in other autoscalers' Events, each good for the provision time.
func TakenOn(announcements []corev1.Event, provisionTime time.Duration) map[types.UID]Promise {
	taken := map[types.UID]Promise{}
	for i := range announcements {
		event := &announcements[i]
		times := []time.Time{event.LastTimestamp.Time, event.EventTime.Time}
		if event.Series != nil {
			times = append(times, event.Series.LastObservedTime.Time)
		}
		until := slices.MaxFunc(times, time.Time.Compare).Add(provisionTime)
		if event.Source.Component != events.Component && until.After(taken[event.InvolvedObject.UID].Until) {
			taken[event.InvolvedObject.UID] = Promise{Rival: Rivals[event.Reason], Until: until}
		}
	}
	return taken
}
