package pins

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

// The values of OnNodeLoss.
const (
	Ignore   = "ignore"
	Unpin    = "unpin"
	Release  = "release"
	Recreate = "recreate"
)

// nodeLossPolicy combines the OnNodeLoss annotations of a claim, its volume and their classes.
type nodeLossPolicy struct {
	ignore, unpin bool
	// giveUp is Release or Recreate if the data may be given up.
	giveUp string
	// onVolume means that giveUp is a person's decision for this outage.
	onVolume bool
	// invalid is an unknown value. It stops every action, since it may be a misspelt "ignore".
	invalid string
}

// nodeLossPolicyOf lets the claim, and the class that it names, only opt out: tenants write claims.
// The volume may be nil.
func nodeLossPolicyOf(view *cluster.View, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) nodeLossPolicy {
	all := settingsOf(view, OnNodeLoss, claim, volume)
	onVolume, onClass := all[ofVolume].Value, all[ofClass].Value
	policy := nodeLossPolicy{unpin: onVolume == Unpin || onClass == Unpin, onVolume: volume != nil && Decided(volume)}
	if value := cmp.Or(onVolume, onClass); givesUp(value) {
		policy.giveUp = value
	}
	for _, setting := range all {
		switch setting.Value {
		case Ignore:
			policy.ignore = true
		case "", Unpin, Release, Recreate:
		default:
			policy.invalid = setting.Value
		}
	}
	return policy
}

func givesUp(value string) bool { return value == Release || value == Recreate }

// Expendable reports whether the volume or its class says that the data may be lost with its node.
func Expendable(view *cluster.View, volume *corev1.PersistentVolume) bool {
	return nodeLossPolicyOf(view, &corev1.PersistentVolumeClaim{}, volume).giveUp != ""
}

// RevertsToDelete reports whether a deploy tool would undo Retain, and so destroy the kept volume.
// Of a volume that a repair has marked, only the journal has the former policy.
func RevertsToDelete(volume *corev1.PersistentVolume, repairs map[string]*api.VolumeRepair) bool {
	if deployTool(volume) == "" {
		return false
	}
	policy := volume.Spec.PersistentVolumeReclaimPolicy
	if mark := volume.Annotations[RetainedBy]; mark != "" {
		policy = corev1.PersistentVolumeReclaimDelete
		for _, record := range repairs {
			if string(record.UID) == mark {
				policy = record.Spec.Volume.Spec.PersistentVolumeReclaimPolicy
			}
		}
	}
	return policy != "" && policy != corev1.PersistentVolumeReclaimRetain
}

const helm = "Helm"

// deployTool names the tool that would put a volume's pin back, if there is one.
func deployTool(volume *corev1.PersistentVolume) string {
	labels, annotations := volume.Labels, volume.Annotations
	switch {
	case annotations["argocd.argoproj.io/tracking-id"] != "" || labels["argocd.argoproj.io/instance"] != "":
		return "Argo CD"
	case labels["kustomize.toolkit.fluxcd.io/name"] != "" || labels["helm.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	case annotations["meta.helm.sh/release-name"] != "" || labels["app.kubernetes.io/managed-by"] == helm:
		return helm
	}
	return ""
}
