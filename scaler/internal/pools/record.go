package pools

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/scaler/internal/poolstate"
	"unmoor.io/unmoor/scaler/internal/step"
)

// record is the state of a pool's ScalingPool object.
type record struct {
	// stored is the object as the API server last had it, or nil.
	stored *api.ScalingPool
	// dirty is set when the pool's state may differ from stored, and forced when a write is wanted even if it does not.
	dirty, forced bool
	// busy is set while the object is being written or read.
	busy    bool
	retryAt time.Time
	// undecodable is set while the object cannot be read whole. It may hold removals that are not known
	// here, so the pool is skipped and the object is never written or deleted.
	undecodable bool

	// waiting calls need the next save to succeed. Those in released have had it.
	waiting  []waitingCall
	released []step.Task
}

type waitingCall struct {
	call      step.Task
	notStored func(error, time.Time)
}

var errUndecodable = errors.New(skippedAsUndecodable)

// afterSave runs the call once the pool's present state has been stored. The write is conditional, so of
// two scalers that both think that they lead, only one gets to make its call.
func (r *record) afterSave(call step.Task, notStored func(error, time.Time)) {
	r.dirty, r.forced = true, true
	r.waiting = append(r.waiting, waitingCall{call, notStored})
}

func (r *record) cancelWaiting(err error, now time.Time) {
	for _, waiting := range r.waiting {
		waiting.notStored(err, now)
	}
	r.waiting = nil
}

// Save stores the pools that have changed, and starts the calls that waited for that. It needs no view.
func (r *Registry) Save(now time.Time) (result step.Result) {
	for _, p := range r.pools {
		result.Tasks, p.record.released = append(result.Tasks, p.record.released...), nil
		switch record := &p.record; {
		case record.undecodable:
			record.cancelWaiting(errUndecodable, now)
		case !record.dirty || record.busy:
		case now.Before(record.retryAt):
			result.WakeAt(record.retryAt)
		case !record.forced && record.stored != nil && p.Equal(record.stored.Status):
			record.dirty = false
		default:
			result.Start(r.save(p, now))
		}
	}
	return result
}

// MarkStopped has the next Save note in each ScalingPool that no scaler keeps it current any more.
func (r *Registry) MarkStopped(now time.Time) {
	for _, p := range r.pools {
		if p.StoppedAt == nil && p.record.stored != nil {
			p.StoppedAt, p.record.dirty = new(metav1.NewTime(now)), true
		}
	}
}

func (r *Registry) save(p *Pool, now time.Time) step.Task {
	p.StartedAt = cmp.Or(p.StartedAt, new(metav1.NewTime(now)))
	record, object := &p.record, p.Object().DeepCopy()
	if record.stored != nil {
		object.ObjectMeta = *record.stored.ObjectMeta.DeepCopy()
	}
	covered := record.waiting
	record.busy, record.dirty, record.forced, record.waiting = true, false, false, nil
	return func(ctx context.Context, clients *step.Clients) func(time.Time) {
		err := clients.API.SavePool(ctx, object)
		if err == nil {
			return func(time.Time) {
				record.busy, record.stored = false, object
				for _, waiting := range covered {
					record.released = append(record.released, waiting.call)
				}
			}
		}
		var current *api.ScalingPool
		readErr := err
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			current, readErr = clients.API.Pool(ctx, object.Name)
		}
		return func(now time.Time) {
			r.env.Log.Info("Could not store a ScalingPool; trying again", "pool", p.Name, "cause", err.Error())
			// Another scaler may have got there first, so later calls were decided on outdated state too.
			record.waiting = append(covered, record.waiting...)
			record.cancelWaiting(err, now)
			record.busy, record.dirty, record.retryAt = false, true, now.Add(step.RetryDelay)
			r.adopt(p, current, readErr, now)
		}
	}
}

// adopt goes on from a read of a ScalingPool that someone else has written or deleted.
func (r *Registry) adopt(p *Pool, current *api.ScalingPool, err error, now time.Time) {
	switch record := &p.record; {
	case apierrors.IsNotFound(err):
		record.stored, record.undecodable = nil, false
	case err != nil:
		return
	case current.DecodeError != "":
		record.undecodable, p.Skipped = true, skippedAsUndecodable
	case record.undecodable && record.stored == nil:
		// This process has never read the object, which knows more of the pool's past than it does.
		p.State = poolstate.Resume(current, r.env.Settings.Timing(), now)
		record.stored, record.undecodable, p.reportedBackoff = current, false, p.Backoff
	default:
		record.stored, record.undecodable = current, false
		p.Merge(&current.Status, now)
	}
	p.markChanged()
}

// checkRecord compares the pool's ScalingPool with the view's, which may lag, and asks the API server
// where the view suggests that someone else has changed it.
func (r *Registry) checkRecord(p *Pool, view *cluster.View) (result step.Result) {
	record, name := &p.record, poolstate.ObjectName(p.Name)
	switch seen := view.Pools[name]; {
	case record.busy:
	case record.undecodable || seen != nil && seen.DecodeError != "":
		record.busy = true
		result.Start(func(ctx context.Context, clients *step.Clients) func(time.Time) {
			current, err := clients.API.Pool(ctx, name)
			return func(now time.Time) {
				record.busy = false
				// Adopting moves the resource version on, which would let these calls past another scaler's.
				record.cancelWaiting(errors.New("the ScalingPool was read again"), now)
				r.adopt(p, current, err, now)
			}
		})
	case record.stored != nil && (seen == nil || seen.Status.StoppedAt != nil):
		record.dirty, record.forced = true, true
	}
	return result
}
