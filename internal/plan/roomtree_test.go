package plan

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRoomTreeAgreesWithALookAtEveryNode(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		// Room is below zero where pods are to be preempted.
		someNode := func() *node {
			if random.IntN(8) == 0 {
				return nil
			}
			return &node{free: amounts{random.Int64N(3), random.Int64N(12) - 2, random.Int64N(12) - 2, random.Int64N(2)}}
		}
		nodes := make([]*node, 1+random.IntN(40))
		for i := range nodes {
			nodes[i] = someNode()
		}
		tree := newRoomTree(nodes, 4)
		for range 100 {
			slot := random.IntN(len(nodes))
			nodes[slot] = someNode()
			tree.update(slot, nodes[slot])

			from, requests := random.IntN(len(nodes)), amounts{1, random.Int64N(10), random.Int64N(10), random.Int64N(2)}
			want := slices.IndexFunc(nodes[from:], func(n *node) bool { return n != nil && n.free.lacks(requests) < 0 })
			if want >= 0 {
				want += from
			}
			if got := tree.first(from, requests); got != want {
				t.Fatalf("seed %d: the first room for %v from slot %d is at %d, want %d", seed, requests, from, got, want)
			}
		}
	}
}
