package restore

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
)

// replica is all that a step is decided from, as the API server has it. Its claims go back together.
type replica []state

// state is one kept volume with its claim.
type state struct {
	kept *corev1.PersistentVolume
	key  cluster.Key
	// claim is nil between its delete and its create. newer is its volume, unless that is the kept one.
	claim *corev1.PersistentVolumeClaim
	newer *corev1.PersistentVolume
	// pods mount the claim.
	pods []*corev1.Pod
}

func read(ctx context.Context, reader client.Reader, volumes []string) (replica, error) {
	r := make(replica, len(volumes))
	for i, volume := range volumes {
		if err := r[i].read(ctx, reader, volume); err != nil {
			return nil, err
		}
	}
	err := paging.Each(ctx, reader, &corev1.PodList{}, func(pod *corev1.Pod) {
		for i := range r {
			if slices.Contains(cluster.NewPod(pod).ClaimKeys(), r[i].key) {
				r[i].pods = append(r[i].pods, pod)
			}
		}
	}, client.InNamespace(r[0].key.Namespace))
	return r, err
}

func (s *state) read(ctx context.Context, reader client.Reader, volume string) (err error) {
	s.kept = &corev1.PersistentVolume{}
	if err := reader.Get(ctx, client.ObjectKey{Name: volume}, s.kept); err != nil {
		return err
	}
	s.key = pins.KeptClaim(s.kept)
	if reference := s.kept.Spec.ClaimRef; s.key.Name == "" {
		if s.kept.Status.Phase != corev1.VolumeBound || reference == nil {
			return fmt.Errorf("volume %s is not one that Unmoor kept. `unmoor restore` lists those", volume)
		}
		s.key = cluster.Key{Namespace: reference.Namespace, Name: reference.Name}
	}
	if s.claim, err = guarded.Get[corev1.PersistentVolumeClaim](ctx, reader, s.key); err != nil || s.claim == nil {
		return err
	}
	if name := s.claim.Spec.VolumeName; name != "" && name != volume {
		if s.newer, err = guarded.Get[corev1.PersistentVolume](ctx, reader, client.ObjectKey{Name: name}); err != nil {
			return err
		}
	}
	// A claim can name a volume that belongs to another.
	if s.newer != nil && !storagehelpers.IsVolumeBoundToClaim(s.newer, s.claim) {
		s.newer = nil
	}
	return nil
}

// restored reports whether the volume is Bound, and has lost the marks of a kept one.
func (s state) restored() bool { return pins.KeptClaim(s.kept).Name == "" }

func (s state) claimLives() bool { return s.claim != nil && s.claim.DeletionTimestamp == nil }

// replacesClaim reports whether the claim has to go, since a claim's volume cannot be changed.
func (s state) replacesClaim() bool {
	return !s.restored() && s.claimLives() && s.claim.Spec.VolumeName != "" && s.claim.Spec.VolumeName != s.kept.Name
}

func (s state) pastDelete() bool {
	return s.restored() || s.kept.Annotations[storedClaim] != "" && !s.replacesClaim()
}

// users are the pods that have a node. A deleted claim waits for them.
func (s state) users() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(s.pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
}

// mustFinish reports whether stopping would leave the replica without a claim, or with part of its data.
func (r replica) mustFinish() bool { return slices.ContainsFunc(r, state.pastDelete) }

func (r replica) claims() (keys []cluster.Key) {
	for _, s := range r {
		keys = append(keys, s.key)
	}
	return keys
}

func (r replica) volumes() (names []string) {
	for _, s := range r {
		names = append(names, s.kept.Name)
	}
	return names
}

// evicted returns the pods that are still to be evicted.
func (r replica) evicted() (pods []*corev1.Pod) {
	for _, s := range r {
		for _, pod := range s.users() {
			if (s.replacesClaim() || !s.claimLives() && !s.restored()) && pod.DeletionTimestamp == nil && !slices.Contains(pods, pod) {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

// changes words what is left to do, for the person who has to agree to it.
func (r replica) changes() (lines []string) {
	for _, s := range r {
		if s.restored() {
			continue
		}
		if s.newer != nil {
			lines = append(lines, fmt.Sprintf("Keep the claim's present volume %s as Retain, with all that has been written to it.", s.newer.Name))
		}
		if s.replacesClaim() {
			lines = append(lines, fmt.Sprintf("Delete claim %s, and create it again.", s.key))
		}
		lines = append(lines, fmt.Sprintf("Bind claim %s to volume %s, which stays Retain.", s.key, s.kept.Name))
		if pins.AwaitsPerson(s.kept) {
			lines = append(lines, fmt.Sprintf("Let its pods mount the node's path %q. Unmoor made this volume again after it went with its Node.", pins.HostPath(s.kept)))
		}
	}
	for _, pod := range r.evicted() {
		lines = append(lines, fmt.Sprintf("Evict pod %s, and wait until its successor is Ready.", pod.Name))
	}
	return lines
}
