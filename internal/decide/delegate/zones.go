package delegate

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// zoneKeys tells the labels that repeat a node's zone. It goes by the nodes that have the label and a zone, and by the label's name if there are none.
func zoneKeys(nodes []*corev1.Node) func(key string) bool {
	known := map[string]bool{corev1.LabelTopologyZone: true}
	return func(key string) bool {
		if _, found := known[key]; !found {
			having := filter(nodes, func(node *corev1.Node) bool { return node.Labels[key] != "" && nodestate.Zone(node) != "" })
			known[key] = (len(having) > 0 || strings.HasSuffix(key, "/zone")) &&
				!slices.ContainsFunc(having, func(node *corev1.Node) bool { return node.Labels[key] != nodestate.Zone(node) })
		}
		return known[key]
	}
}

// zonesOf returns the zones that a claim's volume names, or its class while it has no volume, and the labels that name them.
// The planner decides which of them the pod can use.
func zonesOf(view *cluster.View, claim *corev1.PersistentVolumeClaim, isZone func(key string) bool) (zones, keys []string) {
	add := func(key string, values []string) {
		if isZone(key) {
			zones, keys = append(zones, values...), append(keys, key)
		}
	}
	if volume := view.Volumes[claim.Spec.VolumeName]; volume != nil {
		if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
			for _, term := range affinity.Required.NodeSelectorTerms {
				for _, requirement := range term.MatchExpressions {
					if requirement.Operator == corev1.NodeSelectorOpIn {
						add(requirement.Key, requirement.Values)
					}
				}
			}
		}
		if label := cmp.Or(volume.Labels[corev1.LabelTopologyZone], volume.Labels[corev1.LabelFailureDomainBetaZone]); label != "" {
			add(corev1.LabelTopologyZone, strings.Split(label, "__"))
		}
	} else if name := claim.Spec.StorageClassName; name != nil && view.Classes[*name] != nil {
		for _, term := range view.Classes[*name].AllowedTopologies {
			for _, requirement := range term.MatchLabelExpressions {
				add(requirement.Key, requirement.Values)
			}
		}
	}
	// An empty zone is how Azure admits the nodes that have none.
	return slices.DeleteFunc(zones, func(zone string) bool { return zone == "" }), keys
}
