//go:build linux

package nodes

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

const attacherNamespace = "csi-driver"

// MoveAttacher ends the attachers beside the control plane, and runs that of the Fenced disks as a Deployment of one,
// which starts on home and stays in its zone. Such a disk must exist already.
func (c *Cluster) MoveAttacher(ctx context.Context, home *Node) error {
	program, err := binaries.Find("csi-attacher")
	if err != nil {
		return err
	}
	c.Storage.StopAttacher()
	pod := objects.Pod(attacherNamespace, "controller", near(home), objects.Selecting(corev1.LabelTopologyZone, home.Zone))
	// As in the EBS driver's chart. So the out-of-service taint does not move it in time.
	pod.Spec.Tolerations = append(pod.Spec.Tolerations,
		corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
	container := &pod.Spec.Containers[0]
	container.Image, container.Command = "localhost/csi-attacher:lab", []string{"/program", "--csi-address=/socket", "--leader-election"}
	for name, path := range map[string]string{"program": program, "socket": c.Storage.Socket(csi.EBS)} {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name, ReadOnly: true})
	}
	rights := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: attacherNamespace}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: attacherNamespace, Name: "default"}},
	}
	if err := c.CreateAll(ctx, objects.Namespace(attacherNamespace), rights, objects.Deployment(pod, 1)); err != nil {
		return err
	}
	return c.AwaitAttacher(ctx, home)
}

// AwaitAttacher waits until the attacher that leads is a pod on the node.
func (c *Cluster) AwaitAttacher(ctx context.Context, node *Node) error {
	return Await(ctx, lab.Patience, func() error {
		leases, errLeases := c.Clientset.CoordinationV1().Leases(attacherNamespace).List(ctx, metav1.ListOptions{})
		pods, errPods := c.Clientset.CoreV1().Pods(attacherNamespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
		if err := errors.Join(errLeases, errPods); err != nil {
			return err
		}
		for _, lease := range leases.Items {
			for _, pod := range pods.Items {
				if holder := lease.Spec.HolderIdentity; holder != nil && strings.HasPrefix(*holder, pod.Name) {
					return nil
				}
			}
		}
		return fmt.Errorf("none of the %d attachers on node %s leads", len(pods.Items), node.Name)
	})
}
