package nodestate_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

var firstSeen = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// node is created the given time before its machine is first seen.
func node(name string, ready corev1.ConditionStatus, earlier time.Duration) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(firstSeen.Add(-earlier))},
		Spec:       corev1.NodeSpec{ProviderID: "azure:///resourceGroups/RG/virtualMachines/3"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

func TestTheNodeOfAMachine(t *testing.T) {
	starting := api.Instance{State: api.InstanceStarting}
	silent := node("old", corev1.ConditionUnknown, time.Hour)
	for name, c := range map[string]struct {
		instance api.Instance
		nodes    []*corev1.Node
		want     string
	}{
		"a new VM reuses a silent Node's ID":        {starting, []*corev1.Node{silent}, ""},
		"or that of one that shut down":             {starting, []*corev1.Node{node("old", corev1.ConditionFalse, time.Hour)}, ""},
		"and runs before its kubelet does":          {api.Instance{State: api.InstanceRunning, Ordered: true}, []*corev1.Node{silent}, ""},
		"its kubelet takes the old Node over":       {starting, []*corev1.Node{node("old", corev1.ConditionTrue, time.Hour)}, "old"},
		"its kubelet registers under another name":  {starting, []*corev1.Node{silent, node("new", corev1.ConditionFalse, -time.Minute)}, "new"},
		"its Node registered just before the scan":  {starting, []*corev1.Node{node("new", corev1.ConditionFalse, time.Minute)}, "new"},
		"its Node registered and went silent":       {starting, []*corev1.Node{node("new", corev1.ConditionUnknown, -time.Minute)}, "new"},
		"a machine that had registered restarts":    {api.Instance{State: api.InstanceStarting, NodeName: "old"}, []*corev1.Node{silent}, "old"},
		"a running machine is there at first sight": {api.Instance{State: api.InstanceRunning}, []*corev1.Node{silent}, "old"},
		"a failed machine":                          {api.Instance{State: api.InstanceFailed, Ordered: true}, []*corev1.Node{silent}, "old"},
		"no Node has the ID":                        {starting, nil, ""},
	} {
		nodes := map[string]*corev1.Node{"without-id": {}}
		for _, node := range c.nodes {
			nodes[node.Name] = node
		}
		c.instance.ProviderID, c.instance.FirstSeen = "azure:///resourcegroups/rg/virtualMachines/3", metav1.NewTime(firstSeen)
		got := ""
		if node := nodestate.NewIndex(nodes).Of(&c.instance); node != nil {
			got = node.Name
		}
		if got != c.want {
			t.Errorf("%s: got node %q, want %q", name, got, c.want)
		}
	}
}

func TestReady(t *testing.T) {
	if !nodestate.Ready(&corev1.Node{}) || nodestate.Ready(node("a", corev1.ConditionUnknown, 0)) || nodestate.Ready(node("a", corev1.ConditionFalse, 0)) {
		t.Error("want a Node to be Ready unless its condition says otherwise")
	}
}

func TestTemporaryTaints(t *testing.T) {
	for key, want := range map[string]struct{ startup, status bool }{
		corev1.TaintNodeNotReady:                      {true, true},
		corev1.TaintNodeUnreachable:                   {false, true},
		"ebs.csi.aws.com/agent-not-ready":             {true, false},
		"readiness.k8s.io/network":                    {true, false},
		"example.com/configured":                      {true, false},
		"karpenter.sh/disrupted":                      {false, true},
		"cloud.google.com/impending-node-termination": {false, true},
		"drbd.linbit.com/lost-quorum":                 {false, true},
		"dedicated":                                   {false, false},
	} {
		startup, status := nodestate.IsStartupTaint(key, []string{"example.com/configured"}), nodestate.IsStatusTaint(key)
		if startup != want.startup || status != want.status {
			t.Errorf("%s: got startup %t and status %t, want %+v", key, startup, status, want)
		}
	}
}

func TestSpot(t *testing.T) {
	for value, want := range map[string]bool{"spot": true, "on-demand": false} {
		if nodestate.Spot(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"node-lifecycle": value}}}) != want {
			t.Errorf("node-lifecycle=%s: want %t", value, want)
		}
	}
}
