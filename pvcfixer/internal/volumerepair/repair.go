// Package volumerepair opens VolumeRepairs and carries them to their end.
//
// Each step is a pure function of the record, the claim, the volume and the decisions. No step is
// remembered, so another process can take over at any point.
package volumerepair

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// action is the part of a repair that is particular to one pins.Action.
type action interface {
	// prepare is the step of a repair that has changed nothing yet.
	prepare(r *repair) step
	// advance is the step of a repair that has begun.
	advance(r *repair) step
}

var actions = map[pins.Action]action{
	pins.RewriteAffinity: rewrite{},
	pins.ReleaseClaim:    release{},
	pins.RecreateClaim:   recreate{},
}

// repair is all that one step is decided from. Deciding changes none of it.
type repair struct {
	record *api.VolumeRepair
	// claim is nil unless it is the very claim that the repair is for. nextClaim is a later one of that name, or nil.
	claim, nextClaim *corev1.PersistentVolumeClaim
	// volume may be the original, its replacement, another of that name, or nil.
	volume *corev1.PersistentVolume
	// decisions is nil while the view is not fresh.
	decisions *recovery.Decisions
	evidence  evidence
	// nodeBack is set if an uncached read has found a node that the view lacks.
	nodeBack bool
	// limit is nil if the budget lets the repair begin.
	limit *waitError

	progress
	now    time.Time
	dryRun bool
}

// progress is what this process has learned about a repair. Losing it costs time, never safety.
type progress struct {
	// immutable is set once the API server has refused to change the affinity in place.
	immutable bool
	// copyRefused is set once it has refused to have a volume made again that its Node owned.
	copyRefused bool
	evicted     bool
	// keptBecause is the last reason that was given for not putting the volume back.
	keptBecause  string
	waitingSince time.Time
}

func (r *repair) next() step {
	action, known := actions[r.action()]
	switch {
	case !known:
		return waiting(waitFor(waitAPI, "This version of Unmoor does not know the action %s.", r.action()))
	case r.record.Begun() && r.record.Status.BegunAs != r.record.UID:
		return writing(r.finish(api.RepairAbandoned, "This VolumeRepair is a copy, as from a backup, so Unmoor does not act on it."))
	case r.record.Begun():
		return action.advance(r)
	}
	return action.prepare(r)
}

func (r *repair) setClaim(claim *corev1.PersistentVolumeClaim) {
	if claim != nil && claim.UID == r.record.Spec.Claim.UID {
		r.claim = claim
	} else {
		r.nextClaim = claim
	}
}

func (r *repair) action() pins.Action   { return pins.Action(r.record.Spec.Action) }
func (r *repair) claimKey() cluster.Key { return r.record.Spec.Claim.Key() }
func (r *repair) claimLives() bool      { return r.claim != nil && r.claim.DeletionTimestamp == nil }

func (r *repair) hasOriginal() bool {
	return r.volume != nil && r.volume.UID == r.record.Spec.Volume.UID
}

// waited is how long the repair has gone without progress.
func (r *repair) waited() time.Duration {
	if r.waitingSince.IsZero() {
		return 0
	}
	return r.now.Sub(r.waitingSince)
}
