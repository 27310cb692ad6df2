package scaledown

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"unmoor.io/unmoor/scaler/internal/step"
)

// leftoverTaints has, by name, the Nodes with a removal taint that is no longer wanted.
type leftoverTaints map[string]*leftoverTaint

type leftoverTaint struct {
	busy    bool
	retryAt time.Time
}

func (l leftoverTaints) add(node string) {
	if l[node] == nil {
		l[node] = &leftoverTaint{}
	}
}

// lifting reports whether a call to lift the Node's taint is under way. It would undo a new drain's taint.
func (l leftoverTaints) lifting(node string) bool { return l[node] != nil && l[node].busy }

func (l leftoverTaints) lift(log logr.Logger, now time.Time) (result step.Result) {
	for _, node := range slices.Sorted(maps.Keys(l)) {
		switch leftover := l[node]; {
		case leftover.busy:
		case now.Before(leftover.retryAt):
			result.WakeAt(leftover.retryAt)
		default:
			leftover.busy = true
			lift := func(ctx context.Context, clients *step.Clients) error { return liftTaint(ctx, clients, node) }
			result.Start(step.NewTask(lift, func(err error, now time.Time) {
				if err == nil {
					delete(l, node)
					return
				}
				log.Error(err, "Could not lift a taint; trying again", "node", node)
				leftover.busy, leftover.retryAt = false, now.Add(step.RetryDelay)
			}))
		}
	}
	return result
}
