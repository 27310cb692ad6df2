// Package operators stands in for operators that own pods and claims. Each follows the rules, read
// from that operator's source, by which it answers a deleted claim or pod.
package operators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab/objects"
)

// Kind is the kind of a pod's owner.
type Kind struct {
	gvk          schema.GroupVersionKind
	clusterLabel string
}

// The kinds.
var (
	// Strimzi makes whatever is missing of broker NAME-N and its claim data-NAME-N.
	Strimzi = Kind{schema.GroupVersionKind{Group: "core.strimzi.io", Version: "v1beta2", Kind: "StrimziPodSet"}, "strimzi.io/cluster"}
	// OpenKruise does the same, in order: it does nothing for a replica until the earlier ones are Ready.
	OpenKruise = Kind{schema.GroupVersionKind{Group: "apps.kruise.io", Version: "v1beta1", Kind: "StatefulSet"}, objects.AppLabel}
	// CloudNativePG fails over from a lost primary, which is at first member 0. It does nothing else while
	// any of its pods is Pending. It makes a missing pod again while one of its claims, NAME-N and
	// NAME-N-wal, exists. Once all three are gone it copies an instance from the primary, under the same name.
	CloudNativePG = Kind{schema.GroupVersionKind{Group: "postgresql.cnpg.io", Version: "v1", Kind: "Cluster"}, "cnpg.io/cluster"}
)

const instanceRole = "cnpg.io/instanceRole"

// Cluster is one installation. Its name and namespace are those of its pod.
type Cluster struct {
	Kind  Kind
	Pod   *corev1.Pod
	Class string
	// Nodes has the first node of each member. Later claims are left to the scheduler.
	Nodes []string
}

// Member names the pod of that number, from 0, and its claims.
func (c Cluster) Member(number int) (pod string, claims []string) {
	pod = fmt.Sprint(c.Pod.Name, "-", number)
	if c.Kind == CloudNativePG {
		return pod, []string{pod, pod + "-wal"}
	}
	return pod, []string{"data-" + pod}
}

// Operator looks after the clusters of one namespace.
type Operator struct {
	client    client.Client
	namespace string
	// HoldFailover keeps CloudNativePG from promoting a replica.
	HoldFailover atomic.Bool

	mutex    sync.Mutex
	clusters []*running
}

type running struct {
	Cluster
	primary      string
	firstPrimary types.UID
}

// Start runs an operator for as long as the context lasts.
func Start(ctx context.Context, client client.Client, namespace string) *Operator {
	o := &Operator{client: client, namespace: namespace}
	go wait.UntilWithContext(ctx, o.reconcile, 500*time.Millisecond)
	return o
}

