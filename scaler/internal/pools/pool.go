package pools

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/poolstate"
	"unmoor.io/unmoor/scaler/internal/step"
)

// Pool is one pool's state, with the calls that are under way for it. At most one growth and one
// removal are, and each starts only once the ScalingPool records it.
type Pool struct {
	*poolstate.State
	// ThrottledUntil is when the cloud takes the next removal.
	ThrottledUntil time.Time

	record   record
	followUp followUp
	// needsRefresh is set from a change of the state until its machines have been matched with the Nodes.
	needsRefresh bool
	missingSince time.Time
	// unread is set if the last read of the pool failed.
	unread bool
	// reportedBackoff is the backoff that has had its Event.
	reportedBackoff *api.Backoff

	// undoGrowth is set while a growth is under way.
	undoGrowth func()
	// removing is the ID of the machine whose removal is under way.
	removing string
}

// Reference is the object for Events about the pool.
func (p *Pool) Reference() *corev1.ObjectReference {
	reference := &corev1.ObjectReference{APIVersion: api.GroupVersion.String(), Kind: "ScalingPool", Name: poolstate.ObjectName(p.Name)}
	if p.record.stored != nil {
		reference.UID = p.record.stored.UID
	}
	return reference
}

// Growing reports whether a growth is under way.
func (p *Pool) Growing() bool { return p.undoGrowth != nil }

// Removing reports whether a removal is under way.
func (p *Pool) Removing() bool { return p.removing != "" }

func (p *Pool) markChanged() { p.needsRefresh, p.record.dirty = true, true }

// BeginGrowth stores the orders in the ScalingPool and then runs the call, which must end with
// EndGrowth. If they cannot be stored, it reverts them and runs notStored instead.
func (p *Pool) BeginGrowth(orders []api.Order, add int32, now time.Time, call step.Task, notStored func(now time.Time)) {
	p.undoGrowth = p.Order(orders, add, now)
	p.record.afterSave(call, func(_ error, now time.Time) {
		p.EndGrowth()
		notStored(now)
	})
}

// EndGrowth reverts the orders of BeginGrowth. Pass those that the cloud may have accepted to Expect.
func (p *Pool) EndGrowth() {
	p.undoGrowth()
	p.undoGrowth = nil
	p.markChanged()
}

// Expect records orders that the cloud is working on, and has the pool read soon to see what came of them.
func (p *Pool) Expect(orders []api.Order, add int32, now time.Time) {
	p.Order(orders, add, now)
	p.followUp.interval, p.followUp.last = firstFollowUp, now
	p.markChanged()
}

// BeginRemoval stores the intent in the ScalingPool and then runs the call, which must end with
// EndRemoval. If it cannot be stored, notStored is run instead.
func (p *Pool) BeginRemoval(id, reason string, now time.Time, call step.Task, notStored func(error, time.Time)) {
	p.removing = id
	p.RecordIntent(id, reason, now)
	p.record.afterSave(call, func(err error, now time.Time) {
		// The intent stays open, since another scaler may have stored one for the same machine.
		p.removing = ""
		notStored(err, now)
	})
}

// EndRemoval records the outcome of the removal that is under way.
func (p *Pool) EndRemoval(outcome api.RemovalOutcome, message string, now time.Time) {
	p.RecordOutcome(p.removing, outcome, message, now)
	p.removing = ""
	p.markChanged()
}

// changing reports whether a call's effect has yet to show in reads of the cloud.
func (p *Pool) changing() bool {
	return len(p.Orders) > 0 || p.Resize != nil ||
		slices.ContainsFunc(p.Removals, func(removal api.Removal) bool { return removal.Outcome == api.RemovalUnknown })
}
