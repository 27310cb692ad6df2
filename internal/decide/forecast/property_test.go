package forecast

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

func pick[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

// generate gives every pod the same size, so that whether all fit does not depend on the order in which they are placed.
func generate(seed uint64) *world {
	r, nodes := rand.New(rand.NewPCG(seed, 0)), []string{"a1", "a2", "a3", "b1", "b2", "c1"}
	w := newWorld(pick(r, metal, eks, aks, gke), nodes...)
	w.annotate("local", pins.OnNodeLoss, pick(r, "", pins.Release, pins.Release, pins.Recreate, pins.Ignore))
	w.annotate("disk", pins.FailoverAfter, pick(r, "", "10s", "10m")).annotate("ceph", pins.FailoverAfter, pick(r, "", "1m"))
	w.Settings.DryRun, w.Settings.Disabled = r.IntN(10) == 0, pick(r, nil, nil, nil, []pins.Action{pick(r, pins.Actions...)})
	for i := range 1 + r.IntN(5) {
		var homes []string
		for range 1 + r.IntN(3) {
			homes = append(homes, pick(r, nodes...))
		}
		name := fmt.Sprint("w", i)
		w.run(pick(r, "StatefulSet/", "StatefulSet/", "StrimziPodSet/", "Deployment/")+name, pick(r, "disk", "disk", "ceph", "local", "local", "share", "pinned"),
			strings.Join(homes, " "), cpus("2"), pick(r, cpus("2"), cpus("2"), objects.OnePerNode(name), spreadOver(corev1.LabelTopologyZone)))
	}
	return w
}

// afterwards feeds the loss to a History as watches would, and decides on the whole cluster every ten seconds for 20 minutes. It carries nothing out.
func afterwards(w *world, name string) (d *recovery.Decisions) {
	view, history, node := *w.View, &cluster.History{Listening: true}, w.View.Nodes[name].DeepCopy()
	view.Nodes, view.NodeLeases = maps.Clone(view.Nodes), map[string]*coordinationv1.Lease{}
	for at := now.Add(-20 * time.Second); at.Before(now.Add(20 * time.Minute)); at = at.Add(10 * time.Second) {
		for other := range view.Nodes {
			if other != name || !at.After(now) {
				lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: other}}
				lease.Spec.RenewTime = new(metav1.NewMicroTime(at))
				history.Changed(&view, lease, false, at)
				view.Add(lease)
			}
		}
		switch since := at.Sub(now); {
		case since == 50*time.Second:
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(at)}}
			view.Add(node)
		case since == time.Minute && node.Spec.ProviderID != "":
			history.Changed(&view, node, true, at)
			delete(view.Nodes, name)
			delete(view.NodeLeases, name)
			view.Outages[name].Status.DeletedByCloud = true
		}
		view.History = history.Share()
		d = recovery.Decide(&view, w.Settings, at)
		view.Outages = d.View.Outages
	}
	return d
}

// expected is the pod's outcome by those decisions, given room.
func expected(d *recovery.Decisions, pod *cluster.Pod) Outcome {
	claim := pod.ClaimKeys()[0]
	class := d.View.Volumes[claim.Name].Spec.StorageClassName
	repair, _ := d.AboutVolume(claim)
	due := repair.Action != "" && repair.Due()
	detached := slices.ContainsFunc(d.About(claim), func(decision recovery.Decision) bool { return decision.Action == pins.DetachVolume && decision.Due() })
	switch stays := d.View.Nodes[pod.NodeName] != nil; {
	case due && repair.Action.GivesUpData():
		return StartsEmpty
	case !due && (class == "local" || class == "pinned"), stays && !detached && (class != "share" || !pod.OwnedBy("ReplicaSet")):
		return NeedsPerson
	}
	return Recovers
}

func TestTheForecastAgreesWithTheDecisionsAfterTheLoss(t *testing.T) {
	seen := map[Outcome]int{}
	for seed := range uint64(150) {
		w := generate(seed)
		d, want := afterwards(w, "a1"), map[string]int{}
		var gone []cluster.Key
		var successors []*cluster.Pod
		for _, resident := range w.View.Pods.On("a1") {
			next, workload := *resident.Pod, workloadOf(resident.Pod)
			want[workload] = max(want[workload], slices.Index(severity, expected(d, resident.Pod)))
			if next.NodeName = ""; expected(d, resident.Pod) != NeedsPerson {
				gone, successors = append(gone, next.Key), append(successors, &next)
			}
		}
		after, short := *d.View, false
		after.Pods = after.Pods.With(gone, successors)
		for _, answer := range plan.Make(&after, d.Repairs(), w.Plan, now).Pods {
			short = short || answer.Verdict != plan.FitsNode
		}
		rows := w.lose(t, "node/a1").Rows
		for _, row := range rows {
			seen[row.Outcome]++
			if outcome := severity[want[row.Workload]]; row.Outcome != outcome && (row.Outcome != NeedsNode || outcome == NeedsPerson) {
				t.Errorf("seed %d: got %+v, but the decisions say %s", seed, row, outcome)
			}
		}
		// A workload that needs a person hides that another of its pods needs a node.
		if has := func(o Outcome) bool { return slices.ContainsFunc(rows, func(row Row) bool { return row.Outcome == o }) }; !has(NeedsPerson) && has(NeedsNode) != short {
			t.Errorf("seed %d: got %+v, but that a successor lacks room is %t", seed, rows, short)
		}
	}
	for _, outcome := range severity {
		if seen[outcome] < 10 {
			t.Errorf("only %d workloads were %s", seen[outcome], outcome)
		}
	}
}

// Trying every node takes a short cut past the planner.
func TestTryingEveryNodeFindsTheWorstOfEach(t *testing.T) {
	for seed := range uint64(400) {
		w, worst := generate(seed), map[string]int{}
		for node := range w.View.Nodes {
			for _, row := range w.lose(t, "node/"+node).Rows {
				worst[row.Workload] = max(worst[row.Workload], slices.Index(severity, row.Outcome))
			}
		}
		for _, row := range w.lose(t, "").Rows {
			if want := severity[worst[row.Workload]]; row.Outcome != want {
				t.Errorf("seed %d: got %+v, want %s", seed, row, want)
			}
		}
	}
}
