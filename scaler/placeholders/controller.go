// Package placeholders carries out what package delegate decides: it records tries on claims, and creates and
// deletes placeholders.
package placeholders

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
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

// Options configure the controller.
type Options struct {
	delegate.Options
	DryRun bool
}

// Setup adds the controller to the manager, which runs it on the leader alone.
func Setup(mgr manager.Manager, cache *viewcache.Cache, recorder *events.Recorder, options Options) error {
	kube, log := client.WithFieldOwner(mgr.GetClient(), pins.FieldManager), mgr.GetLogger().WithName("delegate")
	return mgr.Add(&controller{
		options: options, cache: cache.Needing(cluster.CSINodes), clock: clock.RealClock{}, log: log,
		writer:  writer{client: kube, namespace: options.Repairs.OwnNamespace},
		answers: answers{client: kube, byNamespace: map[string]namespaceEvents{}},
		report:  newReporter(recorder, log, clock.RealClock{}),
	})
}

type controller struct {
	options Options
	cache   *viewcache.Cache
	clock   clock.Clock
	log     logr.Logger
	writer  writer
	answers answers
	report  *reporter

	// sweptAt and failedAt are the times of the last sweep, and of the last step that failed.
	sweptAt, failedAt time.Time
}

// Start decides until the context ends.
func (c *controller) Start(ctx context.Context) error {
	for {
		select {
		case <-c.clock.After(c.pass(ctx)):
		case <-ctx.Done():
			c.stop(context.WithoutCancel(ctx))
			return nil
		}
	}
}

// stop deletes the placeholders, since no leader may follow.
func (c *controller) stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	if !c.options.DryRun {
		c.sweep(ctx, time.Time{})
	}
}

// pass returns how soon the next is due.
func (c *controller) pass(ctx context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if now := c.clock.Now(); now.Sub(c.sweptAt) >= time.Minute {
		c.sweptAt = now
		c.sweep(ctx, now.Add(-c.options.Plan.MaxNodeProvisionTime-time.Minute))
	}
	view, fresh := c.cache.View()
	if !fresh {
		return idleInterval
	}
	decisions, cost, err := c.decide(ctx, view)
	if err != nil {
		c.log.Error(err, "Cannot read the autoscaler's Events, so no node is asked for")
		decisions.Pods = slices.DeleteFunc(decisions.Pods, func(decision delegate.Decision) bool { return decision.Step == delegate.Ask })
	}
	c.apply(ctx, view, decisions)
	writes := slices.ContainsFunc(decisions.Pods, func(decision delegate.Decision) bool { return decision.Record != "" })
	switch {
	case err != nil:
		return retryAfter
	case len(decisions.Open) > 0 || writes && !c.options.DryRun:
		return max(busyInterval, restFactor*cost)
	}
	return max(idleInterval, restFactor*cost)
}

// decide repeats until it has the autoscaler's latest word on every pod that it would act for.
func (c *controller) decide(ctx context.Context, view *cluster.View) (_ delegate.Decisions, cost time.Duration, _ error) {
	now := c.clock.Now()
	for {
		began := c.clock.Now()
		decisions := delegate.Decide(c.answers.addTo(view), c.options.Options, now)
		cost = c.clock.Since(began)
		if changed, err := c.answers.refresh(ctx, c.namespacesOf(decisions), now); err != nil || !changed {
			return decisions, cost, err
		}
	}
}

// namespacesOf lists where the Events are that the decisions rest on, with how old each reading may be.
func (c *controller) namespacesOf(decisions delegate.Decisions) map[string]time.Duration {
	maxAge := map[string]time.Duration{}
	for _, pod := range decisions.Open {
		maxAge[pod.Namespace] = slowAnswers
	}
	for _, decision := range decisions.Pods {
		// A dry run and a failing step decide the same again and again.
		if decision.Record != "" && (c.options.DryRun || c.clock.Since(c.failedAt) < retryAfter) {
			maxAge[decision.Pod.Namespace] = time.Minute
		} else if decision.Record != "" {
			maxAge[decision.Pod.Namespace] = quickAnswers
		}
	}
	if len(decisions.Open) > 0 {
		maxAge[c.options.Repairs.OwnNamespace] = quickAnswers
	}
	return maxAge
}

func (c *controller) apply(ctx context.Context, view *cluster.View, decisions delegate.Decisions) {
	c.report.observe(view, decisions)
	// Also in a dry run, which may follow a live one.
	for _, placeholder := range decisions.Obsolete {
		if err := c.writer.delete(ctx, placeholder.Name, placeholder.UID); err != nil {
			c.log.Error(err, "Cannot delete a placeholder", "placeholder", placeholder.Name)
		}
	}
	resting := c.clock.Since(c.failedAt) < retryAfter
	for _, decision := range decisions.Pods {
		switch {
		case decision.Record == "":
			c.report.standing(decision)
		case c.options.DryRun:
			c.report.rehearsed(decision)
		case !resting:
			c.carryOut(ctx, view, decision)
		}
	}
	for claim, record := range decisions.Pruned {
		if c.options.DryRun || resting {
			break
		}
		if err := c.writer.record(ctx, view.Claims[claim], record); err != nil && !guarded.Outdated(err) {
			c.failedAt = c.clock.Now()
			c.log.Error(err, "Cannot remove old tries", "claim", claim)
		}
	}
}

func (c *controller) carryOut(ctx context.Context, view *cluster.View, decision delegate.Decision) {
	var err error
	if decision.Step == delegate.Ask {
		err = c.writer.ask(ctx, view.Claims[decision.Claim], decision)
	} else {
		err = c.writer.record(ctx, view.Claims[decision.Claim], decision.Record)
	}
	switch {
	case guarded.Outdated(err):
	case err != nil:
		c.failedAt = c.clock.Now()
		c.report.failed(decision, err)
	default:
		c.options.Ledger = c.options.Ledger.With(decision, c.clock.Now())
		c.report.done(decision)
	}
}

// sweep needs no view. It deletes the placeholders that have finished or are older than the limit, or all if that is zero.
func (c *controller) sweep(ctx context.Context, createdBefore time.Time) {
	if err := c.writer.sweep(ctx, createdBefore); err != nil {
		c.log.Error(err, "Cannot delete old placeholders")
	}
}
