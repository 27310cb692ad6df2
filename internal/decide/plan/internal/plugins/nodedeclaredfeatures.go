package plugins

import (
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// ReasonNodeFeature is given for a feature that the pod uses and a node's kubelet does not declare.
const ReasonNodeFeature = "NodeFeatureMissing"

// nodeDeclaredFeatures keeps a pod off nodes whose kubelet could not run it as it is written.
type nodeDeclaredFeatures struct{ selectors *nodematch.Registry }

func (p nodeDeclaredFeatures) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	for _, feature := range pod.NodeFeatures {
		list = append(list, requireCapability(p.selectors, nodematch.Capability{Feature: feature}))
	}
	return list
}

func (nodeDeclaredFeatures) Usage(*framework.PodInfo) framework.Usage { return nil }

// capable requires a declared feature, or a CSI driver.
type capable struct{ nodematch.Capability }

func requireCapability(selectors *nodematch.Registry, capability nodematch.Capability) *capable {
	selectors.Require(capability)
	return &capable{capability}
}

func (c *capable) Traits() framework.Traits {
	if c.Driver != "" {
		return framework.Traits{Reason: ReasonDriverMissing, Scope: framework.Fixed}
	}
	return framework.Traits{Reason: ReasonNodeFeature, Scope: framework.Fixed}
}

func (c *capable) AppendKey(key intern.Key) intern.Key { return key.Text(c.Driver).Text(c.Feature) }
func (c *capable) Filter(at framework.Candidate) bool  { return at.Class.Has(c.Capability) }

func (c *capable) Explain(framework.Candidate) string {
	if c.Driver != "" {
		return "does not run CSI driver " + c.Driver + ", which the pod's volume needs"
	}
	return "does not declare feature " + c.Feature + ", which the pod uses"
}
