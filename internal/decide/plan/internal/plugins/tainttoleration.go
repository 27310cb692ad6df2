package plugins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/nodestate"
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
	var names []string
	var note string
	for _, taint := range nodematch.Untolerated(at.Class.Sample, c.tolerations.List) {
		names = append(names, taint.ToString())
		switch {
		case nodestate.IsStatusTaint(taint.Key):
		case slices.ContainsFunc(c.tolerations.List, func(t corev1.Toleration) bool { return t.Key == taint.Key }):
			note = " (its toleration of " + taint.Key + " has another value or effect)"
		case nodestate.IsStartupTaint(taint.Key, nil):
			note = " (an agent lifts " + taint.Key + " once it runs there)"
		}
	}
	return "has taint " + strings.Join(names, " and ") + ", which the pod does not tolerate" + note
}
