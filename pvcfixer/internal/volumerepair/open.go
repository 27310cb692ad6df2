package volumerepair

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
)

const (
	// confirmationLasts can be long, since opening changes nothing and each later step confirms again.
	confirmationLasts = time.Second
	// reopenAfter covers a repair that is opened and cancelled between two passes.
	reopenAfter = 15 * time.Second
	// minReopen bounds the VolumeRepairs of a claim whose repair is cancelled each time.
	minReopen = 5 * time.Second
)

// Opener stores a VolumeRepair for each decision that needs one and that the API server bears out.
type Opener struct {
	config Config
	failed func(cluster.Key)
	// opened has the claims whose repair was stored within minReopen.
	opened *cache.Expiring
}

// NewOpener returns an opener that calls failed for a claim whose repair could not be stored.
func NewOpener(config Config, failed func(cluster.Key)) *Opener {
	return &Opener{config: config, failed: failed, opened: cache.NewExpiringWithClock(config.Clock)}
}

// Work queues the claims to open a repair for, those with a pod first, with their volumes' resourceVersions.
func (o *Opener) Work(d *recovery.Decisions, queue func(cluster.Key, string)) {
	for _, idle := range []bool{false, true} {
		for _, decision := range d.All {
			if needsOpening(d, decision) && (len(d.Pods(decision.Claim)) == 0) == idle {
				queue(decision.Claim, d.View.Volumes[decision.Volume].ResourceVersion)
			}
		}
	}
}

func needsOpening(d *recovery.Decisions, decision recovery.Decision) bool {
	return decision.NeedsRecord() && d.RepairsKnown() && d.OpenRepair(d.View.Claims[decision.Claim].UID) == nil
}

// Reconcile opens one claim's repair.
func (o *Opener) Reconcile(ctx context.Context, d *recovery.Decisions, key cluster.Key) (time.Duration, error) {
	decision, found := d.AboutVolume(key)
	if !found || !needsOpening(d, decision) {
		return 0, nil
	}
	if _, recently := o.opened.Get(decision.Claim); recently {
		return minReopen, nil
	}
	if err := o.config.Outcomes.Failed(d.View.Claims[decision.Claim], decision.Action, o.open(ctx, d, decision)); err != nil {
		o.failed(decision.Claim)
		return 0, err
	}
	return reopenAfter, nil
}

// open does nothing if the view is behind on the claim or the volume, since the change will wake it again.
func (o *Opener) open(ctx context.Context, d *recovery.Decisions, decision recovery.Decision) error {
	claim, err := guarded.Get[corev1.PersistentVolumeClaim](ctx, o.config.Client, decision.Claim)
	if err != nil || claim == nil || claim.UID != d.View.Claims[decision.Claim].UID || claim.DeletionTimestamp != nil {
		return err
	}
	volume, err := guarded.Get[corev1.PersistentVolume](ctx, o.config.Client, cluster.Key{Name: decision.Volume})
	if err != nil || volume == nil || volume.ResourceVersion != d.View.Volumes[decision.Volume].ResourceVersion {
		return err
	}
	if volume.DeletionTimestamp != nil && !decision.Action.GivesUpData() {
		return nil
	}
	if gone, err := o.config.Absence.Confirm(ctx, decision, confirmationLasts); err != nil || !gone {
		return err
	}
	return o.store(ctx, newRecord(decision.Repair, claim, volume, d.Time))
}

func newRecord(repair pins.Repair, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, now time.Time) *api.VolumeRepair {
	record := &api.VolumeRepair{
		ObjectMeta: metav1.ObjectMeta{Finalizers: []string{pins.Finalizer}},
		Spec: api.VolumeRepairSpec{
			Action:       string(repair.Action),
			Claim:        api.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			LostNode:     repair.LostNodes(),
			DiskMissing:  repair.Wipe != nil,
			Volume:       *journalled(volume),
			NodeAffinity: repair.NodeAffinity.DeepCopy(),
		},
		Status: api.VolumeRepairStatus{State: api.RepairPending, Message: repair.Message},
	}
	if successor := repair.Successor; successor != nil {
		record.Spec.Pod, record.Spec.StatefulSet, record.Spec.InstanceClaims = successor.Pod, successor.StatefulSet, successor.Claims
		if successor.StatefulSet == "" {
			record.Spec.Owner = successor.Owner
		}
	}
	setConditions(record, now)
	return record
}

// store numbers a volume's repairs, so that a create whose reply was lost, or a second writer's,
// leads to the same object and not to two repairs at once.
func (o *Opener) store(ctx context.Context, record *api.VolumeRepair) error {
	const maxPrefix = 48
	volume := &record.Spec.Volume
	prefix := strings.TrimRight(volume.Name[:min(len(volume.Name), maxPrefix)], ".-")
	digest := sha256.Sum256([]byte(volume.UID))
	for number := 1; ; number++ {
		record.Name = fmt.Sprintf("%s-%x-%d", prefix, digest[:4], number)
		err := o.config.Client.Create(ctx, record)
		if err == nil {
			o.opened.Set(record.Spec.Claim.Key(), nil, minReopen)
			return nil
		}
		var existing api.VolumeRepair
		if apierrors.IsAlreadyExists(err) {
			err = o.config.Client.Get(ctx, client.ObjectKeyFromObject(record), &existing)
		}
		if err != nil {
			return fmt.Errorf("store VolumeRepair %s: %w", record.Name, err)
		}
		if existing.Open() {
			return nil
		}
	}
}
