package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// nameField stands among label keys for a node's name.
const nameField = metav1.ObjectNameField

// rule is a requirement on a node's labels or name, from a pod, a volume or a storage class.
type rule struct {
	id       int
	selector *corev1.NodeSelector
	matcher  *nodeaffinity.LazyErrorNodeSelector
	// zoneLabels marks the rule that a volume's own zone labels make. Nodes without any such label pass it.
	zoneLabels bool
	// inTree replaces this rule on nodes that have not migrated the plugin to CSI.
	inTree *rule
	plugin string
	// text is the selector in words, once they are needed.
	text string
}

// tolerance is a set of tolerations.
type tolerance struct {
	tolerations []corev1.Toleration
}

// ruleBook shares equal rules, and notes which labels they mention.
type ruleBook struct {
	rules      map[string]*rule
	tolerances map[string]*tolerance
	mentions   map[string]*mention
	hasInTree  bool
}

// mention is how the rules use a label key. Values that none of them names are alike to them.
type mention struct {
	values map[string]bool
	every  bool
}

func newRuleBook() ruleBook {
	return ruleBook{rules: map[string]*rule{}, tolerances: map[string]*tolerance{}, mentions: map[string]*mention{}}
}

// rule returns nil, which admits every node, for a nil selector.
func (b *ruleBook) rule(selector *corev1.NodeSelector) *rule {
	if selector == nil {
		return nil
	}
	return b.variant("", selector)
}

// variant keeps a rule apart from those with the same selector and another use.
func (b *ruleBook) variant(use string, selector *corev1.NodeSelector) *rule {
	return intern(b.rules, use+"\x00"+fingerprint(selector), func() *rule {
		for _, term := range selector.NodeSelectorTerms {
			for _, requirement := range requirementsOf(term) {
				mention := b.mention(requirement.Key)
				mention.every = mention.every || requirement.Operator == corev1.NodeSelectorOpGt || requirement.Operator == corev1.NodeSelectorOpLt
				for _, value := range requirement.Values {
					mention.values[value] = true
				}
			}
		}
		return &rule{id: len(b.rules) + 1, selector: selector, matcher: nodeaffinity.NewLazyErrorNodeSelector(selector)}
	})
}

func (b *ruleBook) mention(key string) *mention {
	return intern(b.mentions, key, func() *mention { return &mention{values: map[string]bool{}} })
}

func (b *ruleBook) labelRule(labels map[string]string) *rule {
	if len(labels) == 0 {
		return nil
	}
	var requirements []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		requirements = append(requirements, in(key, labels[key]))
	}
	return b.rule(allOf(requirements...))
}

func (b *ruleBook) nameRule(name string) *rule {
	return b.rule(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
		{MatchFields: []corev1.NodeSelectorRequirement{in(nameField, name)}},
	}})
}

func (b *ruleBook) tolerance(tolerations []corev1.Toleration) *tolerance {
	var key strings.Builder
	for _, t := range tolerations {
		for _, part := range []string{t.Key, string(t.Operator), t.Value, string(t.Effect)} {
			key.WriteString(part)
			key.WriteByte(0)
		}
	}
	return intern(b.tolerances, key.String(), func() *tolerance { return &tolerance{tolerations} })
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func allOf(requirements ...corev1.NodeSelectorRequirement) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}}}
}

func requirementsOf(term corev1.NodeSelectorTerm) []corev1.NodeSelectorRequirement {
	if len(term.MatchFields) == 0 {
		return term.MatchExpressions
	}
	return slices.Concat(term.MatchExpressions, term.MatchFields)
}

func (r *rule) admits(at *site) bool {
	switch {
	case r == nil:
		return true
	case r.zoneLabels:
		return inVolumeZones(r.selector.NodeSelectorTerms[0].MatchExpressions, at.sample.Labels)
	case r.plugin != "" && at.migration.known && !slices.Contains(strings.Split(at.migration.plugins, ","), r.plugin):
		return r.inTree.admits(at)
	case r.plugin != "" && !at.migration.known && at.offer == nil && r.inTree.admits(at):
		return true
	}
	// The scheduler, too, takes a term that does not parse for one that does not match.
	matches, _ := r.matcher.Match(at.sample)
	return matches
}

