package delegate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/internal/decide/nodepools"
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

func (d *decider) placeholderKey(pod types.UID, try int) cluster.Key {
	return cluster.Key{Namespace: d.repairs.OwnNamespace, Name: fmt.Sprintf("placeholder-%s-%d", pod, try)}
}

func (d *decider) placeholders() []*cluster.Pod {
	return d.view.Pods.Sorted(func(pod *cluster.Pod) bool { return IsPlaceholder(pod, d.repairs.OwnNamespace) })
}

// obsolete returns the placeholders that no open try of a waiting pod stands behind, and during a pause or a dry run all of them.
func (d *decider) obsolete() []*cluster.Pod {
	return slices.DeleteFunc(d.placeholders(), func(placeholder *cluster.Pod) bool {
		pod := d.waiting[types.UID(placeholder.Labels[PlaceholderLabel])]
		if placeholder.Deleting || pod == nil || d.wait.Reason != "" {
			return placeholder.Deleting
		}
		_, tries := triesOf(d.view, pod)
		return placeholder.Key == d.placeholderKey(pod.UID, len(tries)) && len(tries) > 0 && tries[len(tries)-1].open() ||
			placeholder.Key == d.placeholderKey(pod.UID, len(tries)+1) && d.now.Sub(placeholder.Created).Abs() <= viewLag
	})
}

// newPlaceholder meets the restricted Pod Security level. The chart's admission policy refuses a pod that differs in more
// than where it may run, so change the two together.
func (d *decider) newPlaceholder(need *need, try Try, number int) *corev1.Pod {
	pod, key, limits := need.pod, d.placeholderKey(need.pod.UID, number), maps.Clone(need.pod.Requests)
	// The API server demands limits for huge pages and extended resources.
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		delete(limits, name)
	}
	placeholder := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name,
			Labels: map[string]string{PlaceholderLabel: string(pod.UID)},
			// Cluster Autoscaler would otherwise keep the node of a pod that has no controller.
			Annotations: map[string]string{forAnnotation: pod.String(), "cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
		},
		Spec: corev1.PodSpec{
			Tolerations: pod.Tolerations, PriorityClassName: PriorityClass, RestartPolicy: corev1.RestartPolicyNever,
			ActiveDeadlineSeconds: new(int64(runSeconds)), TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			Containers: []corev1.Container{{
				Name: "pause", Image: d.Image, Resources: corev1.ResourceRequirements{Requests: pod.Requests, Limits: limits},
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
	d.aim(placeholder, need, try)
	// The autoscaler then orders a node for each replica at once, where one node would hold all their placeholders.
	if pod.Owner != nil && (len(pod.HostPorts) > 0 || pod.Affinity != nil && pod.Affinity.PodAntiAffinity != nil) {
		placeholder.Labels[groupLabel] = string(pod.Owner.UID)
		avoid(placeholder, &metav1.LabelSelector{MatchLabels: map[string]string{groupLabel: string(pod.Owner.UID)}}, nil)
	}
	return placeholder
}

// aim keeps the placeholder off the nodes that exist. The planner has found that the pod fits none of them,
// perhaps for a reason that the placeholder does not carry.
func (d *decider) aim(placeholder *corev1.Pod, need *need, try Try) {
	rules := need.rules
	switch {
	case !try.Fresh:
		rules = rules.and([]corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: try.Zones}})
	case try.Pool == need.anyPool():
		rules, _ = need.withoutSpent(d.misses(need))
	default:
		rules.selector = labels.Merge(rules.selector, labelsOf(try.Pool))
	}
	var existing []string
	for _, node := range cluster.Filter(need.nodes, rules.matcher()) {
		existing = append(existing, node.Labels[corev1.LabelHostname])
	}
	// Karpenter rejects a pod that names nodes. So only one that is meant for Cluster Autoscaler does, and tells Karpenter to pass it by.
	byName := try.Fresh || autoscalers.Authors(d.events.OnPod(need.pod)).Equal(sets.New(autoscalers.Author(autoscalers.ReasonNotTriggered)))
	if len(existing) > 0 && byName {
		rules = rules.and(append(notIn(corev1.LabelHostname, existing...), corev1.NodeSelectorRequirement{Key: nodepools.KarpenterLabel, Operator: corev1.NodeSelectorOpDoesNotExist}))
	}
	placeholder.Spec.NodeSelector, placeholder.Spec.Affinity = rules.selector, affinityOf(rules.terms)
	if len(existing) > 0 && !byName {
		// What keeps the pod off a node with room is other pods. A new node has only those of DaemonSets, and static ones.
		avoid(placeholder, &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "pod-template-generation", Operator: metav1.LabelSelectorOpDoesNotExist}, {Key: PlaceholderLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
		}}, &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem}},
		}})
	}
}

func avoid(placeholder *corev1.Pod, pods, namespaces *metav1.LabelSelector) {
	apart := cmp.Or(placeholder.Spec.Affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	apart.RequiredDuringSchedulingIgnoredDuringExecution = append(apart.RequiredDuringSchedulingIgnoredDuringExecution,
		corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: pods, NamespaceSelector: namespaces})
	placeholder.Spec.Affinity.PodAntiAffinity = apart
}
