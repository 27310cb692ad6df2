package autoscalers

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnPod(t *testing.T) {
	type events = []*corev1.Event
	// said takes the minutes since the first and the last occurrence.
	said := func(reason, message string, first, last int) *corev1.Event {
		return &corev1.Event{Reason: reason, Message: message,
			FirstTimestamp: metav1.NewTime(now.Add(-time.Duration(first) * time.Minute)), LastTimestamp: metav1.NewTime(now.Add(-time.Duration(last) * time.Minute))}
	}
	nominated := func(what string, age int) *corev1.Event {
		return said("Nominated", "Pod should schedule on: "+what, age, age)
	}
	triggered := func(age int) *corev1.Event { return said(ReasonTriggered, "a 1->2", age, age) }
	for name, c := range map[string]struct {
		events events
		want   Verdict
	}{
		"an order":                        {events{nominated("nodeclaim/a", 1)}, Verdict{true, false, "has ordered a node"}},
		"the other autoscaler refuses":    {events{said(ReasonNotTriggered, "", 0, 0), nominated("nodeclaim/a", 1)}, Verdict{true, false, "Karpenter has ordered"}},
		"a node that exists":              {events{nominated("node/n", 0)}, Verdict{false, true, "one that exists"}},
		"one of Karpenter's own":          {events{nominated("nodeclaim/a, node/n", 0)}, Verdict{false, true, "node/n"}},
		"the ordered node has registered": {events{nominated("nodeclaim/a, node/n", 0), nominated("nodeclaim/a", 2)}, Verdict{true, false, "has ordered a node"}},
		"long ago":                        {events{nominated("nodeclaim/a, node/n", 0), nominated("nodeclaim/a", 30)}, Verdict{false, true, "one that exists"}},
		"a second try":                    {events{triggered(1), triggered(20)}, Verdict{true, false, "has ordered a node"}},
		"quick tries":                     {events{triggered(1), triggered(3), triggered(5)}, Verdict{true, false, "has ordered a node"}},
		"group after group":               {events{triggered(1), triggered(9), triggered(20)}, Verdict{true, true, "node after node"}},
		"node after node": {events{nominated("nodeclaim/c, node/n", 0), nominated("nodeclaim/c", 2), nominated("nodeclaim/b", 9), nominated("nodeclaim/a", 16)},
			Verdict{true, true, "node after node"}},
		"one order, repeated for hours": {events{said("Nominated", "Pod should schedule on: nodeclaim/a", 200, 0)}, Verdict{true, true, "still waits"}},
		"it has given up":               {events{said(ReasonNotTriggered, "backoff", 0, 0), triggered(1), triggered(9), triggered(20)}, Verdict{false, false, "backoff"}},
	} {
		got := OnPod(c.events, 15*time.Minute, now)
		if got.NodeComing != c.want.NodeComing || got.InVain != c.want.InVain || !strings.Contains(got.Message, c.want.Message) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
