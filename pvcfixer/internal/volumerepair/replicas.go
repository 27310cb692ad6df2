package volumerepair

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// ownerGoneAfter is how long an operator may go without the pod before that is taken for a scale-down or a deletion.
const ownerGoneAfter = 5 * time.Minute

func ownerOf(pod *cluster.Pod) api.PodOwner {
	if pod.Owner == nil {
		return api.PodOwner{}
	}
	return api.PodOwner{Group: schema.FromAPIVersionAndKind(pod.Owner.APIVersion, pod.Owner.Kind).Group, Kind: pod.Owner.Kind, Name: pod.Owner.Name}
}

// earlierReplicaWait waits while an ordered StatefulSet would make no new claim, since an earlier
// replica is down. Were that one's claim to need releasing too, each release would wait for the other.
func earlierReplicaWait(view *cluster.View, namespace string, successor *pins.Successor) *waitError {
	if successor.Owner.Kind != "StatefulSet" {
		return nil
	}
	// The view lacks OpenKruise's sets. Those count as ordered, and may skip ordinals.
	set, first := view.StatefulSets[cluster.Key{Namespace: namespace, Name: successor.StatefulSet}], int32(0)
	if set != nil {
		if set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
			return nil
		}
		first = ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	}
	for ordinal := first; ordinal < successor.Ordinal && (set != nil || ordinal < mostOrdinals); ordinal++ {
		name := fmt.Sprint(successor.Owner.Name, "-", ordinal)
		if pod := view.Pods.Get(cluster.Key{Namespace: namespace, Name: name}); pod == nil && set != nil || pod != nil && !pod.Ready {
			return waitFor(waitReplica, "Pod %s is not Ready, so the StatefulSet would make no new claim for a later replica.", name)
		}
	}
	return nil
}

// awaited reports whether the owner has open releases of other replicas, and can finish none of them
// while this replica's pod waits. CloudNativePG makes no instance while any of its pods is Pending, and an
// ordered set does nothing for a later replica. If this release waited its turn, each would wait for the other.
func awaited(view *cluster.View, namespace string, next *pins.Successor) (found bool) {
	for _, record := range view.Repairs {
		spec := &record.Spec
		if !record.Open() || !record.Begun() || spec.Claim.Namespace != namespace || spec.PodOwner() != next.Owner || spec.Pod == next.Pod {
			continue
		}
		pod := view.Pods.Get(cluster.Key{Namespace: namespace, Name: spec.Pod})
		ordinal, _ := strconv.Atoi(strings.TrimPrefix(spec.Pod, next.Owner.Name+"-"))
		stalled := next.Owner.Kind == "StatefulSet" && int(next.Ordinal) < ordinal
		if next.DeletePod {
			// While one of its claims exists, that instance is still being released or already being copied.
			stalled = !slices.ContainsFunc(spec.InstanceClaims, func(name string) bool { return view.Claims[cluster.Key{Namespace: namespace, Name: name}] != nil })
		}
		if !stalled || pod != nil && pod.NodeName != "" {
			return false
		}
		found = true
	}
	return found
}

// mostOrdinals bounds the search for earlier replicas, since a tenant chooses a pod's name.
const mostOrdinals = 1000

// replicaWanted is false once nothing will bring the released claim's pod back. The pod may be nil.
func (r *repair) replicaWanted(pod *cluster.Pod) bool {
	switch spec := &r.record.Spec; {
	case spec.StatefulSet != "":
		set := r.decisions.View.StatefulSets[cluster.Key{Namespace: spec.Claim.Namespace, Name: spec.StatefulSet}]
		if set == nil {
			return false
		}
		_, wanted := pins.Replica(set, strings.TrimPrefix(spec.Pod, set.Name+"-"))
		return wanted
	case len(spec.InstanceClaims) > 0:
		return r.waited() < ownerGoneAfter || r.podOfOwner(func(*cluster.Pod) bool { return true }) != nil
	case spec.Owner.Name != "":
		return r.waited() < ownerGoneAfter || pod != nil
	}
	return pod != nil && !pod.Deleting
}

// newInstance returns a Ready pod whose claim the owner has made since the repair began, or nil.
func (r *repair) newInstance() *cluster.Pod {
	return r.podOfOwner(func(pod *cluster.Pod) bool {
		if !pod.Ready || len(pod.Claims) == 0 {
			return false
		}
		claim := r.decisions.View.Claims[cluster.Key{Namespace: pod.Namespace, Name: pod.Claims[0].Name}]
		return claim != nil && !claim.CreationTimestamp.Before(&r.record.Status.Started)
	})
}

func (r *repair) podOfOwner(matches func(*cluster.Pod) bool) *cluster.Pod {
	for pod := range r.decisions.View.Pods.All() {
		if pod.Namespace == r.record.Spec.Claim.Namespace && ownerOf(pod) == r.record.Spec.Owner && matches(pod) {
			return pod
		}
	}
	return nil
}
