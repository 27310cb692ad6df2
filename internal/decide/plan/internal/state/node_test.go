package state

import (
	"math/rand/v2"
	"slices"
	"testing"

	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
)

func TestAGrowingListFindsWhatAScanDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(least int64) resources.Amounts {
		return resources.Amounts{1, least + random.Int64N(8), (least + random.Int64N(8)) << 22}
	}
	list := &NodeList{}
	for range 3000 {
		if list.Slots() == 0 || random.IntN(30) == 0 {
			node := &Node{List: list}
			node.Free = some(-2)
			node.slot = list.add(node)
		}
		slot, requests := random.IntN(list.Slots()), some(0)
		changed := list.slots[slot]
		changed.Free, changed.Removed = some(-2), random.IntN(8) == 0
		changed.reindex()
		var want *Node
		if i := slices.IndexFunc(list.slots[slot:], func(n *Node) bool { return !n.Removed && n.Free.Covers(requests) }); i >= 0 {
			want = list.slots[slot+i]
		}
		if got, _ := list.FirstWithRoom(slot, requests); got != want {
			t.Fatalf("from slot %d, %v fits %v, want %v", slot, requests, got, want)
		}
	}
}
