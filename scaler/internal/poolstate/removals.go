package poolstate

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/backoff"
)

// Why a machine is removed.
const (
	Unneeded     = "Unneeded"
	Unready      = "Unready"
	Unregistered = "Unregistered"
	Failed       = "Failed"
)

// removalMemory keeps a removal on record well past the read lag, in case its machine is listed again.
const removalMemory = time.Hour

// Removable reports whether the machine may be terminated now: no earlier call can have taken effect,
// and the backoff after a failed one is over.
func (s *State) Removable(id string, now time.Time) bool {
	if !s.listed(id) || s.RemovalIssued(id) {
		return false
	}
	last := s.Removal(id)
	return last == nil || now.Sub(last.Time.Time) >= backoff.Exponential(s.timing.ReadLag, int(last.Attempts)-1, s.timing.MaxBackoff)
}

// listed reports whether the last read shows the machine, and not as terminating.
func (s *State) listed(id string) bool {
	machine, found := s.machines[id]
	return found && machine.State != api.InstanceTerminating
}

// AboveMinimum is how many machines the pool can lose and stay at its minimum.
func (s *State) AboveMinimum() int32 {
	spare := s.Read.Desired - s.Min
	for _, removal := range s.Removals {
		if removal.Outcome != api.RemovalNoEffect && (s.listed(removal.ID) || !s.settled(removal.Time) && s.Unfilled > 0) {
			spare--
		}
	}
	return spare
}

// StuckRemovals lists the machines that are still listed long after the cloud accepted their termination.
func (s *State) StuckRemovals() (ids []string) {
	for _, removal := range s.Removals {
		if removal.Outcome == api.RemovalAccepted && s.listed(removal.ID) && s.ReadAt.Sub(removal.Time.Time) > s.timing.ProvisionTime {
			ids = append(ids, removal.ID)
		}
	}
	return ids
}

// shrinking reports whether a removal is too recent for reads to be sure to show it.
func (s *State) shrinking() bool {
	return slices.ContainsFunc(s.Removals, func(removal api.Removal) bool {
		return removal.Outcome != api.RemovalNoEffect && !s.settled(removal.Time)
	})
}

// stillListed counts the machines that were removed before the last growth, and that a lagging read shows all the same.
func (s *State) stillListed() (count int32) {
	for _, removal := range s.Removals {
		if s.Resize != nil && removal.Outcome == api.RemovalAccepted && removal.Time.Before(&s.Resize.Time) && s.listed(removal.ID) && !s.settled(removal.Time) {
			count++
		}
	}
	return count
}

// RecordIntent notes a removal before the cloud is called. Its outcome starts as unknown.
func (s *State) RecordIntent(id, reason string, now time.Time) {
	if s.Removal(id) == nil {
		s.Removals = append(s.Removals, api.Removal{ID: id})
	}
	removal := s.Removal(id)
	*removal = api.Removal{
		ID: id, ProviderID: s.machines[id].ProviderID, Reason: reason,
		Outcome: api.RemovalUnknown, Attempts: removal.Attempts + 1, Time: metav1.NewTime(now),
	}
}

// RecordOutcome notes the result of the call. No later call undoes an accepted removal.
func (s *State) RecordOutcome(id string, outcome api.RemovalOutcome, message string, now time.Time) {
	if removal := s.Removal(id); removal != nil && removal.Outcome != api.RemovalAccepted {
		removal.Outcome, removal.Message, removal.Time = outcome, message, metav1.NewTime(now)
	}
}

// KeepRemovalOpen restarts the read lag of a removal whose call has not returned, so that
// no read is taken to show that it had no effect.
func (s *State) KeepRemovalOpen(id string, now time.Time) {
	if removal := s.Removal(id); removal != nil && removal.Outcome == api.RemovalUnknown && !removal.Time.Add(s.timing.ReadLag).After(now) {
		removal.Time = metav1.NewTime(now)
	}
}

// settleRemovals resolves each unknown outcome from a read that began after the read lag, and takes
// back an accepted removal that the cloud says has failed.
func (s *State) settleRemovals(now time.Time) {
	s.Removals = slices.DeleteFunc(s.Removals, func(removal api.Removal) bool {
		_, listed := s.machines[removal.ID]
		return !listed && now.Sub(removal.Time.Time) > removalMemory+s.timing.ReadLag
	})
	for i := range s.Removals {
		removal := &s.Removals[i]
		if failure := s.machines[removal.ID].RemovalError; failure != "" && s.listed(removal.ID) && s.settled(removal.Time) {
			removal.Outcome, removal.Message = api.RemovalNoEffect, failure
		}
		if removal.Outcome != api.RemovalUnknown || !s.settled(removal.Time) {
			continue
		}
		if s.listed(removal.ID) {
			removal.Outcome, removal.Message = api.RemovalNoEffect, "the machine is still there after reads have settled"
		} else {
			removal.Outcome, removal.Message = api.RemovalAccepted, ""
		}
	}
}
