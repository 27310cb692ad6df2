package pins

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
)

// The values of OnNodeLoss.
const (
	ignore  = "ignore"
	unpin   = "unpin"
	release = "release"
)

// wishes is what the OnNodeLoss annotations around one claim add up to.
type wishes struct {
	ignore, unpin, release bool
	// invalid is a value that is none of the three. It may be a misspelt "ignore".
	invalid string
}

// wishesFor lets the claim, and the class that it names, only opt out: tenants write claims.
// The volume may be nil.
func wishesFor(view *cluster.View, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) wishes {
	onClass := func(name string) string {
		if class := view.Classes[name]; class != nil {
			return class.Annotations[OnNodeLoss]
		}
		return ""
	}
	var onVolume, onVolumeClass string
	if volume != nil {
		onVolume, onVolumeClass = volume.Annotations[OnNodeLoss], onClass(storagehelpers.GetPersistentVolumeClass(volume))
	}
	wished := wishes{
		unpin:   onVolume == unpin || onVolumeClass == unpin,
		release: onVolume == release || onVolume == "" && onVolumeClass == release,
	}
	for _, value := range []string{claim.Annotations[OnNodeLoss], onClass(storagehelpers.GetPersistentVolumeClaimClass(claim)), onVolume, onVolumeClass} {
		switch value {
		case ignore:
			wished.ignore = true
		case "", unpin, release:
		default:
			wished.invalid = value
		}
	}
	return wished
}

// deployTool names the tool that would put a volume's pin back, if there is one.
func deployTool(volume *corev1.PersistentVolume) string {
	labels, annotations := volume.Labels, volume.Annotations
	switch {
	case annotations["argocd.argoproj.io/tracking-id"] != "" || labels["argocd.argoproj.io/instance"] != "":
		return "Argo CD"
	case labels["kustomize.toolkit.fluxcd.io/name"] != "" || labels["helm.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	case annotations["meta.helm.sh/release-name"] != "" || labels["app.kubernetes.io/managed-by"] == "Helm":
		return "Helm"
	}
	return ""
}

func (w wishes) complaint() string {
	return fmt.Sprintf("Nothing is done while %s is %.40q on the volume, its claim or its class: want ignore, unpin or release.", OnNodeLoss, w.invalid)
}
