package resources

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTreeAgreesWithALookAtEveryNode(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		// Room is nil where a node has left, and below zero where pods are to be preempted.
		someRoom := func() Amounts {
			if random.IntN(8) == 0 {
				return nil
			}
			return Amounts{random.Int64N(3), random.Int64N(12) - 2, random.Int64N(12) - 2, random.Int64N(2)}
		}
		rooms := make([]Amounts, 1+random.IntN(40))
		for i := range rooms {
			rooms[i] = someRoom()
		}
		tree := NewTree(len(rooms), 4, func(slot int, room Amounts) { room.Add(rooms[slot], 1) })
		for range 100 {
			slot := random.IntN(len(rooms))
			rooms[slot] = someRoom()
			tree.Update(slot)

			from, requests := random.IntN(len(rooms)), Amounts{1, random.Int64N(10), random.Int64N(10), random.Int64N(2)}
			want := slices.IndexFunc(rooms[from:], func(room Amounts) bool { return room != nil && room.Covers(requests) })
			if want >= 0 {
				want += from
			}
			if got := tree.First(from, requests); got != want {
				t.Fatalf("seed %d: the first room for %v from slot %d is at %d, want %d", seed, requests, from, got, want)
			}
		}
	}
}
