package nodematch

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
)

// migration is the in-tree volume plugins that a node has handed over to CSI drivers.
type migration struct {
	known   bool
	plugins string
}

// ForMigratedVolume registers the affinity of an in-tree volume. Nodes that have migrated its plugin must match
// the translated affinity, and the others the original, which may be nil.
func (r *Registry) ForMigratedVolume(plugin string, original, translated *corev1.NodeSelector) *Selector {
	r.usesMigration = true
	variant, matchesOriginal := plugin, func(*Class) bool { return true }
	if original != nil {
		r.general.register(original)
		matcher := nodeaffinity.NewLazyErrorNodeSelector(original)
		variant, matchesOriginal = plugin+intern.Proto(original), func(class *Class) bool { return matches(matcher, class) }
	}
	matcher := nodeaffinity.NewLazyErrorNodeSelector(translated)
	return r.Custom(variant, translated, func(class *Class) bool {
		switch {
		case class.isTemplate:
			return matches(matcher, class)
		case !class.migration.known:
			return matchesOriginal(class) || matches(matcher, class)
		case slices.Contains(strings.Split(class.migration.plugins, ","), plugin):
			return matches(matcher, class)
		}
		return matchesOriginal(class)
	})
}

// migrationOf knows nothing of a node that is still starting, or of any node in a snapshot without CSINodes.
func (r *Registry) migrationOf(node *corev1.Node, starting bool) migration {
	if !r.usesMigration || starting {
		return migration{}
	}
	if csiNode := r.csiNodes[node.Name]; csiNode != nil {
		return migration{known: true, plugins: csiNode.Annotations[corev1.MigratedPluginsAnnotationKey]}
	}
	return migration{known: len(r.csiNodes) > 0}
}
