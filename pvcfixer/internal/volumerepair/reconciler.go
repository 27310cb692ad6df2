package volumerepair

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/absence"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

// maxChanges is several times the steps that a repair needs. Beyond it, another writer is undoing them.
const maxChanges = 50

// Config is what a Reconciler and an Opener work with.
type Config struct {
	// Client is uncached.
	Client client.Client
	Clock  clock.Clock
	// Decisions returns nil while the view is not fresh. Replan asks for new ones.
	Decisions func() *recovery.Decisions
	Replan    func()
	Absence   *absence.Shared
	Outcomes  *report.Outcomes

	DryRun             bool
	Timeout, Retention time.Duration
}

// Reconciler carries VolumeRepairs to their end, and deletes them after the retention.
type Reconciler struct {
	config  Config
	reader  reader
	budget  *budget
	tracker *tracker
}

// NewReconciler returns a reconciler that knows of no repair yet.
func NewReconciler(config Config) *Reconciler {
	return &Reconciler{config: config, reader: reader{config.Client, config.Absence}, budget: newBudget(), tracker: newTracker()}
}

// Postpone keeps a claim whose repair cannot begin from holding a place under the limits.
func (rc *Reconciler) Postpone(claim cluster.Key) {
	rc.budget.postpone(claim)
	rc.config.Replan()
}

// Reconcile takes steps until the repair is finished or has to wait.
func (rc *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var cached *api.VolumeRepair
	if d := rc.config.Decisions(); d != nil {
		cached = d.View.Repairs[request.Name]
	} else if !rc.tracker.knows(request.Name) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	tracked := rc.tracker.checkOut(request.Name, cached)
	if tracked == nil {
		return rc.expire(ctx, cached)
	}
	defer rc.tracker.checkIn(request.Name, tracked)

	if left := tracked.notBefore.Sub(rc.config.Clock.Now()); left > 0 {
		return tracked.requeue(left), nil
	}
	for rc.tracker.mayStep(tracked) {
		r, err := rc.takeStep(ctx, tracked)
		switch {
		case tracked.over:
			return reconcile.Result{}, nil
		case err == nil && tracked.changes < maxChanges:
			tracked.changes++
			tracked.waitingSince, tracked.lastFailure = time.Time{}, ""
			continue
		}
		delay := rc.wait(ctx, tracked, r, cmp.Or[error](err, errUndone))
		// A repair's own write would wake it again at once.
		if tracked.wrote {
			tracked.notBefore = rc.config.Clock.Now().Add(delay)
		}
		return tracked.requeue(delay), nil
	}
	return reconcile.Result{}, nil
}

// takeStep decides on the cheapest evidence, and again on better evidence for as long as the step needs
// more. It returns the repair as it was last decided on, and no error if that made progress.
func (rc *Reconciler) takeStep(ctx context.Context, tracked *trackedRepair) (*repair, error) {
	tracked.wrote = false
	r := rc.fromView(tracked)
	next := step{needs: liveObjects}
	// Only a read of the record tells whether a reserved place was used.
	if tracked.viewSuffices(r.decisions) && !rc.budget.hasReserved(r.record.UID) {
		next = r.next()
	}
	for next.needs > r.evidence {
		better, err := rc.raise(ctx, tracked, r, next.needs)
		if err != nil || tracked.over {
			return r, err
		}
		r = better
		next = r.next()
	}
	for _, write := range next.writes {
		if err := write.do(ctx, effects{rc.config.Client, rc.config.Outcomes, rc.budget, &tracked.progress}); err != nil {
			return r, fmt.Errorf("%s: %w", write.what, err)
		}
		if write.what != "" {
			rc.config.Outcomes.Stepped(r.claimKey(), write.what)
		}
	}
	tracked.wrote = len(next.writes) > 0
	if tracked.over = !r.record.Open(); tracked.over {
		rc.announce(ctx, r.record, tracked.lostAt)
	}
	if next.wait != nil {
		return r, next.wait
	}
	return r, nil
}

func (rc *Reconciler) fromView(tracked *trackedRepair) *repair {
	r := &repair{record: tracked.record, decisions: rc.config.Decisions(), progress: tracked.progress, now: rc.config.Clock.Now(), dryRun: rc.config.DryRun}
	r.limit = rc.budget.answer(r.claimKey())
	if d := r.decisions; d != nil {
		r.setClaim(d.View.Claims[r.claimKey()])
		r.volume = d.View.Volumes[r.record.Spec.Volume.Name]
		if decision, found := d.AboutVolume(r.claimKey()); found && !decision.LostAt.IsZero() && decision.LostAt.Before(tracked.lostAt) {
			tracked.lostAt = decision.LostAt
		}
	}
	return r
}

// raise reads the next level of evidence on the way to the one that is needed.
func (rc *Reconciler) raise(ctx context.Context, tracked *trackedRepair, r *repair, needs evidence) (*repair, error) {
	if r.evidence >= liveObjects {
		return rc.reader.confirm(ctx, *r, needs)
	}
	live, err := rc.reader.readObjects(ctx, *r)
	switch {
	case err != nil:
		return nil, err
	case live.record == nil:
		if tracked.over = true; tracked.inGap() {
			log.FromContext(ctx).Info("A VolumeRepair was removed by force during its replacement; this is the original volume", "volume", tracked.record.Spec.Volume)
		}
		return nil, nil
	}
	tracked.record, tracked.over = live.record, !live.record.Open()
	if !live.record.Begun() && rc.budget.unreserve(live.record.UID) {
		rc.config.Replan()
	}
	return live, nil
}

func (rc *Reconciler) announce(ctx context.Context, record *api.VolumeRepair, lostAt time.Time) {
	action, message, outcomes := pins.Action(record.Spec.Action), record.Status.Message, rc.config.Outcomes
	switch state := record.Status.State; {
	case state == api.RepairSucceeded && record.Spec.LostNode == "":
		outcomes.Succeeded(claimStub(record), action, pins.ReasonRetiredKey, message, time.Time{})
	case state == api.RepairSucceeded:
		outcomes.Succeeded(claimStub(record), action, pins.ReasonNodeGone, message, lostAt)
	case state == api.RepairCancelled:
		log.FromContext(ctx).Info("Repair cancelled", "why", message)
		outcomes.Normal(claimStub(record), eventCancelled, fmt.Sprintf("%s was cancelled. %s", action, message))
	default:
		log.FromContext(ctx).Info("Repair abandoned", "why", message)
		outcomes.Warning(record, eventAbandoned, message)
	}
}

const (
	eventCancelled = "RepairCancelled" // The repair is no longer needed or allowed, and was undone.
	eventAbandoned = "RepairAbandoned" // The repair was left as found.
)

// expire deletes a finished record, which may be nil, after the retention.
func (rc *Reconciler) expire(ctx context.Context, record *api.VolumeRepair) (reconcile.Result, error) {
	if record == nil || record.Open() || record.DecodeError != "" || rc.config.DryRun {
		return reconcile.Result{}, nil
	}
	if left := rc.config.Retention - rc.config.Clock.Since(record.Status.Finished.Time); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	if err := guarded.Delete(ctx, rc.config.Client, record.DeepCopy()); err != nil && !guarded.Outdated(err) {
		return reconcile.Result{}, fmt.Errorf("delete the finished VolumeRepair: %w", err)
	}
	return reconcile.Result{}, nil
}
