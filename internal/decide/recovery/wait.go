package recovery

import (
	"fmt"
	"time"

	"unmoor.io/unmoor/internal/decide/pins"
)

// What an action can wait for, beside pins.HoldPaused.
const (
	WaitGrace     = "GraceNotOver"  // --node-gone-grace, --release-grace or unmoor.io/failover-after has not passed.
	WaitSilence   = "AwaitsSilence" // The kubelet has not had its 40 s to answer, or too few others are heard.
	WaitViewStale = "ViewNotFresh"  // Unmoor's watches are out of date.
	WaitLimit     = "LimitReached"  // --max-concurrent-repairs or --max-repairs-per-hour is reached.
	WaitDryRun    = "DryRun"        // Unmoor runs with --dry-run.
	WaitConsent   = "NotAgreed"     // unmoor fix found a change that you were not shown.

	WaitAttached         = "VolumeAttached"   // The volume is still attached.
	WaitInUse            = "VolumeInUse"      // A pod on a node still uses the claim.
	WaitUnknownFinalizer = "UnknownFinalizer" // A finalizer that Unmoor does not know. Nothing is changed yet.
	WaitFinalizer        = "FinalizerHeld"    // A finalizer keeps the old object.
	WaitNotBound         = "NotBound"         // Kubernetes has not bound the new volume.
	WaitNoPod            = "NoPodWaiting"     // The pod is absent, or still on the lost node.
	WaitReplica          = "ReplicaNotReady"  // The replica before it is not Ready yet.
)

// Wait says why an action is not taken yet.
type Wait struct {
	Reason, Message string
	// Command ends the wait, if a person can.
	Command string
	// Until is zero unless time alone ends it.
	Until time.Time
}

func waitFor(reason, format string, arguments ...any) Wait {
	return Wait{Reason: reason, Message: fmt.Sprintf(format, arguments...)}
}

// TakesLong reports whether a repair that is under way may rightly wait minutes for this.
func TakesLong(reason string) bool {
	return reason == WaitReplica || reason == WaitGrace || reason == WaitSilence || reason == WaitNoPod || reason == pins.HoldPaused
}