// pinsNode reports whether the rule names single nodes, so that no new node can meet it.
func (r *rule) pinsNode() bool {
	if r == nil || len(r.selector.NodeSelectorTerms) == 0 {
		return false
	}
	for _, term := range r.selector.NodeSelectorTerms {
		if !slices.ContainsFunc(requirementsOf(term), namesNode) {
			return false
		}
	}
	return true
}

func namesNode(requirement corev1.NodeSelectorRequirement) bool {
	name := requirement.Key[strings.LastIndexByte(requirement.Key, '/')+1:]
	return requirement.Operator == corev1.NodeSelectorOpIn &&
		slices.Contains([]string{nameField, "hostname", "node", "nodename", "nodeid"}, name)
}

// untolerated returns the index of a taint that keeps the pod off a node, or -1.
func (t *tolerance) untolerated(taints []corev1.Taint) int {
	return slices.IndexFunc(taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!scheduling.TolerationsTolerateTaint(logr.Discard(), t.tolerations, &taint, true)
	})
}

// The rules of a fence begin with these two. Those of the pod's claims follow.
const (
	selectorRule = iota
	affinityRule
	podRules
)

// fence is all that a pod asks of a node's labels and taints. No placement changes where it lets the pod go.
type fence struct {
	id        int
	rules     []*rule
	tolerance *tolerance

	// sites are those that the fence admits: for an undecided site, in at least one zone.
	sites [stages][]*site
	// offers has the fence's answer to each offer with a zone.
	offers []refusal
	// nearest is how near the other existing nodes came.
	nearest refusal
}

func (f *fence) refuse(at *site) refusal {
	if at.leaving {
		return refusal{cause: leaving}
	}
	for i, rule := range f.rules[:podRules] {
		if !rule.admits(at) {
			return refusal{wrongLabels, i}
		}
	}
	if i := f.tolerance.untolerated(at.sample.Spec.Taints); i >= 0 {
		return refusal{tainted, i}
	}
	for i, rule := range f.rules[podRules:] {
		if !rule.admits(at) {
			return refusal{outOfReach, podRules + i}
		}
	}
	return refusal{}
}

// survey finds the sites within the fence.
func (s *simulation) survey(f *fence) {
	candidates := s.sites.all
	for i, rule := range f.rules {
		if narrowed, ok := s.sites.mayMatch(rule); ok && len(narrowed) < len(candidates) {
			candidates, f.nearest = narrowed, refusal{outOfReach, i}
			if i < podRules {
				f.nearest.cause = wrongLabels
			}
		}
	}
	if slices.ContainsFunc(candidates, func(at *site) bool { return at.stage == existing }) {
		f.nearest = refusal{}
	}
	for _, at := range candidates {
		if r := f.refuse(at); !r.refused() {
			f.sites[at.stage] = append(f.sites[at.stage], at)
		} else if at.stage == existing && r.cause > f.nearest.cause {
			f.nearest = r
		}
	}

	f.offers = make([]refusal, len(s.offers))
	for _, offer := range s.offers {
		if offer.zones == nil {
			f.offers[offer.id] = f.refuse(offer.sites[planned])
		} else if !slices.ContainsFunc(offer.zones, f.admitsOffer) {
			f.offers[offer.id] = f.offers[offer.zones[0].id]
		}
		if f.admitsOffer(offer) {
			f.sites[planned] = append(f.sites[planned], offer.sites[planned])
			if len(offer.sites[upcoming].nodes) > 0 {
				f.sites[upcoming] = append(f.sites[upcoming], offer.sites[upcoming])
			}
		}
	}
}

func (f *fence) admitsOffer(o *offer) bool { return !f.offers[o.id].refused() }
