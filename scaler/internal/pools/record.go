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
	record, request := &p.record, saveRequest{p.Object().DeepCopy()}
	if record.stored != nil {
		request.object.ObjectMeta = *record.stored.ObjectMeta.DeepCopy()
	}
	covered := record.waiting
	record.busy, record.dirty, record.forced, record.waiting = true, false, false, nil
	return step.NewTask(request.send, func(outcome saveOutcome, now time.Time) {
		record.busy = false
		if outcome.err == nil {
			record.stored = request.object
			for _, waiting := range covered {
				record.released = append(record.released, waiting.call)
			}
			return
		}
		r.env.Log.Info("Could not store a ScalingPool; trying again", "pool", p.Name, "cause", outcome.err.Error())
		// Another scaler may have got there first, so later calls were decided on outdated state too.
		record.waiting = append(covered, record.waiting...)
		record.cancelWaiting(outcome.err, now)
		record.dirty, record.retryAt = true, now.Add(step.RetryDelay)
		r.adopt(p, outcome.current, now)
	})
}

type saveRequest struct{ object *api.ScalingPool }

type saveOutcome struct {
	err error
	// current is what was in the way of a write that failed.
	current lookup
}

func (r saveRequest) send(ctx context.Context, clients *step.Clients) saveOutcome {
	err := clients.API.SavePool(ctx, r.object)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return saveOutcome{err, recordName(r.object.Name).lookUp(ctx, clients)}
	}
	return saveOutcome{err, lookup{absent: apierrors.IsNotFound(err)}}
}

type recordName string

// lookup is a ScalingPool as the API server has it. The zero value is a read that failed.
type lookup struct {
	object *api.ScalingPool
	absent bool
}

func (name recordName) lookUp(ctx context.Context, clients *step.Clients) lookup {
	object, err := clients.API.Pool(ctx, string(name))
	if err != nil {
		return lookup{absent: apierrors.IsNotFound(err)}
	}
	return lookup{object: object}
}

func (name recordName) delete(ctx context.Context, clients *step.Clients) error {
	return clients.API.DeletePool(ctx, string(name))
}

// adopt goes on from a ScalingPool that someone else has written or deleted.
func (r *Registry) adopt(p *Pool, current lookup, now time.Time) {
	switch record := &p.record; {
	case current.absent:
		record.stored, record.undecodable = nil, false
	case current.object == nil:
		return
	case current.object.DecodeError != "":
		record.undecodable, p.Skipped = true, skippedAsUndecodable
	case record.undecodable && record.stored == nil:
		// This process has never read the object, which knows more of the pool's past than it does.
		p.State = poolstate.Resume(current.object, r.env.Settings.Timing(), now)
		record.stored, record.undecodable, p.reportedBackoff = current.object, false, p.Backoff
	default:
		record.stored, record.undecodable = current.object, false
		p.Merge(&current.object.Status, now)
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
		result.Start(step.NewTask(recordName(name).lookUp, func(current lookup, now time.Time) {
			record.busy = false
			// Adopting moves the resource version on, which would let these calls past another scaler's.
			record.cancelWaiting(errors.New("the ScalingPool was read again"), now)
			r.adopt(p, current, now)
		}))
	case record.stored != nil && (seen == nil || seen.Status.StoppedAt != nil):
		record.dirty, record.forced = true, true
	}
	return result
}
