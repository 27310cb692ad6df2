package volumerepair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
)

// Changes in the view wake a repair. It also looks again after a quarter of the time that it has
// waited, within these bounds, for its deadline and for what the view does not show.
const (
	minRequeue = 50 * time.Millisecond
	// maxRequeue applies to a wait that costs no request, and while a volume's object is missing.
	maxRequeue     = 3 * time.Second
	maxLiveRequeue = 30 * time.Second
	// showWaitAfter keeps the waits of a healthy repair out of its status.
	showWaitAfter = 2 * time.Second
)

// wait deals with a step that made no progress, and returns when to look again.
func (rc *Reconciler) wait(ctx context.Context, tracked *trackedRepair, r *repair, cause error) time.Duration {
	tracked.waitingSince = cmp.Or(tracked.waitingSince, rc.config.Clock.Now())
	waited := rc.config.Clock.Since(tracked.waitingSince)
	wait, expected := errors.AsType[*waitError](cause)
	if !expected {
		wait = waitFor(waitAPI, "Could not %v.", cause)
		// A failed request is one more thing to wait for, and counts once.
		if !guarded.Outdated(cause) && cause.Error() != tracked.lastFailure {
			tracked.lastFailure = cause.Error()
			rc.config.Outcomes.StepFailed(r.claimKey(), r.action(), cause)
		}
	}
	if !tracked.record.Begun() && !guarded.Outdated(cause) && (wait.reason == waitAPI || wait.reason == waitRefused) {
		rc.Postpone(r.claimKey())
	}
	if err := rc.showWait(ctx, tracked, r, wait, waited); err != nil && !guarded.Outdated(err) {
		log.FromContext(ctx).Error(err, "Could not record what a repair waits for", "wait", wait.message)
	}
	if expected && r.evidence == viewOnly || tracked.inGap() {
		return min(max(waited/4, minRequeue), maxRequeue)
	}
	return min(max(waited/4, minRequeue), maxLiveRequeue)
}

// showWait puts a lasting wait into the record, and one past its deadline into Events too.
func (rc *Reconciler) showWait(ctx context.Context, tracked *trackedRepair, r *repair, wait *waitError, waited time.Duration) error {
	var grace time.Duration
	if r.decisions != nil {
		grace = max(r.decisions.NodeGoneGrace, r.decisions.ReleaseGrace)
	}
	known := tracked.record
	stuck := waited >= wait.deadline(known.Begun(), rc.config.Timeout, grace)
	if stuck && wait.reason != recovery.WaitViewStale {
		message := fmt.Sprintf("VolumeRepair %s is stuck. %s", known.Name, wait.message)
		rc.config.Outcomes.Warning(claimStub(known), wait.reason, message)
		rc.config.Outcomes.Warning(known, wait.reason, message)
	}
	// A failed watch, and the moment after it, say nothing about this repair. The two limits share a reason.
	passing := (wait.reason == recovery.WaitViewStale || wait.message == recovery.Queued.Message) && known.Status.Reason != ""
	shown := known.Status.Reason == wait.reason && (wait.reason != recovery.WaitLimit || known.Status.Message == wait.message)
	if passing || !stuck && waited < showWaitAfter || shown && stuck == (known.Status.State == api.RepairStuck) {
		return nil
	}
	// The view's copy is trimmed, so it cannot be written back.
	record, err := rc.reader.readRecord(ctx, known)
	if err != nil || record == nil || record.ResourceVersion != known.ResourceVersion {
		return err
	}
	clearWait(record)
	record.Status.Reason, record.Status.Message, record.Status.WaitingSince = wait.reason, wait.message, metav1.NewTime(tracked.waitingSince)
	if stuck {
		record.Status.State = api.RepairStuck
	}
	setConditions(record, rc.config.Clock.Now())
	if err := rc.config.Client.Update(ctx, record); err != nil {
		return err
	}
	tracked.record = record
	return nil
}
