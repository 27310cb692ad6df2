package restore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/guarded"
)

// The journal is annotations on the kept volumes, so a restore needs no CRD.
const (
	// storedClaim holds the claim to create, from before the delete until that claim is Bound. As an annotation on the
	// kept volume it needs no CRD, and one write both stores the claim and reserves the volume.
	storedClaim = pins.RestoringClaim
	// storedVolumes lists, for as long, the volumes that go back together. The pod that showed it is evicted on the way.
	storedVolumes = "unmoor.io/restoring-volumes"
	// storedPod names a pod that had the claim, until its successor is Ready.
	storedPod = "unmoor.io/restoring-pod"
)

// stage orders the steps of a replica's claims. No claim is deleted until all can be, and none gets
// its old volume until all are deleted, so no pod starts on a mixture.
type stage int

const (
	rescuing stage = iota
	preparing
	deleting
	reservingUnbound
	creating
	evicting
	binding
	unmarking
	finished
)

// step is one write, or a wait if write is nil.
type step struct {
	stage stage
	what  string
	write func(context.Context, client.Client) error
}

func (s step) at(stage stage) step {
	s.stage = stage
	return s
}

func (r replica) next(now time.Time) step {
	var steps []step
	for _, s := range r {
		steps = append(steps, s.next(strings.Join(slices.Sorted(slices.Values(r.volumes())), ","), now))
	}
	return slices.MinFunc(steps, func(a, b step) int { return cmp.Compare(a.stage, b.stage) })
}

func (s state) next(volumes string, now time.Time) step {
	// An unbound claim binds as soon as the volume is reserved.
	reserving := reservingUnbound
	if s.replacesClaim() {
		reserving = preparing
	}
	switch {
	case s.restored():
		return step{stage: finished}
	case s.claim == nil:
		return s.createClaim().at(creating)
	case !s.claimLives() && s.newerUnkept():
		// Someone else has deleted the claim, and only its pods keep the volume from being reclaimed.
		return s.keepNewer().at(rescuing)
	case !s.claimLives():
		return s.evictPods().at(evicting)
	case s.claim.Spec.VolumeName == s.kept.Name:
		return s.finish()
	case !s.reserved(volumes):
		return s.reserve(volumes).at(reserving)
	case s.kept.Status.Phase == corev1.VolumeReleased:
		// Otherwise a claim that a StatefulSet makes first could be given a new volume.
		return step{stage: reserving, what: "kube-controller-manager to see the reservation"}
	case !s.replacesClaim():
		return s.promptBinding(now).at(binding)
	case s.newerUnkept():
		return s.keepNewer().at(preparing)
	}
	return step{stage: deleting, what: "delete the claim " + s.key.Name, write: func(ctx context.Context, live client.Client) error { return guarded.Delete(ctx, live, s.claim) }}
}

func (s state) newerUnkept() bool {
	return s.newer != nil && (s.newer.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain || pins.KeptClaim(s.newer) != s.key ||
		s.newer.Annotations[pins.SetAsideFor] != s.kept.Name)
}

func (s state) keepNewer() step {
	return patching("keep volume "+s.newer.Name+" as Retain", s.newer, func(volume *corev1.PersistentVolume) {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		pins.MarkKept(volume, s.key)
		volume.Annotations[pins.SetAsideFor] = s.kept.Name
		delete(volume.Annotations, storedPod)
		// A repair that is cancelled gives a volume with its mark the former policy.
		delete(volume.Annotations, pins.RetainedBy)
	})
}

func patching[O client.Object](what string, object O, change func(O)) step {
	return step{what: what, write: func(ctx context.Context, writer client.Client) error {
		return guarded.Patch(ctx, writer, object, change)
	}}
}

// newClaim is the present claim as its author wrote it, for the kept volume.
func (s state) newClaim() *corev1.PersistentVolumeClaim {
	claim := pins.RecreatedClaim(s.claim)
	claim.APIVersion, claim.Kind, claim.Spec.VolumeName = "v1", "PersistentVolumeClaim", s.kept.Name
	return claim
}

func (s state) encodedClaim() string {
	encoded, _ := json.Marshal(s.newClaim()) // It was decoded from the API server's answer.
	return string(encoded)
}

// reserved accepts the present claim's UID, which the volume controller writes as it binds the two.
func (s state) reserved(volumes string) bool {
	reference := s.kept.Spec.ClaimRef
	return reference != nil && (reference.UID == "" || reference.UID == s.claim.UID) && s.kept.Annotations[storedClaim] == s.encodedClaim() &&
		s.kept.Annotations[storedVolumes] == volumes
}

// reserve takes the UID out of the claimRef. The next claim of that name then binds to the volume, whoever creates it.
func (s state) reserve(volumes string) step {
	return patching("reserve volume "+s.kept.Name+" for the claim", s.kept, func(volume *corev1.PersistentVolume) {
		volume.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: s.key.Namespace, Name: s.key.Name}
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, storedClaim, s.encodedClaim())
		volume.Annotations[storedVolumes] = volumes
		delete(volume.Annotations, storedPod)
		if at := slices.IndexFunc(s.pods, active); at >= 0 {
			volume.Annotations[storedPod] = s.pods[at].Name
		}
	})
}

// promptBinding writes to an unbound claim, which the volume controller otherwise looks at only every 15 seconds.
func (s state) promptBinding(now time.Time) step {
	stamp := now.UTC().Truncate(5 * time.Second).Format(time.RFC3339)
	if s.claim.Annotations[pins.NudgedAt] == stamp {
		return step{what: "kube-controller-manager to bind the claim"}
	}
	return patching("ask kube-controller-manager to bind the claim", s.claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, pins.NudgedAt, stamp)
	})
}

func (s state) evictPods() step {
	users := s.users()
	for _, pod := range users {
		if pod.DeletionTimestamp == nil {
			return step{what: "evict pod " + pod.Name, write: func(ctx context.Context, live client.Client) error {
				return guarded.Evict(ctx, live, client.ObjectKeyFromObject(pod), pod.UID)
			}}
		}
	}
	if len(users) > 0 {
		return step{what: "pod " + users[0].Name + " to stop"}
	}
	return step{what: fmt.Sprintf("the deleted claim to lose its finalizers %v", s.claim.Finalizers)}
}

func (s state) createClaim() step {
	return step{what: "create the claim " + s.key.Name + " again", write: func(ctx context.Context, writer client.Client) error {
		claim := &corev1.PersistentVolumeClaim{}
		if err := json.Unmarshal([]byte(s.kept.Annotations[storedClaim]), claim); err != nil {
			return fmt.Errorf("read the annotation %s: %w", storedClaim, err)
		}
		claim.Namespace, claim.Name = s.key.Namespace, s.key.Name
		return writer.Create(ctx, claim)
	}}
}

// finish also withdraws the decision to give the data up, which would otherwise hold for the node's next loss.
func (s state) finish() step {
	if s.claim.Status.Phase != corev1.ClaimBound || s.kept.Status.Phase != corev1.VolumeBound {
		return step{stage: binding, what: "kube-controller-manager to bind the claim"}
	}
	return patching("remove Unmoor's marks from volume "+s.kept.Name, s.kept, func(volume *corev1.PersistentVolume) {
		pins.UnmarkKept(volume)
		delete(volume.Annotations, storedClaim)
		delete(volume.Annotations, storedVolumes)
	}).at(unmarking)
}
