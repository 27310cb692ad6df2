package delegate

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/test/lab/objects"
)

// Each case is the Events on the pod, and those on its first placeholder.
func TestWhatCountsAsARefusal(t *testing.T) {
	for _, c := range []struct{ pod, placeholder, want, later string }{
		{"", "NotTriggerScaleUp", "Refused, ask pool main", ""},
		{"", "FailedScheduling", "Refused", ""},
		{"FailedScheduling", "Nominated FailedScheduling", "Refused", ""},
		{"FailedScheduling", "FailedScheduling Nominated", "", ""},
		{"NotTriggerScaleUp", "TriggeredScaleUp FailedScaleUp", "Refused", ""},
		{"NotTriggerScaleUp", "TriggeredScaleUp FailedScaleUp NotTriggerScaleUp", "Refused", ""},
		{"NotTriggerScaleUp", "TriggeredScaleUp FailedScaleUp TriggeredScaleUp", "", ""},
		{"NotTriggerScaleUp FailedScheduling", "FailedScheduling", "", "Refused"},
		{"NotTriggerScaleUp FailedScheduling", "TriggeredScaleUp FailedScheduling", "", ""},
		{"NotTriggerScaleUp FailedScheduling", "FailedScheduling NotTriggerScaleUp", "Refused, ask pool main", ""},
	} {
		t.Run(c.pod+", then "+c.placeholder, func(t *testing.T) {
			w, s := asking(t)
			for reason := range strings.FieldsSeq(c.pod) {
				w.say(s.Pod, reason)
			}
			for reason := range strings.FieldsSeq(c.placeholder) {
				w.say(w.placeholders()[0], reason)
			}
			expect(t, w, c.want)
			w.wait(time.Minute)
			expect(t, w, c.later)
		})
	}
}

// rejectedByKarpenter returns the first of the pod's rules for which Karpenter's provisioner would ignore it.
func rejectedByKarpenter(pod *corev1.Pod) string {
	var keys []string
	for key := range pod.Spec.NodeSelector {
		keys = append(keys, key)
	}
	for _, term := range pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, requirement := range slices.Concat(term.MatchFields, term.MatchExpressions) {
			if keys = append(keys, requirement.Key); requirement.Key == "karpenter.sh/nodepool" && requirement.Operator == corev1.NodeSelectorOpDoesNotExist {
				return requirement.Key
			}
		}
	}
	for _, key := range keys {
		if slices.Contains([]string{"metadata.name", corev1.LabelHostname, "karpenter.sh/initialized", "karpenter.sh/registered"}, key) {
			return key
		}
	}
	return ""
}

func requiring(terms ...corev1.NodeSelectorTerm) objects.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}}
	}
}

func TestKarpenterIsAskedForNothingThatItRejects(t *testing.T) {
	for name, option := range map[string]objects.PodOption{
		"no rules":            func(*corev1.Pod) {},
		"not on a host":       requiring(objects.Term(notIn(corev1.LabelHostname, "slow")...)),
		"not on a node":       requiring(corev1.NodeSelectorTerm{MatchFields: notIn("metadata.name", "slow")}),
		"a host, or the pool": requiring(objects.Term(objects.In(corev1.LabelHostname, "gone")), objects.Term(objects.In(poolLabel, "main"))),
		"an initialized node": objects.Selecting("karpenter.sh/initialized", "true"),
	} {
		for _, heard := range []string{"", "FailedScheduling", "FailedScheduling NotTriggerScaleUp"} {
			t.Run(name+" "+heard, func(t *testing.T) {
				w := newWorld()
				full, s := w.fullNode("main", "b"), w.stuck("db-0", "b", option, objects.Selecting("karpenter.sh/capacity-type", "spot"))
				full.Labels["karpenter.sh/initialized"], full.Labels["karpenter.sh/capacity-type"] = "true", "spot"
				for reason := range strings.FieldsSeq(heard) {
					w.say(s.Pod, reason)
				}
				expect(t, w, "ask zone b")
				placeholder, next := w.placeholders()[0], w.node("main", "b")
				next.Labels["karpenter.sh/capacity-type"] = "spot"
				daemon := objects.Pod("shop", "agent", objects.OnNode(next.Name))
				daemon.Labels = map[string]string{"pod-template-generation": "1"}
				w.add(daemon, objects.Pod("kube-system", "kube-proxy", objects.OnNode(next.Name)))
				if rule := rejectedByKarpenter(placeholder); rule != "" || w.admits(placeholder, full) || !w.admits(placeholder, next) || w.admits(placeholder, like("main", "b")) {
					t.Errorf("Karpenter rejects %q, or more than a new spot node will do: %v %v", rule, placeholder.Spec.NodeSelector, placeholder.Spec.Affinity)
				}
			})
		}
	}
}

// Anti-affinity would not keep it off an empty node.
func TestClusterAutoscalerAloneIsToldTheNodesByName(t *testing.T) {
	w := newWorld()
	empty, s := w.node("main", "b"), w.stuck("db-0", "b", requiring(objects.Term(notIn(corev1.LabelHostname, "main-b2")...)))
	w.say(s.Pod, "NotTriggerScaleUp")
	expect(t, w, "ask zone b")
	if placeholder := w.placeholders()[0]; w.admits(placeholder, empty) || !w.admits(placeholder, w.node("main", "b")) {
		t.Errorf("the placeholder has %v", placeholder.Spec.Affinity)
	}
}
