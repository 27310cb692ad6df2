package scaleup

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/step"
)

// eventsFreshFor is how old a companion's list of other autoscalers' Events may be when it grows a pool.
// A dry run never ends a pod's wait, and so would list them at that pace for ever.
const (
	eventsFreshFor       = 3 * time.Second
	dryRunEventsFreshFor = 2 * time.Minute
)

// otherAutoscalers tracks the pods that Cluster Autoscaler or Karpenter is adding a node for.
type otherAutoscalers struct {
	busy     bool
	listedAt time.Time
	scaleUps map[decide.EventSubject]decide.OtherScaleUp
}

// outdated reports whether the list is too old for a plan that was begun at the given time.
func (o *otherAutoscalers) outdated(planned time.Time, dryRun bool) bool {
	if dryRun {
		return planned.Sub(o.listedAt) >= dryRunEventsFreshFor
	}
	return planned.Sub(o.listedAt) >= eventsFreshFor
}

// refresh lists their Events again, and calls done if that works.
func (o *otherAutoscalers) refresh(env step.Env, done func()) (result step.Result) {
	if o.busy {
		return result
	}
	o.busy = true
	result.Start(func(ctx context.Context, clients *step.Clients) func(time.Time) {
		events, err := listScaleUpEvents(ctx, clients)
		return func(now time.Time) {
			o.busy = false
			if err != nil {
				env.Log.Error(err, "Growing no pool until the other autoscaler's Events can be read")
				return
			}
			o.scaleUps, o.listedAt = decide.OtherScaleUps(events, env.Settings.Plan.MaxNodeProvisionTime), now
			done()
		}
	})
	return result
}

func listScaleUpEvents(ctx context.Context, clients *step.Clients) (events []corev1.Event, err error) {
	for _, reason := range autoscalers.OrderReasons() {
		found, err := clients.API.PodEvents(ctx, reason)
		if err != nil {
			return nil, fmt.Errorf("list %s Events: %w", reason, err)
		}
		events = append(events, found...)
	}
	return events, nil
}
