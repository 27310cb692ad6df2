package volumerepair

import (
	"fmt"
	"time"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// What a repair can wait for, beside what a decision can. Each is a status reason, an Event reason and a metric label.
const (
	waitRefused    = "ReplacementRefused" // A policy or PodDisruptionBudget refuses a step.
	waitNameTaken  = "NameTaken"          // Another volume took the name.
	waitNoNewClaim = "NoNewClaim"         // The pod's owner has made no new claim.
	waitUndone     = "ChangesUndone"      // Something reverts Unmoor's writes.
	waitAPI        = "RequestFailed"      // The API server refused a request.
)

var waitReasons = []string{
	recovery.WaitGrace, recovery.WaitSilence, recovery.WaitViewStale, pins.HoldPaused, recovery.WaitLimit, recovery.WaitAttached, recovery.WaitInUse,
	recovery.WaitUnknownFinalizer, recovery.WaitFinalizer, recovery.WaitNotBound, recovery.WaitNoPod, recovery.WaitReplica, waitRefused, waitNameTaken, waitNoNewClaim, waitUndone, waitAPI,
}

// waitError says that a repair cannot take its next step yet.
type waitError struct {
	reason, message string
}

func (w *waitError) Error() string { return w.message }

func waitFor(reason, format string, arguments ...any) *waitError {
	return &waitError{reason: reason, message: fmt.Sprintf(format, arguments...)}
}

var (
	errViewStale = waitFor(recovery.WaitViewStale, "Unmoor cannot read the cluster's current state. Its log says why.")
	errUndone    = waitFor(waitUndone, "Another controller or an admission webhook keeps undoing Unmoor's changes to the claim or the volume.")
)

// waitOn returns nil for a zero Wait.
func waitOn(wait recovery.Wait) *waitError {
	if wait.Reason == "" {
		return nil
	}
	return &waitError{reason: wait.Reason, message: wait.Message}
}

// deadline is how long the wait may last before the repair counts as stuck.
func (w *waitError) deadline(begun bool, timeout, grace time.Duration) time.Duration {
	switch {
	case w.reason == recovery.WaitUnknownFinalizer || w.reason == waitRefused || w.reason == waitNameTaken:
		// Only a person ends these.
		return 0
	case w.reason == recovery.WaitGrace:
		return timeout + grace
	case begun && !recovery.TakesLong(w.reason):
		return min(timeout, recovery.StuckAfter)
	}
	return timeout
}
