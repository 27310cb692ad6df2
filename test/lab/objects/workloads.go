package objects

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AppLabel is on every pod built here. Its value is the name given to Pod.
const AppLabel = "app"

// PodOption changes a pod.
type PodOption func(*corev1.Pod)

// Namespace is an empty namespace.
func Namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// Pod has one container, with no requests.
func Pod(namespace, name string, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{AppLabel: name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app"}}},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

// Mounting gives the pod a claim.
func Mounting(claim string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
}

// Requesting sets the pod's requests, as in "500m" and "1Gi".
func Requesting(cpu, memory string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory),
		}
	}
}

// Selecting keeps the pod to nodes with a label.
func Selecting(key, value string) PodOption {
	return func(pod *corev1.Pod) {
		if pod.Spec.NodeSelector == nil {
			pod.Spec.NodeSelector = map[string]string{}
		}
		pod.Spec.NodeSelector[key] = value
	}
}

// Tolerating lets the pod onto nodes with a taint.
func Tolerating(key string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// Annotated sets an annotation.
func Annotated(key, value string) PodOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// OnNode binds the pod without the scheduler.
func OnNode(name string) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeName = name }
}

// OnePerNode puts the pod in a group, by its AppLabel, whose members never share a hostname.
func OnePerNode(group string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Labels[AppLabel] = group
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selector(pod)}},
		}}
	}
}

// Deployment runs copies of a pod, under its name.
func Deployment(pod *corev1.Pod, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: namedAs(pod),
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector(pod), Template: template(pod)},
	}
}

// StatefulSet runs copies of a pod in parallel, each with a claim data-NAME-ORDINAL of the class.
func StatefulSet(pod *corev1.Pod, replicas int32, class string) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: namedAs(pod),
		Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas, Selector: selector(pod), Template: template(pod), ServiceName: pod.Name,
			PodManagementPolicy:  appsv1.ParallelPodManagement,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*Claim("", "data", class)},
		},
	}
}

// Job runs a pod until it succeeds once, which takes the annotation kubelet.RunFor.
func Job(pod *corev1.Pod) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: namedAs(pod), Spec: batchv1.JobSpec{Template: template(pod)}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return job
}

func namedAs(pod *corev1.Pod) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
}

func selector(pod *corev1.Pod) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: pod.Labels[AppLabel]}}
}

func template(pod *corev1.Pod) corev1.PodTemplateSpec {
	pod = pod.DeepCopy()
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
}
