// Package decisions asks recovery.Decide about each new view, and wakes the reconcilers whose work has changed.
package decisions

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/view/viewcache"
)

const (
	// After a pass the loop rests for restFactor times as long, so churn costs a bounded share of a core.
	restFactor = 20
	minRest    = 20 * time.Millisecond
	maxRest    = time.Second
	// resyncPeriod renews the Events of lasting problems, and notices a view that has gone stale.
	resyncPeriod = 15 * time.Second
	// noteLasts is time enough to store a note.
	noteLasts = time.Minute
)

// Loop decides again whenever the view changes or a grace ends. It makes no request.
type Loop struct {
	// Narrates is set in the one process that keeps the outages' timelines. Two with different settings would undo each other's.
	Narrates bool
	// FollowsPods is set if a pod that waits can call for an action while no node is lost.
	FollowsPods bool

	cache    *viewcache.Cache
	settings recovery.Settings
	clock    clock.Clock
	wanted   chan struct{}
	// outages are the last pass's, which may not be stored yet.
	outages map[string]*api.NodeOutage

	mutex   sync.Mutex
	current *recovery.Decisions
	// replaced is closed when current is.
	replaced chan struct{}
	notes    []note
	// power is nil while the records are believed about their machines.
	power map[string]api.Power
}

// note is something to add to an outage that the view does not show.
type note struct {
	outage string
	change func(*api.NodeOutage)
	at     time.Time
}

// NewLoop returns a loop that has no decisions until it is started.
func NewLoop(cache *viewcache.Cache, settings recovery.Settings, clock clock.Clock) *Loop {
	return &Loop{cache: cache, settings: settings, clock: clock, wanted: make(chan struct{}, 1), replaced: make(chan struct{})}
}

// Current returns the latest decisions, or nil while the view is not fresh.
func (l *Loop) Current() *recovery.Decisions {
	if current, _ := l.latest(); l.cache.Fresh() {
		return current
	}
	return nil
}

// Each calls visit with the latest decisions whenever there are new ones, until the context ends.
// They are nil while the view is not fresh.
func (l *Loop) Each(ctx context.Context, visit func(*recovery.Decisions)) {
	for {
		current, replaced := l.latest()
		visit(current)
		select {
		case <-ctx.Done():
			return
		case <-replaced:
		}
	}
}

// Wake asks for a pass although the view has not changed.
func (l *Loop) Wake() {
	select {
	case l.wanted <- struct{}{}:
	default:
	}
}

// Note has an outage changed from the next pass on. The change may be applied more than once.
func (l *Loop) Note(outage string, change func(*api.NodeOutage)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.notes = append(l.notes, note{outage: outage, change: change, at: l.clock.Now()})
	l.Wake()
}

// SetPower takes the cloud's answers, by provider ID. They replace all earlier ones.
func (l *Loop) SetPower(power map[string]api.Power) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !maps.Equal(l.power, power) {
		l.Wake()
	}
	l.power = map[string]api.Power{}
	maps.Copy(l.power, power)
}

// Start runs the loop until the context ends.
func (l *Loop) Start(ctx context.Context) error {
	storage := l.cache.Subscribe(cluster.Nodes, cluster.Claims, cluster.Volumes, cluster.Classes, cluster.Namespaces, cluster.Repairs, cluster.Outages, cluster.Events)
	workloads := l.cache.Subscribe(cluster.Pods, cluster.Attachments, cluster.StatefulSets, cluster.Pools, cluster.CSINodes)
	for ctx.Err() == nil {
		started := l.clock.Now()
		next, workloadChanged := started.Add(resyncPeriod), workloads
		d := l.pass(started)
		if d != nil {
			next = d.Next(next)
		}
		if d == nil || d.Idle() && !l.FollowsPods {
			workloadChanged = nil
		}
		l.clock.Sleep(min(max(restFactor*l.clock.Since(started), minRest), maxRest))
		select {
		case <-ctx.Done():
		case <-storage:
		case <-workloadChanged:
		case <-l.wanted:
		case <-l.clock.After(next.Sub(l.clock.Now())):
		}
	}
	return nil
}

func (l *Loop) pass(now time.Time) (next *recovery.Decisions) {
	if view, fresh := l.cache.View(); fresh {
		view.Outages = l.recall(view.Outages, now)
		next = recovery.Decide(view, l.settings, now)
		if l.Narrates {
			next.Narrate()
		}
		l.outages = next.View.Outages
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	close(l.replaced)
	l.current, l.replaced = next, make(chan struct{})
	return next
}

// recall adds to the stored outages what this process knows and has not stored yet.
func (l *Loop) recall(stored map[string]*api.NodeOutage, now time.Time) map[string]*api.NodeOutage {
	outages := map[string]*api.NodeOutage{}
	for name, outage := range stored {
		outages[name] = outage.DeepCopy()
	}
	for name, known := range l.outages {
		if newer := stored[name]; newer == nil && known.UID == "" || newer != nil && newer.ResourceVersion == known.ResourceVersion {
			outages[name] = known.DeepCopy()
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.notes = slices.DeleteFunc(l.notes, func(n note) bool { return now.Sub(n.at) > noteLasts })
	for _, n := range l.notes {
		if outage := outages[n.outage]; outage != nil && !n.at.Before(outage.Status.Began.Time) {
			n.change(outage)
		}
	}
	for _, outage := range outages {
		// A cloud forgets a terminated machine in time.
		answer := l.power[outage.Spec.ProviderID]
		forgotten := answer == "" && outage.Status.Machine == api.PowerTerminated && outage.NodeDeleted()
		if l.power != nil && outage.Open() && !forgotten {
			outage.Status.Machine = answer
		}
	}
	return outages
}

func (l *Loop) latest() (current *recovery.Decisions, replaced chan struct{}) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.current, l.replaced
}
