package volumerepair

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/absence"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
)

// evidence is how much of a repair's input comes from the API server and not from the view. Each
// level includes those before it. Waiting needs none, and what cannot be undone needs all.
type evidence int

const (
	viewOnly evidence = iota
	// liveObjects are the record, the claim and the volume.
	liveObjects
	// liveRules are what allows the repair: the classes, the pause, the StatefulSet and the nodes' absence.
	liveRules
	// liveUsers are the pods of the claim's namespace, and the volume's attachments or, for a put-back, that namespace's claims.
	liveUsers
)

// reader raises the evidence of a repair.
type reader struct {
	client  client.Reader
	absence *absence.Shared
}

// readObjects returns a repair without a record if that is gone.
func (rd reader) readObjects(ctx context.Context, r repair) (_ *repair, err error) {
	known := r.record
	claim, err := guarded.Get[corev1.PersistentVolumeClaim](ctx, rd.client, r.claimKey())
	if err != nil {
		return nil, fmt.Errorf("read the claim: %w", err)
	}
	r.claim, r.nextClaim, r.evidence = nil, nil, liveObjects
	r.setClaim(claim)
	if r.volume, err = guarded.Get[corev1.PersistentVolume](ctx, rd.client, cluster.Key{Name: known.Spec.Volume.Name}); err != nil {
		return nil, fmt.Errorf("read the volume: %w", err)
	}
	// The record is read last, so it explains whatever another process has done to the other two.
	if r.record, err = rd.readRecord(ctx, known); err != nil {
		return nil, err
	}
	return &r, nil
}

func (rd reader) readRecord(ctx context.Context, known *api.VolumeRepair) (*api.VolumeRepair, error) {
	record, err := guarded.Get[api.VolumeRepair](ctx, rd.client, cluster.Key{Name: known.Name})
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the VolumeRepair: %w", err)
	case record == nil || record.UID != known.UID || record.DecodeError != "":
		return nil, nil
	}
	return record, nil
}

// confirm decides again, on a copy of the view in which the objects of that level are read afresh.
func (rd reader) confirm(ctx context.Context, r repair, level evidence) (*repair, error) {
	if r.decisions == nil {
		return nil, errViewStale
	}
	view, spec := *r.decisions.View, &r.record.Spec
	view.Claims, view.Volumes = maps.Clone(view.Claims), maps.Clone(view.Volumes)
	view.Classes, view.Namespaces, view.StatefulSets = maps.Clone(view.Classes), maps.Clone(view.Namespaces), maps.Clone(view.StatefulSets)
	if r.claim != nil && r.volume != nil {
		view.Add(r.claim)
		view.Add(r.volume)
		for _, class := range slices.Compact([]string{storagehelpers.GetPersistentVolumeClass(r.volume), storagehelpers.GetPersistentVolumeClaimClass(r.claim)}) {
			if err := refresh[storagev1.StorageClass](ctx, rd.client, view.Classes, class, cluster.Key{Name: class}); err != nil {
				return nil, err
			}
		}
	}
	own, set := r.decisions.OwnNamespace, cluster.Key{Namespace: spec.Claim.Namespace, Name: spec.StatefulSet}
	if err := refresh[corev1.Namespace](ctx, rd.client, view.Namespaces, own, cluster.Key{Name: own}); err != nil {
		return nil, err
	}
	if err := refresh[appsv1.StatefulSet](ctx, rd.client, view.StatefulSets, set, set); err != nil {
		return nil, err
	}
	if level == liveUsers {
		if err := rd.readUsers(ctx, &r, &view); err != nil {
			return nil, err
		}
	}
	r.decisions, r.evidence = recovery.Decide(&view, r.decisions.Settings, r.now), level
	if decision, found := r.decisions.AboutVolume(r.claimKey()); found && r.carriesOut(decision) {
		gone, err := rd.absence.Confirm(ctx, decision, 0)
		if err != nil {
			return nil, err
		}
		r.nodeBack = !gone
	}
	return &r, nil
}

// refresh replaces one entry of a view's map with the API server's.
func refresh[T any, O interface {
	*T
	client.Object
}, K comparable](ctx context.Context, uncached client.Reader, objects map[K]*T, entry K, key cluster.Key) error {
	if key.Name == "" {
		return nil
	}
	object, err := guarded.Get[T, O](ctx, uncached, key)
	if err != nil {
		return fmt.Errorf("read %s: %w", key.Name, err)
	}
	if delete(objects, entry); object != nil {
		objects[entry] = object
	}
	return nil
}

func (rd reader) readUsers(ctx context.Context, r *repair, view *cluster.View) error {
	namespace := r.record.Spec.Claim.Namespace
	pods := slices.DeleteFunc(slices.Collect(view.Pods.All()), func(pod *cluster.Pod) bool { return pod.Namespace == namespace })
	// A finished pod that has a node uses no disk, but it keeps a deleted claim from going.
	finishedCount := r.action().GivesUpData() && r.claimLives()
	err := paging.Each(ctx, rd.client, &corev1.PodList{}, func(pod *corev1.Pod) {
		if !cluster.Finished(pod) || finishedCount && pod.Spec.NodeName != "" {
			// A set would hide a pod that has ended early from the decisions.
			user := cluster.NewPod(pod)
			user.Halt, pods = nil, append(pods, user)
		}
	}, client.InNamespace(namespace))
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	view.Pods = cluster.NewPodSet(pods...)
	if r.nextClaim != nil && pointedBack(r.nextClaim, r.record) {
		maps.DeleteFunc(view.Claims, func(key cluster.Key, _ *corev1.PersistentVolumeClaim) bool { return key.Namespace == namespace })
		return paging.Each(ctx, rd.client, &corev1.PersistentVolumeClaimList{}, func(claim *corev1.PersistentVolumeClaim) { view.Add(claim) }, client.InNamespace(namespace))
	}
	if r.action().GivesUpData() {
		return nil
	}
	view.Attachments = map[string]*storagev1.VolumeAttachment{}
	return paging.List(ctx, rd.client, cluster.Attachments, view.Add)
}
