// Package absence asks the API server whether nodes that a cache lacks are really gone.
package absence

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/pins"
)

// Confirm reports whether an uncached read finds none of the nodes.
func Confirm(ctx context.Context, uncached client.Reader, nodes []pins.NodeRef) (gone bool, err error) {
	for _, node := range nodes {
		found, err := exists(ctx, uncached, node)
		if err != nil {
			return false, fmt.Errorf("look for node %s: %w", node.Value, err)
		}
		if found {
			return false, nil
		}
	}
	return true, nil
}

// exists does not ask for a name or a label value that no node can have: the request would fail.
func exists(ctx context.Context, uncached client.Reader, ref pins.NodeRef) (bool, error) {
	if len(validation.IsDNS1123Subdomain(ref.Value)) == 0 {
		var named corev1.Node
		err := uncached.Get(ctx, client.ObjectKey{Name: ref.Value}, &named)
		if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
		if err == nil && ref.Matches(&named) {
			return true, nil
		}
	}
	if ref.Label == "" || len(validation.IsValidLabelValue(ref.Value)) > 0 {
		return false, nil
	}
	var labelled corev1.NodeList
	err := uncached.List(ctx, &labelled, client.MatchingLabels{ref.Label: ref.Value})
	return len(labelled.Items) > 0, err
}
