package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

const (
	// quietScans is how many scan intervals pass between scans while nothing is in motion.
	quietScans = 6
	// firstFollowUp is the pause between a growth and the read that looks for its machines or failure.
	firstFollowUp = time.Second

	skippedForRival   = "a live Cluster Autoscaler reports this pool as its own"
	skippedAsNotFound = "discovery no longer finds this pool"
)

// scanner reads the records once, and then the cloud again and again.
type scanner struct {
	busy bool
	// loaded is set once the records have been read, and complete once the cloud has been too.
	loaded, complete bool
	last, notBefore  time.Time
	// unrest is set while a Node or machine is on its way in or out.
	unrest bool
	// rivalPools are Cluster Autoscaler's, in lower case.
	rivalPools map[string]bool
	// lost names the ScalingPools to delete.
	lost []string
}

func (l *Loop) scan() {
	s := &l.scanner
	interval := l.settings.ScanInterval
	if !s.unrest && !l.Waiting() && !slices.ContainsFunc(l.pools, (*pool).inMotion) {
		interval *= quietScans
	}
	switch {
	case s.busy || !l.due(s.notBefore):
	case !s.loaded:
		l.loadRecords()
	case l.due(s.last.Add(interval)):
		l.readPools()
	}
	for _, pool := range l.pools {
		l.followUp(pool)
	}
	l.deleteRecords()
}

func (p *pool) inMotion() bool {
	return len(p.Orders) > 0 || p.Resize != nil ||
		slices.ContainsFunc(p.Removals, func(removal api.Removal) bool { return removal.Outcome == api.RemovalUnknown })
}

// loadRecords does not use the view, which may not show the last leader's last write yet.
func (l *Loop) loadRecords() {
	l.scanner.busy = true
	l.start(func(ctx context.Context) func() {
		records, err := l.world.API.Read(ctx, cluster.Pools)
		return func() {
			l.scanner.busy = false
			if err != nil {
				l.world.Log.Error(err, "Could not read the ScalingPools")
				l.scanner.notBefore = l.now().Add(retryPause)
				return
			}
			for _, record := range records.Pools {
				if record.Status.Provider == l.world.Provider && record.Name == ledger.ObjectName(record.PoolName()) {
					resumed := ledger.Resume(record, l.settings.timing(), l.now())
					l.addPool(&pool{Ledger: resumed, stored: record, announced: resumed.Backoff, reread: true})
				}
			}
			l.scanner.loaded = true
		}
	})
}

func (l *Loop) addPool(p *pool) {
	l.pools = append(l.pools, p)
	slices.SortFunc(l.pools, func(a, b *pool) int { return cmp.Compare(a.Name, b.Name) })
}

func (l *Loop) pool(name string) *pool {
	if i, found := slices.BinarySearchFunc(l.pools, name, func(p *pool, name string) int { return cmp.Compare(p.Name, name) }); found {
		return l.pools[i]
	}
	return nil
}

func (l *Loop) readPools() {
	l.scanner.busy = true
	l.start(func(ctx context.Context) func() {
		began := l.now()
		rivalPools, err := l.readRivalPools(ctx)
		var reads []cloud.Pool
		if err == nil {
			reads, err = l.world.Cloud.Pools(ctx)
		}
		return func() {
			l.scanner.busy = false
			if err != nil {
				l.world.Log.Error(err, "Could not read the pools")
				l.scanner.notBefore = l.now().Add(pauseAfter(err, l.settings.ScanInterval))
				return
			}
			l.scanner.last, l.scanner.complete, l.scanner.rivalPools = began, true, rivalPools
			l.takeScan(reads, began)
		}
	})
}

func (l *Loop) readRivalPools(ctx context.Context) (map[string]bool, error) {
	if !l.settings.Standalone || l.settings.DryRun {
		return nil, nil
	}
	status, err := l.world.API.ConfigMap(ctx, decide.StatusConfigMap)
	if err != nil {
		return nil, fmt.Errorf("look for a running Cluster Autoscaler: %w", err)
	}
	return decide.OwnedByRival(status, l.now()), nil
}

func (l *Loop) takeScan(reads []cloud.Pool, began time.Time) {
	found := map[string]bool{}
	for _, read := range reads {
		if l.pool(read.Name) == nil {
			l.world.Log.Info("Found a pool", "pool", read.Name, "min", read.Min, "desired", read.Desired, "max", read.Max)
			l.addPool(&pool{Ledger: ledger.New(l.world.Provider, read.Name, l.settings.timing())})
		}
		found[read.Name] = true
		p := l.pool(read.Name)
		p.missingSince = time.Time{}
		l.takeRead(p, read, began)
		if p.stored != nil && l.view.Pools[p.stored.Name] == nil {
			// A write finds out whether the record was deleted, and then makes it again.
			p.record(func(error) {})
		}
	}
	l.pools = slices.DeleteFunc(l.pools, func(p *pool) bool { return !found[p.Name] && l.lose(p) })
}

// takeRead ignores reads during a growth, whose booking may yet be taken back.
func (l *Loop) takeRead(p *pool, read cloud.Pool, began time.Time) {
	if p.growing {
		return
	}
	if l.scanner.rivalPools[strings.ToLower(p.Name)] {
		read.Skipped = skippedForRival
	}
	skipped := p.Skipped
	p.Hold(p.removing, l.now())
	if !p.Observe(read, began, l.now()) {
		return
	}
	p.reread, l.demand.changed = true, true
	if p.Skipped != "" && p.Skipped != skipped {
		l.world.Log.Info("Leaving a pool alone", "pool", p.Name, "reason", p.Skipped)
	}
}

// lose deals with a pool that a scan did not find, and reports whether it can be forgotten.
func (l *Loop) lose(p *pool) bool {
	p.Skipped, p.touched = skippedAsNotFound, true
	if p.missingSince.IsZero() {
		p.missingSince = l.now()
	}
	// The record holds the removals and the template, so it outlasts a slip in the tags or flags.
	const keptFor = time.Hour
	if l.now().Sub(p.missingSince) < keptFor || p.saving {
		return false
	}
	unpublishPool(p.Name)
	l.scanner.lost = append(l.scanner.lost, ledger.ObjectName(p.Name))
	return true
}

// followUp reads one pool by itself, so that a slow scan does not hide its machines or its failure.
func (l *Loop) followUp(p *pool) {
	open := len(p.Orders) > 0 || p.Behind()
	if !open || p.followUp == 0 || p.reading || p.growing || !l.due(latest(p.ReadAt, p.followedUpAt).Add(p.followUp)) {
		return
	}
	p.reading = true
	name := p.Name
	l.start(func(ctx context.Context) func() {
		began := l.now()
		read, err := l.world.Cloud.Pool(ctx, name)
		return func() {
			p.reading, p.followedUpAt = false, l.now()
			p.followUp = pauseAfter(err, min(2*p.followUp, 2*l.settings.ScanInterval))
			if err != nil {
				l.world.Log.Error(err, "Could not read a pool", "pool", name)
			} else if p.missingSince.IsZero() {
				l.takeRead(p, read, began)
			}
		}
	})
}

func (l *Loop) deleteRecords() {
	for _, name := range l.scanner.lost {
		l.start(func(ctx context.Context) func() {
			if err := l.world.API.DeletePool(ctx, name); err != nil {
				l.world.Log.Error(err, "Could not delete the ScalingPool of a pool that is gone", "name", name)
			}
			return func() {}
		})
	}
	l.scanner.lost = nil
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
