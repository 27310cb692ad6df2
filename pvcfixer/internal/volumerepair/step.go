package volumerepair

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

// step is what a repair does next: it makes the writes in order, and then waits if wait is set.
type step struct {
	writes []write
	wait   *waitError
	// needs is the least evidence that the step may be taken on.
	needs evidence
}

// write is one request. It returns a *waitError if the repair cannot go on yet.
type write struct {
	// what completes "Could not ..." in the repair's status. It is empty for a write that cannot fail.
	what string
	do   func(context.Context, effects) error
}

// effects is all that a write may change.
type effects struct {
	client   client.Client
	outcomes *report.Outcomes
	budget   *budget
	progress *progress
}

func waiting(wait *waitError) step { return step{wait: wait} }
func writing(writes ...write) step { return step{writes: writes, needs: liveObjects} }

func (s step) needing(needs evidence) step {
	s.needs = max(s.needs, needs)
	return s
}

func (s step) thenWaiting(wait *waitError) step {
	s.wait = wait
	return s
}

func patching[O client.Object](what string, object O, change func(O)) write {
	return write{what, func(ctx context.Context, e effects) error { return guarded.Patch(ctx, e.client, object, change) }}
}

func (r *repair) patchClaim(what string, change func(*corev1.PersistentVolumeClaim)) write {
	return patching(what, r.claim, change)
}

func (r *repair) patchVolume(what string, change func(*corev1.PersistentVolume)) write {
	return patching(what, r.volume, change)
}

func deleting(what string, object client.Object) write {
	return write{what, func(ctx context.Context, e effects) error { return guarded.Delete(ctx, e.client, object) }}
}

func notifying(notify func(*report.Outcomes)) write {
	return write{do: func(_ context.Context, e effects) error {
		notify(e.outcomes)
		return nil
	}}
}

func remembering(change func(*progress)) write {
	return write{do: func(_ context.Context, e effects) error {
		change(e.progress)
		return nil
	}}
}

// tryingOut creates the object in a dry run, so that nothing is deleted that could not be made again.
func tryingOut(noun string, object client.Object) write {
	return write{"dry-run the new " + noun, func(ctx context.Context, e effects) error {
		// The name is checked last, so "already exists" means that all else was accepted.
		switch err := e.client.Create(ctx, object, client.DryRunAll); {
		case err == nil || apierrors.IsAlreadyExists(err) || guarded.FitsQuotaAlone(err):
			return nil
		case apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err):
			return waitFor(waitRefused, "The API server would refuse the new %s, so the old one stays: %v", noun, err)
		default:
			return err
		}
	}}
}

// save changes the record, which also ends any wait that it shows.
func (r *repair) save(what string, change func(*api.VolumeRepair)) write {
	return write{what, func(ctx context.Context, e effects) error {
		record := r.record.DeepCopy()
		clearWait(record)
		change(record)
		setConditions(record, r.now)
		if err := e.client.Update(ctx, record); err != nil {
			return err
		}
		*r.record = *record
		return nil
	}}
}

func (r *repair) commit() write {
	return r.save("record that the delete is next", func(record *api.VolumeRepair) { record.Status.Committed = true })
}

func (r *repair) finish(state api.RepairState, message string) write {
	return r.save("finish the VolumeRepair", func(record *api.VolumeRepair) {
		record.Status.State, record.Status.Message, record.Status.Finished = state, message, metav1.NewTime(r.now)
		controllerutil.RemoveFinalizer(record, pins.Finalizer)
	})
}
