package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/dependencies"
	"unmoor.io/unmoor/internal/kube/paging"
)

// Capture reads a live cluster. It needs to list nodes and pods; other missing rights give warnings.
func Capture(ctx context.Context, reader client.Reader, now time.Time) (*Snapshot, error) {
	// Nodes come last, so that one which joins meanwhile does not look gone to the objects that name it.
	resources := slices.DeleteFunc(cluster.Resources(), func(resource cluster.Resource) bool { return resource == cluster.Nodes })
	resources = append(resources, cluster.Nodes)

	snapshot := &Snapshot{}
	// A snapshot is shared, so it has only the Services that its volumes name.
	shares := dependencies.Shares{}
	add := func(object client.Object) {
		if volume, isVolume := object.(*corev1.PersistentVolume); isVolume {
			shares.Add(volume)
		}
		if service, isService := object.(*corev1.Service); !isService || shares.ServedBy(service) {
			snapshot.add(object)
		}
	}
	for _, resource := range resources {
		if resource == cluster.Services && len(shares) == 0 {
			continue
		}
		switch err := paging.List(ctx, reader, resource, add); {
		case err == nil:
		case (resource == cluster.Pools || resource == cluster.Repairs || resource == cluster.Outages || resource == cluster.DeviceClasses) && (meta.IsNoMatchError(err) || apierrors.IsNotFound(err)):
			// Unmoor is not installed, or Kubernetes is older than the kind.
		case apierrors.IsForbidden(err) && resource != cluster.Nodes && resource != cluster.Pods:
			snapshot.Warnings = append(snapshot.Warnings, fmt.Sprintf("you may not list %s, so they are left out and the answer may be wrong", resource))
		default:
			return nil, err
		}
	}
	// Cluster Autoscaler's namespace need not be kube-system. Whoever reads the snapshot names it.
	for _, name := range []string{cluster.StatusConfigMapName, cluster.PriorityConfigMap.Name} {
		if err := paging.Each(ctx, reader, &corev1.ConfigMapList{}, snapshot.add, client.MatchingFields{"metadata.name": name}); err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("list ConfigMap %s: %w", name, err)
		}
	}
	snapshot.Time = now.Truncate(time.Second)
	return snapshot, nil
}
