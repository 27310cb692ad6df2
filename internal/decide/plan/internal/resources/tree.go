package resources

import (
	"math/bits"
	"slices"
)

// Tree finds the first node in a list that has room for a request, without visiting the full ones.
// It is a binary tree in arrays: entry i sums up entries 2i and 2i+1, and the leaves are the list's slots.
type Tree struct {
	leaves, columns int
	addRoom         func(slot int, room Amounts)
	// most has, for each entry, the most that any node under it has of each resource.
	most []int64
	// fronts rule out an entry under which some nodes have only CPU left and the others only memory.
	fronts []front
}

// front is a Pareto front: the pairs that no other exceeds in both CPU and memory, by falling CPU.
type front []pair

type pair struct{ cpu, memory int64 }

// NewTree indexes a list of nodes. The tree calls addRoom to have a slot's room added to zeroed amounts.
func NewTree(slots, columns int, addRoom func(slot int, room Amounts)) *Tree {
	t := &Tree{leaves: 1, columns: columns, addRoom: addRoom}
	for t.leaves < slots {
		t.leaves *= 2
	}
	t.most, t.fronts = make([]int64, 2*t.leaves*columns), make([]front, 2*t.leaves)
	firstPairs := make([]pair, len(t.fronts))
	for i := range t.fronts {
		t.fronts[i] = firstPairs[i : i : i+1]
	}
	for slot := range slots {
		t.readLeaf(slot)
	}
	for i := t.leaves - 1; i > 0; i-- {
		t.merge(i)
	}
	return t
}

// Capacity is how many slots the list may grow to before it needs a new tree.
func (t *Tree) Capacity() int { return t.leaves }

// Update reads a slot again. Only room that has grown is passed up at once: an entry that overstates its room
// is corrected by the next search that enters it in vain.
func (t *Tree) Update(slot int) {
	leaf := t.readLeaf(slot)
	for i := (t.leaves + slot) / 2; i > 0 && !t.mayCover(i, leaf); i /= 2 {
		t.merge(i)
	}
}

// First returns the first slot, from the given one on, that has room for a pod's requests, or -1.
func (t *Tree) First(from int, requests Amounts) int {
	if from >= t.leaves {
		return -1
	}
	// Start at the largest subtree that begins with that slot, so that a list of full nodes takes one look.
	for i := (t.leaves + from) >> bits.TrailingZeros(uint(t.leaves+from)); ; {
		if t.mayCover(i, requests) {
			if i >= t.leaves {
				return i - t.leaves
			}
			i *= 2
			continue
		}
		for ; i%2 == 1; i /= 2 {
			if i == 1 {
				return -1
			}
			t.merge(i / 2)
		}
		i++
	}
}

func (t *Tree) mostOf(i int) Amounts { return t.most[i*t.columns : (i+1)*t.columns] }

func (t *Tree) readLeaf(slot int) Amounts {
	i := t.leaves + slot
	leaf := t.mostOf(i)
	clear(leaf)
	t.addRoom(slot, leaf)
	t.fronts[i] = append(t.fronts[i][:0], pair{max(leaf[CPU], 0), max(leaf[Memory], 0)})
	return leaf
}

func (t *Tree) merge(i int) {
	parent, left, right := t.mostOf(i), t.mostOf(2*i), t.mostOf(2*i+1)
	for column := range parent {
		parent[column] = max(left[column], right[column])
	}
	t.fronts[i] = appendJoined(t.fronts[i][:0], t.fronts[2*i], t.fronts[2*i+1])
}

func (t *Tree) mayCover(i int, requests Amounts) bool {
	return t.mostOf(i).Covers(requests) && t.fronts[i].covers(requests)
}

func (f front) covers(requests Amounts) bool {
	i := slices.IndexFunc(f, func(p pair) bool { return p.memory >= requests[Memory] })
	return i >= 0 && f[i].cpu >= requests[CPU]
}

func appendJoined(joined, a, b front) front {
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && (b[0].cpu > a[0].cpu || b[0].cpu == a[0].cpu && b[0].memory > a[0].memory) {
			a, b = b, a
		}
		if len(joined) == 0 || a[0].memory > joined[len(joined)-1].memory {
			joined = append(joined, a[0])
		}
		a = a[1:]
	}
	return joined
}
