package decide

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/backoff"
)

const (
	scaleUpDelay = annotationPrefix + "pod-scale-up-delay"

	// MaxLaunches is how many scale-ups may fail to place a pod before further ones for it are delayed.
	MaxLaunches  = 3
	firstPause   = 30 * time.Minute
	longestPause = 24 * time.Hour
)

// LaunchHistory counts the scale-ups that were made for one pod.
type LaunchHistory struct {
	Launches int
	// Pool and Time are those of the last launch.
	Pool string
	Time time.Time
	// Discounted is set once the last launch has been taken off the count, because it brought no machine.
	Discounted bool
}

// ScaleUpPolicy says which pods may not trigger a scale-up, even if a new node would suit them.
type ScaleUpPolicy struct {
	Companion      bool
	CompanionDelay time.Duration
	NewPodDelay    time.Duration

	LaunchHistory map[types.UID]LaunchHistory
	OtherScaleUps map[EventSubject]OtherScaleUp
	// Refused is worked out from the pods that are pending now.
	Refused Refused
}

// Withhold returns why the pod may not trigger a scale-up, or "".
func (p *ScaleUpPolicy) Withhold(pod *cluster.Pod, now time.Time) string {
	history := p.LaunchHistory[pod.UID]
	other := p.OtherScaleUps[EventSubject{pod.Namespace, pod.UID}]
	switch {
	case !p.Refused.Covers(pod):
		return "the scheduler has not tried it yet"
	case p.Companion && len(pod.Claims) == 0:
		return "it has no volumes, so it is left to the other autoscaler"
	case p.Companion && (pod.UnschedulableSince.IsZero() || now.Sub(pod.UnschedulableSince) < p.CompanionDelay):
		return fmt.Sprintf("the other autoscaler has %s to add a node for it first", p.CompanionDelay)
	case now.Before(other.Until):
		return other.Autoscaler + " is adding a node for it"
	case p.delay(pod) > 0 && now.Sub(pod.Created) < p.delay(pod):
		return fmt.Sprintf("it is younger than its scale-up delay of %s", p.delay(pod))
	case history.Launches >= MaxLaunches:
		if pause := backoff.Exponential(firstPause, history.Launches-MaxLaunches, longestPause); now.Sub(history.Time) < pause {
			return fmt.Sprintf("%d launches, the last in pool %s, did not place it, so buying for it is paused for %s; "+
				"compare the pool's template with its nodes", history.Launches, history.Pool, pause)
		}
	}
	return ""
}

func (p *ScaleUpPolicy) delay(pod *cluster.Pod) time.Duration {
	own, err := time.ParseDuration(pod.Annotations[scaleUpDelay])
	if err != nil {
		return p.NewPodDelay
	}
	return max(own, p.NewPodDelay)
}

// Refused holds the shapes and controllers of the pods that the scheduler has marked unschedulable.
// Marking a large batch takes it many seconds, so one marked pod stands for the others like it.
type Refused struct {
	shapes map[*cluster.Shape]bool
	owners map[types.UID]bool
}

// FindRefused collects the unschedulable pods among those without a node.
func FindRefused(pending []*cluster.Pod) Refused {
	refused := Refused{shapes: map[*cluster.Shape]bool{}, owners: map[types.UID]bool{}}
	for _, pod := range pending {
		if !pod.UnschedulableSince.IsZero() {
			refused.shapes[pod.Shape] = true
			if pod.Owner != nil {
				refused.owners[pod.Owner.UID] = true
			}
		}
	}
	return refused
}

// Any reports whether the scheduler has refused a pod.
func (r Refused) Any() bool { return len(r.shapes) > 0 }

// Covers reports whether the scheduler has refused the pod or a sibling.
func (r Refused) Covers(pod *cluster.Pod) bool {
	return r.shapes[pod.Shape] || pod.Owner != nil && r.owners[pod.Owner.UID]
}
