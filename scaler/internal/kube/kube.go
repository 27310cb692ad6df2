// Package kube makes the scaler's calls to the API server. Every read is uncached.
package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
)

// Client wraps an uncached client.
type Client struct {
	Uncached client.Client
}

// Read lists one resource into a view of its own.
func (c Client) Read(ctx context.Context, resource cluster.Resource) (*cluster.View, error) {
	return paging.View(ctx, c.Uncached, resource)
}

// Pool reads one ScalingPool.
func (c Client) Pool(ctx context.Context, name string) (*api.ScalingPool, error) {
	pool := &api.ScalingPool{}
	return pool, c.Uncached.Get(ctx, client.ObjectKey{Name: name}, pool)
}

// SavePool stores the status, unless the object has changed since the pool's resource version. With
// none it creates the object. It leaves the new metadata in pool.
func (c Client) SavePool(ctx context.Context, pool *api.ScalingPool) error {
	if pool.ResourceVersion == "" {
		created := &api.ScalingPool{ObjectMeta: pool.ObjectMeta, Status: api.ScalingPoolStatus{Provider: pool.Status.Provider}}
		if err := c.Uncached.Create(ctx, created); err != nil {
			return err
		}
		pool.ObjectMeta = created.ObjectMeta
	}
	// The reply is decoded into what was sent, and would round its times.
	sent := pool.DeepCopy()
	if err := c.Uncached.Status().Update(ctx, sent); err != nil {
		return err
	}
	pool.ObjectMeta = sent.ObjectMeta
	return nil
}

// DeletePool deletes a ScalingPool.
func (c Client) DeletePool(ctx context.Context, name string) error {
	return client.IgnoreNotFound(c.Uncached.Delete(ctx, &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// Node reads one Node, untrimmed.
func (c Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, c.Uncached.Get(ctx, client.ObjectKey{Name: name}, node)
}

// SetTaints replaces the taints of a Node that has not changed since it was read.
func (c Client) SetTaints(ctx context.Context, node *corev1.Node, taints []corev1.Taint) error {
	return guarded.Patch(ctx, c.Uncached, node, func(node *corev1.Node) { node.Spec.Taints = taints })
}

// PodsOn lists the unfinished pods that are bound to a node.
func (c Client) PodsOn(ctx context.Context, node string) (pods []*cluster.Pod, _ error) {
	listed, err := paging.PodsOn(ctx, c.Uncached, node)
	for _, pod := range listed {
		pods = append(pods, cluster.NewPod(pod))
	}
	return pods, err
}

// Evict asks for this very pod's eviction, not that of a successor with its name.
func (c Client) Evict(ctx context.Context, pod *cluster.Pod) error {
	return guarded.Evict(ctx, c.Uncached, pod.Key, pod.UID)
}

// Budgets lists every PodDisruptionBudget.
func (c Client) Budgets(ctx context.Context) ([]policyv1.PodDisruptionBudget, error) {
	var list policyv1.PodDisruptionBudgetList
	err := c.Uncached.List(ctx, &list)
	return list.Items, err
}

// PodEvents lists the Events of one reason about pods.
func (c Client) PodEvents(ctx context.Context, reason string) ([]corev1.Event, error) {
	var found []corev1.Event
	err := paging.Each(ctx, c.Uncached, &corev1.EventList{}, func(event *corev1.Event) { found = append(found, *event) },
		client.MatchingFields{"reason": reason, "involvedObject.kind": "Pod"})
	return found, err
}

// ConfigMap reads one ConfigMap, and returns nil if there is none.
func (c Client) ConfigMap(ctx context.Context, key cluster.Key) (*corev1.ConfigMap, error) {
	return guarded.Get[corev1.ConfigMap](ctx, c.Uncached, key)
}
