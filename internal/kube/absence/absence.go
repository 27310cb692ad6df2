// Package absence asks the API server whether the nodes that a decision takes for lost really are.
package absence

import (
	"context"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
)

// fewNodes is the most that are looked up one by one. Beyond it, one list of all nodes is cheaper.
const fewNodes = 4

// everyNode stands for that list.
var everyNode = pins.NodeRef{}

// Confirm reports whether an uncached read finds none of the decision's nodes, or none that is any better than it thought.
func Confirm(ctx context.Context, uncached client.Reader, decision recovery.Decision) (lost bool, err error) {
	return confirm(decision, func(query pins.NodeRef) ([]*corev1.Node, error) { return lookUp(ctx, uncached, query) })
}

func confirm(decision recovery.Decision, lookUp func(query pins.NodeRef) ([]*corev1.Node, error)) (lost bool, err error) {
	queries := decision.Lost
	if len(queries) > fewNodes {
		queries = []pins.NodeRef{everyNode}
	}
	for _, query := range queries {
		found, err := lookUp(query)
		if err != nil {
			return false, fmt.Errorf("look for the lost node: %w", err)
		}
		for _, node := range found {
			if slices.ContainsFunc(decision.Lost, func(ref pins.NodeRef) bool { return ref.Matches(node) }) &&
				!slices.ContainsFunc(decision.Outages, func(outage *api.NodeOutage) bool { return liveness.StillDown(outage, node) }) {
				return false, nil
			}
		}
	}
	return true, nil
}

// silent reports whether no kubelet of the decision's nodes has renewed its Lease since its last known heartbeat.
func silent(ctx context.Context, uncached client.Reader, decision recovery.Decision) (bool, error) {
	for _, outage := range decision.Outages {
		lease, err := guarded.Get[coordinationv1.Lease](ctx, uncached, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: outage.Name})
		if err != nil {
			return false, fmt.Errorf("read the kubelet's Lease: %w", err)
		}
		if lease != nil && lease.Spec.RenewTime != nil && !lease.Spec.RenewTime.Equal(&outage.Status.LastHeartbeat) {
			return false, nil
		}
	}
	return true, nil
}

// lookUp does not ask for a name or a label value that no node can have: the request would fail.
func lookUp(ctx context.Context, uncached client.Reader, query pins.NodeRef) ([]*corev1.Node, error) {
	if query == everyNode {
		return list(ctx, uncached)
	}
	if len(validation.IsDNS1123Subdomain(query.Value)) == 0 {
		named, err := guarded.Get[corev1.Node](ctx, uncached, client.ObjectKey{Name: query.Value})
		if err != nil {
			return nil, err
		}
		if named != nil && query.Matches(named) {
			return []*corev1.Node{named}, nil
		}
	}
	if query.Label == "" || len(validation.IsValidLabelValue(query.Value)) > 0 {
		return nil, nil
	}
	return list(ctx, uncached, client.MatchingLabels{query.Label: query.Value})
}

func list(ctx context.Context, uncached client.Reader, options ...client.ListOption) (nodes []*corev1.Node, err error) {
	err = paging.Each(ctx, uncached, &corev1.NodeList{}, func(node *corev1.Node) {
		nodes = append(nodes, cluster.Trim(node).(*corev1.Node))
	}, options...)
	return nodes, err
}
