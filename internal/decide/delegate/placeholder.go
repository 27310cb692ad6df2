package delegate

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
)

const (
	// PriorityClass is the chart's class for placeholders.
	PriorityClass = "unmoor-placeholder"
	// DefaultImage does nothing, and is the image that Kubernetes itself puts in every pod.
	DefaultImage = "registry.k8s.io/pause:3.10"

	// PlaceholderLabel marks a placeholder, with the UID of the pod that it stands for.
	PlaceholderLabel = "unmoor.io/placeholder"
	// forAnnotation names that pod for people.
	forAnnotation = "unmoor.io/placeholder-for"
	// groupLabel is the same on placeholders that must not share a node.
	groupLabel = "unmoor.io/placeholder-group"

	// runSeconds makes the kubelet end a placeholder that got a node while Unmoor was down.
	runSeconds = 60
	// nobody is the user of the pause image.
	nobody = 65535
)

// IsPlaceholder reports whether the pod is one of Unmoor's.
func IsPlaceholder(pod *cluster.Pod, ownNamespace string) bool {
	return pod.Namespace == ownNamespace && pod.Labels[PlaceholderLabel] != "" && len(pod.Claims) == 0
}

func placeholderKey(namespace string, pod types.UID, try int) cluster.Key {
	return cluster.Key{Namespace: namespace, Name: fmt.Sprintf("placeholder-%s-%d", pod, try)}
}

// newPlaceholder meets the restricted Pod Security level. The chart's admission policy refuses a pod that differs in more
// than where it may run, so change the two together.
func newPlaceholder(need *need, try Try, number int, nodes map[string]*corev1.Node, options Options) *corev1.Pod {
	pod, rules := need.pod, need.rules
	rules.selector = labels.Merge(rules.selector, labelsOf(try.Pool))
	key := placeholderKey(options.Repairs.OwnNamespace, pod.UID, number)
	placeholder := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name,
			Labels: map[string]string{PlaceholderLabel: string(pod.UID)},
			// Cluster Autoscaler would otherwise keep the node of a pod that has no controller.
			Annotations: map[string]string{forAnnotation: pod.String(), "cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
		},
		Spec: corev1.PodSpec{
			NodeSelector: rules.selector, Affinity: newNodeAffinity(rules, try, nodes), Tolerations: pod.Tolerations,
			PriorityClassName: PriorityClass, RestartPolicy: corev1.RestartPolicyNever,
			ActiveDeadlineSeconds: new(int64(runSeconds)), TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			Containers: []corev1.Container{{
				Name: "pause", Image: options.Image, Resources: resourcesFor(pod),
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
	if pod.Owner != nil && (len(pod.HostPorts) > 0 || pod.Affinity != nil && pod.Affinity.PodAntiAffinity != nil) {
		keepApart(placeholder, string(pod.Owner.UID))
	}
	return placeholder
}

// newNodeAffinity admits only nodes that do not exist yet. The planner has found that the pod fits none that does,
// perhaps for a reason that the placeholder does not carry.
func newNodeAffinity(rules nodeRules, try Try, nodes map[string]*corev1.Node) *corev1.Affinity {
	var further []corev1.NodeSelectorRequirement
	if !try.Fresh {
		further = append(further, corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: try.Zones})
	}
	var existing []string
	admits := matcher(rules.selector, rules.affinity(further...))
	for _, node := range nodes {
		if hostname := node.Labels[corev1.LabelHostname]; hostname != "" && admits(node) {
			existing = append(existing, hostname)
		}
	}
	if slices.Sort(existing); len(existing) > 0 {
		further = append(further, corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: existing})
	}
	return rules.affinity(further...)
}

// resourcesFor adds the limits that the API server demands for huge pages and extended resources.
func resourcesFor(pod *cluster.Pod) corev1.ResourceRequirements {
	limits := maps.Clone(pod.Requests)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		delete(limits, name)
	}
	return corev1.ResourceRequirements{Requests: pod.Requests, Limits: limits}
}

// keepApart has the autoscaler order a node for each replica at once, where one node would hold all their placeholders.
func keepApart(placeholder *corev1.Pod, group string) {
	placeholder.Labels[groupLabel] = group
	if placeholder.Spec.Affinity == nil {
		placeholder.Spec.Affinity = &corev1.Affinity{}
	}
	placeholder.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{groupLabel: group}}},
	}}
}
