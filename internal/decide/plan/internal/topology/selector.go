package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
)

// PodSelector picks the pods that match all of its terms.
type PodSelector struct {
	// Text names the labels that a pod must have.
	Text     string
	registry *Registry
	terms    []podTerm
}

type podTerm struct {
	source             corev1.PodAffinityTerm
	pods, inNamespaces labels.Selector
}

// Parse takes terms that name their namespaces, as those from Resolve do.
func (r *Registry) Parse(terms ...corev1.PodAffinityTerm) *PodSelector {
	selector := &PodSelector{registry: r}
	var texts []string
	for _, term := range terms {
		parsed := podTerm{term, r.parse(term.LabelSelector), r.parse(term.NamespaceSelector)}
		selector.terms = append(selector.terms, parsed)
		if text := parsed.pods.String(); text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
		requirements, _ := parsed.inNamespaces.Requirements()
		for _, requirement := range requirements {
			if len(r.namespaces) == 0 && requirement.Key() != corev1.LabelMetadataName {
				r.warn(fmt.Sprintf("A pod selects namespaces by label %s, but there are no Namespace objects: none is taken to have it", requirement.Key()))
			}
		}
	}
	selector.Text = cmp.Or(strings.Join(texts, ","), "any labels")
	return selector
}

func (r *Registry) parse(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		r.warn(fmt.Sprintf("A label selector is invalid and matches nothing: %v", err))
		return labels.Nothing()
	}
	return parsed
}

// labelsOf includes the label that every namespace has, even if the view lacks the namespace.
func (r *Registry) labelsOf(namespace string) labels.Set {
	return intern.Get(r.namespaceLabels, namespace, func() labels.Set {
		set := labels.Set{corev1.LabelMetadataName: namespace}
		if object := r.namespaces[namespace]; object != nil {
			maps.Copy(set, object.Labels)
		}
		return set
	})
}

// Matches reports whether the selector picks the pod.
func (s *PodSelector) Matches(pod *cluster.Pod) bool {
	for i := range s.terms {
		term := &s.terms[i]
		inNamespace := slices.Contains(term.source.Namespaces, pod.Namespace) || term.inNamespaces.Matches(s.registry.labelsOf(pod.Namespace))
		if !inNamespace || !term.pods.Matches(labels.Set(pod.Labels)) {
			return false
		}
	}
	return true
}

// Resolve fills in what a term leaves to the pod that has it: its namespace, and the values of its label keys.
func Resolve(term corev1.PodAffinityTerm, owner *cluster.Pod) corev1.PodAffinityTerm {
	selector := withLabelKeys(term.LabelSelector, owner.Labels, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
	term.LabelSelector = withLabelKeys(selector, owner.Labels, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		term.Namespaces = []string{owner.Namespace}
	}
	return term
}

// withLabelKeys adds the pod's own values of the keys to the selector, unless the API server already has.
func withLabelKeys(selector *metav1.LabelSelector, own map[string]string, keys []string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
	for _, key := range keys {
		value, ok := own[key]
		if !ok || selector == nil || slices.ContainsFunc(selector.MatchExpressions, func(held metav1.LabelSelectorRequirement) bool {
			return held.Key == key && held.Operator == operator && len(held.Values) == 1
		}) {
			continue
		}
		requirement := metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}}
		selector = &metav1.LabelSelector{MatchLabels: selector.MatchLabels, MatchExpressions: append(slices.Clip(selector.MatchExpressions), requirement)}
	}
	return selector
}
