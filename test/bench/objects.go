package main

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	namespace = "default"
	writers   = 16
	// replicas is the size of each of the large cluster's applications.
	replicas = 10
)

func inParallel(ctx context.Context, count int, do func(ctx context.Context, index int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for index := range count {
		group.Go(func() error { return do(ctx, index) })
	}
	return group.Wait()
}

func addNodes(ctx context.Context, cluster *lab.Lab, machines []fleet.Machine) error {
	return inParallel(ctx, len(machines), func(ctx context.Context, index int) error {
		node := readyNode(machines[index])
		if err := cluster.Client.Create(ctx, node); err != nil {
			return err
		}
		return cluster.Client.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: corev1.NamespaceNodeLease, Name: node.Name,
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
			},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro())},
		})
	})
}

func readyNode(machine fleet.Machine) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: machine.NodeName, Labels: maps.Clone(machine.Labels)},
		Spec:       corev1.NodeSpec{ProviderID: machine.ProviderID, Taints: machine.Taints},
		Status: corev1.NodeStatus{
			Capacity: machine.Allocatable, Allocatable: machine.Allocatable,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}},
		},
	}
	maps.Copy(node.Labels, machine.CSILabels)
	for image := range 15 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("example.com/team/image-%d@sha256:%064d", image, image), fmt.Sprintf("example.com/team/image-%d:1.2.3", image)},
		})
	}
	return node
}

// runningPod has the environment, probes, mounts and status of a typical Deployment's pod.
func runningPod(index int, node string) *corev1.Pod {
	app := fmt.Sprint("service-", index/replicas)
	pod := objects.Pod(namespace, fmt.Sprintf("%s-6d9f7c5b8-%05d", app, index), objects.OnNode(node), objects.Requesting("250m", "768Mi"))
	pod.Labels = map[string]string{objects.AppLabel: app, "pod-template-hash": "6d9f7c5b8", "app.kubernetes.io/version": "1.2.3", "team": "platform"}
	pod.Annotations = map[string]string{"checksum/config": strings.Repeat("c0ffee00", 8), "prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app, UID: types.UID(app), Controller: new(true)}}
	main := &pod.Spec.Containers[0]
	main.Args = []string{"--config=/etc/service/config.yaml", "--listen=:8080", "--log-level=info"}
	main.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}, {Name: "metrics", ContainerPort: 9090}}
	main.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromString("http")}}}
	main.ReadinessProbe = main.LivenessProbe
	for setting := range 12 {
		main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_SETTING_", setting), Value: "https://" + app + ".example.com/api"})
	}
	main.VolumeMounts = []corev1.VolumeMount{{Name: "config", MountPath: "/etc/service"}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: app}},
	}}}
	return pod
}

func markRunning(pod *corev1.Pod) {
	pod.Status.Phase = corev1.PodRunning
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	main := pod.Spec.Containers[0]
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: main.Name, Ready: true, Image: main.Image, ImageID: fmt.Sprintf("%s@sha256:%064d", main.Image, 0), ContainerID: "containerd://" + string(pod.UID),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
	}}
}
