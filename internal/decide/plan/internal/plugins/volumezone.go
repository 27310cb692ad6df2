package plugins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// volumeZoneKeys are the labels by which a volume can say where it is, each with the key that has succeeded it.
var volumeZoneKeys = []struct{ key, successor string }{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

// volumeZone holds a pod to the zone and region in the labels of its bound volumes.
func volumeZone(pod *PodInfo, selectors *nodematch.Registry) {
	for _, claim := range pod.Volumes {
		if claim.Volume != nil && len(claim.Volume.Labels) > 0 {
			requireTopology(pod, zoneSelector(claim.Volume.Labels, selectors), claim)
		}
	}
}

func zoneSelector(volumeLabels map[string]string, selectors *nodematch.Registry) *nodematch.Selector {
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
		selectors.ReadValue(zoneKey.key)
	}
	return selectors.Custom("VolumeZone", nodematch.AllOf(requirements...), func(class *nodematch.Class) bool {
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
