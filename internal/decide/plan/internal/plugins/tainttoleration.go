package plugins

import (
	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// ReasonTaint is given for a taint that the pod does not tolerate.
const ReasonTaint = "UntoleratedTaint"

// taintToleration keeps a pod off nodes with taints that it does not tolerate. It covers the scheduler's
// NodeUnschedulable too, since the simulation gives a cordoned node its taint.
type taintToleration struct{ selectors *nodematch.Registry }

func (p taintToleration) AppendConstraints(list []framework.Constraint, pod *framework.PodInfo) []framework.Constraint {
	return append(list, toleratedTaints{p.selectors.Tolerations(pod.Tolerations)})
}

func (taintToleration) Usage(*framework.PodInfo) framework.Usage { return nil }

type toleratedTaints struct{ tolerations *nodematch.Tolerations }

func (c toleratedTaints) Traits() framework.Traits {
	return framework.Traits{Reason: ReasonTaint, Scope: framework.Fixed}
}

func (c toleratedTaints) AppendKey(key intern.Key) intern.Key {
	return key.Int(int64(c.tolerations.ID))
}

func (c toleratedTaints) Filter(at framework.Candidate) bool {
	return nodematch.Untolerated(at.Class.Sample, c.tolerations.List) == nil
}

func (c toleratedTaints) Explain(at framework.Candidate) string {
	return "has taint " + nodematch.Untolerated(at.Class.Sample, c.tolerations.List).ToString() + ", which the pod does not tolerate"
}

func (c toleratedTaints) ExplainShortage() string {
	return "the existing nodes that match it have taints that it does not tolerate"
}
