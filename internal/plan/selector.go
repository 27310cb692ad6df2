package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// podSelector picks the pods that match all of its terms.
type podSelector struct {
	terms []podTerm
	// A pod that matches is counted in counted, and must keep away from the pods in avoided.
	counted []*tally
	avoided *tally
}

type podTerm struct {
	labels     labels.Selector
	namespaces []string
	// namespaceLabels picks further namespaces.
	namespaceLabels labels.Selector
}

func (p *podSelector) String() string {
	var parts []string
	for _, term := range p.terms {
		if text := term.labels.String(); text != "" && !slices.Contains(parts, text) {
			parts = append(parts, text)
		}
	}
	if parts == nil {
		return "any labels"
	}
	return strings.Join(parts, ",")
}

// selectorIndex finds the selectors that match a pod without trying all. It files each under a label
// that it insists on.
type selectorIndex struct {
	simulation *simulation
	keys       []string
	byLabel    map[namespacedLabel][]*podSelector
	unfiled    []*podSelector
	namespaces map[string]labels.Set
}

// namespacedLabel has no namespace for a selector that looks at several.
type namespacedLabel struct {
	namespace string
	label
}

func newSelectorIndex(s *simulation) selectorIndex {
	return selectorIndex{simulation: s, byLabel: map[namespacedLabel][]*podSelector{}, namespaces: map[string]labels.Set{}}
}

func (x *selectorIndex) add(terms ...corev1.PodAffinityTerm) *podSelector {
	selector := &podSelector{}
	for _, term := range terms {
		selector.terms = append(selector.terms, podTerm{x.parse(term.LabelSelector), term.Namespaces, x.parse(term.NamespaceSelector)})
		x.checkNamespacesKnown(selector.terms[len(selector.terms)-1].namespaceLabels)
	}
	key, values := insistedOn(terms[0].LabelSelector)
	if values == nil {
		x.unfiled = append(x.unfiled, selector)
		return selector
	}
	if !slices.Contains(x.keys, key) {
		x.keys = append(x.keys, key)
	}
	namespace := ""
	if len(terms[0].Namespaces) == 1 && terms[0].NamespaceSelector == nil {
		namespace = terms[0].Namespaces[0]
	}
	for _, value := range values {
		at := namespacedLabel{namespace, label{key, value}}
		x.byLabel[at] = append(x.byLabel[at], selector)
	}
	return selector
}

func (x *selectorIndex) parse(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		x.simulation.warn("A label selector is invalid and matches nothing: %v", err)
		return labels.Nothing()
	}
	return parsed
}

func (x *selectorIndex) checkNamespacesKnown(selector labels.Selector) {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if len(x.simulation.view.Namespaces) == 0 && requirement.Key() != corev1.LabelMetadataName {
			x.simulation.warn("A pod selects namespaces by label %s, but there are no Namespace objects: none is taken to have it", requirement.Key())
		}
	}
}

// insistedOn returns a key that the selector needs, with the values it accepts, or no values.
func insistedOn(selector *metav1.LabelSelector) (key string, values []string) {
	if selector == nil {
		return "", nil
	}
	for candidate := range selector.MatchLabels {
		if key == "" || candidate < key {
			key = candidate
		}
	}
	if key != "" {
		return key, []string{selector.MatchLabels[key]}
	}
	for _, requirement := range selector.MatchExpressions {
		if requirement.Operator == metav1.LabelSelectorOpIn {
			return requirement.Key, requirement.Values
		}
	}
	return "", nil
}

// match notes on the footprint what follows from the selectors that pick its pods.
func (x *selectorIndex) match(f *footprint) {
	try := func(selectors []*podSelector) {
		for _, selector := range selectors {
			if x.matches(selector, f) {
				f.counted = append(f.counted, selector.counted...)
				if selector.avoided != nil {
					f.avoided = append(f.avoided, selector.avoided)
				}
			}
		}
	}
	try(x.unfiled)
	for _, key := range x.keys {
		if value, ok := f.shape.Labels[key]; ok {
			try(x.byLabel[namespacedLabel{f.namespace, label{key, value}}])
			try(x.byLabel[namespacedLabel{"", label{key, value}}])
		}
	}
}

func (x *selectorIndex) matches(selector *podSelector, f *footprint) bool {
	for _, term := range selector.terms {
		inNamespace := slices.Contains(term.namespaces, f.namespace) || term.namespaceLabels.Matches(x.labelsOf(f.namespace))
		if !inNamespace || !term.labels.Matches(labels.Set(f.shape.Labels)) {
			return false
		}
	}
	return true
}

// labelsOf includes the label that every namespace has, even if the view lacks the namespace.
func (x *selectorIndex) labelsOf(namespace string) labels.Set {
	set, ok := x.namespaces[namespace]
	if !ok {
		set = labels.Set{corev1.LabelMetadataName: namespace}
		if object := x.simulation.view.Namespaces[namespace]; object != nil {
			maps.Copy(set, object.Labels)
		}
		x.namespaces[namespace] = set
	}
	return set
}
