// Package autoscaler is a stand-in for Cluster Autoscaler, with the blind spot that --scaler=delegate works round:
// it takes one node for all of a group, so it sees one zone and only the labels of that node or of the group's tags.
//
// It grows a group by one node at a time, empties one that has the UnneededTimeTag, and knows only selectors, taints, size,
// volume affinity and anti-affinity by host. test/e2e/delegate runs the same tests against it and against the real program.
package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

// UnneededTimeTag sets Cluster Autoscaler's --scale-down-unneeded-time for one group. The stand-in takes any value for none.
const UnneededTimeTag = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime"

const (
	scanInterval = 500 * time.Millisecond
	// priorityCutoff is the default of --expendable-pods-priority-cutoff.
	priorityCutoff = -10
	// settleTime is how long a placeholder may hold a new node before a pod counts as having no room there.
	// The real program leaves that time by scanning only every ten seconds.
	settleTime = 5 * time.Second
)

var cores = map[fakecloud.Size]int64{fakecloud.Small: 2, fakecloud.Medium: 4, fakecloud.Large: 16}

// Autoscaler grows the groups that it was given.
type Autoscaler struct {
	client client.Client
	cloud  fakecloud.Cloud

	mutex  sync.Mutex
	groups []fakecloud.Pool
	// seen has a Node of each group that has had one.
	seen map[string]*corev1.Node
	// said is the reason of the last Event on each pod.
	said map[types.UID]string
}

// Start scans until the context ends.
func Start(ctx context.Context, kube client.Client, cloud fakecloud.Cloud) *Autoscaler {
	a := &Autoscaler{client: kube, cloud: cloud, seen: map[string]*corev1.Node{}, said: map[types.UID]string{}}
	// A scan that fails is made up for by the next.
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _ = a.scan(ctx) }, scanInterval)
	return a
}

// AddGroup adds a pool, which must name its zones, to the cloud and to the autoscaler.
func (a *Autoscaler) AddGroup(pool fakecloud.Pool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.cloud.AddPool(pool)
	a.groups = append(a.groups, pool)
}

func (a *Autoscaler) scan(ctx context.Context) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	var nodes corev1.NodeList
	var pods corev1.PodList
	if err := errors.Join(a.client.List(ctx, &nodes), a.client.List(ctx, &pods)); err != nil {
		return err
	}
	for _, group := range a.groups {
		members := a.members(group, nodes.Items)
		if len(members) > 0 {
			a.seen[group.Name] = members[0]
		}
		if group.Tags[UnneededTimeTag] != "" && len(members) > 0 && len(members) == int(a.cloud.Desired(group.Name)) && !slices.ContainsFunc(members, wantedBy(pods.Items)) {
			a.cloud.Resize(group.Name, 0)
		}
	}
	var errs []error
	for i := range pods.Items {
		if pod := &pods.Items[i]; lab.Unschedulable(pod) != "" && *pod.Spec.Priority >= priorityCutoff {
			errs = append(errs, a.consider(ctx, pod, nodes.Items, pods.Items))
		}
	}
	return errors.Join(errs...)
}

func (a *Autoscaler) consider(ctx context.Context, pod *corev1.Pod, nodes []corev1.Node, pods []corev1.Pod) error {
	volumes, err := a.volumesOf(ctx, pod)
	if err != nil {
		return err
	}
	for _, group := range a.groups {
		members := a.members(group, nodes)
		if !fits(pod, volumes, a.template(group)) {
			continue
		}
		size := a.cloud.Desired(group.Name)
		if int(size) != len(members) || slices.ContainsFunc(members, func(node *corev1.Node) bool { return awaited(node, pod, volumes, pods) }) {
			return nil
		}
		if size < group.Max {
			a.cloud.Resize(group.Name, size+1)
			return a.say(ctx, pod, "TriggeredScaleUp", fmt.Sprintf("pod triggered scale-up: [{%s %d->%d (max: %d)}]", group.Name, size, size+1, group.Max))
		}
	}
	return a.say(ctx, pod, "NotTriggerScaleUp", "pod didn't trigger scale-up: no group's template fits it")
}

// wantedBy reports whether a node runs one of the pods, or is what one without a volume waits for.
func wantedBy(pods []corev1.Pod) func(*corev1.Node) bool {
	return func(node *corev1.Node) bool {
		untainted := &corev1.Node{ObjectMeta: node.ObjectMeta, Status: node.Status}
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Spec.NodeName == node.Name || pod.Spec.NodeName == "" && len(pod.Spec.Volumes) == 0 && fits(&pod, nil, untainted)
		})
	}
}

// awaited reports whether the pod has only to wait for the node, or for the scheduler, whose next attempt can be 30 s away.
func awaited(node *corev1.Node, pod *corev1.Pod, volumes []*corev1.PersistentVolume, pods []corev1.Pod) bool {
	notReady := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
	return notReady || fits(pod, volumes, node) && (time.Since(node.CreationTimestamp.Time) < settleTime || hasRoom(node, pod, pods))
}

// members returns the group's Nodes, oldest first.
func (a *Autoscaler) members(group fakecloud.Pool, nodes []corev1.Node) (members []*corev1.Node) {
	for _, machine := range a.cloud.Machines(group.Name) {
		if i := slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == machine.NodeName }); i >= 0 {
			members = append(members, &nodes[i])
		}
	}
	return members
}

// template is a copy of one member, past or present, or else what the cloud tells: the tags and the first zone.
func (a *Autoscaler) template(group fakecloud.Pool) *corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: group.Taints}}
	if member := a.seen[group.Name]; member != nil {
		node.Labels, node.Status = maps.Clone(member.Labels), member.Status
	} else {
		node.Labels = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelTopologyZone: group.Zones[0], a.cloud.CSIZoneKey(): group.Zones[0]}
		maps.Copy(node.Labels, group.Labels)
		node.Status.Allocatable = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewQuantity(cores[group.Size], resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(cores[group.Size]*4<<30, resource.BinarySI),
		}
	}
	node.Labels[corev1.LabelHostname] = "template-node-for-" + group.Name
	return node
}

func (a *Autoscaler) volumesOf(ctx context.Context, pod *corev1.Pod) (volumes []*corev1.PersistentVolume, err error) {
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		claim, volume := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
		if err := a.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: source.PersistentVolumeClaim.ClaimName}, claim); err != nil {
			return nil, err
		}
		if claim.Spec.VolumeName != "" {
			err = errors.Join(err, a.client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volume))
			volumes = append(volumes, volume)
		}
	}
	return volumes, err
}

func (a *Autoscaler) say(ctx context.Context, pod *corev1.Pod, reason, message string) error {
	if a.said[pod.UID] == reason {
		return nil
	}
	err := a.client.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprintf("%s.%x", pod.Name, time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Component: "cluster-autoscaler"},
		Type:           corev1.EventTypeNormal, Reason: reason, Message: message, Count: 1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	})
	if err == nil {
		a.said[pod.UID] = reason
	}
	return err
}
