package outages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/kube/paging"
)

var errNoCRD = errors.New("this cluster has no NodeOutage resource, so no outage was recorded. Installing Unmoor adds it. `unmoor explain` works without it")

// Read lists the NodeOutages and the repairs, and other objects only if an outage is open or gave data up. Only the first right is needed.
func Read(ctx context.Context, reader client.Reader) (view *cluster.View, warnings []string, _ error) {
	view = cluster.NewView()
	if err := paging.List(ctx, reader, cluster.Outages, view.Add); meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil, errNoCRD
	} else if err != nil {
		return nil, nil, err
	}
	for name, outage := range view.Outages {
		if outage.DecodeError != "" {
			warnings = append(warnings, fmt.Sprintf("NodeOutage %s cannot be decoded, and is skipped: %s", name, outage.DecodeError))
		}
	}
	resources, all := []cluster.Resource{cluster.Repairs}, Of(view, "", time.Time{})
	if slices.ContainsFunc(all, func(o Outage) bool { return o.Ended.IsZero() }) {
		resources = append(resources, cluster.Nodes)
	}
	if slices.ContainsFunc(all, func(o Outage) bool { return len(o.DataGivenUp) > 0 }) {
		resources = append(resources, cluster.Claims, cluster.Volumes)
	}
	for _, resource := range resources {
		if err := paging.List(ctx, reader, resource, view.Add); apierrors.IsForbidden(err) {
			warnings = append(warnings, fmt.Sprintf("you may not list %s, so what became of a node or a volume may be out of date", resource))
		} else if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return nil, nil, err
		}
	}
	return view, warnings, nil
}
