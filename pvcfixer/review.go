package pvcfixer

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

// sighting is what the API server holds under a repair's names.
type sighting struct {
	// claim is nil unless it is the very claim that the repair is for.
	claim *corev1.PersistentVolumeClaim
	// nextClaim is a later claim of that name, or nil.
	nextClaim *corev1.PersistentVolumeClaim
	// volume may be the original, its replacement, a stranger or nil.
	volume *corev1.PersistentVolume
}

func (s sighting) claimLives() bool {
	return s.claim != nil && s.claim.DeletionTimestamp == nil
}

// claimedAnew reports whether someone has made the claim again, and still wants the volume's data.
func (s sighting) claimedAnew() bool {
	return s.nextClaim != nil && s.volume != nil && s.nextClaim.Spec.VolumeName == s.volume.Name
}

func (s sighting) hasOriginal(record *api.VolumeRepair) bool {
	return s.volume != nil && s.volume.UID == record.Spec.Volume.UID
}

// read returns nil for an object that does not exist.
func read[T any, O interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, namespace, name string) (O, error) {
	object := O(new(T))
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

func (f *fixer) look(ctx context.Context, record *api.VolumeRepair) (found sighting, err error) {
	claim, err := read[corev1.PersistentVolumeClaim](ctx, f.client, record.Spec.Claim.Namespace, record.Spec.Claim.Name)
	if err != nil {
		return found, fmt.Errorf("read the claim: %w", err)
	}
	if claim != nil && claim.UID == record.Spec.Claim.UID {
		found.claim = claim
	} else {
		found.nextClaim = claim
	}
	if found.volume, err = read[corev1.PersistentVolume](ctx, f.client, "", record.Spec.Volume.Name); err != nil {
		return found, fmt.Errorf("read the volume: %w", err)
	}
	return found, nil
}

// review asks the rules again, about objects fresh from the API server. It returns why the repair
// must not go on, or nothing if it may.
func (f *fixer) review(ctx context.Context, record *api.VolumeRepair, found sighting) (objection string, err error) {
	begun, releases := record.Status.BegunAs != "", record.Spec.Action == string(pins.ReleaseClaim)
	switch {
	case record.Status.CancelledBecause != "":
		return record.Status.CancelledBecause, nil
	case record.DeletionTimestamp != nil:
		return "The VolumeRepair was deleted.", nil
	case f.options.DryRun && (releases || !begun):
		return "Unmoor runs with --dry-run.", nil
	case !found.claimLives():
		return "The claim was deleted.", nil
	case !found.hasOriginal(record) || found.volume.DeletionTimestamp != nil:
		return "Someone else deleted the volume.", nil
	}
	o := f.outlook.Load()
	if o == nil || !f.cache.Fresh() {
		return "", errViewStale
	}
	view, err := f.liveView(ctx, o.view, record, found)
	if err != nil {
		return "", err
	}
	repair, objection := matchingRepair(record, pins.Decide(view, f.options.Policy))
	if objection != "" {
		return objection, nil
	}
	gone, err := f.confirmGone(ctx, repair.Lost)
	if err != nil {
		return "", err
	}
	if !gone {
		return "The node is back.", nil
	}
	unmissed := slices.ContainsFunc(repair.Lost, func(node pins.NodeRef) bool { return o.missedSince[node].IsZero() })
	if (releases || !begun) && (unmissed || time.Now().Before(f.dueAt(o, repair))) {
		return "", errGrace
	}
	return "", nil
}

func matchingRepair(record *api.VolumeRepair, repairs []pins.Repair) (_ pins.Repair, objection string) {
	for _, repair := range repairs {
		switch {
		case repair.Action == pins.StripSelectedNode:
		case string(repair.Action) == record.Spec.Action && equality.Semantic.DeepEqual(repair.NodeAffinity, record.Spec.NodeAffinity):
			return repair, ""
		default:
			return pins.Repair{}, "The rules now give another answer. " + repair.Message
		}
	}
	return pins.Repair{}, "The node is back, or the claim is no longer Unmoor's to repair."
}

// liveView holds one claim, with everything that can allow or forbid its repair read afresh.
// The nodes are confirmed apart.
func (f *fixer) liveView(ctx context.Context, cached *cluster.View, record *api.VolumeRepair, found sighting) (*cluster.View, error) {
	view := cluster.NewView(found.claim, found.volume)
	view.Nodes, view.Namespaces, view.Pools = cached.Nodes, cached.Namespaces, cached.Pools
	namespace := found.claim.Namespace
	wanted := map[client.Object]client.ObjectKey{
		&appsv1.StatefulSet{}: {Namespace: namespace, Name: record.Spec.StatefulSet},
		&corev1.Pod{}:         {Namespace: namespace, Name: record.Spec.Pod},
	}
	for _, class := range slices.Compact([]string{storagehelpers.GetPersistentVolumeClass(found.volume), storagehelpers.GetPersistentVolumeClaimClass(found.claim)}) {
		wanted[&storagev1.StorageClass{}] = client.ObjectKey{Name: class}
	}
	for object, key := range wanted {
		if key.Name == "" {
			continue
		}
		if err := f.client.Get(ctx, key, object); err == nil {
			view.Add(object)
		} else if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("read %s: %w", key.Name, err)
		}
	}
	return view, nil
}

// checkUnused waits while the claim is not Bound, or a pod on a node mounts it.
func (f *fixer) checkUnused(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Status.Phase != corev1.ClaimBound {
		return waitFor(waitNotBound, "The claim is %s, not Bound.", claim.Status.Phase)
	}
	options := client.ListOptions{Namespace: claim.Namespace, Limit: listPage}
	for {
		var page corev1.PodList
		if err := f.client.List(ctx, &page, &options); err != nil {
			return fmt.Errorf("list pods: %w", err)
		}
		for i := range page.Items {
			if pod := &page.Items[i]; mountsOnNode(pod, claim.Name) {
				return waitFor(waitInUse, "Pod %s on node %s still uses the claim.", pod.Name, pod.Spec.NodeName)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
		}
	}
}

func mountsOnNode(pod *corev1.Pod, claim string) bool {
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	return slices.ContainsFunc(cluster.NewPod(pod).Claims, func(mounted cluster.PodClaim) bool { return mounted.Name == claim })
}

// checkFinalizers refuses a volume whose deletion might never end.
func checkFinalizers(volume *corev1.PersistentVolume) error {
	for _, finalizer := range volume.Finalizers {
		if finalizer != protectionFinalizer && !isReclaimFinalizer(finalizer) && !isAttacherFinalizer(finalizer) {
			return waitFor(waitUnknownFinalizer, "The volume has the finalizer %s, which could hold its replacement forever. Have its owner remove it.", finalizer)
		}
	}
	return nil
}
