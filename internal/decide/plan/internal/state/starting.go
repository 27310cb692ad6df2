package state

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// showAsStarted shows a young node as it will be once it has started, if that differs from how it is.
func (c *Cluster) showAsStarted(n *Node, startupTaints []string) {
	ready := nodestate.Readiness(n.Object)
	if ready == corev1.ConditionUnknown {
		return
	}
	started := *n.Object
	started.Status.Conditions = nil
	started.Spec.Taints = lastingTaints(started.Spec.Taints, startupTaints)
	n.starting = ready == corev1.ConditionFalse || len(started.Spec.Taints) < len(n.Object.Spec.Taints)

	zone := started.Labels[corev1.LabelTopologyZone]
	promised := clouds.ZoneLabels(clouds.ProviderOf(started.Spec.ProviderID), zone, nil)
	if n.Pool != nil {
		promised = n.Pool.templateIn(zone).Class.Sample.Labels
		template := n.Pool.Status.Template.Allocatable
		allocatable, grew := withMissing(started.Status.Allocatable, template, func(name corev1.ResourceName) bool {
			has, gets := started.Status.Allocatable[name], template[name]
			return has.IsZero() && gets.Sign() > 0 && c.Resources.Has(name)
		})
		started.Status.Allocatable, n.starting = allocatable, n.starting || grew
	}
	labels, grew := withMissing(started.Labels, promised, func(key string) bool {
		_, has := started.Labels[key]
		return !has && c.selectors.Reads(key)
	})
	if started.Labels, n.starting = labels, n.starting || grew; n.starting {
		n.Object = &started
	}
}

// withMissing returns the entries with those promised that are missing, and whether there were any.
func withMissing[M ~map[K]V, K comparable, V any](entries, promised M, missing func(K) bool) (M, bool) {
	merged, grew := M{}, false
	maps.Copy(merged, entries)
	for key, value := range promised {
		if missing(key) {
			merged[key], grew = value, true
		}
	}
	return merged, grew
}

func lastingTaints(taints []corev1.Taint, startupTaints []string) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool { return nodestate.IsStartupTaint(taint.Key, startupTaints) })
}

// withConditionTaints adds the taints that the node controller is about to, so that taints alone tell a node's state.
func withConditionTaints(node *corev1.Node) *corev1.Node {
	ensure := func(key string) {
		taint := corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
		if !slices.ContainsFunc(node.Spec.Taints, func(held corev1.Taint) bool { return held.MatchTaint(&taint) }) {
			tainted := *node
			tainted.Spec.Taints = append(slices.Clip(node.Spec.Taints), taint)
			node = &tainted
		}
	}
	switch nodestate.Readiness(node) {
	case corev1.ConditionFalse:
		ensure(corev1.TaintNodeNotReady)
	case corev1.ConditionUnknown:
		ensure(corev1.TaintNodeUnreachable)
	case corev1.ConditionTrue:
	}
	if node.Spec.Unschedulable {
		ensure(corev1.TaintNodeUnschedulable)
	}
	return node
}
