package kubelet

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fleet"
)

// syncMachine takes a machine one step toward where it is going.
func (f *Fleet) syncMachine(ctx context.Context, name string) error {
	current, m := f.lookUp(name)
	if left := time.Until(m.due); left > 0 {
		f.nodes.AddAfter(name, left)
		return nil
	}
	var (
		reached = m.want
		pause   time.Duration
		err     error
	)
	heartbeat := cmp.Or(m.LeaseDuration/4, f.options.Heartbeat)
	switch {
	case m.want != running && m.reached == m.want:
		return nil
	case m.want == forgotten:
		err = f.deleteNode(ctx, name)
	case m.want == halted:
		err = client.IgnoreNotFound(f.setReady(ctx, name, corev1.ConditionUnknown, "NodeStatusUnknown"))
	case m.reached == off:
		reached, pause, err = registered, f.options.CSIDelay, f.register(ctx, m.Machine)
	case m.reached == registered:
		pause, err = wait.Jitter(heartbeat/2, 1), client.IgnoreNotFound(f.registerDriver(ctx, m.Machine))
	default:
		pause, err = heartbeat, client.IgnoreNotFound(f.renewLease(ctx, m.Machine))
	}
	if err != nil {
		return err
	}
	f.mutex.Lock()
	current.reached = reached
	if current.want == running {
		current.due = time.Now().Add(pause)
	}
	f.mutex.Unlock()
	f.nodes.Add(name)
	if reached != m.reached {
		f.mounts.Add(name)
		for _, pod := range f.PodsOn(name) {
			f.pods.Add(pod.Namespace + "/" + pod.Name)
		}
	}
	return nil
}

func (f *Fleet) register(ctx context.Context, m fleet.Machine) error {
	node, err := f.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: m.NodeName, Labels: m.Labels,
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec: corev1.NodeSpec{ProviderID: m.ProviderID, Taints: m.Taints},
		Status: corev1.NodeStatus{
			Capacity: m.Allocatable, Allocatable: m.Allocatable,
			Conditions: []corev1.NodeCondition{readiness(corev1.ConditionTrue, "KubeletReady")},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return f.setReady(ctx, m.NodeName, corev1.ConditionTrue, "KubeletReady")
	}
	if err != nil {
		return err
	}
	// A kubelet has a CSINode before any driver runs. Without one, a provisioner takes the node for gone.
	_, err = f.client.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{ObjectMeta: ownedBy(node)}, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

func (f *Fleet) registerDriver(ctx context.Context, m fleet.Machine) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: m.CSILabels}})
	if err != nil {
		return err
	}
	node, err := f.client.CoreV1().Nodes().Patch(ctx, m.NodeName, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	csiNode := &storagev1.CSINode{ObjectMeta: ownedBy(node), Spec: storagev1.CSINodeSpec{Drivers: csi.NodePlugins(m.NodeName)}}
	if m.CSIDriver != "" {
		driver := storagev1.CSINodeDriver{Name: m.CSIDriver, NodeID: m.NodeName, TopologyKeys: slices.Sorted(maps.Keys(m.CSILabels))}
		if m.AttachLimit > 0 {
			driver.Allocatable = &storagev1.VolumeNodeResources{Count: &m.AttachLimit}
		}
		csiNode.Spec.Drivers = slices.Insert(csiNode.Spec.Drivers, 0, driver)
	}
	if err := f.putCSINode(ctx, csiNode); err != nil {
		return err
	}
	_, err = f.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, &coordinationv1.Lease{
		ObjectMeta: ownedBy(node),
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &node.Name, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: f.leaseSeconds(m)},
	}, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

func (f *Fleet) putCSINode(ctx context.Context, csiNode *storagev1.CSINode) error {
	patch, err := json.Marshal(csiNode)
	if err != nil {
		return err
	}
	_, err = f.client.StorageV1().CSINodes().Patch(ctx, csiNode.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		_, err = f.client.StorageV1().CSINodes().Create(ctx, csiNode, metav1.CreateOptions{})
	}
	return err
}

func (f *Fleet) leaseSeconds(m fleet.Machine) *int32 {
	return new(int32(cmp.Or(m.LeaseDuration, f.options.LeaseDuration).Seconds()))
}

func (f *Fleet) renewLease(ctx context.Context, m fleet.Machine) error {
	patch, err := json.Marshal(coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: f.leaseSeconds(m)}})
	if err != nil {
		return err
	}
	_, err = f.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Patch(ctx, m.NodeName, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// setReady also stands in for the node controller, which takes most of a minute to notice a silent kubelet.
func (f *Fleet) setReady(ctx context.Context, name string, status corev1.ConditionStatus, reason string) error {
	return patchNodeStatus(ctx, f, name, "conditions", []corev1.NodeCondition{readiness(status, reason)})
}

func patchNodeStatus[T any](ctx context.Context, f *Fleet, name, field string, value T) error {
	patch, err := json.Marshal(map[string]map[string]T{"status": {field: value}})
	if err != nil {
		return err
	}
	_, err = f.client.CoreV1().Nodes().PatchStatus(ctx, name, patch)
	return err
}

func (f *Fleet) deleteNode(ctx context.Context, name string) error {
	if err := f.client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
		return err
	}
	// The garbage collector would do this, but perhaps after a machine of the same name has come back.
	if err := f.client.StorageV1().CSINodes().Delete(ctx, name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
		return err
	}
	if f.options.PromptPodGC {
		return f.collectPods(ctx, name)
	}
	return nil
}

func readiness(status corev1.ConditionStatus, reason string) corev1.NodeCondition {
	now := metav1.Now()
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: status, Reason: reason, LastHeartbeatTime: now, LastTransitionTime: now}
}

func ownedBy(node *corev1.Node) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}}
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}
