package topology

import (
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
)

// Index finds the selectors that match a pod without trying all of them. It files each under one label that it
// requires: the one that the fewest other selectors require, since all of a chart's releases share some labels.
// The zero Index is empty.
type Index[T any] struct {
	entries []entry[T]
	// byLabel is made by the first search after an Add. unfiled has the selectors that require no label.
	byLabel map[podLabel][]*entry[T]
	unfiled []*entry[T]
}

type entry[T any] struct {
	selector *PodSelector
	value    T
}

// podLabel has no namespace if the selector looks at several.
type podLabel struct{ namespace, key, value string }

// Add files a value under a selector.
func (x *Index[T]) Add(selector *PodSelector, value T) {
	x.entries, x.byLabel = append(x.entries, entry[T]{selector, value}), nil
}

// Matching returns the values whose selectors match the pod, in no order.
func (x *Index[T]) Matching(pod *cluster.Pod) (values []T) {
	if len(x.entries) == 0 {
		return nil
	}
	if x.byLabel == nil {
		x.build()
	}
	try := func(entries []*entry[T]) {
		for _, e := range entries {
			if e.selector.Matches(pod) {
				values = append(values, e.value)
			}
		}
	}
	try(x.unfiled)
	for key, value := range pod.Labels {
		try(x.byLabel[podLabel{pod.Namespace, key, value}])
		if pod.Namespace != "" {
			try(x.byLabel[podLabel{"", key, value}])
		}
	}
	return values
}

func (x *Index[T]) build() {
	choices, sharers := make([][][]podLabel, len(x.entries)), map[podLabel]int{}
	for i, e := range x.entries {
		choices[i] = e.selector.requiredLabels()
		for _, label := range slices.Concat(choices[i]...) {
			sharers[label]++
		}
	}
	sharing := func(oneOf []podLabel) (selectors int) {
		for _, label := range oneOf {
			selectors += sharers[label]
		}
		return selectors
	}
	x.byLabel, x.unfiled = map[podLabel][]*entry[T]{}, nil
	for i := range x.entries {
		if len(choices[i]) == 0 {
			x.unfiled = append(x.unfiled, &x.entries[i])
			continue
		}
		for _, label := range slices.MinFunc(choices[i], func(a, b []podLabel) int { return sharing(a) - sharing(b) }) {
			x.byLabel[label] = append(x.byLabel[label], &x.entries[i])
		}
	}
}

// requiredLabels returns lists of labels. A pod that matches has one label from every list.
func (s *PodSelector) requiredLabels() (required [][]podLabel) {
	for _, term := range s.terms {
		namespace := ""
		if len(term.source.Namespaces) == 1 && term.source.NamespaceSelector == nil {
			namespace = term.source.Namespaces[0]
		}
		for key, values := range requiredValues(term.source.LabelSelector) {
			var oneOf []podLabel
			for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
				oneOf = append(oneOf, podLabel{namespace, key, value})
			}
			required = append(required, oneOf)
		}
	}
	return required
}

// requiredValues yields each key that the selector requires to have one of certain values, in no order.
func requiredValues(selector *metav1.LabelSelector) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		if selector == nil {
			return
		}
		for key, value := range selector.MatchLabels {
			if !yield(key, []string{value}) {
				return
			}
		}
		for _, requirement := range selector.MatchExpressions {
			if requirement.Operator == metav1.LabelSelectorOpIn && !yield(requirement.Key, requirement.Values) {
				return
			}
		}
	}
}

// LabelsInUse rules out, without parsing them, most selectors that match none of some pods.
type LabelsInUse struct {
	pods []*cluster.Pod
	// values has only the keys that have been asked about.
	values map[string]map[string]bool
}

// NewLabelsInUse reads the pods' labels only once it is asked.
func NewLabelsInUse(pods []*cluster.Pod) *LabelsInUse {
	return &LabelsInUse{pods: pods, values: map[string]map[string]bool{}}
}

// MayMatch returns false if the selector requires a label that none of the pods has.
func (l *LabelsInUse) MayMatch(selector *metav1.LabelSelector) bool {
	for key, values := range requiredValues(selector) {
		inUse := l.valuesOf(key)
		if !slices.ContainsFunc(values, func(value string) bool { return inUse[value] }) {
			return false
		}
	}
	return true
}

func (l *LabelsInUse) valuesOf(key string) map[string]bool {
	return intern.Get(l.values, key, func() map[string]bool {
		values := map[string]bool{}
		for _, pod := range l.pods {
			if value, ok := pod.Labels[key]; ok {
				values[value] = true
			}
		}
		return values
	})
}
