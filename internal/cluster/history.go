package cluster

import (
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// departureKept outlasts a change of leader, after which a NodeOutage has what matters.
	departureKept = 10 * time.Minute
	// DefaultLeaseDuration is the kubelet's. It renews four times in that time.
	DefaultLeaseDuration = 40 * time.Second
)

// History is what watches have seen happen and no object shows any more. Its times are the watcher's own.
type History struct {
	// Listening is false while the kubelets' Leases or the NodeOutages may be out of date.
	Listening bool
	// RepairsStale and CSINodesStale are set while those may be.
	RepairsStale, CSINodesStale bool

	Heartbeats map[string]Heartbeat
	Departures map[string]Departure
	// Stops has, by claim, how its last pod ended.
	Stops map[Key]Stop

	// The maps are copied before a change if a view may hold them.
	ownHeartbeats, ownStops bool
}

// Heartbeat follows one kubelet's Lease.
type Heartbeat struct {
	// RenewTime and Duration are as the kubelet wrote them.
	RenewTime time.Time
	Duration  time.Duration
	// Quiet is since when the Lease has not changed. Renewed is false if that is merely its first sight.
	Quiet   time.Time
	Renewed bool
	// Steady is since when it has been renewed without a gap.
	Steady time.Time
}

// HeartbeatOf reads a Lease at its first sight.
func HeartbeatOf(lease *coordinationv1.Lease, now time.Time) Heartbeat {
	beat := Heartbeat{Duration: DefaultLeaseDuration, Quiet: now, Steady: now}
	if seconds := ptr.Deref(lease.Spec.LeaseDurationSeconds, 0); seconds > 0 {
		beat.Duration = time.Duration(seconds) * time.Second
	}
	if lease.Spec.RenewTime != nil {
		beat.RenewTime = lease.Spec.RenewTime.Time
	}
	return beat
}

// Recent reports whether the kubelet has missed no more than one renewal.
func (b Heartbeat) Recent(now time.Time) bool {
	return now.Sub(b.Quiet) < max(b.Duration, DefaultLeaseDuration)/2+time.Second
}

// Departure is a deleted Node as it was last seen.
type Departure struct {
	Node *corev1.Node
	Time time.Time
}

// Stop is the end of a claim's pods on a node.
type Stop struct {
	Node string
	// Reported is set if the kubelet reported all their containers as terminated. A pod that was merely deleted may run on.
	Reported bool
}

// Share returns a copy that later changes leave untouched.
func (h *History) Share() *History {
	h.ownHeartbeats, h.ownStops = false, false
	return new(*h)
}

// Changed notes a watch event, before it is applied to the view.
func (h *History) Changed(view *View, object client.Object, deleted bool, now time.Time) {
	switch object := object.(type) {
	case *coordinationv1.Lease:
		if !deleted {
			h.hear(object, now)
		}
	case *corev1.Node:
		if deleted {
			h.depart(view, []*corev1.Node{trimNode(object)}, now)
		}
	case *corev1.Pod:
		h.follow(view.Pods.Get(client.ObjectKeyFromObject(object)), object, deleted)
	case *corev1.PersistentVolumeClaim:
		if deleted {
			h.setStop(client.ObjectKeyFromObject(object), Stop{})
		}
	}
}

// Listed notes a new list of a resource, before it replaces the view's.
func (h *History) Listed(view, listed *View, resource Resource, now time.Time) {
	switch resource {
	case NodeLeases:
		for _, lease := range listed.NodeLeases {
			h.hear(lease, now)
		}
	case Nodes:
		h.depart(view, slices.DeleteFunc(slices.Collect(maps.Values(view.Nodes)), func(node *corev1.Node) bool { return listed.Nodes[node.Name] != nil }), now)
	case Pods:
		// A pod may have come and gone unseen.
		h.Stops, h.ownStops = nil, false
	}
}

func (h *History) hear(lease *coordinationv1.Lease, now time.Time) {
	beat := HeartbeatOf(lease, now)
	last, known := h.Heartbeats[lease.Name]
	if beat.RenewTime.IsZero() || beat.RenewTime.Equal(last.RenewTime) {
		return
	}
	if beat.Renewed = known; known && last.Recent(now) {
		beat.Steady = last.Steady
	}
	own(&h.Heartbeats, &h.ownHeartbeats)[lease.Name] = beat
}

func (h *History) depart(view *View, nodes []*corev1.Node, now time.Time) {
	departures := own(&h.Departures, new(false))
	maps.DeleteFunc(departures, func(_ string, left Departure) bool { return now.Sub(left.Time) > departureKept })
	for _, node := range nodes {
		departures[node.Name] = Departure{Node: node, Time: now}
	}
	maps.DeleteFunc(own(&h.Heartbeats, &h.ownHeartbeats), func(name string, _ Heartbeat) bool {
		return view.Nodes[name] == nil && view.NodeLeases[name] == nil && departures[name].Node == nil
	})
}

// follow believes only an end that it has seen happen. A pod that ended long ago says nothing of later ones.
func (h *History) follow(known *Pod, pod *corev1.Pod, deleted bool) {
	ends, wasThere := deleted || Finished(pod), known != nil && known.NodeName != ""
	if pod.Spec.NodeName == "" || ends != wasThere {
		return
	}
	for _, claim := range claimsOf(pod) {
		key, stop := Key{Namespace: pod.Namespace, Name: claim.Name}, Stop{Node: pod.Spec.NodeName, Reported: containersTerminated(pod)}
		switch last := h.Stops[key]; {
		case last.Node == stop.Node && !ends:
			h.setStop(key, Stop{})
		case ends && (last.Node != stop.Node || last.Reported):
			h.setStop(key, stop)
		}
	}
}

func (h *History) setStop(claim Key, stop Stop) {
	switch stop {
	case h.Stops[claim]:
	case Stop{}:
		delete(own(&h.Stops, &h.ownStops), claim)
	default:
		own(&h.Stops, &h.ownStops)[claim] = stop
	}
}

// containersTerminated does not go by the phase alone, which the garbage collector sets too.
func containersTerminated(pod *corev1.Pod) bool {
	status := &pod.Status
	runs := func(container corev1.ContainerStatus) bool { return container.State.Running != nil }
	return Finished(pod) && len(status.ContainerStatuses) == len(pod.Spec.Containers) &&
		!slices.ContainsFunc(status.ContainerStatuses, func(container corev1.ContainerStatus) bool { return container.State.Terminated == nil }) &&
		!slices.ContainsFunc(status.InitContainerStatuses, runs) && !slices.ContainsFunc(status.EphemeralContainerStatuses, runs) &&
		!slices.ContainsFunc(status.Conditions, func(condition corev1.PodCondition) bool { return condition.Reason == "DeletionByPodGC" })
}

func own[K comparable, V any](entries *map[K]V, owned *bool) map[K]V {
	if !*owned {
		copied := make(map[K]V, len(*entries))
		maps.Copy(copied, *entries)
		*entries, *owned = copied, true
	}
	return *entries
}
