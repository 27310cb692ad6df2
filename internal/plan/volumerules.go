package plan

import (
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	csitranslation "k8s.io/csi-translation-lib"
)

var translator = csitranslation.New()

// asCSI returns the CSI form of an in-tree disk, and any other volume as it is. The scheduler does not
// translate file shares.
func asCSI(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	if volume.Spec.CSI != nil || volume.Spec.AzureFile != nil || volume.Spec.VsphereVolume != nil || !translator.IsPVMigratable(volume) {
		return volume
	}
	translated, err := translator.TranslateInTreePVToCSI(logr.Discard(), volume)
	if err != nil {
		return volume
	}
	return translated
}

// volumeAffinity returns what a volume asks of a node's labels. The scheduler overlooks its matchFields.
func volumeAffinity(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil
	}
	required := volume.Spec.NodeAffinity.Required
	if !slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool { return len(term.MatchFields) > 0 }) {
		return required
	}
	var onLabels corev1.NodeSelector
	for _, term := range required.NodeSelectorTerms {
		if len(term.MatchExpressions) == 0 && len(term.MatchFields) > 0 {
			return nil
		}
		onLabels.NodeSelectorTerms = append(onLabels.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions})
	}
	return &onLabels
}

func (b *ruleBook) volumeRule(volume, translated *corev1.PersistentVolume) *rule {
	inTree, affinity := b.rule(volumeAffinity(volume)), volumeAffinity(translated)
	if translated == volume || affinity == nil {
		return inTree
	}
	plugin, _ := translator.GetInTreePluginNameFromSpec(volume, nil)
	use := plugin
	if inTree != nil {
		use += fingerprint(inTree.selector)
	}
	r := b.variant(use, affinity)
	r.plugin, r.inTree, b.hasInTree = plugin, inTree, true
	return r
}

func (b *ruleBook) classRule(class *storagev1.StorageClass) *rule {
	if len(class.AllowedTopologies) == 0 {
		return nil
	}
	var selector corev1.NodeSelector
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, requirement := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, in(requirement.Key, requirement.Values...))
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return b.rule(&selector)
}

// volumeZoneKeys are the labels by which a volume can say where it is, each with the key that has succeeded it.
var volumeZoneKeys = []struct{ key, successor string }{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

func (b *ruleBook) zoneLabelRule(volume *corev1.PersistentVolume) *rule {
	var requirements []corev1.NodeSelectorRequirement
	for _, zoneKey := range volumeZoneKeys {
		if values := strings.Split(volume.Labels[zoneKey.key], "__"); !slices.Contains(values, "") {
			requirements = append(requirements, in(zoneKey.key, values...))
		}
	}
	if requirements == nil {
		return nil
	}
	for _, zoneKey := range volumeZoneKeys {
		b.mention(zoneKey.key).every = true
	}
	r := b.variant("zone labels", allOf(requirements...))
	r.zoneLabels = true
	return r
}

func inVolumeZones(requirements []corev1.NodeSelectorRequirement, labels map[string]string) bool {
	zoned, matches := false, true
	for _, zoneKey := range volumeZoneKeys {
		value, ok := labels[zoneKey.key]
		if zoned = zoned || ok; !ok {
			value = labels[zoneKey.successor]
		}
		for _, requirement := range requirements {
			matches = matches && (requirement.Key != zoneKey.key || slices.Contains(requirement.Values, value))
		}
	}
	return matches || !zoned
}
