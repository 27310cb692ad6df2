package repair_test

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/csi"
)

func (w *workload) volume() (*corev1.PersistentVolume, error) {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: w.original.Name}}
	return volume, w.lab.Refresh(w.ctx, volume)
}

// recordName is that of the volume's first or a later repair.
func (w *workload) recordName(number int) string {
	digest := sha256.Sum256([]byte(w.original.UID))
	return fmt.Sprintf("%s-%x-%d", w.original.Name, digest[:4], number)
}

// record returns the first VolumeRepair of the workload's volume, or an empty one.
func (w *workload) record() (*api.VolumeRepair, error) {
	record := &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: w.recordName(1)}}
	return record, client.IgnoreNotFound(w.lab.Refresh(w.ctx, record))
}

func (w *workload) inState(state api.RepairState, reason string) error {
	record, err := w.record()
	if err == nil && (record.Status.State != state || record.Status.Reason != reason) {
		err = fmt.Errorf("the VolumeRepair of %s has %+v, want %s %s", w.name, record.Status, state, reason)
	}
	return err
}

// settled checks that nothing of a repair is left over, and that there was no second one.
func (w *workload) settled() error {
	record, err := w.record()
	if err != nil {
		return err
	}
	if record.UID != "" && (record.Open() || len(record.Finalizers) > 0) {
		return fmt.Errorf("its VolumeRepair is unfinished: %+v", record.Status)
	}
	if w.lab.Refresh(w.ctx, &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: w.recordName(2)}}) == nil {
		return fmt.Errorf("it has a second VolumeRepair; the first has %+v", record.Status)
	}
	claim, err := w.claim(w.oldClaim.Name)
	if slices.Contains(claim.Finalizers, pins.Finalizer) {
		return errors.New("the claim is still held")
	}
	return client.IgnoreNotFound(err)
}

// whole checks that the disk exists and that the volume is the original with the given change.
func (w *workload) whole(change func(*corev1.PersistentVolume)) error {
	if w.lab.Storage.WasDestroyed(w.original) {
		return errors.New("THE DISK WAS DESTROYED")
	}
	got, err := w.volume()
	if err != nil {
		return err
	}
	want := w.original.DeepCopy()
	change(want)
	if diff := gocmp.Diff(want, got,
		cmpopts.IgnoreFields(metav1.ObjectMeta{}, "UID", "ResourceVersion", "Generation", "CreationTimestamp", "ManagedFields"),
		cmpopts.IgnoreFields(corev1.PersistentVolumeStatus{}, "LastPhaseTransitionTime"),
		cmpopts.SortSlices(cmp.Less[string]), cmpopts.EquateEmpty(),
	); diff != "" {
		return fmt.Errorf("the volume differs (-want +got):\n%s", diff)
	}
	return nil
}

func (w *workload) keepsClaim() error {
	claim, err := w.claim(w.oldClaim.Name)
	if err == nil && (claim.UID != w.oldClaim.UID || claim.Status.Phase != corev1.ClaimBound) {
		err = fmt.Errorf("the claim is %s with UID %s, want Bound with %s", claim.Status.Phase, claim.UID, w.oldClaim.UID)
	}
	return err
}

func (w *workload) untouched() error {
	if volume, err := w.volume(); err == nil && volume.UID != w.original.UID {
		return errors.New("the volume was replaced")
	}
	return errors.Join(w.keepsClaim(), w.whole(func(*corev1.PersistentVolume) {}))
}

// spared is untouched, after the node has returned: a person's decision no longer counts.
func (w *workload) spared() error {
	if value := w.original.Annotations[pins.OnNodeLoss]; value != "" {
		return errors.Join(w.keepsClaim(), w.whole(func(want *corev1.PersistentVolume) { want.Annotations[pins.SeenWhileWell] = value }))
	}
	return w.untouched()
}

func (w *workload) unpinned() error {
	return errors.Join(w.keepsClaim(), w.whole(func(want *corev1.PersistentVolume) {
		want.Spec.NodeAffinity = nil
		if want.Spec.CSI.Driver == csi.EBS {
			want.Spec.NodeAffinity = zoneOnly
		}
	}))
}

