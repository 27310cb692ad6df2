package claims

import (
	"context"
	"fmt"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
)

// FinalizerCleaner removes Unmoor's finalizer from a claim that has no open VolumeRepair, as after a restore.
type FinalizerCleaner struct {
	Client    client.Client
	Decisions func() *recovery.Decisions
}

// Work yields those claims, with their resourceVersions.
func (f *FinalizerCleaner) Work(d *recovery.Decisions) iter.Seq2[cluster.Key, string] {
	return func(yield func(cluster.Key, string) bool) {
		for key, claim := range d.View.Claims {
			if orphaned(d, claim) && !yield(key, claim.ResourceVersion) {
				return
			}
		}
	}
}

func orphaned(d *recovery.Decisions, claim *corev1.PersistentVolumeClaim) bool {
	return controllerutil.ContainsFinalizer(claim, pins.Finalizer) && d.RepairsKnown() && !d.Paused &&
		d.OpenRepair(claim.UID) == nil && d.Selects(client.ObjectKeyFromObject(claim))
}

// Reconcile frees one claim.
func (f *FinalizerCleaner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	d := f.Decisions()
	if d == nil {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	claim := d.View.Claims[request.NamespacedName]
	if claim == nil || !orphaned(d, claim) {
		return reconcile.Result{}, nil
	}
	// A repair is stored before its claim gets the finalizer, so a list made after the claim was read has it.
	open := false
	err := paging.Each(ctx, f.Client, &api.VolumeRepairList{}, func(record *api.VolumeRepair) {
		open = open || record.Open() && record.Spec.Claim.UID == claim.UID
	})
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("list VolumeRepairs: %w", err)
	}
	if open {
		return reconcile.Result{RequeueAfter: time.Minute}, nil
	}
	err = guarded.Patch(ctx, f.Client, claim, func(claim *corev1.PersistentVolumeClaim) { controllerutil.RemoveFinalizer(claim, pins.Finalizer) })
	switch {
	case err == nil:
		log.FromContext(ctx).Info("Removed a finalizer that had no repair behind it")
	case !guarded.Outdated(err):
		return reconcile.Result{}, fmt.Errorf("remove the claim's finalizer: %w", err)
	}
	return reconcile.Result{}, nil
}
