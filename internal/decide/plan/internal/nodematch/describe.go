package nodematch

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// String names the labels that a node must have.
func (s *Selector) String() string {
	return s.describe(func(corev1.NodeSelectorRequirement) bool { return true })
}

// Unmet is like String, but leaves out the requirements that the class meets.
func (s *Selector) Unmet(class *Class) string {
	return s.describe(func(requirement corev1.NodeSelectorRequirement) bool {
		value, has := labelOf(class.Sample, requirement.Key)
		listed := has && slices.Contains(requirement.Values, value)
		switch requirement.Operator {
		case corev1.NodeSelectorOpIn:
			return !listed
		case corev1.NodeSelectorOpNotIn:
			return listed
		case corev1.NodeSelectorOpExists:
			return !has
		case corev1.NodeSelectorOpDoesNotExist:
			return has
		default:
			return true
		}
	})
}

// AbsentKey returns the first label that the selector requires and the class has no value of, or "".
func (s *Selector) AbsentKey(class *Class) string {
	for _, term := range s.terms.NodeSelectorTerms {
		for _, r := range term.MatchExpressions {
			if _, has := class.Sample.Labels[r.Key]; !has && !s.pinsNode && r.Operator != corev1.NodeSelectorOpNotIn && r.Operator != corev1.NodeSelectorOpDoesNotExist {
				return r.Key
			}
		}
	}
	return ""
}

func (s *Selector) describe(include func(corev1.NodeSelectorRequirement) bool) string {
	var terms []string
	for _, term := range s.terms.NodeSelectorTerms {
		var parts []string
		for _, requirement := range requirementsOf(term) {
			if include(requirement) {
				parts = append(parts, describeRequirement(requirement))
			}
		}
		if text := strings.Join(parts, " and "); text != "" && !slices.Contains(terms, text) {
			terms = append(terms, text)
		}
	}
	return cmp.Or(strings.Join(terms, " or "), "a match for a term that matches no node")
}

func describeRequirement(requirement corev1.NodeSelectorRequirement) string {
	key, values := requirement.Key, cmp.Or(strings.Join(requirement.Values, ", "), `""`)
	switch operator := requirement.Operator; {
	case operator == corev1.NodeSelectorOpIn && len(requirement.Values) == 1:
		return key + "=" + values
	case operator == corev1.NodeSelectorOpExists:
		return "label " + key
	case operator == corev1.NodeSelectorOpDoesNotExist:
		return "the absence of label " + key
	default:
		return key + " " + strings.ToLower(string(operator)) + " (" + values + ")"
	}
}
