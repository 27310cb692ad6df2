package plugins

import (
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// ReasonNodeSelector is given for a node selector or node affinity that no node matches.
const ReasonNodeSelector = "NodeSelector"

// nodeAffinity holds a pod to its nodeSelector and its required node affinity.
type nodeAffinity struct{ selectors *nodematch.Registry }

func (p nodeAffinity) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	if selector := p.selectors.ForLabels(pod.NodeSelector); selector != nil {
		list = append(list, &nodeSelector{selector, ReasonNodeSelector, "the pod's node selector"})
	}
	if selector := p.selectors.ForAffinity(pod.Affinity); selector != nil {
		list = append(list, &nodeSelector{selector, ReasonNodeSelector, "the pod's node affinity"})
	}
	return list
}

func (nodeAffinity) Usage(*framework.PodInfo) framework.Usage { return nil }

// nodeSelector is the pod's own, or that of one of its volumes.
type nodeSelector struct {
	selector       *nodematch.Selector
	reason, source string
}

var _ framework.LabelConstraint = (*nodeSelector)(nil)

func (c *nodeSelector) Traits() framework.Traits {
	return framework.Traits{Reason: c.reason, Scope: framework.Fixed}
}

// AppendKey includes the pod's own source, since pods without claims share their group's messages.
func (c *nodeSelector) AppendKey(key intern.Key) intern.Key {
	if c.reason == ReasonVolumeTopology {
		return key.Text("").Int(int64(c.selector.ID))
	}
	return key.Text(c.source).Int(int64(c.selector.ID))
}

func (c *nodeSelector) Filter(at framework.Candidate) bool { return c.selector.Matches(at.Class) }
func (c *nodeSelector) Selector() *nodematch.Selector      { return c.selector }
func (c *nodeSelector) Source() string                     { return c.source }

func (c *nodeSelector) Tag(at framework.Candidate) (kind, name string) {
	return "label", c.selector.AbsentKey(at.Class)
}

func (c *nodeSelector) Explain(at framework.Candidate) string {
	return "lacks " + c.selector.Unmet(at.Class) + ", which " + c.source + " requires"
}
