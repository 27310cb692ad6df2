package plan

import (
	"math/bits"
	"slices"
)

// roomTree finds the first of a site's nodes with room for a request, without visiting the full ones.
// It is a binary tree in arrays, whose entries sum up the nodes under them.
type roomTree struct {
	leaves, resources int
	// most has, for each entry, the most that any node has of each resource.
	most []int64
	// fronts rule out an entry in which some nodes have only CPU left and the others only memory.
	fronts []front
}

// front has the rooms that no other exceeds in both CPU and memory, by falling CPU and so by rising memory.
type front []room

type room struct{ cpu, memory int64 }

func newRoomTree(nodes []*node, resources int) *roomTree {
	t := &roomTree{leaves: 1, resources: resources}
	for t.leaves < len(nodes) {
		t.leaves *= 2
	}
	t.most, t.fronts = make([]int64, 2*t.leaves*resources), make([]front, 2*t.leaves)
	firstRooms := make([]room, len(t.fronts))
	for i := range t.fronts {
		t.fronts[i] = firstRooms[i : i : i+1]
	}
	for slot, node := range nodes {
		t.setLeaf(slot, node)
	}
	for i := t.leaves - 1; i > 0; i-- {
		t.merge(i)
	}
	return t
}

func (t *roomTree) mostOf(i int) amounts { return t.most[i*t.resources : (i+1)*t.resources] }

// setLeaf takes nil for a node that has left.
func (t *roomTree) setLeaf(slot int, n *node) {
	i := t.leaves + slot
	leaf := t.mostOf(i)
	clear(leaf)
	if t.fronts[i] = t.fronts[i][:0]; n != nil {
		leaf.add(n.free, 1)
		leaf.add(n.yielding, 1)
		t.fronts[i] = append(t.fronts[i], room{max(leaf[cpu], 0), max(leaf[memory], 0)})
	}
}

func (t *roomTree) merge(i int) {
	parent, left, right := t.mostOf(i), t.mostOf(2*i), t.mostOf(2*i+1)
	for resource := range parent {
		parent[resource] = max(left[resource], right[resource])
	}
	t.fronts[i] = appendJoined(t.fronts[i][:0], t.fronts[2*i], t.fronts[2*i+1])
}

// update passes on only room that has grown. An entry that promises too much is corrected by the search that it misleads.
func (t *roomTree) update(slot int, n *node) {
	t.setLeaf(slot, n)
	leaf := t.mostOf(t.leaves + slot)
	for i := (t.leaves + slot) / 2; i > 0 && n != nil && !t.promises(i, leaf); i /= 2 {
		t.merge(i)
	}
}

func (t *roomTree) promises(i int, wanted amounts) bool {
	return t.mostOf(i).lacks(wanted) < 0 && t.fronts[i].holds(wanted)
}

// first returns the first slot, from the given one on, that has room, or -1.
func (t *roomTree) first(from int, requests amounts) int {
	if from >= t.leaves {
		return -1
	}
	// Start at the largest subtree that begins with that slot, so that a full site takes one look.
	for i := (t.leaves + from) >> bits.TrailingZeros(uint(t.leaves+from)); ; {
		if t.promises(i, requests) {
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

func (f front) holds(requests amounts) bool {
	i := slices.IndexFunc(f, func(r room) bool { return r.memory >= requests[memory] })
	return i >= 0 && f[i].cpu >= requests[cpu]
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
