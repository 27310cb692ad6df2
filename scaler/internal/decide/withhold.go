package decide

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

const (
	scaleUpDelay = annotationPrefix + "pod-scale-up-delay"

	// MaxLaunches is how many machines a pod gets before buying for it pauses.
	MaxLaunches  = 3
	firstPause   = 30 * time.Minute
	longestPause = 24 * time.Hour
)

// Purchases is what has been bought for one pod.
type Purchases struct {
	Launches int
	// Pool and Time are those of the last launch.
	Pool string
	Time time.Time
	// Refunded is set once the last launch is known to have brought no machine.
	Refunded bool
}

// Buyer says for which pods nothing is bought, however well a new node would suit them.
type Buyer struct {
	Companion      bool
	CompanionDelay time.Duration
	NewPodDelay    time.Duration

	Purchases map[types.UID]Purchases
	TakenOn   map[types.UID]Promise
	// Refused is of the pods that are pending now.
	Refused Refused
}

// Withhold returns the reason to buy nothing for the pod, or "".
func (b *Buyer) Withhold(pod *cluster.Pod, now time.Time) string {
	bought := b.Purchases[pod.UID]
	switch {
	case !b.Refused.Covers(pod):
		return "the scheduler has not tried it yet"
	case b.Companion && len(pod.Claims) == 0:
		return "it has no volumes, so it is left to the other autoscaler"
	case b.Companion && (pod.UnschedulableSince.IsZero() || now.Sub(pod.UnschedulableSince) < b.CompanionDelay):
		return fmt.Sprintf("the other autoscaler has %s to add a node for it first", b.CompanionDelay)
	case now.Before(b.TakenOn[pod.UID].Until):
		return b.TakenOn[pod.UID].Rival + " is adding a node for it"
	case b.delay(pod) > 0 && now.Sub(pod.Created) < b.delay(pod):
		return fmt.Sprintf("it is younger than its scale-up delay of %s", b.delay(pod))
	case bought.Launches >= MaxLaunches:
		if pause := ledger.Doubled(firstPause, bought.Launches-MaxLaunches, longestPause); now.Sub(bought.Time) < pause {
			return fmt.Sprintf("%d launches, the last in pool %s, did not place it, so buying for it is paused for %s; "+
				"compare the pool's template with its nodes", bought.Launches, bought.Pool, pause)
		}
	}
	return ""
}

func (b *Buyer) delay(pod *cluster.Pod) time.Duration {
	own, err := time.ParseDuration(pod.Annotations[scaleUpDelay])
	if err != nil {
		return b.NewPodDelay
	}
	return max(own, b.NewPodDelay)
}

// Refused holds the kinds of pod that the scheduler has found no node for. It takes the scheduler
// many seconds to mark a large batch, and the first refusal speaks for the pod's siblings.
type Refused struct {
	shapes map[*cluster.Shape]bool
	owners map[types.UID]bool
}

// FindRefused looks through pods without a node.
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
