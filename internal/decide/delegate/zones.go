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
			having := cluster.Filter(nodes, func(node *corev1.Node) bool { return node.Labels[key] != "" && nodestate.Zone(node) != "" })
			known[key] = (len(having) > 0 || strings.HasSuffix(key, "/zone")) &&
				!slices.ContainsFunc(having, func(node *corev1.Node) bool { return node.Labels[key] != nodestate.Zone(node) })
		}
		return known[key]
	}
}

// addZones adds the zones that a claim's volume names, or its class while it has no volume. The planner decides which of them the pod can use.
func (n *need) addZones(view *cluster.View, key cluster.Key, isZone func(key string) bool) {
	claim := view.Claims[key]
	volume := view.Volumes[claim.Spec.VolumeName]
	add := func(label string, zones []string) {
		// An empty zone is how Azure admits the nodes that have none.
		if zones = cluster.Filter(zones, func(zone string) bool { return zone != "" }); len(zones) > 0 && isZone(label) {
			n.claim, n.zones, n.zoneKeys = cmp.Or(n.claim, key), append(n.zones, zones...), append(n.zoneKeys, label)
			if volume != nil && volume.Spec.CSI != nil {
				n.drivers = append(n.drivers, volume.Spec.CSI.Driver)
			}
		}
	}
	if volume != nil {
		for _, requirement := range cluster.Requirements(volume.Spec.NodeAffinity) {
			if requirement.Operator == corev1.NodeSelectorOpIn {
				add(requirement.Key, requirement.Values)
			}
		}
		add(corev1.LabelTopologyZone, strings.Split(cmp.Or(volume.Labels[corev1.LabelTopologyZone], volume.Labels[corev1.LabelFailureDomainBetaZone]), "__"))
	} else if name := claim.Spec.StorageClassName; name != nil && view.Classes[*name] != nil {
		for _, term := range view.Classes[*name].AllowedTopologies {
			for _, requirement := range term.MatchLabelExpressions {
				add(requirement.Key, requirement.Values)
			}
		}
	}
}
