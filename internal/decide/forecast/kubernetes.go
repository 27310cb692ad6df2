package forecast

import (
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/pins"
)

// Kubernetes' default timers. All times in this package count from the machine's death.
const (
	// noticed is when the Node is marked as unreachable and, on a cloud, deleted.
	noticed = 55 * time.Second
	// collected is when the pods of a deleted Node go.
	collected = noticed + 55*time.Second
	// usualToleration is what admission gives a pod that has none for an unreachable node.
	usualToleration = 5 * time.Minute
	// forcedDetach is how long Kubernetes leaves the disk of a pod that has gone on a node that does not answer.
	forcedDetach = 6 * time.Minute
	// detachSeen is half the period in which Kubernetes looks for a detach that it did not ask for.
	detachSeen = 30 * time.Second
	// starting is for a pod that has all it needs, and takeover for a program that must first win a Lease.
	starting, takeover = 5 * time.Second, 20 * time.Second
	// never leaves room to add to it.
	never time.Duration = 1 << 60
)

// casualty is a pod on a lost node.
type casualty struct {
	*cluster.Pod
	story *story
	// stays is set if its Node does.
	stays bool
	// removed is when the pod object goes.
	removed time.Duration
}

func (f *forecaster) casualtiesOf(s *story) (all []*casualty) {
	for _, name := range s.nodes {
		stays, removed := true, never
		if clouds.DeletesDeadNodes(f.View.Nodes[name].Spec.ProviderID) {
			stays, removed = false, collected
		}
		for _, resident := range f.View.Pods.On(name) {
			all = append(all, &casualty{Pod: resident.Pod, story: s, stays: stays, removed: removed})
		}
	}
	slices.SortFunc(all, func(a, b *casualty) int { return cluster.ComparePods(a.Pod, b.Pod) })
	return all
}

// overlaps reports whether its owner makes a pod of another name while this one is still Terminating.
func (c *casualty) overlaps() bool {
	return c.OwnedBy("ReplicaSet") || c.OwnedBy("ReplicationController") || c.OwnedBy("Job")
}

// replaced is when its owner makes another.
func (c *casualty) replaced() time.Duration {
	switch {
	case c.Owner == nil || c.GoesWithNode():
		return never
	case !c.overlaps():
		return c.removed
	}
	switch toleration := c.toleration(corev1.TaintEffectNoExecute); {
	case toleration == nil:
		return min(c.removed, noticed+usualToleration)
	case toleration.TolerationSeconds == nil:
		return c.removed
	default:
		return min(c.removed, noticed+time.Duration(min(max(*toleration.TolerationSeconds, 0), 1e9))*time.Second)
	}
}

// toleration returns the first that matches the taint of an unreachable node, or nil.
func (c *casualty) toleration(effect corev1.TaintEffect) *corev1.Toleration {
	for i := range c.Tolerations {
		if c.Tolerations[i].ToleratesTaint(logr.Discard(), &corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: effect}, false) {
			return &c.Tolerations[i]
		}
	}
	return nil
}

// lasting returns its claims but for the ephemeral ones, which a successor gets anew.
func (c *casualty) lasting() (keys []cluster.Key) {
	for _, claim := range c.Claims {
		if claim.Template == nil {
			keys = append(keys, cluster.Key{Namespace: c.Namespace, Name: claim.Name})
		}
	}
	return keys
}

// successor has the pod's name, unless that is still taken.
func (c *casualty) successor(created time.Time) *cluster.Pod {
	next := &cluster.Pod{Key: c.Key, Shape: c.Shape, UID: c.UID + "-next", Annotations: c.Annotations, Owner: c.Owner, Claims: slices.Clone(c.Claims), Redis: c.Redis, Created: created}
	if c.removed == never {
		next.Name += "-next"
	}
	for i := range next.Claims {
		if next.Claims[i].Template != nil {
			next.Claims[i].Name += "-next"
		}
	}
	return next
}

// silent returns the Node as kube-controller-manager leaves it.
func silent(node *corev1.Node, since time.Time) *corev1.Node {
	marked := *node
	marked.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(since)}}
	marked.Spec.Taints = append(slices.Clip(node.Spec.Taints), corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
	return &marked
}

// without returns the view with the loss's Nodes silent or deleted, and their machines out of their pools.
func (f *forecaster) without(l loss) *cluster.View {
	view := *f.View
	view.Nodes, view.Pools = maps.Clone(view.Nodes), maps.Clone(view.Pools)
	dead := map[string]bool{}
	for _, name := range l.nodes {
		node := view.Nodes[name]
		if view.Nodes[name] = silent(node, f.Now.Add(noticed)); clouds.DeletesDeadNodes(node.Spec.ProviderID) {
			delete(view.Nodes, name)
			dead[name], dead[node.Spec.ProviderID] = true, true
		}
	}
	isDead := func(instance api.Instance) bool { return dead[instance.NodeName] || dead[instance.ProviderID] }
	for name, pool := range view.Pools {
		if slices.ContainsFunc(pool.Status.Instances, isDead) {
			smaller := *pool
			smaller.Status.Instances = slices.DeleteFunc(slices.Clone(pool.Status.Instances), isDead)
			view.Pools[name] = &smaller
		}
	}
	return &view
}

// attachment returns the claim's on the node, or nil. It makes one up for a disk if a file has left them out.
func (f *forecaster) attachment(key cluster.Key, node string) *storagev1.VolumeAttachment {
	volume := f.View.VolumeOf(key)
	if volume == nil {
		return nil
	}
	if attachment := f.present.Attachment(volume.Name, node); attachment != nil {
		return attachment
	}
	guard, csi := pins.GuardOf(f.View, key), volume.Spec.CSI
	if guard != pins.Fenced && (guard != pins.Unfenced || csi == nil || len(f.View.Attachments) > 0 || f.View.CSIDrivers[csi.Driver] != nil) {
		return nil
	}
	return &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: volume.Name + "-" + node, Finalizers: []string{"external-attacher"}},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: pins.DriverName(volume), NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume.Name}},
	}
}

// exclusive reports whether Kubernetes gives the claim to no other node until it has been detached from this one.
func (f *forecaster) exclusive(key cluster.Key, node string) bool {
	volume := f.View.VolumeOf(key)
	return volume != nil && cluster.SingleNode(volume) && (f.attachment(key, node) != nil || volume.Spec.ISCSI != nil || volume.Spec.FC != nil || volume.Spec.RBD != nil)
}

// promoted stands for CloudNativePG's failover, which makes a replica the primary once that is lost.
func (s *story) promoted(peer *cluster.Pod) *cluster.Pod {
	const role, primary = "cnpg.io/instanceRole", "primary"
	if peer.Labels[role] == "" || !slices.ContainsFunc(s.casualties, func(c *casualty) bool { return c.Labels[role] == primary && workloadOf(c.Pod) == workloadOf(peer) }) {
		return peer
	}
	pod, shape := *peer, *peer.Shape
	pod.Shape, shape.Labels = &shape, labels.Merge(shape.Labels, labels.Set{role: primary})
	return &pod
}
