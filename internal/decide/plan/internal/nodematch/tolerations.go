package nodematch

import (
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
)

// Tolerations is a pod's list of tolerations.
type Tolerations struct {
	// ID is the same for equal lists.
	ID   int
	List []corev1.Toleration
}

// Tolerations returns the one object for all equal lists.
func (r *Registry) Tolerations(list []corev1.Toleration) *Tolerations {
	key := r.scratch[:0]
	for _, t := range list {
		key = key.Text(t.Key).Text(string(t.Operator)).Text(t.Value).Text(string(t.Effect))
	}
	r.scratch = key
	shared := r.tolerations[string(key)]
	if shared == nil {
		shared = &Tolerations{ID: len(r.tolerations), List: list}
		r.tolerations[string(key)] = shared
	}
	return shared
}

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