// kept changes a volume to what Unmoor keeps.
func (w *workload) kept(want *corev1.PersistentVolume) {
	want.Spec.PersistentVolumeReclaimPolicy, want.Status.Phase = corev1.PersistentVolumeReclaimRetain, corev1.VolumeReleased
	metav1.SetMetaDataLabel(&want.ObjectMeta, "unmoor.io/kept", "true")
	want.Annotations["unmoor.io/kept-for"] = w.namespace + "/" + w.oldClaim.Name
	want.Finalizers = slices.DeleteFunc(want.Finalizers, func(name string) bool { return name == storagehelpers.PVDeletionProtectionFinalizer })
	want.OwnerReferences, want.DeletionTimestamp, want.DeletionGracePeriodSeconds = nil, nil, nil
}

func (w *workload) retained() error {
	record, err := w.record()
	return errors.Join(err, w.whole(func(want *corev1.PersistentVolume) {
		w.kept(want)
		want.Annotations["unmoor.io/retained-by"] = string(record.UID)
		if w.class == classHostOwned {
			want.Spec.ClaimRef.UID = pins.NoClaim
		}
		if value := want.Annotations[pins.OnNodeLoss]; value != "" && w.lab.Refresh(w.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.node}}) == nil {
			want.Annotations[pins.SeenWhileWell] = value
		}
	}))
}

// replacedAndKept is the end of a replacement whose claim was deleted under it.
func (w *workload) replacedAndKept() error {
	return errors.Join(w.settled(), w.whole(func(want *corev1.PersistentVolume) {
		w.kept(want)
		want.Spec.NodeAffinity = zoneOnly
	}))
}

// putBack checks that the pod runs on its old volume under a new claim, and that no decision is left.
func (w *workload) putBack() error {
	claim, err := w.claim(w.oldClaim.Name)
	return errors.Join(err, w.inState(api.RepairCancelled, ""), w.running(), w.settled(), w.whole(func(want *corev1.PersistentVolume) {
		want.Spec.ClaimRef.UID, want.Spec.ClaimRef.ResourceVersion = claim.UID, ""
		delete(want.Annotations, pins.OnNodeLoss)
	}))
}

// repairedOrPutBack is for a node that returns while a provisioner is at work, where either may be first.
func (w *workload) repairedOrPutBack() error {
	if w.givesUpData() && w.inState(api.RepairCancelled, "") == nil {
		return w.putBack()
	}
	return w.repaired()
}

// guarded checks a repair that waits half-way: the disk exists, and nothing can reclaim it.
func (w *workload) guarded() error {
	volume, err := w.volume()
	if policy := volume.Spec.PersistentVolumeReclaimPolicy; err == nil && (policy != corev1.PersistentVolumeReclaimRetain || w.lab.Storage.WasDestroyed(w.original)) {
		err = fmt.Errorf("the disk was destroyed, or its policy is %s", policy)
	}
	return err
}

// recreated checks that a cache's claim is a new one that Helm would still take for its own.
func (w *workload) recreated() error {
	claim, err := w.claim(w.oldClaim.Name)
	if err == nil && (claim.UID == w.oldClaim.UID || !maps.Equal(claim.Labels, w.oldClaim.Labels) || claim.Annotations[helmRelease] != "shop") {
		err = fmt.Errorf("the claim is %+v", claim.ObjectMeta)
	}
	return err
}

func (w *workload) givesUpData() bool {
	return w.class == csi.ClassLocal || localClasses[w.class] != ""
}

// repaired is the end of a repair that nothing disturbed.
func (w *workload) repaired() error {
	if err := w.inState(api.RepairSucceeded, ""); err != nil {
		return err
	}
	if w.givesUpData() {
		return errors.Join(w.running(), w.settled(), w.retained())
	}
	return errors.Join(w.running(), w.settled(), w.unpinned())
}

// reclaimed is the end of a deleted claim whose policy was Delete.
func (w *workload) reclaimed() error {
	if !w.lab.Storage.WasDestroyed(w.original) {
		return errors.New("the disk was not reclaimed")
	}
	if _, err := w.volume(); err == nil {
		return errors.New("the volume is still there")
	}
	return w.settled()
}
