package nodematch

import (
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
)

// Untolerated returns the node's taints that keep off a pod with the tolerations.
func Untolerated(node *corev1.Node, tolerations []corev1.Toleration) (taints []*corev1.Taint) {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !scheduling.TolerationsTolerateTaint(logr.Discard(), tolerations, taint, true) {
			taints = append(taints, taint)
		}
	}
	return taints
}
