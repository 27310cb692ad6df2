package pins_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomWorld has a volume in zone b, which its affinity and labels may or may not say.
func randomWorld(random *rand.Rand) *world {
	hostname := func() string { return pick(random, "gone", "gone", "lost", "lost", "live") }
	var all []corev1.NodeSelectorTerm
	for range 1 + random.IntN(3) {
		var requirements []corev1.NodeSelectorRequirement
		for range 1 + random.IntN(4) {
			requirements = append(requirements, pick(random,
				in(host, hostname()), in(host, hostname()), in(host, hostname(), hostname()),
				in(pick(random, zone, betaZone, ebsZone), "b"), in("disk", "ssd"),
				corev1.NodeSelectorRequirement{Key: pick(random, host, zone, betaZone), Operator: corev1.NodeSelectorOpNotIn, Values: []string{pick(random, "a", "new")}},
				corev1.NodeSelectorRequirement{Key: pick(random, zone, betaZone), Operator: corev1.NodeSelectorOpExists},
			))
		}
		all = append(all, term(requirements...))
	}
	return newWorld(pick(random, ebs, ebs, nfs, topolvm, stranger), terms(all...), selected(pick(random, "gone", "live.internal")),
		volumeLabel(pick(random, zone, betaZone, "unrelated"), "b"),
		pick(random, onVolume, onClass, onClaim)(pick(random, "", "", "unpin", "release", "recreate")))
}

// everyNode lists the labels of nodes that were or may be. The volume's former hosts are in its zone.
func everyNode() (nodes []map[string]string) {
	for hostname, zones := range map[string][]string{"gone": {"b"}, "lost": {"b"}, "live": {"b"}, "new": {"a", "b", "c"}} {
		for _, name := range zones {
			for _, disk := range []string{"ssd", "hdd"} {
				current := labels.Set{host: hostname, zone: name, ebsZone: name, "disk": disk}
				nodes = append(nodes, current, labels.Merge(current, labels.Set{betaZone: name}))
			}
		}
	}
	return nodes
}

func TestRewritesWidenButNeverLeaveTheZone(t *testing.T) {
	admits := func(volume *corev1.PersistentVolume, node map[string]string) bool {
		return storagehelpers.CheckNodeAffinity(volume, node) == nil
	}
	nodes, unpinned := everyNode(), 0
	for seed := range uint64(3000) {
		w := randomWorld(rand.New(rand.NewPCG(seed, 0)))
		view := w.view()
		repairs := pins.Decide(view)
		if len(repairs) == 0 || repairs[0].Action != pins.RewriteAffinity {
			continue
		}
		rewritten, dropsPins := pins.Apply(view, repairs).Volumes["pv"], repairs[0].Reason == pins.ReasonNodeGone
		driver := w.volume.Spec.CSI.Driver
		if dropsPins {
			unpinned++
			if driver == topolvm || admits(w.volume, w.node.Labels) {
				t.Fatalf("seed %d: a node-local or usable volume was unpinned: %v", seed, w.volume)
			}
		}
		for _, node := range nodes {
			if admits(w.volume, node) && !admits(rewritten, node) {
				t.Fatalf("seed %d: %v admitted %v, and %v does not", seed, w.volume.Spec.NodeAffinity, node, rewritten.Spec.NodeAffinity)
			}
			if dropsPins && driver == ebs && node[zone] != "b" && admits(rewritten, node) {
				t.Fatalf("seed %d: %v admits %v, outside the disk's zone", seed, rewritten.Spec.NodeAffinity, node)
			}
		}
	}
	if unpinned < 200 {
		t.Errorf("only %d seeds dropped a pin", unpinned)
	}
}

func TestApplyLeavesItsInputAndNothingToChange(t *testing.T) {
	for seed := range uint64(1000) {
		view, pristine := randomWorld(rand.New(rand.NewPCG(seed, 0))).view(), randomWorld(rand.New(rand.NewPCG(seed, 0))).view()
		for _, left := range pins.Decide(pins.Apply(view, pins.Decide(view))) {
			if left.Action != pins.Report {
				t.Fatalf("seed %d: %+v is left", seed, left)
			}
		}
		if diff := cmp.Diff(pristine.Volumes, view.Volumes) + cmp.Diff(pristine.Claims, view.Claims); diff != "" {
			t.Fatalf("seed %d: the input changed:\n%s", seed, diff)
		}
	}
}

func TestOnlyLostDataIsGivenUp(t *testing.T) {
	givenUp := 0
	for seed := range uint64(3000) {
		w := randomWorld(rand.New(rand.NewPCG(seed, 0)))
		for _, repair := range pins.Decide(w.view()) {
			if !repair.Action.GivesUpData() {
				continue
			}
			givenUp++
			driver := w.volume.Spec.CSI.Driver
			if driver == ebs || driver == nfs || w.claim.Annotations[pins.SelectedNode] == w.node.Name || storagehelpers.CheckNodeAffinity(w.volume, w.node.Labels) == nil {
				t.Fatalf("seed %d: whole or usable data is given up: %s", seed, repair.Message)
			}
		}
	}
	if givenUp < 50 {
		t.Errorf("only %d seeds gave data up", givenUp)
	}
}

// BenchmarkDecide has five volumes on each node, and one node in ten gone.
func BenchmarkDecide(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		view := cluster.NewView()
		for i := range 5 * nodes {
			node, name := fmt.Sprint("node-", i/5), fmt.Sprint("data-", i)
			claim := objects.ClaimOn("apps", name, "class", node)
			claim.Spec.VolumeName = name
			view.Add(claim)
			view.Add(objects.Volume(name, ebs, claim, term(in(ebsZone, "a"), in(host, node))))
			if i/5%10 != 0 {
				view.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node, Labels: map[string]string{host: node}}})
			}
		}
		b.Run(fmt.Sprintf("nodes=%d", nodes), func(b *testing.B) {
			for b.Loop() {
				if got := len(pins.Decide(view)); got != nodes {
					b.Fatalf("got %d repairs", got)
				}
			}
		})
	}
}
