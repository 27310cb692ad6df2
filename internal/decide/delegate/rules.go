package delegate

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodepools"
)

// reservedKey matches the labels that Karpenter lets no pod select by.
var reservedKey = regexp.MustCompile(`^kubernetes\.io/hostname$|^(.*\.)?karpenter\.sh/`)

func reserved(key string) bool {
	return reservedKey.MatchString(key) && key != "karpenter.sh/nodepool" && key != "karpenter.sh/capacity-type"
}

// nodeRules are a pod's node selector and required node affinity, less what they say about the zone and about single nodes.
// The planner has judged those.
type nodeRules struct {
	selector labels.Set
	// terms is never empty. A term without requirements admits every node.
	terms [][]corev1.NodeSelectorRequirement
	// zoneKeys are the zone's labels that were left out.
	zoneKeys []string
}

// rulesOf leaves out the terms that no new node in the zones can meet.
func rulesOf(pod *cluster.Pod, zones []string, isZone func(key string) bool) nodeRules {
	rules := nodeRules{selector: labels.Set{}}
	for key, value := range pod.NodeSelector {
		switch {
		case isZone(key):
			rules.zoneKeys = append(rules.zoneKeys, key)
		case !reserved(key):
			rules.selector[key] = value
		}
	}
	if pod.Affinity != nil && pod.Affinity.NodeAffinity != nil {
		for _, term := range pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			var rest []corev1.NodeSelectorRequirement
			admitted := zones
			for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				switch key := requirement.Key; {
				case isZone(key):
					rules.zoneKeys = append(rules.zoneKeys, key)
					admitted = cluster.Filter(admitted, func(zone string) bool {
						return nodepools.Matcher(nil, affinityOf([][]corev1.NodeSelectorRequirement{{requirement}}))(nodeWith(labels.Set{key: zone}))
					})
				case (key == metav1.ObjectNameField || key == corev1.LabelHostname) && requirement.Operator == corev1.NodeSelectorOpIn:
					admitted = nil
				case key != metav1.ObjectNameField && !reserved(key):
					rest = append(rest, requirement)
				}
			}
			if len(admitted) > 0 {
				rules.terms = append(rules.terms, rest)
			}
		}
	}
	if len(rules.terms) == 0 {
		rules.terms = append(rules.terms, nil)
	}
	return rules
}

// and returns the rules for a node that also meets one of the lists.
func (r nodeRules) and(lists ...[]corev1.NodeSelectorRequirement) nodeRules {
	terms := r.terms
	r.terms = nil
	for _, term := range terms {
		for _, list := range lists {
			r.terms = append(r.terms, slices.Concat(term, list))
		}
	}
	return r
}

func (r nodeRules) matcher() func(*corev1.Node) bool {
	return nodepools.Matcher(r.selector, affinityOf(r.terms))
}

func affinityOf(terms [][]corev1.NodeSelectorRequirement) *corev1.Affinity {
	required := &corev1.NodeSelector{}
	for _, term := range terms {
		if len(term) == 0 {
			return &corev1.Affinity{}
		}
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: term})
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
}

func nodeWith(set labels.Set) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: set}}
}
