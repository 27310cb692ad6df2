package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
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

// namely ends a refusal with the pod that is in the way, which may be nil.
func namely(other *cluster.Pod) string {
	if other == nil {
		return ""
	}
	return ", namely " + other.String() + " on node " + other.NodeName
}

// maxClauses is how many different refusals a message gives.
const maxClauses = 4

// explainExisting says why no existing node takes the pod, and returns the nodes that it names.
func explainExisting(pod *simulate.Pod, d *simulate.Diagnosis) (text string, named []string) {
	var clauses []string
	others := []*cluster.Pod{d.Partner, d.TemplatePod}
	add := func(culprit *simulate.Culprit, role, remedy string) {
		first, why := culprit.Nodes[0].Object.Name, explainRefusal(pod, culprit.Refusal, culprit.Nodes[0])
		if slices.Contains(named, first) {
			return
		}
		var alike []string
		for _, node := range culprit.Nodes[1:] {
			if explainRefusal(pod, culprit.Refusal, node) == why {
				alike = append(alike, node.Object.Name)
			}
		}
		if named = append(append(named, first), alike[:min(len(alike), 2)]...); len(alike) > 2 {
			alike[2] = "…"
		}
		if why += namely(culprit.Pod); alike != nil {
			why += " (likewise " + strings.Join(alike, ", ") + ")"
		}
		clauses, others = append(clauses, "node "+first+role+" "+why+remedy), append(others, culprit.Pod)
	}
	switch needed := d.Needed; {
	case needed != nil && d.Partner != nil:
		clauses = append(clauses, "it must join pod "+d.Partner.String()+" on node "+d.Partner.NodeName)
		add(needed, inZone(needed.Nodes[0]), "")
	case needed != nil && pod.Constraint(needed.Refusal).Reason == ReasonTaint:
		add(needed, inZone(needed.Nodes[0])+" holds the spread's minimum down, yet", "; nodeTaintsPolicy: Honor in the constraint would leave such nodes out")
	case needed != nil:
		add(needed, inZone(needed.Nodes[0])+" holds the spread's minimum down, yet", "")
	case d.Partner != nil:
		clauses = append(clauses, "it must join pod "+d.Partner.String()+", which has no node either")
	}
	for i := range d.Culprits[:min(len(d.Culprits), maxClauses)] {
		add(&d.Culprits[i], "", "")
	}
	for _, other := range others {
		if other != nil && other.NodeName != "" {
			named = append(named, other.NodeName)
		}
	}
	if labels := pod.Constraint(d.Nearest); labels.Selector != nil && d.Culprits == nil {
		clauses = append(clauses, "no existing node open to it has "+labels.Selector.String()+", which "+labels.Source+" requires")
	}
	return cmp.Or(strings.Join(clauses, "; "), "no existing node can take it"), named
}

func inZone(node *state.Node) string {
	if zone := nodestate.Zone(node.Object); zone != "" {
		return " in zone " + zone
	}
	return ""
}

// describeNeeds says what kind of node would run the pod.
func describeNeeds(pod *simulate.Pod, table *resources.Table) string {
	var needs []string
	for column, amount := range pod.Info.Requests {
		if column != resources.Pods && amount > 0 {
			name, wanted := table.Requested(pod.Requests, column)
			needs = append(needs, wanted+" "+name+" free")
		}
	}
	for _, c := range pod.Info.Constraints {
		if c.Selector != nil && !slices.Contains(needs, c.Selector.String()) {
			needs = append(needs, c.Selector.String())
		}
	}
	if needs == nil {
		return "a free slot for a pod"
	}
	return strings.Join(needs, ", ")
}

// uncordon returns the command for a node that would take the pod but for its cordon, or "".
func uncordon(pod *simulate.Pod, d *simulate.Diagnosis) string {
	culprits := d.Culprits[:min(len(d.Culprits), maxClauses)]
	if first := cmp.Or(d.Pinned, d.Needed); first != nil {
		culprits = append([]simulate.Culprit{*first}, culprits...)
	}
	tolerations := append(slices.Clip(pod.Tolerations), corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists})
	for _, culprit := range culprits {
		for _, node := range culprit.Nodes[:min(len(culprit.Nodes), 3)] {
			refuses := func(c *plugins.Constraint) bool {
				return c.Reason != ReasonTaint && !c.Filter(node.Candidate())
			}
			if pod.Constraint(culprit.Refusal).Reason == ReasonTaint && node.Object.Spec.Unschedulable && nodematch.Untolerated(node.Object, tolerations) == nil &&
				!slices.ContainsFunc(pod.Info.Constraints, refuses) {
				return terminal.Command("kubectl", "uncordon", node.Object.Name)
			}
		}
	}
	return ""
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }
