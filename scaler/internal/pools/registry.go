// Package pools keeps the state of every pool current. It scans the cloud, matches machines with
// Nodes, and stores each pool as a ScalingPool.
package pools

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/poolstate"
	"unmoor.io/unmoor/scaler/internal/step"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

// Why a pool is skipped, beyond the cloud adapters' reasons.
const (
	skippedForClusterAutoscaler = "a live Cluster Autoscaler reports this pool as its own"
	skippedAsNotFound           = "discovery no longer finds this pool"
	skippedAsUndecodable        = "its ScalingPool cannot be decoded; correct or delete that object"
)

// Registry holds the pools.
type Registry struct {
	env step.Env
	// pools is sorted by name.
	pools   []*Pool
	scanner scanner
	members membership
	// reads counts the reads of the cloud that went into a pool.
	reads int
}

// New returns a registry that has yet to read anything.
func New(env step.Env) *Registry { return &Registry{env: env} }

// All returns the pools, sorted by name. The list is read-only.
func (r *Registry) All() []*Pool { return r.pools }

// Get returns the named pool, or nil.
func (r *Registry) Get(name string) *Pool {
	if i, found := r.search(name); found {
		return r.pools[i]
	}
	return nil
}

func (r *Registry) search(name string) (position int, found bool) {
	return slices.BinarySearchFunc(r.pools, name, func(p *Pool, name string) int { return cmp.Compare(p.Name, name) })
}

func (r *Registry) add(p *Pool) {
	i, _ := r.search(p.Name)
	r.pools = slices.Insert(r.pools, i, p)
}

// Scanned reports whether the cloud has been read, so that the pools can be acted on.
func (r *Registry) Scanned() bool { return !r.scanner.last.IsZero() }

// Reads is a counter that rises whenever a pool is updated from the cloud.
func (r *Registry) Reads() int { return r.reads }

func (r *Registry) states() []*poolstate.State {
	states := make([]*poolstate.State, len(r.pools))
	for i, p := range r.pools {
		states[i] = p.State
	}
	return states
}

// PlanningView returns the view with the pools as they are now, in place of their older ScalingPools.
func (r *Registry) PlanningView(view *cluster.View) *cluster.View {
	current := *view
	current.Pools = make(map[string]*api.ScalingPool, len(r.pools))
	for _, p := range r.pools {
		object := p.Object()
		current.Pools[object.Name] = object
	}
	return &current
}

// Refresh matches machines with Nodes, in every pool if the Nodes have changed and otherwise in those that have.
// It reports whether anything had changed, and is false until the stored ScalingPools have been read.
func (r *Registry) Refresh(in step.Input, nodesChanged bool) (refreshed bool) {
	if !r.scanner.loaded {
		return false
	}
	refreshed = nodesChanged || r.members.byNode == nil
	if nodesChanged || slices.ContainsFunc(r.pools, func(p *Pool) bool { return p.needsRefresh }) {
		for _, state := range poolstate.SkipForeign(r.states(), in.Nodes) {
			r.Get(state.Name).markChanged()
			if state.Skipped != "" {
				r.env.Log.Info("Leaving a pool alone", "pool", state.Name, "reason", state.Skipped)
			}
		}
	}
	for _, p := range r.pools {
		if !nodesChanged && !p.needsRefresh {
			continue
		}
		refreshed, p.needsRefresh, p.record.dirty = true, false, true
		p.MatchNodes(in.Nodes, in.Now)
		if p.Usable() {
			p.LearnTemplate(in.Nodes, in.View.CSINodes, r.env.Settings.TemporaryTaints(), in.Now)
		}
		r.updateBackoff(p, in)
		telemetry.PublishPool(p.State, in.Now)
	}
	if refreshed {
		r.members = r.findMembers(in)
	}
	return refreshed
}

// UpdateBackoffs backs off the pools with a machine whose time to register has run out.
func (r *Registry) UpdateBackoffs(in step.Input) {
	for _, p := range r.pools {
		r.updateBackoff(p, in)
	}
}

func (r *Registry) updateBackoff(p *Pool, in step.Input) {
	if p.Usable() && !p.Growing() {
		p.BackOffIfOverdue(in.Nodes, in.Now)
	}
	if p.Backoff == nil || p.Backoff == p.reportedBackoff {
		return
	}
	p.reportedBackoff, p.record.dirty = p.Backoff, true
	r.env.Log.Info("Backing a pool off", "pool", p.Name, "reason", p.Backoff.Reason, "cause", p.Backoff.Message, "until", p.Backoff.Until)
	r.env.Events.Warning(p.Reference(), "FailedToScaleUpGroup", fmt.Sprintf("%s: %s. The pool is backed off until %s",
		p.Backoff.Reason, strings.TrimSuffix(p.Backoff.Message, "."), p.Backoff.Until.UTC().Format(time.RFC3339)))
}

// Observe updates a pool from a read of the cloud that began at readAt. It ignores reads during a
// growth, whose orders may yet be reverted.
func (r *Registry) Observe(p *Pool, read cloud.Pool, readAt, now time.Time) {
	if p.Growing() {
		return
	}
	switch {
	case p.record.undecodable:
		read.Skipped = skippedAsUndecodable
	case r.scanner.clusterAutoscalerPools[strings.ToLower(p.Name)]:
		read.Skipped = skippedForClusterAutoscaler
	}
	skipped, warnings := p.Skipped, p.Read.Warnings
	p.KeepRemovalOpen(p.removing, now)
	if !p.Observe(read, readAt, now) {
		return
	}
	p.needsRefresh = true
	p.unread = read.Unread
	r.reads++
	for _, warning := range p.Read.Warnings {
		if !slices.Contains(warnings, warning) {
			r.env.Log.Info("A pool's template may be wrong", "pool", p.Name, "reason", warning)
		}
		if p.record.stored != nil {
			r.env.Events.Warning(p.Reference(), "TemplateAssumed", warning)
		}
	}
	if p.Skipped != "" && p.Skipped != skipped {
		r.env.Log.Info("Leaving a pool alone", "pool", p.Name, "reason", p.Skipped)
	}
}
