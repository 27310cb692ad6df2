package plugins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// volumeZone holds a pod to the zone and region in the labels of its bound volumes.
type volumeZone struct{ selectors *nodematch.Registry }

// volumeZoneKeys are the labels by which a volume can say where it is, each with the key that has succeeded it.
var volumeZoneKeys = []struct{ key, successor string }{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

func (p volumeZone) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for _, claim := range pod.Volumes {
		if claim.Volume == nil || len(claim.Volume.Labels) == 0 {
			continue
		}
		if selector := p.selectorFor(claim.Volume.Labels); selector != nil {
			list = append(list, volumeSelector(selector, claim))
		}
	}
	return list
}

func (volumeZone) Usage(*framework.PodInfo) framework.Usage { return nil }

func (p volumeZone) selectorFor(volumeLabels map[string]string) *nodematch.Selector {
	var requirements []corev1.NodeSelectorRequirement
	for _, zoneKey := range volumeZoneKeys {
		// A volume in several zones joins their names with two underscores.
		if values := strings.Split(volumeLabels[zoneKey.key], "__"); !slices.Contains(values, "") {
			requirements = append(requirements, nodematch.In(zoneKey.key, values...))
		}
	}
	if requirements == nil {
		return nil
	}
	for _, zoneKey := range volumeZoneKeys {
		p.selectors.ReadValue(zoneKey.key)
	}
	return p.selectors.Custom("VolumeZone", nodematch.AllOf(requirements...), func(class *nodematch.Class) bool {
		return inVolumeZones(requirements, class.Sample.Labels)
	})
}

// inVolumeZones passes a node without any zone or region label, as the scheduler does.
func inVolumeZones(requirements []corev1.NodeSelectorRequirement, nodeLabels map[string]string) bool {
	zoned, matches := false, true
	for _, zoneKey := range volumeZoneKeys {
		value, ok := nodeLabels[zoneKey.key]
		if zoned = zoned || ok; !ok {
			value = nodeLabels[zoneKey.successor]
		}
		for _, requirement := range requirements {
			matches = matches && (requirement.Key != zoneKey.key || slices.Contains(requirement.Values, value))
		}
	}
	return matches || !zoned
}
