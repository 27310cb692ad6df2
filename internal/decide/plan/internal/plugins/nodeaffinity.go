package plugins

import (
	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

// ReasonNodeSelector is given for a node selector or node affinity that no node matches.
const ReasonNodeSelector = "NodeSelector"

// nodeAffinity holds a pod to its nodeSelector and its required node affinity.
func nodeAffinity(pod *PodInfo, selectors *nodematch.Registry) {
	requireLabels(pod, selectors.ForLabels(pod.NodeSelector), ReasonNodeSelector, "the pod's node selector")
	requireLabels(pod, selectors.ForAffinity(pod.Affinity), ReasonNodeSelector, "the pod's node affinity")
}

// requireLabels takes a selector of the pod or of one of its volumes, which may be nil.
func requireLabels(pod *PodInfo, selector *nodematch.Selector, reason, source string) {
	if selector == nil {
		return
	}
	key := intern.Key{}.Int(selector.ID)
	if reason == ReasonNodeSelector {
		// Pods without claims share their group's messages.
		key = key.Text(source)
	}
	pod.require(&Constraint{
		Reason: reason, Scope: Fixed, key: key, Selector: selector, Source: source,
		Filter: func(at Candidate) bool { return selector.Matches(at.Class) },
		Explain: func(at Candidate) string {
			return "lacks " + selector.Unmet(at.Class) + ", which " + source + " requires"
		},
		Tag: func(at Candidate) (kind, name string) { return "label", selector.AbsentKey(at.Class) },
	})
}
