package volumerepair

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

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
