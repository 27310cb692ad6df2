package pvcfixer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

const (
	// sweepEvery can be long because the leader's own writes reach the ledger at once.
	sweepEvery   = time.Minute
	sweepTimeout = time.Minute
	// sweepTick is how often the gauges move, and the least time between sweeps.
	sweepTick = time.Second
	listPage  = 500
)

// keepSweeping finds the VolumeRepairs that this process did not write, and clears up.
func (f *fixer) keepSweeping(ctx context.Context) {
	var next time.Time
	for pause := firstRetry; ctx.Err() == nil; sleep(ctx, sweepTick) {
		f.publishGauges()
		wanted := f.sweepWanted
		if pause > firstRetry {
			// The last sweep failed, and the next one waits its turn.
			wanted = nil
		}
		select {
		case <-wanted:
		default:
			if time.Now().Before(next) {
				continue
			}
		}
		if err := f.sweep(ctx); err != nil && ctx.Err() == nil {
			f.log.Error(err, "Could not look after the VolumeRepairs")
			next, pause = time.Now().Add(pause), min(2*pause, sweepEvery)
		} else {
			next, pause = time.Now().Add(sweepEvery), firstRetry
		}
	}
}

func (f *fixer) publishGauges() {
	oldest, stuck := f.ledger.summary(time.Now())
	oldestOpenRepair.Set(oldest.Seconds())
	for _, reason := range waitReasons {
		stuckRepairs.WithLabelValues(reason).Set(float64(stuck[reason]))
	}
}

func (f *fixer) sweep(running context.Context) error {
	ctx, cancel := context.WithTimeout(running, sweepTimeout)
	defer cancel()
	// A repair is stored before its claim is held. So if the claims are read first, one without a
	// repair in the list truly has none.
	var held []*corev1.PersistentVolumeClaim
	if o := f.outlook.Load(); o != nil && !f.options.DryRun {
		held = heldClaims(o.view)
	}
	records, err := f.listRecords(ctx)
	if err != nil {
		return err
	}
	for _, record := range f.ledger.load(records...) {
		f.running.Go(func() { f.newJob(record).run(running) })
	}
	signal(f.passWanted)

	var failures []error
	for _, claim := range held {
		if !slices.ContainsFunc(records, func(record *api.VolumeRepair) bool { return record.Open() && record.Spec.Claim.UID == claim.UID }) {
			failures = append(failures, f.freeOrphan(ctx, claim))
		}
	}
	for _, record := range records {
		if !record.Open() && time.Since(record.Status.Finished.Time) > f.options.Retention && !f.options.DryRun {
			failures = append(failures, f.expire(ctx, record))
		}
	}
	return errors.Join(failures...)
}

func (f *fixer) listRecords(ctx context.Context) ([]*api.VolumeRepair, error) {
	var records []*api.VolumeRepair
	options := client.ListOptions{Limit: listPage}
	for {
		var page api.VolumeRepairList
		if err := f.client.List(ctx, &page, &options); err != nil {
			return nil, fmt.Errorf("list VolumeRepairs: %w", err)
		}
		for i := range page.Items {
			records = append(records, &page.Items[i])
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return records, nil
		}
	}
}

func heldClaims(view *cluster.View) []*corev1.PersistentVolumeClaim {
	var held []*corev1.PersistentVolumeClaim
	for _, claim := range view.Claims {
		if controllerutil.ContainsFinalizer(claim, pins.Finalizer) {
			held = append(held, claim)
		}
	}
	return held
}

func (f *fixer) freeOrphan(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	err := patch(ctx, f.client, claim, func(claim *corev1.PersistentVolumeClaim) { controllerutil.RemoveFinalizer(claim, pins.Finalizer) })
	switch {
	case err == nil:
		f.log.Info("Removed a finalizer that had no repair behind it", "claim", claim.Namespace+"/"+claim.Name)
	case !outdated(err):
		return fmt.Errorf("remove the finalizer of claim %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	return nil
}

func (f *fixer) expire(ctx context.Context, record *api.VolumeRepair) error {
	if err := f.client.Delete(ctx, record, unchanged(record)); err != nil && !outdated(err) {
		return fmt.Errorf("delete VolumeRepair %s: %w", record.Name, err)
	}
	return nil
}

// unchanged lets a delete through only if the object is still as it was read.
func unchanged(object client.Object) client.Preconditions {
	return client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
}
