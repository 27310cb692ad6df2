package cluster

import (
	"iter"
	"maps"
	"slices"
)

// PodSet holds pods by name and by node, so that no decision has to search them all.
type PodSet struct {
	byKey   map[Key]*Pod
	pending map[Key]*Pod
	// Clones share byNode's lists, so no entry of a list is ever overwritten.
	byNode map[string][]Resident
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
	set := &PodSet{byKey: map[Key]*Pod{}, pending: map[Key]*Pod{}, byNode: map[string][]Resident{}}
	for _, pod := range pods {
		set.put(pod)
	}
	return set
}

// Get returns nil for a pod that is not in the set.
func (s *PodSet) Get(key Key) *Pod { return s.byKey[key] }

// All yields every pod, in no order.
func (s *PodSet) All() iter.Seq[*Pod] { return maps.Values(s.byKey) }

// Pending yields the pods without a node, in no order.
func (s *PodSet) Pending() iter.Seq[*Pod] { return maps.Values(s.pending) }

// AnyPending reports whether some pod has no node.
func (s *PodSet) AnyPending() bool { return len(s.pending) > 0 }

// On returns the pods that name the node, in no order. The list is read-only.
func (s *PodSet) On(node string) []Resident { return s.byNode[node] }

// Clone returns a set that can change without changing this one.
func (s *PodSet) Clone() *PodSet {
	byNode := make(map[string][]Resident, len(s.byNode))
	for node, residents := range s.byNode {
		byNode[node] = slices.Clip(residents)
	}
	return &PodSet{byKey: maps.Clone(s.byKey), pending: maps.Clone(s.pending), byNode: byNode}
}

func (s *PodSet) put(pod *Pod) {
	s.remove(pod.Key)
	s.byKey[pod.Key] = pod
	if pod.NodeName == "" {
		s.pending[pod.Key] = pod
		return
	}
	resident := Resident{Pod: pod, Shape: pod.Shape, Mounts: len(pod.Claims) > 0, Deleting: pod.Deleting}
	s.byNode[pod.NodeName] = append(s.byNode[pod.NodeName], resident)
}

func (s *PodSet) remove(key Key) {
	pod := s.byKey[key]
	delete(s.byKey, key)
	switch {
	case pod == nil:
	case pod.NodeName == "":
		delete(s.pending, key)
	case len(s.byNode[pod.NodeName]) == 1:
		delete(s.byNode, pod.NodeName)
	default:
		s.byNode[pod.NodeName] = slices.DeleteFunc(slices.Clone(s.byNode[pod.NodeName]), func(r Resident) bool { return r.Pod == pod })
	}
}
