package pvcfixer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/pins"
)

// open stores a VolumeRepair for a decision that the API server bears out, and starts its job.
func (f *fixer) open(running context.Context, o *outlook, repair pins.Repair) error {
	if !acquire(running, f.inspections) {
		return nil
	}
	defer func() { <-f.inspections }()
	ctx, cancel := uninterrupted(running)
	defer cancel()

	record := newRecord(repair, o.view.Claims[repair.Claim], o.view.Volumes[repair.Volume])
	found, err := f.look(ctx, record)
	if err != nil {
		return err
	}
	objection, err := f.review(ctx, record, found)
	if _, waits := errors.AsType[*waitError](err); waits || objection != "" {
		return nil
	}
	if err != nil {
		return err
	}
	record.Spec.Volume = *journalled(found.volume)
	if record, err = f.store(ctx, record); err != nil {
		return err
	}
	for _, record := range f.ledger.load(record) {
		job := f.newJob(record)
		job.lostAt = o.lostAt(repair)
		f.running.Go(func() { job.run(running) })
	}
	return nil
}

func newRecord(repair pins.Repair, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) *api.VolumeRepair {
	record := &api.VolumeRepair{
		ObjectMeta: metav1.ObjectMeta{Finalizers: []string{pins.Finalizer}},
		Spec: api.VolumeRepairSpec{
			Action:       string(repair.Action),
			Claim:        api.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			LostNode:     repair.LostNodes(),
			Volume:       *volume,
			NodeAffinity: repair.NodeAffinity.DeepCopy(),
		},
		Status: api.VolumeRepairStatus{State: api.RepairPending, Message: repair.Message},
	}
	if repair.Successor != nil {
		record.Spec.Pod, record.Spec.StatefulSet = repair.Successor.Pod, repair.Successor.StatefulSet
	}
	return record
}

// store numbers a volume's repairs, so that a create whose reply was lost, or a second writer's,
// leads to the same object and not to two repairs at once.
func (f *fixer) store(ctx context.Context, record *api.VolumeRepair) (*api.VolumeRepair, error) {
	const maxPrefix = 48
	volume := &record.Spec.Volume
	prefix := strings.TrimRight(volume.Name[:min(len(volume.Name), maxPrefix)], ".-")
	digest := sha256.Sum256([]byte(volume.UID))
	for number := 1; ; number++ {
		record.Name = fmt.Sprintf("%s-%x-%d", prefix, digest[:4], number)
		err := f.client.Create(ctx, record)
		if err == nil {
			return record, nil
		}
		var existing api.VolumeRepair
		if apierrors.IsAlreadyExists(err) {
			err = f.client.Get(ctx, client.ObjectKeyFromObject(record), &existing)
		}
		if err != nil {
			return nil, fmt.Errorf("store VolumeRepair %s: %w", record.Name, err)
		}
		if existing.Open() {
			return &existing, nil
		}
	}
}
