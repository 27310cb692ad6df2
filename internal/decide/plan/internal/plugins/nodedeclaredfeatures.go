package plugins

import (
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// ReasonNodeFeature is given for a feature that the pod uses and a node's kubelet does not declare.
const ReasonNodeFeature = "NodeFeatureMissing"

// nodeDeclaredFeatures keeps a pod off nodes whose kubelet could not run it as it is written.
func nodeDeclaredFeatures(pod *PodInfo, selectors *nodematch.Registry) {
	for _, feature := range pod.NodeFeatures {
		pod.require(capable(selectors, nodematch.Capability{Feature: feature}, ReasonNodeFeature,
			"does not declare feature "+feature+", which the pod uses"))
	}
}

// capable requires a declared feature, or a CSI driver.
func capable(selectors *nodematch.Registry, capability nodematch.Capability, reason, refusal string) *Constraint {
	selectors.Require(capability)
	return &Constraint{
		Reason: reason, Scope: Fixed, key: intern.Key{}.Text(capability.Driver).Text(capability.Feature),
		Filter:  func(at Candidate) bool { return at.Class.Has(capability) },
		Explain: func(Candidate) string { return refusal },
	}
}
