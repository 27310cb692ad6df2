package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/plan/internal/framework"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/simulate"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
	"unmoor.io/unmoor/internal/terminal"
)

// explainRefusal says why the node refuses the pod, as the rest of a sentence that begins with the node.
func explainRefusal(pod *simulate.Pod, r simulate.Refusal, node *state.Node) string {
	switch r.Cause {
	case simulate.Unmet:
		return pod.Constraint(r).Explain(node.Candidate())
	case simulate.NodeLeaving:
		return "is being removed"
	default:
		return "is kept for other pods"
	}
}

// explainShortage says what the existing nodes lack.
func explainShortage(pod *simulate.Pod, r simulate.Refusal) string {
	if c := pod.Constraint(r); c != nil {
		return c.ExplainShortage()
	}
	return "no existing node can take it"
}

// explainCulprit is explainRefusal for the culprit's first node, with the pod that is in the way.
func explainCulprit(pod *simulate.Pod, culprit *simulate.Culprit) string {
	text := explainRefusal(pod, culprit.Refusal, culprit.Nodes[0])
	if culprit.Pod != nil {
		text += ", namely " + culprit.Pod.String()
	}
	return text
}

// maxClauses is how many different refusals a message gives.
const maxClauses = 3

// explainCulprits returns clauses to append to a message, and the nodes that they name.
func explainCulprits(pod *simulate.Pod, culprits []simulate.Culprit, emptiest *simulate.Culprit) (text string, named []string) {
	add := func(culprit *simulate.Culprit, role string) {
		why := explainRefusal(pod, culprit.Refusal, culprit.Nodes[0])
		var alike []string
		for _, node := range culprit.Nodes[1:] {
			if explainRefusal(pod, culprit.Refusal, node) == why {
				alike = append(alike, node.Object.Name)
			}
		}
		first := culprit.Nodes[0].Object.Name
		text += "; node " + first + role + " " + explainCulprit(pod, culprit)
		if named = append(append(named, first), alike[:min(len(alike), 2)]...); len(alike) > 2 {
			alike[2] = "…"
		}
		if alike != nil {
			text += " (likewise " + strings.Join(alike, ", ") + ")"
		}
	}
	for i := range culprits[:min(len(culprits), maxClauses)] {
		if emptiest == nil || culprits[i].Refusal != emptiest.Refusal {
			add(&culprits[i], "")
		}
	}
	if emptiest != nil {
		add(emptiest, " holds the spread's minimum down, yet")
		if c := pod.Constraint(emptiest.Refusal); c != nil && c.Traits().Reason == ReasonTaint {
			text += "; nodeTaintsPolicy: Honor in the constraint would leave such nodes out"
		}
	}
	return text, named
}

// describeNeeds says what kind of node would run the pod.
func describeNeeds(pod *simulate.Pod, table *resources.Table) string {
	var needs []string
	for column, amount := range pod.Info.Requests {
		if column != resources.Pods && amount > 0 {
			name, wanted := table.Requested(pod.Requests, column)
			needs = append(needs, wanted+" "+string(name)+" free")
		}
	}
	for _, c := range pod.Info.Constraints {
		if labels, ok := c.(framework.LabelConstraint); ok && !slices.Contains(needs, labels.Selector().String()) {
			needs = append(needs, labels.Selector().String())
		}
	}
	if needs == nil {
		return "a free slot for a pod"
	}
	return strings.Join(needs, ", ")
}

// uncordon returns the command for a culprit whose only taint that matters is that of a cordon, or "".
func uncordon(pod *simulate.Pod, culprit *simulate.Culprit) string {
	node := culprit.Nodes[0].Object
	if c := pod.Constraint(culprit.Refusal); c == nil || c.Traits().Reason != ReasonTaint || !node.Spec.Unschedulable {
		return ""
	}
	cordon := corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}
	if nodematch.Untolerated(node, append(slices.Clip(pod.Tolerations), cordon)) != nil {
		return ""
	}
	return terminal.Command("kubectl", "uncordon", node.Name)
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }
