package simulate

import (
	"cmp"
	"slices"

	"unmoor.io/unmoor/internal/decide/plan/internal/intern"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
	"unmoor.io/unmoor/internal/decide/plan/internal/resources"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
)

// group is pods that every node treats alike, though their names, labels and claims may differ. Their lists of
// constraints correspond, index by index.
type group struct {
	// These are the same for all of the pods.
	requests          resources.Amounts
	priority          int32
	noNewNode, sought bool

	filter *nodeFilter
	checklist
	// waiting are the pods without a node, in the order in which they get one.
	waiting []*Pod
	// rank is the group's place in the placement order.
	rank   int
	search search

	// answers is what the templates last said.
	answers []Refusal
}

func newGroup(pod *Pod) *group {
	return &group{
		requests: pod.Info.Requests, priority: pod.Priority, noNewNode: pod.NoNewNode, sought: pod.Info.Sought,
		checklist: newChecklist(pod.Info.Constraints),
	}
}

// checklist sums up the traits of a group's constraints.
type checklist struct {
	// The constraints before firstEverywhere are Fixed, and those from firstPerNode on are tried on each node.
	firstEverywhere, firstPerNode int
	// perClass are the indices of those that also rule out whole classes.
	perClass []int
	// relaxations are those of the PerNode constraints.
	relaxations []func() int
	// mayRelax is set if placing other pods can make a node accept the group after all.
	mayRelax            bool
	follows, keepsApart bool
}

func newChecklist(constraints []*plugins.Constraint) (c checklist) {
	for i, constraint := range constraints {
		switch constraint.Scope {
		case plugins.Fixed:
			c.firstEverywhere, c.firstPerNode = i+1, i+1
		case plugins.Everywhere:
			c.firstPerNode = i + 1
		case plugins.PerClass:
			c.perClass = append(c.perClass, i)
		case plugins.PerNode:
			if constraint.Relaxations != nil {
				c.relaxations = append(c.relaxations, constraint.Relaxations)
			}
		}
		c.mayRelax, c.follows, c.keepsApart = c.mayRelax || constraint.Relaxations != nil, c.follows || constraint.Follows, c.keepsApart || constraint.KeepsApart
	}
	return c
}

// groups is in placement order.
type groups []*group

func formGroups(c *state.Cluster, pods []Pod) (all groups) {
	byKey, filters := map[string]*group{}, map[string]*nodeFilter{}
	var key, fixedKey intern.Key
	var previous *Pod
	for i := range pods {
		pod := &pods[i]
		if !pod.IsPlaceable() {
			continue
		}
		if previous == nil || previous.Info != pod.Info || previous.NoNewNode != pod.NoNewNode {
			key = pod.Info.AppendKey(key[:0].Int(int64(pod.Priority)).Bool(pod.NoNewNode).Bool(pod.MayPreempt))
		}
		if pod.group = byKey[string(key)]; pod.group == nil {
			g := newGroup(pod)
			pod.group, byKey[string(key)], all = g, g, append(all, g)
			fixed := pod.Info.Constraints[:g.firstEverywhere]
			fixedKey = plugins.AppendKeys(fixedKey[:0], fixed)
			if g.filter = filters[string(fixedKey)]; g.filter == nil {
				g.filter = newNodeFilter(c, fixed)
				filters[string(fixedKey)] = g.filter
			}
		}
		if previous = pod; pod.Node == nil {
			pod.group.waiting = append(pod.group.waiting, pod)
		}
	}
	all.sort()
	return all
}

// sort puts priority first, as the scheduler does. Then come the pods with the least choice and the largest, so
// that the others fill the gaps.
func (all groups) sort() {
	type ranking struct {
		group *group
		order [5]int64
	}
	rankings := make([]ranking, len(all))
	for i, g := range all {
		rankings[i] = ranking{g, [...]int64{-int64(g.priority), g.turn(), int64(g.filter.choice()), -g.requests.Size(), int64(i)}}
	}
	slices.SortFunc(rankings, func(a, b ranking) int { return slices.Compare(a.order[:], b.order[:]) })
	for i, ranking := range rankings {
		g := ranking.group
		all[i], g.rank = g, i
		slices.SortStableFunc(g.waiting, func(a, b *Pod) int {
			return cmp.Or(falseFirst(a.AwaitsRepair, b.AwaitsRepair), a.Created.Compare(b.Created))
		})
	}
}

// turn orders the groups of one priority by how they depend on other pods.
func (g *group) turn() int64 {
	switch {
	case g.follows:
		return 1
	case g.sought, len(g.filter.lists[state.Planned]) == 0:
		// Other pods wait for these, or no new node can stand in for the room that they need.
		return 0
	case g.keepsApart:
		return 2
	}
	return 3
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// placeAll finishes each priority before the next, and then lets affinity and spread reach across priorities.
func (all groups) placeAll(place func(*Pod) bool) {
	var retry groups
	for len(all) > 0 {
		end := 1
		for end < len(all) && all[end].priority == all[0].priority {
			end++
		}
		retry, all = append(retry, all[:end].placeUntilStuck(place)...), all[end:]
	}
	retry.placeUntilStuck(place)
}

// placeUntilStuck returns the groups that other pods' placements may yet help. Where one pod of a group finds no
// node, neither would the rest.
func (all groups) placeUntilStuck(place func(*Pod) bool) (retry groups) {
	for progress := true; progress; all = retry {
		progress, retry = false, nil
		for _, g := range all {
			for len(g.waiting) > 0 && place(g.waiting[0]) {
				g.waiting, progress = g.waiting[1:], true
			}
			if len(g.waiting) > 0 && g.mayRelax {
				retry = append(retry, g)
			}
		}
	}
	return retry
}
