package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
)

// topology turns rules about other pods into tallies, which equal rules share.
type topology struct {
	rules     *ruleBook
	selectors selectorIndex
	keys      []*topologyKey
	scopes    []*scope
	tallies   int

	attractions map[string]*attraction
	repulsions  map[string]*repulsion
	spreads     map[spreadKey]*spreadTally
	scopesByKey map[scopeKey]*scope
}

// attraction is a pod's whole required affinity. Only pods that match every term count for any.
type attraction struct {
	selector *podSelector
	tallies  []*tally
}

// repulsion is an anti-affinity term. Its owners avoid its targets, and its targets avoid its owners.
type repulsion struct {
	owners, targets *tally
}

// spread is a topology spread constraint.
type spread struct {
	*tally
	maxSkew, minDomains int32
	// self is 1 if the pod matches its own selector.
	self int32
}

type spreadKey struct {
	namespace, selector string
	scope               *scope
}

type spreadTally struct {
	selector *podSelector
	tally    *tally
}

func newTopology(s *simulation) topology {
	return topology{
		rules: &s.rules, selectors: newSelectorIndex(s),
		attractions: map[string]*attraction{}, repulsions: map[string]*repulsion{},
		spreads: map[spreadKey]*spreadTally{}, scopesByKey: map[scopeKey]*scope{},
	}
}

func affinityTerms(shape *cluster.Shape) []corev1.PodAffinityTerm {
	if shape.Affinity == nil || shape.Affinity.PodAffinity == nil {
		return nil
	}
	return shape.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func antiAffinityTerms(shape *cluster.Shape) []corev1.PodAffinityTerm {
	if shape.Affinity == nil || shape.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return shape.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func (t *topology) attraction(f *footprint) *attraction {
	var terms []corev1.PodAffinityTerm
	var key strings.Builder
	for _, term := range affinityTerms(f.shape) {
		term = resolveTerm(term, f)
		terms = append(terms, term)
		key.WriteString(fingerprint(&term) + "\x00")
	}
	if terms == nil {
		return nil
	}
	return intern(t.attractions, key.String(), func() *attraction {
		a := &attraction{selector: t.selectors.add(terms...)}
		for _, term := range terms {
			a.tallies = append(a.tallies, t.newTally(term.TopologyKey, a.selector.String()))
		}
		a.selector.counted = a.tallies
		return a
	})
}

func (t *topology) repulsion(term corev1.PodAffinityTerm) *repulsion {
	return intern(t.repulsions, fingerprint(&term), func() *repulsion {
		selector := t.selectors.add(term)
		r := &repulsion{
			targets: t.newTally(term.TopologyKey, "a pod that its anti-affinity rules out ("+selector.String()+")"),
			owners:  t.newTally(term.TopologyKey, "a pod whose anti-affinity rules it out ("+selector.String()+")"),
		}
		selector.counted, selector.avoided = []*tally{r.targets}, r.owners
		return r
	})
}

func (t *topology) spread(f *footprint, d *demand, constraint *corev1.TopologySpreadConstraint) spread {
	scope := t.scope(f.shape, d, constraint)
	selector := withLabelKeys(constraint.LabelSelector, f.shape.Labels, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
	key := spreadKey{namespace: f.namespace, scope: scope, selector: "none"}
	if selector != nil {
		key.selector = fingerprint(selector)
	}
	shared := intern(t.spreads, key, func() *spreadTally {
		pods := t.selectors.add(corev1.PodAffinityTerm{LabelSelector: selector, Namespaces: []string{f.namespace}})
		tally := t.newTally(constraint.TopologyKey, pods.String())
		tally.scope = scope
		// The scheduler counts no pods for an empty selector.
		if key.selector != "" {
			pods.counted = append(pods.counted, tally)
		}
		return &spreadTally{pods, tally}
	})
	return spread{
		tally: shared.tally, maxSkew: max(constraint.MaxSkew, 1), minDomains: ptr.Deref(constraint.MinDomains, 1),
		self: int32(flag(t.selectors.matches(shared.selector, f))),
	}
}

func (t *topology) scope(shape *cluster.Shape, d *demand, constraint *corev1.TopologySpreadConstraint) *scope {
	key := scopeKey{key: t.key(constraint.TopologyKey)}
	var keys []*topologyKey
	for _, each := range shape.Spread {
		keys = append(keys, t.key(each.TopologyKey))
		key.keyNames += each.TopologyKey + " "
	}
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		key.selector, key.affinity = d.rules[selectorRule], d.rules[affinityRule]
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		key.tolerance = d.tolerance
	}
	return intern(t.scopesByKey, key, func() *scope {
		c := &scope{scopeKey: key, keys: keys, included: map[*site]bool{}, certain: map[domain]int32{}, possible: map[domain]int32{}}
		t.scopes = append(t.scopes, c)
		return c
	})
}

// resolveTerm makes a term independent of the pod that has it.
func resolveTerm(term corev1.PodAffinityTerm, owner *footprint) corev1.PodAffinityTerm {
	selector := withLabelKeys(term.LabelSelector, owner.shape.Labels, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
	term.LabelSelector = withLabelKeys(selector, owner.shape.Labels, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		term.Namespaces = []string{owner.namespace}
	}
	return term
}

// withLabelKeys adds the pod's own values of the keys to the selector, unless the API server already has.
func withLabelKeys(selector *metav1.LabelSelector, labels map[string]string, keys []string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
	for _, key := range keys {
		value, ok := labels[key]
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

// sortTallies orders by content, since the order in which tallies were made depends on that of a map.
func sortTallies(tallies []*tally) []*tally {
	slices.SortFunc(tallies, func(a, b *tally) int {
		return cmp.Or(strings.Compare(a.about, b.about), strings.Compare(a.key.name, b.key.name), cmp.Compare(a.id, b.id))
	})
	return slices.Compact(tallies)
}
