package cluster

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// pageSize bounds how many untrimmed objects are in memory at once.
	pageSize    = 200
	pageTimeout = time.Minute
)

// Resources lists what a view holds, in the order in which it is read.
func Resources() []Resource {
	var resources []Resource
	for _, kind := range kinds {
		resources = append(resources, kind.Resource)
	}
	return resources
}

// List reads one resource from the API server and passes each object, untrimmed, to visit.
func List(ctx context.Context, reader client.Reader, resource Resource, visit func(client.Object)) error {
	for _, kind := range kinds {
		if kind.Resource == resource {
			_, err := kind.each(ctx, reader, visit)
			return err
		}
	}
	return fmt.Errorf("a view holds no %s", resource)
}

// each makes a consistent read, which no lagging API server can answer from the past.
func (k *kind) each(ctx context.Context, reader client.Reader, visit func(client.Object)) (resourceVersion string, err error) {
	options := client.ListOptions{Namespace: k.Namespace, FieldSelector: k.selector, Limit: pageSize}
	for {
		page := k.newList()
		pageCtx, cancel := context.WithTimeout(ctx, pageTimeout)
		err := reader.List(pageCtx, page, &options)
		cancel()
		if err == nil {
			err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
				visit(item.(client.Object))
				return nil
			})
		}
		if err != nil {
			return "", fmt.Errorf("list %s: %w", k.Resource, err)
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func (k *kind) newList() client.ObjectList {
	return k.list.DeepCopyObject().(client.ObjectList)
}
