package volumerepair

import (
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

const (
	// drainFor is how long a shutdown waits for repairs that are at or past their delete. It is
	// inside the manager's shutdown timeout.
	drainFor  = 20 * time.Second
	drainPoll = 20 * time.Millisecond
)

// trackedRepair is what the reconciler keeps of an open repair between two calls. Only the call
// that has checked it out may touch it.
type trackedRepair struct {
	progress
	// record is the newest copy that this process has seen. One from the view is trimmed.
	record      *api.VolumeRepair
	lostAt      time.Time
	changes     int
	lastFailure string
	// wrote is set if the last step made all its writes. If it then waited, the next comes no sooner than notBefore.
	wrote     bool
	notBefore time.Time
	// over is set once the record is finished or gone.
	over bool
}

// requeue puts a repair that has begun ahead of those that have not.
func (t *trackedRepair) requeue(after time.Duration) reconcile.Result {
	result := reconcile.Result{RequeueAfter: after}
	if t.record.Begun() {
		result.Priority = new(1)
	}
	return result
}

// inGap reports whether an object that only the record can bring back is missing, or about to be.
func (t *trackedRepair) inGap() bool {
	return t.record.Status.Committed && pins.Action(t.record.Spec.Action) != pins.ReleaseClaim && t.record.Status.Reason != recovery.WaitReplica
}

// viewSuffices reports whether a wait can be decided on trimmed objects. It cannot between the
// beginning and a claim's delete, nor in a replacement, where steps compare whole volumes.
func (t *trackedRepair) viewSuffices(d *recovery.Decisions) bool {
	if d == nil {
		return !t.record.Begun()
	}
	cached := d.View.Repairs[t.record.Name]
	return cached != nil && cached.ResourceVersion == t.record.ResourceVersion &&
		(!cached.Begun() || cached.Status.Committed && pins.Action(cached.Spec.Action).GivesUpData())
}

// tracker holds the open repairs, and knows which of them a shutdown has to wait for.
type tracker struct {
	mutex   sync.Mutex
	repairs map[string]*trackedRepair
	// busy has the repairs that are checked out, or in their gap and not stuck.
	busy     map[string]bool
	draining bool
}

func newTracker() *tracker {
	return &tracker{repairs: map[string]*trackedRepair{}, busy: map[string]bool{}}
}

func (t *tracker) knows(name string) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.repairs[name] != nil
}

// checkOut returns nil if there is no open repair of that name. The view's record may be nil.
func (t *tracker) checkOut(name string, cached *api.VolumeRepair) *trackedRepair {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	tracked := t.repairs[name]
	switch {
	case cached != nil && (!cached.Open() || cached.DecodeError != ""):
		delete(t.repairs, name)
		delete(t.busy, name)
		return nil
	case cached != nil && (tracked == nil || tracked.record.UID != cached.UID):
		tracked = &trackedRepair{record: cached, lostAt: cached.CreationTimestamp.Time, progress: progress{waitingSince: cached.Status.WaitingSince.Time}}
		t.repairs[name] = tracked
	case tracked == nil:
		return nil
	}
	t.busy[name] = true
	return tracked
}

func (t *tracker) checkIn(name string, tracked *trackedRepair) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if tracked.over {
		delete(t.repairs, name)
	}
	if tracked.over || !drains(tracked) {
		delete(t.busy, name)
	}
}

func drains(tracked *trackedRepair) bool {
	return tracked.inGap() && tracked.record.Status.State != api.RepairStuck
}

// mayStep is false during a shutdown, except for a repair that it waits for.
func (t *tracker) mayStep(tracked *trackedRepair) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return !t.draining || drains(tracked)
}

// drain stops other repairs from stepping, and reports whether all are at rest.
func (t *tracker) drain() (done bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.draining = true
	return len(t.busy) == 0
}

// Draining runs the reconciler's controller, and lets it outlive a shutdown until the writes in hand
// are done and no volume's or claim's object is missing.
func (rc *Reconciler) Draining(controller manager.Runnable) manager.Runnable {
	return manager.RunnableFunc(func(ctx context.Context) error {
		draining, stop := context.WithCancel(context.WithoutCancel(ctx))
		defer stop()
		defer context.AfterFunc(ctx, func() {
			defer stop()
			for began := rc.config.Clock.Now(); !rc.tracker.drain() && rc.config.Clock.Since(began) < drainFor; {
				rc.config.Clock.Sleep(drainPoll)
			}
		})()
		return controller.Start(draining)
	})
}
