package plugins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// ReasonTaint is given for a taint that the pod does not tolerate.
const ReasonTaint = "UntoleratedTaint"

// taintToleration keeps a pod off nodes with taints that it does not tolerate. It covers the scheduler's
// NodeUnschedulable too, since the simulation gives a cordoned node its taint.
type taintToleration map[string]*Constraint

// constraintOf returns the same for all pods with equal tolerations.
func (p taintToleration) constraintOf(pod *PodInfo) *Constraint {
	var key intern.Key
	for _, t := range pod.Tolerations {
		key = key.Text(t.Key).Text(string(t.Operator)).Text(t.Value).Text(string(t.Effect))
	}
	return intern.Get(p, string(key), func() *Constraint {
		return &Constraint{
			Reason: ReasonTaint, Scope: Fixed, key: key,
			Filter:  func(at Candidate) bool { return nodematch.Untolerated(at.Class.Sample, pod.Tolerations) == nil },
			Explain: func(at Candidate) string { return explainTaints(at.Class.Sample, pod.Tolerations) },
		}
	})
}

func explainTaints(node *corev1.Node, tolerations []corev1.Toleration) string {
	var names []string
	var note string
	for _, taint := range nodematch.Untolerated(node, tolerations) {
		names = append(names, taint.ToString())
		switch {
		case nodestate.IsStatusTaint(taint.Key):
		case slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return t.Key == taint.Key }):
			note = " (its toleration of " + taint.Key + " has another value or effect)"
		case nodestate.IsStartupTaint(taint.Key, nil):
			note = " (an agent lifts " + taint.Key + " once it runs there)"
		}
	}
	return "has taint " + strings.Join(names, " and ") + ", which the pod does not tolerate" + note
}
