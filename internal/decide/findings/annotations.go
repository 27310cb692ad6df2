package findings

import (
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// mistakenAnnotations leaves out those that a Report already tells of.
func mistakenAnnotations(d *recovery.Decisions) (risks []Finding) {
	for _, mistake := range pins.Mistakes(d.View, d.Policy) {
		told := slices.ContainsFunc(mistake.Claims, func(claim cluster.Key) bool {
			return slices.ContainsFunc(d.About(claim), func(decision recovery.Decision) bool { return strings.Contains(decision.Message, mistake.Message) })
		})
		if !told {
			risks = append(risks, Finding{Object: mistake.Object(), Reason: ReasonNoEffect, Message: mistake.Message, Command: mistake.Command, Claims: mistake.Claims})
		}
	}
	return risks
}

// placeReasons are those of a pod whose owner may have expected an annotation to move it.
var placeReasons = []string{plan.ReasonTiedToNode, plan.ReasonVolumeTopology, ReasonNoNodeInZone, ReasonNodeDown, ReasonStuckOnNode}

// addDormantAnnotations tells each such pod why its volumes' annotations do nothing for it.
func (d *Diagnosis) addDormantAnnotations(decisions *recovery.Decisions) {
	dormant := pins.Dormant(decisions.Usable, decisions.Policy)
	add := func(pod *cluster.Pod, reason string, message *string) {
		if !slices.Contains(placeReasons, reason) {
			return
		}
		for _, claim := range pod.ClaimKeys() {
			if note := dormant(claim); !strings.Contains(*message, note) {
				*message = sentences(*message, note)
			}
		}
	}
	for i, answer := range d.Pods {
		add(answer.Pod, answer.Reason, &d.Pods[i].Message)
	}
	for i, finding := range d.Stuck {
		add(finding.Pod, finding.Reason, &d.Stuck[i].Message)
	}
}
