// Package placeholders carries out what package delegate decides: it records tries on claims, and creates and
// deletes placeholders.
package placeholders

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/view/viewcache"
	"unmoor.io/unmoor/pvcfixer/internal/decisions"
	"unmoor.io/unmoor/pvcfixer/internal/report"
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

// Controller asks for nodes on the loop's decisions. Its client is uncached.
type Controller struct {
	Client   client.Client
	Clock    clock.Clock
	Loop     *decisions.Loop
	Requests *report.Requests
	Options  delegate.Options
	// Namespace is Unmoor's own.
	Namespace string

	answers viewcache.EventLists
	// sweptAt and failedAt are the times of the last sweep, and of the last step that failed.
	sweptAt, failedAt time.Time
}

// Start decides until the context ends. It then deletes the placeholders, since no leader may follow.
func (c *Controller) Start(ctx context.Context) error {
	for c.answers = (viewcache.EventLists{}); ctx.Err() == nil; {
		select {
		case <-c.Clock.After(c.pass(ctx)):
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if !c.Options.DryRun {
		c.sweep(ctx, 0)
	}
	return nil
}

// pass returns how soon the next is due.
func (c *Controller) pass(ctx context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if c.Clock.Since(c.sweptAt) >= time.Minute {
		c.sweptAt = c.Clock.Now()
		c.sweep(ctx, c.Options.Plan.MaxNodeProvisionTime+time.Minute)
	}
	d := c.Loop.Current()
	if d == nil || d.View.History.CSINodesStale {
		return idleInterval
	}
	interval := idleInterval
	next, cost, err := c.decide(ctx, d)
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot read the autoscaler's Events, so no node is asked for")
		next.Pods, interval = slices.DeleteFunc(next.Pods, func(decision delegate.Decision) bool { return decision.Step == delegate.Ask }), retryAfter
	} else if len(next.Open) > 0 || slices.ContainsFunc(next.Pods, func(decision delegate.Decision) bool { return decision.Record != "" }) {
		interval = busyInterval
	}
	c.Requests.Waiting(next.Pods)
	for _, placeholder := range next.Obsolete {
		c.delete(ctx, placeholder.Name, placeholder.UID)
	}
	if !c.resting() {
		c.write(ctx, d.View, next)
	}
	return max(interval, restFactor*cost)
}

// decide repeats until it has the autoscaler's latest word on every pod that it would act for.
func (c *Controller) decide(ctx context.Context, d *recovery.Decisions) (next delegate.Decisions, cost time.Duration, err error) {
	for now, listed := c.Clock.Now(), true; listed && err == nil; {
		began := c.Clock.Now()
		next, cost = delegate.Decide(d, c.answers.Events(), c.Options, now), c.Clock.Since(began)
		// A pod that an autoscaler has taken on is looked at again once its list is dropped.
		listed, err = c.answers.Refresh(ctx, c.Client, d.View, c.maxAges(next), now, viewcache.AboutPods)
	}
	return next, cost, err
}

// maxAges lists the namespaces whose Events the decisions rest on, with how old each list may be.
func (c *Controller) maxAges(next delegate.Decisions) map[string]time.Duration {
	maxAges := map[string]time.Duration{}
	for _, pod := range next.Open {
		// Cluster Autoscaler scans every ten seconds.
		maxAges[pod.Namespace], maxAges[c.Namespace] = 10*time.Second, time.Second
	}
	for _, decision := range next.Pods {
		// A dry run and a failing step decide the same again and again.
		if decision.Step == recovery.WaitDryRun || decision.Record != "" && c.resting() {
			maxAges[decision.Pod.Namespace] = viewcache.EventsKept
		} else if decision.Record != "" {
			maxAges[decision.Pod.Namespace] = time.Second
		}
	}
	return maxAges
}

func (c *Controller) resting() bool { return c.Clock.Since(c.failedAt) < retryAfter }

func (c *Controller) write(ctx context.Context, view *cluster.View, next delegate.Decisions) {
	for _, decision := range next.Pods {
		if decision.Record == "" {
			continue
		}
		if err := c.carryOut(ctx, view.Claims[decision.Claim], decision); err == nil {
			c.Options.Ledger = c.Options.Ledger.With(decision, c.Clock.Now())
			if c.Requests.Done(decision); decision.Spent != nil {
				c.delete(ctx, decision.Spent.Name, decision.Spent.UID)
			}
		} else if !guarded.Outdated(err) {
			c.failedAt = c.Clock.Now()
			c.Requests.NotDone(decision, err)
		}
	}
	for claim, record := range next.Pruned {
		if err := c.annotate(ctx, view.Claims[claim], record); err != nil && !guarded.Outdated(err) {
			c.failedAt = c.Clock.Now()
			log.FromContext(ctx).Error(err, "Cannot remove old tries", "claim", claim)
		}
	}
}
