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
		capability := nodematch.Capability{Feature: feature}
		p.selectors.Require(capability)
		list = append(list, declaredFeature{capability})
	}
	return list
}

func (nodeDeclaredFeatures) Usage(*framework.PodInfo) framework.Usage { return nil }

type declaredFeature struct{ nodematch.Capability }

func (c declaredFeature) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonNodeFeature, Scope: framework.Fixed}
}

func (c declaredFeature) AppendKey(key intern.Key) intern.Key { return key.Text(c.Feature) }
func (c declaredFeature) Filter(at framework.Candidate) bool  { return at.Class.Has(c.Capability) }

func (c declaredFeature) Explain(framework.Candidate) string {
	return "does not declare feature " + c.Feature + ", which the pod uses"
}
