// Package pvcfixer is the controller that carries out what package recovery decides, and reports the rest.
package pvcfixer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/absence"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/view/viewcache"
	"unmoor.io/unmoor/pvcfixer/internal/claims"
	"unmoor.io/unmoor/pvcfixer/internal/decisions"
	"unmoor.io/unmoor/pvcfixer/internal/failover"
	"unmoor.io/unmoor/pvcfixer/internal/outages"
	"unmoor.io/unmoor/pvcfixer/internal/placeholders"
	"unmoor.io/unmoor/pvcfixer/internal/report"
	"unmoor.io/unmoor/pvcfixer/internal/volumerepair"
)

// Options configure the controller.
type Options struct {
	recovery.Settings
	// Timeout is how long a repair may wait before it counts as stuck.
	Timeout time.Duration
	// Retention is how long a finished VolumeRepair or NodeOutage is kept. The hourly limit needs an hour of them.
	Retention time.Duration

	// Power, if set, asks the cloud about the machines of lost nodes.
	Power outages.PowerReader
	// Delegate, if set, has the cluster's autoscaler asked for nodes. The cache must be one for delegation.
	Delegate *delegate.Options
	// Tell, if set, gets a sentence about each write and each failure.
	Tell func(string)
	// Beside is set if the cluster's own controller runs too. VolumeRepairs, and what the cloud says, are then left to that one.
	Beside bool
}

const (
	// requestTimeout bounds each request and not each step, so a slow API server only slows a repair.
	requestTimeout = 15 * time.Second
	firstRetry     = 2 * time.Second
	lastRetry      = time.Minute

	// manyWorkers keep the client's rate limit, not its latency, the bottleneck.
	manyWorkers = 32
	// fewWorkers leave that rate limit to more urgent work.
	fewWorkers = 4
)

// Setup adds the controller to the manager. It runs on the leader, while the cache is fresh.
func Setup(mgr manager.Manager, cache *viewcache.Cache, recorder *events.Recorder, options Options) error {
	uncached, err := newClient(mgr)
	if err != nil {
		return err
	}
	clock := clock.RealClock{}
	loop := decisions.NewLoop(cache, options.Settings, clock)
	loop.Narrates, loop.FollowsPods = !options.Beside, options.Delegate != nil
	outcomes := report.NewOutcomes(recorder, mgr.GetLogger().WithName("pvcfixer"), clock, loop.Note, options.Tell)
	// A node that is back, and that the view does not show so, discredits the view.
	nodes := absence.NewShared(uncached, clock, func() { cache.Resync(cluster.Nodes, cluster.NodeLeases) })

	add := func(name string, workers int, worker decisions.Worker) error {
		made, err := newController(mgr, name, loop.Reconciler(worker), workers, loop.Source(worker.Work))
		if err != nil {
			return err
		}
		return mgr.Add(made)
	}

	// In a dry run nothing is due, and so these write no more than the records.
	err = errors.Join(
		mgr.Add(loop),
		add("record-outage", fewWorkers, &outages.Recorder{Client: uncached, Cache: cache, Outcomes: outcomes, Retention: options.Retention}),
		add("fail-over", fewWorkers, &failover.Reconciler{Client: uncached, Clock: clock, Absence: nodes, Outcomes: outcomes}),
		add("strip-selected-node", manyWorkers, &claims.Stripper{Client: uncached, Clock: clock, Absence: nodes, Outcomes: outcomes}),
	)
	if err != nil || options.Beside {
		return err
	}

	loop.SetPower(nil)
	config := volumerepair.Config{
		Client: uncached, Clock: clock, Decisions: loop.Current, Replan: loop.Wake, Absence: nodes, Outcomes: outcomes,
		DryRun: options.DryRun, Timeout: options.Timeout, Retention: options.Retention,
	}
	repairs := volumerepair.NewReconciler(config)
	repairsController, err := newController(mgr, "volumerepair", repairs, manyWorkers, loop.Source(repairs.Work))
	if err != nil {
		return err
	}
	err = errors.Join(
		mgr.Add(repairs.Draining(repairsController)),
		mgr.Add(&outages.Cloud{Client: uncached, Clock: clock, Loop: loop, Power: options.Power}),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			loop.Each(ctx, report.NewReporter(outcomes).Report)
			return nil
		})),
	)
	if options.Delegate != nil {
		err = errors.Join(err, mgr.Add(&placeholders.Controller{
			Client: uncached, Clock: clock, Loop: loop, Requests: report.NewRequests(outcomes), Options: *options.Delegate, Namespace: options.OwnNamespace,
		}))
	}
	if err != nil || options.DryRun {
		return err
	}

	// With nothing to give up, the role may lack the right to patch volumes. `fix` looks after one pod alone.
	if policy := options.Policy; !slices.Contains(policy.Disabled, pins.ReleaseClaim) && policy.Claims == nil {
		err = add("mark-volume", 1, marker{client: uncached})
	}
	return errors.Join(err,
		add("open-repair", fewWorkers, volumerepair.NewOpener(config, repairs.Postpone)),
		add("nudge-scheduler", fewWorkers, claims.NewNudger(uncached, clock)),
		add("clean-finalizer", 1, &claims.FinalizerCleaner{Client: uncached}),
	)
}

func newClient(mgr manager.Manager) (client.Client, error) {
	config := rest.CopyConfig(mgr.GetConfig())
	config.Timeout = requestTimeout
	uncached, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: pins.FieldManager})
	if err != nil {
		return nil, fmt.Errorf("make the repair controller's client: %w", err)
	}
	return uncached, nil
}

func newController(mgr manager.Manager, name string, reconciler reconcile.Reconciler, workers int, work source.Source) (controller.Controller, error) {
	made, err := controller.NewUnmanaged(name, controller.Options{
		Reconciler: reconciler, MaxConcurrentReconciles: workers, Logger: mgr.GetLogger(), SkipNameValidation: new(true),
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry),
	})
	if err != nil {
		return nil, fmt.Errorf("make the controller %s: %w", name, err)
	}
	return made, made.Watch(work)
}
