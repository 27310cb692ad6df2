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
		list = append(list, &podNodeSelector{selector, "the pod's node selector"})
	}
	if selector := p.selectors.ForAffinity(pod.Affinity); selector != nil {
		list = append(list, &podNodeSelector{selector, "the pod's node affinity"})
	}
	return list
}

func (nodeAffinity) Usage(*framework.PodInfo) framework.Usage { return nil }

type podNodeSelector struct {
	selector *nodematch.Selector
	source   string
}

var _ framework.LabelConstraint = (*podNodeSelector)(nil)

func (c *podNodeSelector) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonNodeSelector, Scope: framework.Fixed}
}

// AppendKey includes the source, since the pods of a group share their messages.
func (c *podNodeSelector) AppendKey(key intern.Key) intern.Key {
	return key.Int(int64(c.selector.ID)).Text(c.source)
}

func (c *podNodeSelector) Filter(at framework.Candidate) bool    { return c.selector.Matches(at.Class) }
func (c *podNodeSelector) Selector() *nodematch.Selector         { return c.selector }
func (c *podNodeSelector) Source() string                        { return c.source }
func (c *podNodeSelector) Explain(at framework.Candidate) string { return explainLabels(c, at) }

func (c *podNodeSelector) Tag(at framework.Candidate) (kind, name string) {
	return "label", c.selector.AbsentKey(at.Class)
}

func explainLabels(c framework.LabelConstraint, at framework.Candidate) string {
	return "lacks " + c.Selector().Unmet(at.Class) + ", which " + c.Source() + " requires"
}
