// Package paging lists objects from the API server a page at a time, so that a large list never
// lies in memory whole. The reads are consistent: no lagging API server can answer from the past.
package paging

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

const (
	// A smaller page lowers the peak of memory, but at 100 a large cluster takes half as long again to list.
	pageSize    = 200
	pageTimeout = time.Minute
)

// Each passes every object of a list to visit. The empty list only names the type, and T is that of its items.
func Each[T client.Object](ctx context.Context, reader client.Reader, empty client.ObjectList, visit func(T), options ...client.ListOption) error {
	_, err := each(ctx, reader, empty, visit, options...)
	return err
}

// List passes each object of one of the view's resources, untrimmed, to visit.
func List(ctx context.Context, reader client.Reader, resource cluster.Resource, visit func(client.Object)) error {
	_, err := ListKind(ctx, reader, resource.Kind(), visit)
	return err
}

// View lists the resources into a new view.
func View(ctx context.Context, reader client.Reader, resources ...cluster.Resource) (*cluster.View, error) {
	view := cluster.NewView()
	for _, resource := range resources {
		if err := List(ctx, reader, resource, view.Add); err != nil {
			return nil, err
		}
	}
	return view, nil
}

// PodsOn lists the unfinished pods that are bound to a node.
func PodsOn(ctx context.Context, reader client.Reader, node string) (pods []*corev1.Pod, err error) {
	err = Each(ctx, reader, &corev1.PodList{}, func(pod *corev1.Pod) {
		if !cluster.Finished(pod) {
			pods = append(pods, pod)
		}
	}, client.MatchingFields{"spec.nodeName": node})
	if err != nil {
		return nil, fmt.Errorf("list the pods of node %s: %w", node, err)
	}
	return pods, nil
}

// ListKind is List for a caller that goes on to watch from the list's resource version.
func ListKind(ctx context.Context, reader client.Reader, kind *cluster.Kind, visit func(client.Object)) (resourceVersion string, err error) {
	resourceVersion, err = each(ctx, reader, kind.NewList(), visit, kind.ListOptions())
	if err != nil {
		return "", fmt.Errorf("list %s: %w", kind.Resource, err)
	}
	return resourceVersion, nil
}

func each[T client.Object](ctx context.Context, reader client.Reader, empty client.ObjectList, visit func(T), options ...client.ListOption) (resourceVersion string, err error) {
	next := (&client.ListOptions{Limit: pageSize}).ApplyOptions(options)
	for {
		page := empty.DeepCopyObject().(client.ObjectList)
		pageCtx, cancel := context.WithTimeout(ctx, pageTimeout)
		err := reader.List(pageCtx, page, next)
		cancel()
		if err == nil {
			// Each item is copied, so that one which visit keeps does not hold on to its page.
			err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
				visit(item.(T))
				return nil
			})
		}
		if err != nil {
			return "", err
		}
		if next.Continue = page.GetContinue(); next.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}
