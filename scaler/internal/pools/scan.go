package pools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/poolstate"
	"unmoor.io/unmoor/scaler/internal/step"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

const (
	// quietScans is how many scan intervals pass between scans while no pool or Node is changing.
	quietScans = 6
	// recordRetention keeps the ScalingPool of a pool that discovery misses, with its removals and its
	// learned template, through a slip in the tags or flags.
	recordRetention = time.Hour
)

// scanner is the state of reading the stored ScalingPools once, and then the cloud again and again.
type scanner struct {
	busy, loaded bool
	// last is when the last scan that succeeded began.
	last, retryAt time.Time
	// clusterAutoscalerPools has the lower-case names of the pools that a live Cluster Autoscaler owns.
	clusterAutoscalerPools map[string]bool
	// checkRecords is set after a scan, until the pools have been compared with their ScalingPools.
	checkRecords bool
}

// Step reads what is due.
func (r *Registry) Step(in step.Input, othersBusy bool) (result step.Result) {
	s := &r.scanner
	interval := r.env.Settings.ScanInterval
	if !r.scansOften(othersBusy) {
		interval *= quietScans
	}
	switch next := cluster.Latest(s.retryAt, s.last.Add(interval)); {
	case s.busy:
	case in.Now.Before(next):
		result.WakeAt(next)
	case !s.loaded:
		s.busy = true
		result.Start(r.load)
	default:
		s.busy = true
		result.Start(step.NewTask(r.scan, r.finishScan))
	}
	for _, p := range r.pools {
		result.Add(r.followUp(p, in.Now))
	}
	if s.checkRecords {
		s.checkRecords = false
		result.Add(r.forgetMissing(in.Now))
		for _, p := range r.pools {
			result.Add(r.checkRecord(p, in.View))
		}
	}
	return result
}

// scansOften is true while the pools are changing or another part is busy. Where scans are costly, the pools
// in motion are read by themselves instead, and only a Node of no known pool calls for a scan.
func (r *Registry) scansOften(othersBusy bool) bool {
	if clouds.Of(r.env.Provider).CostlyScans {
		return r.members.unlisted
	}
	return othersBusy || r.Unhealthy() || r.members.unlisted || slices.ContainsFunc(r.pools, (*Pool).changing)
}

// load is the task that reads the ScalingPools. It does not use the cache, which may not show the last
// leader's last write yet.
func (r *Registry) load(ctx context.Context, clients *step.Clients) func(time.Time) {
	view, err := clients.API.Read(ctx, cluster.Pools)
	return func(now time.Time) {
		r.scanner.busy = false
		if err != nil {
			r.env.Log.Error(err, "Could not read the ScalingPools")
			r.scanner.retryAt = now.Add(step.RetryDelay)
			return
		}
		for _, object := range view.Pools {
			if p := resume(object, r.env.Provider, r.env.Settings.Timing(), now); p != nil {
				r.add(p)
			}
		}
		r.scanner.loaded = true
	}
}

// resume returns nil for a ScalingPool that this scaler would not have written.
func resume(object *api.ScalingPool, provider string, timing poolstate.Timing, now time.Time) *Pool {
	switch {
	case object.Name != poolstate.ObjectName(object.PoolName()):
		return nil
	case object.DecodeError != "":
		state := poolstate.New(provider, object.PoolName(), timing)
		state.Skipped = skippedAsUndecodable
		return &Pool{State: state, record: record{undecodable: true}}
	case object.Status.Provider != provider:
		return nil
	}
	state := poolstate.Resume(object, timing, now)
	return &Pool{State: state, record: record{stored: object}, reportedBackoff: state.Backoff, needsRefresh: true}
}

type scanOutcome struct {
	began                  time.Time
	reads                  []cloud.Pool
	clusterAutoscalerPools map[string]bool
	err                    error
}

func (r *Registry) scan(ctx context.Context, clients *step.Clients) scanOutcome {
	outcome := scanOutcome{began: clients.Clock.Now()}
	if settings := r.env.Settings; settings.Standalone && !settings.DryRun {
		status, err := clients.API.ConfigMap(ctx, cluster.Key{Namespace: settings.Plan.AutoscalerNamespace, Name: cluster.StatusConfigMapName})
		if err != nil {
			return scanOutcome{err: fmt.Errorf("look for a running Cluster Autoscaler: %w", err)}
		}
		outcome.clusterAutoscalerPools = decide.ClusterAutoscalerPools(status, clients.Clock.Now())
	}
	outcome.reads, outcome.err = clients.Cloud.Pools(ctx)
	return outcome
}

func (r *Registry) finishScan(outcome scanOutcome, now time.Time) {
	s := &r.scanner
	s.busy = false
	if outcome.err != nil {
		r.env.Log.Error(outcome.err, "Could not read the pools")
		s.retryAt = now.Add(cloud.RetryDelay(outcome.err, r.env.Settings.ScanInterval))
		return
	}
	s.last, s.clusterAutoscalerPools, s.checkRecords = outcome.began, outcome.clusterAutoscalerPools, true
	found := sets.New[string]()
	for _, read := range outcome.reads {
		if r.Get(read.Name) == nil {
			r.env.Log.Info("Found a pool", "pool", read.Name, "min", read.Min, "desired", read.Desired, "max", read.Max)
			r.add(&Pool{State: poolstate.New(r.env.Provider, read.Name, r.env.Settings.Timing())})
		}
		found.Insert(read.Name)
		p := r.Get(read.Name)
		p.missingSince = time.Time{}
		r.Observe(p, read, outcome.began, now)
	}
	for _, p := range r.pools {
		if !found.Has(p.Name) {
			p.Skipped, p.record.dirty, p.missingSince = skippedAsNotFound, true, cmp.Or(p.missingSince, now)
		}
	}
}

// forgetMissing drops the pools that discovery has long stopped finding, and deletes their ScalingPools.
func (r *Registry) forgetMissing(now time.Time) (result step.Result) {
	r.pools = slices.DeleteFunc(r.pools, func(p *Pool) bool {
		switch {
		case p.missingSince.IsZero() || p.record.busy:
			return false
		case p.record.stored == nil:
			// No object is known to be this scaler's: one that cannot be decoded may be another cloud's.
		case p.record.undecodable || now.Sub(p.missingSince) < recordRetention:
			return false
		default:
			name := p.record.stored.Name
			result.Start(func(ctx context.Context, clients *step.Clients) func(time.Time) {
				err := clients.API.DeletePool(ctx, name)
				return func(time.Time) {
					if err != nil {
						r.env.Log.Error(err, "Could not delete the ScalingPool of a pool that is gone", "pool", p.Name)
					}
				}
			})
		}
		telemetry.UnpublishPool(p.Name)
		return true
	})
	return result
}
