package ledger

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
)

// Why a machine is removed.
const (
	Unneeded     = "Unneeded"
	Unregistered = "Unregistered"
	Failed       = "Failed"
)

// removalMemory keeps a removal on record well past the read lag, in case its machine is listed again.
const removalMemory = time.Hour

// Removal returns the record of the last attempt to remove a machine, or nil.
func (l *Ledger) Removal(id string) *api.Removal {
	if i := slices.IndexFunc(l.Removals, func(removal api.Removal) bool { return removal.ID == id }); i >= 0 {
		return &l.Removals[i]
	}
	return nil
}

// Doomed reports whether a call to terminate the machine has, or may have, taken effect.
func (l *Ledger) Doomed(id string) bool {
	removal := l.Removal(id)
	return removal != nil && removal.Outcome != api.RemovalNoEffect
}

// Removable reports whether a call to terminate the machine would be its first to take effect,
// and is due.
func (l *Ledger) Removable(id string, now time.Time) bool {
	if !l.listed(id) || l.Doomed(id) {
		return false
	}
	last := l.Removal(id)
	return last == nil || now.Sub(last.Time.Time) >= Doubled(l.timing.ReadLag, int(last.Attempts)-1, l.timing.MaxBackoff)
}

// listed reports whether the last read shows the machine holding a place in the pool.
func (l *Ledger) listed(id string) bool {
	machine, found := l.machines[id]
	return found && machine.State != api.InstanceTerminating
}

// Spare is how many machines the pool can lose and stay at its minimum.
func (l *Ledger) Spare() int32 {
	spare := l.Read.Desired - l.Min
	for _, removal := range l.Removals {
		if removal.Outcome != api.RemovalNoEffect && (l.listed(removal.ID) || !l.settled(removal.Time) && l.Unfilled > 0) {
			spare--
		}
	}
	return spare
}

// Survivors lists the machines that still hold their place long after the cloud accepted their termination.
func (l *Ledger) Survivors() (ids []string) {
	for _, removal := range l.Removals {
		if removal.Outcome == api.RemovalAccepted && l.listed(removal.ID) && l.ReadAt.Sub(removal.Time.Time) > l.timing.ProvisionTime {
			ids = append(ids, removal.ID)
		}
	}
	return ids
}

func (l *Ledger) shrinking() bool {
	return slices.ContainsFunc(l.Removals, func(removal api.Removal) bool {
		return removal.Outcome != api.RemovalNoEffect && !l.settled(removal.Time)
	})
}

// Intend books a removal before its call.
func (l *Ledger) Intend(id, reason string, now time.Time) {
	if l.Removal(id) == nil {
		l.Removals = append(l.Removals, api.Removal{ID: id})
	}
	removal := l.Removal(id)
	*removal = api.Removal{
		ID: id, ProviderID: l.machines[id].ProviderID, Reason: reason,
		Outcome: api.RemovalUnknown, Attempts: removal.Attempts + 1, Time: metav1.NewTime(now),
	}
}

// Conclude books what came of the intended call.
func (l *Ledger) Conclude(id string, outcome api.RemovalOutcome, message string, now time.Time) {
	if removal := l.Removal(id); removal != nil && removal.Outcome != api.RemovalAccepted {
		removal.Outcome, removal.Message, removal.Time = outcome, message, metav1.NewTime(now)
	}
}

// Hold keeps a removal from settling while its call is still to come or under way.
func (l *Ledger) Hold(id string, now time.Time) {
	if removal := l.Removal(id); removal != nil && removal.Outcome == api.RemovalUnknown && !removal.Time.Add(l.timing.ReadLag).After(now) {
		removal.Time = metav1.NewTime(now)
	}
}

func (l *Ledger) settleRemovals(now time.Time) {
	l.Removals = slices.DeleteFunc(l.Removals, func(removal api.Removal) bool {
		_, listed := l.machines[removal.ID]
		return !listed && now.Sub(removal.Time.Time) > removalMemory+l.timing.ReadLag
	})
	for i := range l.Removals {
		removal := &l.Removals[i]
		if removal.Outcome != api.RemovalUnknown || !l.settled(removal.Time) {
			continue
		}
		if l.listed(removal.ID) {
			removal.Outcome, removal.Message = api.RemovalNoEffect, "the machine is still there after reads have settled"
		} else {
			removal.Outcome, removal.Message = api.RemovalAccepted, ""
		}
	}
}
