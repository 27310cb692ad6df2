package delegate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/cluster"
)

// nodeRules are a pod's node selector and required node affinity, less what they say about the zone.
type nodeRules struct {
	selector map[string]string
	// terms is never empty. A term without requirements admits every node.
	terms []corev1.NodeSelectorTerm
	// zoneKeys are the labels that were left out.
	zoneKeys []string
}

// rulesOf leaves out the terms that admit none of the zones.
func rulesOf(pod *cluster.Pod, zones []string, keys zoneKeys) nodeRules {
	rules := nodeRules{selector: map[string]string{}}
	for key, value := range pod.NodeSelector {
		if keys.has(key) {
			rules.zoneKeys = append(rules.zoneKeys, key)
		} else {
			rules.selector[key] = value
		}
	}
	if pod.Affinity != nil && pod.Affinity.NodeAffinity != nil {
		for _, term := range pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			rest, admitted := corev1.NodeSelectorTerm{MatchFields: term.MatchFields}, slices.Clone(zones)
			for _, requirement := range term.MatchExpressions {
				if !keys.has(requirement.Key) {
					rest.MatchExpressions = append(rest.MatchExpressions, requirement)
					continue
				}
				rules.zoneKeys = append(rules.zoneKeys, requirement.Key)
				admitted = slices.DeleteFunc(admitted, func(zone string) bool { return !admitsValue(requirement, zone) })
			}
			if len(admitted) > 0 {
				rules.terms = append(rules.terms, rest)
			}
		}
	}
	if len(rules.terms) == 0 {
		rules.terms = []corev1.NodeSelectorTerm{{}}
	}
	return rules
}

func admitsValue(requirement corev1.NodeSelectorRequirement, value string) bool {
	node := &corev1.Node{}
	node.Labels = map[string]string{requirement.Key: value}
	return matcher(nil, nodeRules{terms: []corev1.NodeSelectorTerm{{}}}.affinity(requirement))(node)
}

// affinity returns the terms, each with the further requirements. It is nil if they admit every node.
func (r nodeRules) affinity(further ...corev1.NodeSelectorRequirement) *corev1.Affinity {
	required := &corev1.NodeSelector{}
	for _, term := range r.terms {
		term.MatchExpressions = slices.Concat(term.MatchExpressions, further)
		if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			return nil
		}
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, term)
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
}

// labels are those of a node that is made to meet the rules.
func (r nodeRules) labels() map[string]string {
	labels := map[string]string{}
	for _, requirement := range r.terms[0].MatchExpressions {
		switch {
		case requirement.Operator == corev1.NodeSelectorOpExists && labels[requirement.Key] == "":
			labels[requirement.Key] = "true"
		case requirement.Operator == corev1.NodeSelectorOpIn && len(requirement.Values) > 0:
			labels[requirement.Key] = requirement.Values[0]
		}
	}
	maps.Copy(labels, r.selector)
	return labels
}

func matcher(selector map[string]string, affinity *corev1.Affinity) func(*corev1.Node) bool {
	required := nodeaffinity.NewRequiredNodeAffinity(selector, affinity)
	return func(node *corev1.Node) bool {
		matches, _ := required.Match(node) // A rule that cannot be parsed matches no node, as in the scheduler.
		return matches
	}
}
