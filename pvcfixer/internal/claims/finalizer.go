package claims

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
)

// FinalizerCleaner removes Unmoor's finalizer from a claim that has no open VolumeRepair, as after a restore.
type FinalizerCleaner struct {
	Client client.Client
}

// Work queues those claims, with their resourceVersions.
func (f *FinalizerCleaner) Work(d *recovery.Decisions, queue func(cluster.Key, string)) {
	for key, claim := range d.View.Claims {
		if orphaned(d, claim) {
			queue(key, claim.ResourceVersion)
		}
	}
}

func orphaned(d *recovery.Decisions, claim *corev1.PersistentVolumeClaim) bool {
	return controllerutil.ContainsFinalizer(claim, pins.Finalizer) && d.RepairsKnown() && !d.Paused &&
		d.OpenRepair(claim.UID) == nil && d.Selects(client.ObjectKeyFromObject(claim))
}

// Reconcile frees one claim.
func (f *FinalizerCleaner) Reconcile(ctx context.Context, d *recovery.Decisions, key cluster.Key) (time.Duration, error) {
	claim := d.View.Claims[key]
	if claim == nil || !orphaned(d, claim) {
		return 0, nil
	}
	// A repair is stored before its claim gets the finalizer, so a list made after the claim was read has it.
	open := false
	err := paging.Each(ctx, f.Client, &api.VolumeRepairList{}, func(record *api.VolumeRepair) {
		open = open || record.Open() && record.Spec.Claim.UID == claim.UID
	})
	if err != nil {
		return 0, fmt.Errorf("list VolumeRepairs: %w", err)
	}
	if open {
		return time.Minute, nil
	}
	err = guarded.Patch(ctx, f.Client, claim, func(claim *corev1.PersistentVolumeClaim) { controllerutil.RemoveFinalizer(claim, pins.Finalizer) })
	switch {
	case err == nil:
		log.FromContext(ctx).Info("Removed a finalizer that had no repair behind it")
	case !guarded.Outdated(err):
		return 0, fmt.Errorf("remove the claim's finalizer: %w", err)
	}
	return 0, nil
}
