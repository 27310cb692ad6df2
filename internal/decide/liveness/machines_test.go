package liveness_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
)

func TestWhatThePoolsAddToTheCount(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	ago := func(age time.Duration) metav1.Time { return metav1.NewTime(now.Add(-age)) }
	// Each case changes the last of three machines, whose Nodes are Ready.
	type scene struct {
		*cluster.View
		pool    *api.ScalingPoolStatus
		machine *api.Instance
		node    *corev1.Node
	}
	deleted := func(s scene) { delete(s.Nodes, s.node.Name) }
	forgotten := func(s scene) { s.machine.NodeName = "" }
	reports := func(status corev1.ConditionStatus) func(scene) {
		return func(s scene) {
			s.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
		}
	}
	silent := reports(corev1.ConditionUnknown)
	removal := func(outcome api.RemovalOutcome) func(scene) {
		return func(s scene) {
			s.pool.Removals = []api.Removal{{ID: s.machine.ID, ProviderID: s.machine.ProviderID, Outcome: outcome}}
		}
	}
	alone := func(s scene) { s.pool.Instances = s.pool.Instances[2:] }
	recorded := func(spec api.NodeOutageSpec) func(scene) {
		return func(s scene) {
			s.Outages = map[string]*api.NodeOutage{spec.Node: {
				ObjectMeta: metav1.ObjectMeta{Name: spec.Node}, Spec: spec, Status: api.NodeOutageStatus{Began: metav1.NewMicroTime(now), Witnessed: true},
			}}
		}
	}
	type changes = []func(scene)
	for name, c := range map[string]struct {
		changes                  changes
		lost, ready, withUnready int
	}{
		"all is well":                 {nil, 0, 3, 0},
		"a deleted Node":              {changes{deleted}, 1, 2, 1},
		"no Node on record":           {changes{deleted, forgotten}, 1, 2, 1},
		"still booting":               {changes{deleted, forgotten, func(s scene) { s.machine.FirstSeen = ago(time.Minute) }}, 0, 2, 0},
		"Unmoor's own order":          {changes{deleted, forgotten, func(s scene) { s.machine.Ordered = true }}, 0, 2, 0},
		"failed to start":             {changes{deleted, forgotten, func(s scene) { s.machine.State = api.InstanceFailed }}, 0, 2, 0},
		"perhaps another cluster's":   {changes{deleted, forgotten, alone}, 0, 2, 0},
		"a cluster without a Node":    {changes{forgotten, alone, func(s scene) { clear(s.Nodes) }}, 1, 0, 1},
		"an outage has the machine":   {changes{deleted, forgotten, recorded(api.NodeOutageSpec{Node: "n2", ProviderID: "AWS:///I-2"})}, 1, 2, 1},
		"an outage may have it":       {changes{deleted, forgotten, recorded(api.NodeOutageSpec{Node: "pinned"})}, 1, 2, 1},
		"an outage has another":       {changes{deleted, forgotten, recorded(api.NodeOutageSpec{Node: "n9", ProviderID: "aws:///i-9"})}, 2, 2, 2},
		"silent":                      {changes{silent}, 1, 2, 1},
		"terminated, and still Ready": {changes{removal(api.RemovalAccepted)}, 0, 2, 0},
		"terminated, and silent":      {changes{removal(api.RemovalAccepted), silent}, 0, 2, 1},
		"terminated, and deleted":     {changes{removal(api.RemovalAccepted), deleted}, 0, 2, 0},
		"about to be terminated":      {changes{removal(api.RemovalUnknown), silent}, 1, 2, 1},
		"its provider ID was reused":  {changes{removal(api.RemovalAccepted), silent, func(s scene) { s.machine.ID = "successor" }}, 1, 2, 1},
		"its kubelet reports a fault": {changes{reports(corev1.ConditionFalse)}, 0, 2, 1},
		"its kubelet is starting":     {changes{reports(corev1.ConditionFalse), func(s scene) { s.node.CreationTimestamp = ago(time.Minute) }}, 0, 2, 0},
	} {
		pool := &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: "pool"}, Status: api.ScalingPoolStatus{ProvisionSeconds: 900}}
		s := scene{View: cluster.NewView(), pool: &pool.Status}
		s.Nodes, s.Pools = map[string]*corev1.Node{}, map[string]*api.ScalingPool{pool.Name: pool}
		for i := range 3 {
			s.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i), CreationTimestamp: ago(time.Hour)}}
			s.Nodes[s.node.Name], s.node.Spec.ProviderID = s.node, fmt.Sprint("aws:///i-", i)
			s.pool.Instances = append(s.pool.Instances, api.Instance{
				ID: fmt.Sprint(i), ProviderID: s.node.Spec.ProviderID, NodeName: s.node.Name, State: api.InstanceRunning, FirstSeen: ago(time.Hour),
			})
		}
		s.machine = &s.pool.Instances[2]
		for _, change := range c.changes {
			change(s)
		}
		nodes := liveness.Assess(s.View, now)
		if losses := nodes.CountLosses(); losses.Lost != c.lost || losses.Ready != c.ready || nodes.WithUnready(losses).Lost != c.withUnready {
			t.Errorf("%s: got %+v, and %d with the unready; want %d, %d and %d", name, losses, nodes.WithUnready(losses).Lost, c.lost, c.ready, c.withUnready)
		}
	}
}
