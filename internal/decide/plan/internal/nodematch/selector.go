package nodematch

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
)

// Selector is a requirement on a node's labels or name. The nil Selector matches every node.
type Selector struct {
	// ID is the same for equal selectors.
	ID      int64
	terms   *corev1.NodeSelector
	matcher *nodeaffinity.LazyErrorNodeSelector
	// custom replaces the usual meaning of the terms.
	custom   func(*Class) bool
	pinsNode bool
}

// Selector registers required node affinity, which may be nil.
func (r *Registry) Selector(terms *corev1.NodeSelector) *Selector {
	if terms == nil {
		return nil
	}
	return r.Custom("", terms, nil)
}

// Custom registers a selector that is described by its terms but matched by a function, which must read no
// other labels. Selectors with the same variant and terms are taken to be equal.
func (r *Registry) Custom(variant string, terms *corev1.NodeSelector, matches func(*Class) bool) *Selector {
	return intern.Get(r.selectors, variant+"\x00"+intern.Proto(terms), func() *Selector {
		s := &Selector{
			ID: int64(len(r.selectors)), terms: terms, matcher: nodeaffinity.NewLazyErrorNodeSelector(terms),
			custom: matches, pinsNode: pinsNode(terms),
		}
		r.indexOf(s).register(terms)
		return s
	})
}

// ForLabels registers a pod's nodeSelector, which may be empty.
func (r *Registry) ForLabels(labels map[string]string) *Selector {
	if len(labels) == 0 {
		return nil
	}
	var requirements []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		requirements = append(requirements, In(key, labels[key]))
	}
	return r.Selector(AllOf(requirements...))
}

// ForAffinity registers the required node affinity within a pod's affinity, which may be nil.
func (r *Registry) ForAffinity(affinity *corev1.Affinity) *Selector {
	if affinity == nil || affinity.NodeAffinity == nil {
		return nil
	}
	return r.Selector(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
}

// ForName registers a selector for one node.
func (r *Registry) ForName(name string) *Selector {
	return r.Selector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
		{MatchFields: []corev1.NodeSelectorRequirement{In(metav1.ObjectNameField, name)}},
	}})
}

// Matches reports whether the nodes of the class match.
func (s *Selector) Matches(class *Class) bool {
	switch {
	case s == nil:
		return true
	case s.custom != nil:
		return s.custom(class)
	case s.pinsNode && class.Parent == nil && !class.isTemplate:
		// The nodes that the selector names are all in child classes, though one may be this class's sample.
		return false
	}
	return matches(s.matcher, class)
}

// matches takes a term that does not parse for one that does not match, as the scheduler does.
func matches(matcher *nodeaffinity.LazyErrorNodeSelector, class *Class) bool {
	matched, _ := matcher.Match(class.Sample)
	return matched
}

// PinsNode reports whether the selector names single nodes, so that no new node can match it.
func (s *Selector) PinsNode() bool { return s != nil && s.pinsNode }

// NeedsChildClasses reports whether the only existing nodes that can match are in classes with a Parent.
func (s *Selector) NeedsChildClasses() bool { return s.PinsNode() && s.custom == nil }

func pinsNode(selector *corev1.NodeSelector) bool {
	for _, term := range selector.NodeSelectorTerms {
		if !slices.ContainsFunc(requirementsOf(term), pins.IsNodePin) {
			return false
		}
	}
	return len(selector.NodeSelectorTerms) > 0
}

// In requires the label to have one of the values.
func In(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// AllOf makes a selector of one term.
func AllOf(requirements ...corev1.NodeSelectorRequirement) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}}}
}

// requirementsOf treats the node's name as one more label, as labelOf does.
func requirementsOf(term corev1.NodeSelectorTerm) []corev1.NodeSelectorRequirement {
	switch {
	case len(term.MatchFields) == 0:
		return term.MatchExpressions
	case len(term.MatchExpressions) == 0:
		return term.MatchFields
	}
	return slices.Concat(term.MatchExpressions, term.MatchFields)
}

func labelOf(node *corev1.Node, key string) (string, bool) {
	if key == metav1.ObjectNameField {
		return node.Name, true
	}
	value, ok := node.Labels[key]
	return value, ok
}
