package pins

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"unmoor.io/unmoor/internal/cluster"
)

// currentKeys maps each retired topology label to its successor.
var currentKeys = map[string]string{
	corev1.LabelFailureDomainBetaZone:   corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
}

// withoutPins drops the node pins and keeps all else. It fails for a zonal disk that would be left
// free to leave its zone.
func withoutPins(volume *corev1.PersistentVolume, driver driver) (_ *corev1.VolumeNodeAffinity, ok bool) {
	var terms []corev1.NodeSelectorTerm
	for _, term := range cluster.Terms(volume.Spec.NodeAffinity.DeepCopy()) {
		term.MatchExpressions = slices.DeleteFunc(term.MatchExpressions, driver.isPin)
		term.MatchFields = cluster.Filter(term.MatchFields, func(field corev1.NodeSelectorRequirement) bool { return !IsNodePin(field) })
		if driver.place == zonal && !slices.ContainsFunc(term.MatchExpressions, driver.isZone) {
			zone, labelled := driver.zoneFromLabels(volume.Labels)
			if !labelled {
				return nil, false
			}
			term.MatchExpressions = append(term.MatchExpressions, zone)
		}
		// An empty term would match no node. What it means here is any node, whatever the other terms say.
		if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			return nil, true
		}
		if !slices.ContainsFunc(terms, func(kept corev1.NodeSelectorTerm) bool { return equality.Semantic.DeepEqual(kept, term) }) {
			terms = append(terms, term)
		}
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}, true
}

func (d driver) zoneKeys() []string {
	return []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, d.zoneKey}
}

func (d driver) isZone(requirement corev1.NodeSelectorRequirement) bool {
	return requirement.Operator == corev1.NodeSelectorOpIn && slices.Contains(d.zoneKeys(), requirement.Key)
}

func (d driver) zoneFromLabels(labels map[string]string) (corev1.NodeSelectorRequirement, bool) {
	for _, key := range d.zoneKeys() {
		if zones := labels[key]; zones != "" {
			// A regional disk's label joins its zones with two underscores.
			return corev1.NodeSelectorRequirement{Key: cmp.Or(currentKeys[key], key), Operator: corev1.NodeSelectorOpIn, Values: strings.Split(zones, "__")}, true
		}
	}
	return corev1.NodeSelectorRequirement{}, false
}

// asksForRetiredKey reports whether the requirement wants a retired label that no node carries.
func (n *nodeIndex) asksForRetiredKey(requirement corev1.NodeSelectorRequirement) bool {
	wantsLabel := requirement.Operator == corev1.NodeSelectorOpIn || requirement.Operator == corev1.NodeSelectorOpExists
	return wantsLabel && currentKeys[requirement.Key] != "" && !n.carries(requirement.Key)
}

// needsRetiredKey reports whether no term can match for want of a retired label.
func needsRetiredKey(affinity *corev1.VolumeNodeAffinity, nodes *nodeIndex) bool {
	terms := cluster.Terms(affinity)
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, nodes.asksForRetiredKey)
	})
}

// withCurrentKeys renames keys and keeps the order, which is the one edit that every API server allows.
func withCurrentKeys(affinity *corev1.VolumeNodeAffinity, nodes *nodeIndex) *corev1.VolumeNodeAffinity {
	renamed := affinity.DeepCopy()
	for _, term := range cluster.Terms(renamed) {
		for i, requirement := range term.MatchExpressions {
			if nodes.asksForRetiredKey(requirement) {
				term.MatchExpressions[i].Key = currentKeys[requirement.Key]
			}
		}
	}
	return renamed
}

// EncodeAffinity gives the value of the RemovedAffinity annotation.
func EncodeAffinity(affinity *corev1.VolumeNodeAffinity) string {
	encoded, _ := json.Marshal(affinity) // Strings and slices always encode.
	return string(encoded)
}

// removedBefore reports whether a RemovedAffinity annotation records a pin to one of these nodes.
func removedBefore(annotations map[string]string, lost []NodeRef) bool {
	var removed corev1.VolumeNodeAffinity
	if json.Unmarshal([]byte(annotations[RemovedAffinity]), &removed) != nil {
		return false
	}
	return slices.ContainsFunc(cluster.Requirements(&removed), func(requirement corev1.NodeSelectorRequirement) bool {
		return slices.ContainsFunc(requirement.Values, func(value string) bool { return slices.Contains(lost, NodeRef{Label: requirement.Key, Value: value}) })
	})
}
