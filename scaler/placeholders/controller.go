// Package placeholders carries out what package delegate decides: it records tries on claims, and creates and
// deletes placeholders.
package placeholders

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/view/viewcache"
)

const (
	// The controller polls, since most of what it waits for is time or an Event. It hurries while
	// there is a placeholder, which could buy a second node once the pod has taken the first.
	busyInterval = 250 * time.Millisecond
	idleInterval = time.Second
	// restFactor keeps deciding to a small share of one core in a large cluster.
	restFactor = 10
	// passTimeout bounds the requests of one pass. A later pass does the rest.
	passTimeout = 30 * time.Second
	// retryAfter is the wait after a request failed.
	retryAfter = 5 * time.Second
	// shutdownTimeout is inside the manager's own.
	shutdownTimeout = 5 * time.Second
)

// Setup adds the controller to the manager, which runs it on the leader alone.
func Setup(mgr manager.Manager, cache *viewcache.Cache, recorder *events.Recorder, options delegate.Options) error {
	return mgr.Add(&controller{
		options: options, cache: cache.Needing(cluster.CSINodes), clock: clock.RealClock{}, answers: map[string]answers{},
		client: client.WithFieldOwner(mgr.GetClient(), pins.FieldManager), reporter: newReporter(recorder, mgr.GetLogger().WithName("delegate")),
	})
}

type controller struct {
	*reporter
	options delegate.Options
	cache   *viewcache.Cache
	client  client.Client
	clock   clock.Clock
	answers map[string]answers
	// sweptAt and failedAt are the times of the last sweep, and of the last step that failed.
	sweptAt, failedAt time.Time
}

// Start decides until the context ends. It then deletes the placeholders, since no leader may follow.
func (c *controller) Start(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case <-c.clock.After(c.pass(ctx)):
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if !c.options.DryRun {
		c.sweep(ctx, 0)
	}
	return nil
}

// pass returns how soon the next is due.
func (c *controller) pass(ctx context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if c.clock.Since(c.sweptAt) >= time.Minute {
		c.sweptAt = c.clock.Now()
		c.sweep(ctx, c.options.Plan.MaxNodeProvisionTime+time.Minute)
	}
	view, fresh := c.cache.View()
	if !fresh {
		return idleInterval
	}
	interval := idleInterval
	decisions, cost, err := c.decide(ctx, *view)
	if err != nil {
		c.log.Error(err, "Cannot read the autoscaler's Events, so no node is asked for")
		decisions.Pods, interval = slices.DeleteFunc(decisions.Pods, func(decision delegate.Decision) bool { return decision.Step == delegate.Ask }), retryAfter
	} else if len(decisions.Open) > 0 || slices.ContainsFunc(decisions.Pods, func(decision delegate.Decision) bool { return decision.Record != "" }) {
		interval = busyInterval
	}
	c.observe(view, decisions)
	for _, placeholder := range decisions.Obsolete {
		c.delete(ctx, placeholder.Name, placeholder.UID)
	}
	if !c.resting() {
		c.write(ctx, view, decisions)
	}
	return max(interval, restFactor*cost)
}

func (c *controller) resting() bool { return c.clock.Since(c.failedAt) < retryAfter }

func (c *controller) write(ctx context.Context, view *cluster.View, decisions delegate.Decisions) {
	for _, decision := range decisions.Pods {
		if decision.Record == "" {
			continue
		}
		if err := c.carryOut(ctx, view.Claims[decision.Claim], decision); err == nil {
			c.options.Ledger = c.options.Ledger.With(decision, c.clock.Now())
			if c.done(decision); decision.Spent != nil {
				c.delete(ctx, decision.Spent.Name, decision.Spent.UID)
			}
		} else if !guarded.Outdated(err) {
			c.failedAt = c.clock.Now()
			c.failed(decision, err)
		}
	}
	for claim, record := range decisions.Pruned {
		if err := c.annotate(ctx, view.Claims[claim], record); err != nil && !guarded.Outdated(err) {
			c.failedAt = c.clock.Now()
			c.log.Error(err, "Cannot remove old tries", "claim", claim)
		}
	}
}
