package plan

// roomTree finds the first of a site's nodes with room for a request, without visiting the full ones.
// It is a binary tree in an array. Each entry has the most that any node under it has of each resource.
type roomTree struct {
	leaves int
	// width is one more than the number of resources. The last column is the lesser of CPU and memory,
	// which rules out a subtree in which some nodes have only CPU left and the others only memory.
	width   int
	entries []int64
}

func newRoomTree(nodes []*node, resources int) *roomTree {
	t := &roomTree{leaves: 1, width: resources + 1}
	for t.leaves < len(nodes) {
		t.leaves *= 2
	}
	t.entries = make([]int64, 2*t.leaves*t.width)
	for slot, node := range nodes {
		t.setLeaf(slot, node)
	}
	for i := t.leaves - 1; i > 0; i-- {
		t.merge(i)
	}
	return t
}

func (t *roomTree) entry(i int) amounts { return t.entries[i*t.width : (i+1)*t.width] }

// setLeaf takes nil for a node that has left.
func (t *roomTree) setLeaf(slot int, n *node) {
	leaf := t.entry(t.leaves + slot)
	clear(leaf)
	if n != nil {
		leaf.add(n.free, 1)
		leaf.add(n.yielding, 1)
		leaf[t.width-1] = min(leaf.cpuAndMemory())
	}
}

func (t *roomTree) merge(i int) (changed bool) {
	parent, left, right := t.entry(i), t.entry(2*i), t.entry(2*i+1)
	for column := range parent {
		if most := max(left[column], right[column]); most != parent[column] {
			parent[column], changed = most, true
		}
	}
	return changed
}

func (t *roomTree) update(slot int, n *node) {
	t.setLeaf(slot, n)
	i := (t.leaves + slot) / 2
	for i > 0 && t.merge(i) {
		i /= 2
	}
}

// first returns the first slot, from the given one on, that has room, or -1.
func (t *roomTree) first(from int, requests amounts) int {
	if from >= t.leaves {
		return -1
	}
	lesser := min(requests.cpuAndMemory())
	for i := t.leaves + from; ; {
		if entry := t.entry(i); entry.lacks(requests) < 0 && (lesser <= 0 || entry[t.width-1] >= lesser) {
			if i >= t.leaves {
				return i - t.leaves
			}
			i *= 2
			continue
		}
		for i%2 == 1 {
			i /= 2
		}
		if i == 0 {
			return -1
		}
		i++
	}
}