// Add creates the cluster's claims on their nodes, and its pods.
func (o *Operator) Add(ctx context.Context, cluster Cluster) (err error) {
	added := &running{Cluster: cluster}
	added.primary, _ = cluster.Member(0)
	for number, node := range cluster.Nodes {
		pod, claims := cluster.Member(number)
		for _, name := range claims {
			err = errors.Join(err, o.client.Create(ctx, cluster.labelled(objects.ClaimOn(o.namespace, name, cluster.Class, node))))
		}
		created := added.newPod(pod, claims)
		err = errors.Join(err, o.client.Create(ctx, created))
		added.firstPrimary = cmp.Or(added.firstPrimary, created.GetUID())
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.clusters = append(o.clusters, added)
	return err
}

// state is what a round has read.
type state struct {
	pods   map[string]*corev1.Pod
	claims sets.Set[string]
}

func (s state) ready(name string) bool {
	pod := s.pods[name]
	return pod != nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// reconcile leaves a failed request to the next round.
func (o *Operator) reconcile(ctx context.Context) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	var pods corev1.PodList
	var claims corev1.PersistentVolumeClaimList
	if errors.Join(o.client.List(ctx, &pods, client.InNamespace(o.namespace)), o.client.List(ctx, &claims, client.InNamespace(o.namespace))) != nil {
		return
	}
	now := state{pods: map[string]*corev1.Pod{}, claims: sets.New[string]()}
	for i := range pods.Items {
		now.pods[pods.Items[i].Name] = &pods.Items[i]
	}
	for i := range claims.Items {
		now.claims.Insert(claims.Items[i].Name)
	}
	for _, cluster := range o.clusters {
		if cluster.Kind == CloudNativePG {
			o.failOver(ctx, cluster, now)
			o.makeInstance(ctx, cluster, now)
			continue
		}
		for number := range cluster.Nodes {
			o.makeMissing(ctx, cluster, number, now)
			if pod, _ := cluster.Member(number); cluster.Kind == OpenKruise && !now.ready(pod) {
				break
			}
		}
	}
}

func (o *Operator) makeMissing(ctx context.Context, cluster *running, number int, now state) {
	pod, claims := cluster.Member(number)
	for _, name := range claims {
		if !now.claims.Has(name) {
			_ = o.client.Create(ctx, cluster.labelled(objects.Claim(o.namespace, name, cluster.Class)))
		}
	}
	if now.pods[pod] == nil {
		_ = o.client.Create(ctx, cluster.newPod(pod, claims))
	}
}

func (o *Operator) failOver(ctx context.Context, cluster *running, now state) {
	// A pod that was made again and has no node is a lost primary too. The first one may only be starting.
	primary := now.pods[cluster.primary]
	if primary != nil && (primary.Spec.NodeName != "" || primary.UID == cluster.firstPrimary) || o.HoldFailover.Load() {
		return
	}
	for number := range cluster.Nodes {
		if pod, _ := cluster.Member(number); now.ready(pod) {
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"primary"}}}`, instanceRole)
			if o.client.Patch(ctx, now.pods[pod], client.RawPatch(types.MergePatchType, patch)) == nil {
				cluster.primary = pod
			}
			return
		}
	}
}

// makeInstance takes one step. Claims that lack a pod come before a new instance.
func (o *Operator) makeInstance(ctx context.Context, cluster *running, now state) {
	var dangling, missing []int
	for number := range cluster.Nodes {
		switch pod, claims := cluster.Member(number); {
		case now.pods[pod] == nil && now.claims.HasAny(claims...):
			dangling = append(dangling, number)
		case now.pods[pod] == nil:
			missing = append(missing, number)
		case now.pods[pod].Status.Phase == corev1.PodPending:
			return
		}
	}
	if len(dangling) > 0 {
		_ = o.client.Create(ctx, cluster.newPod(cluster.Member(dangling[0])))
	} else if len(missing) > 0 && now.ready(cluster.primary) {
		o.makeMissing(ctx, cluster, missing[0], now)
	}
}

func (c Cluster) labelled(object client.Object) client.Object {
	object.SetLabels(map[string]string{objects.AppLabel: c.Pod.Name, c.Kind.clusterLabel: c.Pod.Name})
	return object
}

// newPod names an owner that does not exist. The garbage collector leaves it, since its kind does not either.
func (c *running) newPod(name string, claims []string) client.Object {
	pod := c.Pod.DeepCopy()
	pod.Name = name
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&metav1.ObjectMeta{Name: c.Pod.Name, UID: types.UID(c.Pod.Name)}, c.Kind.gvk)}
	for _, claim := range claims {
		objects.Mounting(claim)(pod)
	}
	c.labelled(pod)
	switch {
	case c.Kind == Strimzi:
		pod.Labels["strimzi.io/broker-role"], pod.Labels["strimzi.io/controller-role"] = "true", "false"
	case c.Kind == CloudNativePG && name == c.primary:
		pod.Labels[instanceRole] = "primary"
	case c.Kind == CloudNativePG:
		pod.Labels[instanceRole] = "replica"
	}
	return pod
}
