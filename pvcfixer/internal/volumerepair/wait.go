package volumerepair

import (
	"fmt"
	"time"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// What a repair can wait for. Each is a status reason, an Event reason and a metric label.
const (
	waitGrace            = recovery.WaitGrace
	waitSilence          = recovery.WaitSilence
	waitViewStale        = recovery.WaitViewStale
	waitPaused           = pins.HoldPaused
	waitLimit            = recovery.WaitLimit
	waitAttached         = "VolumeAttached"     // The volume is still attached.
	waitInUse            = "VolumeInUse"        // A pod on a node still uses the claim.
	waitUnknownFinalizer = "UnknownFinalizer"   // A finalizer that Unmoor does not know. Nothing is changed yet.
	waitRefused          = "ReplacementRefused" // A policy or PodDisruptionBudget refuses a step.
	waitFinalizer        = "FinalizerHeld"      // A finalizer keeps the old object.
	waitNameTaken        = "NameTaken"          // Another volume took the name.
	waitNotBound         = "NotBound"           // Kubernetes has not bound the new volume.
	waitNoPod            = "NoPodWaiting"       // The pod is absent, or still on the lost node.
	waitNoNewClaim       = "NoNewClaim"         // The pod's owner has made no new claim.
	waitReplica          = "ReplicaNotReady"    // The replica before it is not Ready yet.
	waitUndone           = "ChangesUndone"      // Something reverts Unmoor's writes.
	waitAPI              = "RequestFailed"      // The API server refused a request.
)

var waitReasons = []string{
	waitGrace, waitSilence, waitViewStale, waitPaused, waitLimit, waitAttached, waitInUse, waitUnknownFinalizer, waitRefused,
	waitFinalizer, waitNameTaken, waitNotBound, waitNoPod, waitNoNewClaim, waitReplica, waitUndone, waitAPI,
}

// stepDeadline applies to a repair that is under way, where each step should take a moment.
// Until then it counts against the limit on concurrent repairs.
const stepDeadline = time.Minute

// waitError says that a repair cannot take its next step yet.
type waitError struct {
	reason, message string
}

func (w *waitError) Error() string { return w.message }

func waitFor(reason, format string, arguments ...any) *waitError {
	return &waitError{reason: reason, message: fmt.Sprintf(format, arguments...)}
}

var (
	errViewStale = waitFor(waitViewStale, "Unmoor cannot read the cluster's current state. Its log says why.")
	errUndone    = waitFor(waitUndone, "Another controller or an admission webhook keeps undoing Unmoor's changes to the claim or the volume.")
)

// takesLong reports whether a repair that is under way may rightly wait minutes for this.
func takesLong(reason string) bool {
	return reason == waitReplica || reason == waitGrace || reason == waitSilence || reason == waitNoPod || reason == waitPaused
}

// deadline is how long the wait may last before the repair counts as stuck.
func (w *waitError) deadline(begun bool, timeout, grace time.Duration) time.Duration {
	switch {
	case w.reason == waitUnknownFinalizer || w.reason == waitRefused || w.reason == waitNameTaken:
		// Only a person ends these.
		return 0
	case w.reason == waitGrace:
		return timeout + grace
	case begun && !takesLong(w.reason):
		return min(timeout, stepDeadline)
	}
	return timeout
}
