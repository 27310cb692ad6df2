package cluster

import (
	"iter"
	"maps"
	"slices"
)

// PodSet holds pods by name and by node, so that no decision has to search them all.
type PodSet struct {
	byKey map[Key]*Pod
	// pending is sorted.
	pending []*Pod
	// Clones share byNode's lists, so no entry of a list is ever overwritten.
	byNode map[string][]Resident
	// ended is kept apart, since only findings ask about a pod that holds nothing any more.
	ended map[Key]*Pod
}

// Resident is a pod on a node. It repeats what the planner reads of every such pod, since a large
// cluster's pods lie all over memory and fetching each would take most of a plan's time.
type Resident struct {
	Pod              *Pod
	Shape            *Shape
	Mounts, Deleting bool
}

// NewPodSet returns a set of the given pods.
func NewPodSet(pods ...*Pod) *PodSet {
	set := &PodSet{byKey: map[Key]*Pod{}, byNode: map[string][]Resident{}, ended: map[Key]*Pod{}}
	for _, pod := range pods {
		set.put(pod)
	}
	return set
}

// Get returns nil for a pod that is not in the set.
func (s *PodSet) Get(key Key) *Pod { return s.byKey[key] }

// All yields every pod, in no order.
func (s *PodSet) All() iter.Seq[*Pod] { return maps.Values(s.byKey) }

// Sorted returns the pods to keep, by namespace and name. It is nil if there are none.
func (s *PodSet) Sorted(keeps func(*Pod) bool) (kept []*Pod) {
	for _, pod := range s.byKey {
		if keeps(pod) {
			kept = append(kept, pod)
		}
	}
	slices.SortFunc(kept, ComparePods)
	return kept
}

// Pending returns the pods without a node, sorted by namespace and name. The list is read-only.
func (s *PodSet) Pending() []*Pod { return slices.Clip(s.pending) }

// On returns the pods that name the node, in no order. The list is read-only.
func (s *PodSet) On(node string) []Resident { return s.byNode[node] }

// Clone returns a set that can change without changing this one.
func (s *PodSet) Clone() *PodSet {
	byNode := make(map[string][]Resident, len(s.byNode))
	for node, residents := range s.byNode {
		byNode[node] = slices.Clip(residents)
	}
	return &PodSet{byKey: maps.Clone(s.byKey), pending: slices.Clone(s.pending), byNode: byNode, ended: maps.Clone(s.ended)}
}

// Unreplaced yields All, and the pods with a claim that have finished though they were meant to run for ever,
// and are still Terminating or have no successor. No other method gives those.
func (s *PodSet) Unreplaced() iter.Seq[*Pod] {
	if len(s.ended) == 0 {
		return s.All()
	}
	related := map[Key][]*Pod{}
	for _, pods := range []map[Key]*Pod{s.byKey, s.ended} {
		for _, pod := range pods {
			for _, tie := range pod.ties() {
				related[tie] = append(related[tie], pod)
			}
		}
	}
	left := slices.Collect(s.All())
	for _, pod := range s.ended {
		replacedBy := func(tie Key) bool { return slices.ContainsFunc(related[tie], pod.replacedBy) }
		// A StatefulSet's successor has the same name.
		if pod.Deleting || pod.OwnedBy("StatefulSet") || !slices.ContainsFunc(pod.ties(), replacedBy) {
			left = append(left, pod)
		}
	}
	return slices.Values(left)
}

// With returns a set that lacks the named pods, and then has the given ones.
func (s *PodSet) With(gone []Key, pods []*Pod) *PodSet {
	set := s.Clone()
	for _, key := range gone {
		set.remove(key)
	}
	for _, pod := range pods {
		set.put(pod)
	}
	return set
}

func (s *PodSet) put(pod *Pod) {
	s.remove(pod.Key)
	if pod.Ended() {
		s.ended[pod.Key] = pod
		return
	}
	s.byKey[pod.Key] = pod
	if pod.NodeName == "" {
		at, _ := slices.BinarySearchFunc(s.pending, pod, ComparePods)
		s.pending = slices.Insert(s.pending, at, pod)
		return
	}
	resident := Resident{Pod: pod, Shape: pod.Shape, Mounts: len(pod.Claims) > 0, Deleting: pod.Deleting}
	s.byNode[pod.NodeName] = append(s.byNode[pod.NodeName], resident)
}

func (s *PodSet) remove(key Key) {
	pod := s.byKey[key]
	delete(s.byKey, key)
	delete(s.ended, key)
	switch {
	case pod == nil:
	case pod.NodeName == "":
		at, _ := slices.BinarySearchFunc(s.pending, pod, ComparePods)
		s.pending = slices.Delete(s.pending, at, at+1)
	case len(s.byNode[pod.NodeName]) == 1:
		delete(s.byNode, pod.NodeName)
	default:
		s.byNode[pod.NodeName] = slices.DeleteFunc(slices.Clone(s.byNode[pod.NodeName]), func(r Resident) bool { return r.Pod == pod })
	}
}
