package plugins

import (
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// The reasons of volumeBinding: a volume that is, or must be, elsewhere, a claim without a volume to take, and one
// that is too large for the storage that is left.
const (
	ReasonVolumeTopology  = "VolumeTopology"
	ReasonNoFreeVolume    = volumes.ReasonNoFreeVolume
	ReasonStorageCapacity = "NoStorageCapacity"
)

// volumeBinding holds a pod to the nodes that can mount its bound volumes, and can bind its other claims.
func volumeBinding(pod *PodInfo) {
	for _, claim := range pod.Volumes {
		requireTopology(pod, claim.Topology, claim)
		requireTopology(pod, claim.SelectedNode, claim)
		if claim.Class != nil && claim.Shared {
			pod.require(sharedBinding(claim))
		}
	}
	for _, claim := range pod.Volumes {
		if claim.MayTakeVolume() {
			pod.require(bindable(pod, volumes.Failure{Claim: claim}, ReasonNoFreeVolume,
				"has no free volume for claim "+claim.Object.Name+", and storage class "+claim.Class.Name+" cannot make one there"))
		}
	}
	for _, claim := range pod.Volumes {
		if claim.NeedsCapacity() {
			size := claim.Object.Spec.Resources.Requests.Storage().String()
			pod.require(bindable(pod, volumes.Failure{Claim: claim, NoCapacity: true}, ReasonStorageCapacity,
				"lacks the "+size+" in storage class "+claim.Class.Name+" that claim "+claim.Object.Name+" requests"))
		}
	}
}

// requireTopology takes where a claim's volume is, or can be provisioned.
func requireTopology(pod *PodInfo, selector *nodematch.Selector, claim *volumes.Claim) {
	var source string
	switch {
	case selector == nil:
		return
	case claim.Volume != nil:
		source = "volume " + claim.Volume.Name
	case selector == claim.SelectedNode:
		source = "the selected-node annotation"
	default:
		source = "storage class " + claim.Class.Name
	}
	requireLabels(pod, selector, ReasonVolumeTopology, source+" of claim "+claim.Object.Name)
}

// sharedBinding is for an unbound claim of several pods. The first to be placed decides where the others can go.
func sharedBinding(claim *volumes.Claim) *Constraint {
	return &Constraint{
		Reason: ReasonVolumeInUse, key: claim.Key(),
		Filter: func(at Candidate) bool { return claim.Reaches(at.storage()) },
		Explain: func(Candidate) string {
			return "cannot mount claim " + claim.Object.Name + ", which binds where another pod that mounts it goes"
		},
	}
}

// bindable rules out one way for a claim to fail, once the pod's other claims have chosen.
func bindable(pod *PodInfo, failure volumes.Failure, reason, refusal string) *Constraint {
	return &Constraint{
		Reason: reason, key: failure.Claim.Key(),
		Filter:  func(at Candidate) bool { return volumes.Check(pod.Volumes, at.storage()) != failure },
		Explain: func(Candidate) string { return refusal },
		Tag:     func(Candidate) (kind, name string) { return "storage", failure.Claim.Class.Name },
	}
}

func trackBinding(pod *PodInfo) {
	for _, claim := range pod.Volumes {
		if claim.Class != nil {
			pod.unbound, pod.Binds = append(pod.unbound, claim), pod.Binds || claim.MayTakeVolume() || claim.Shared
		}
	}
	if pod.unbound == nil {
		return
	}
	pod.usages = append(pod.usages, func(node *NodeInfo, delta int32) {
		if delta < 0 {
			volumes.Unbind(pod.unbound)
		} else {
			volumes.Bind(pod.unbound, node.Candidate().storage())
		}
	})
}
