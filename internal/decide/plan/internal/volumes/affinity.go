package volumes

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	csitranslation "k8s.io/csi-translation-lib"

	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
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

// nodeAffinity returns what a volume asks of a node's labels. The scheduler ignores a volume's matchFields.
func nodeAffinity(volume *corev1.PersistentVolume) *corev1.NodeSelector {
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

func volumeSelector(selectors *nodematch.Registry, volume, translated *corev1.PersistentVolume) *nodematch.Selector {
	if translated == volume || nodeAffinity(translated) == nil {
		return selectors.Selector(nodeAffinity(volume))
	}
	plugin, _ := translator.GetInTreePluginNameFromSpec(volume, nil)
	return selectors.ForMigratedVolume(plugin, nodeAffinity(volume), nodeAffinity(translated))
}

func classSelector(selectors *nodematch.Registry, class *storagev1.StorageClass) *nodematch.Selector {
	if len(class.AllowedTopologies) == 0 {
		return nil
	}
	var selector corev1.NodeSelector
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, requirement := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, nodematch.In(requirement.Key, requirement.Values...))
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return selectors.Selector(&selector)
}
