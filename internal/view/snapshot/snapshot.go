// Package snapshot reads a cluster's objects from files or from the API server, and writes them to a file.
package snapshot

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

var scheme = api.Scheme()

// Snapshot is a cluster at one moment, trimmed to what decisions read.
type Snapshot struct {
	// Time is when it was captured, or the newest timestamp in its files.
	Time time.Time
	// Warnings say what is missing from it.
	Warnings []string

	objects map[identity]stored
	// versions also has those of objects that the view leaves out, such as a pod that has finished.
	versions map[identity]string
}

type identity struct{ kind, namespace, name string }

// stored holds a pod as protobuf, which takes a tenth of the memory of its struct, and other objects as they are.
type stored struct {
	object client.Object
	pod    []byte
}

func store(object client.Object) stored {
	if pod, isPod := object.(*corev1.Pod); isPod {
		if encoded, err := pod.Marshal(); err == nil {
			return stored{pod: encoded}
		}
	}
	return stored{object: object}
}

func (s stored) load() client.Object {
	if s.object != nil {
		return s.object
	}
	pod := &corev1.Pod{}
	utilruntime.Must(pod.Unmarshal(s.pod))
	return pod
}

// View returns the snapshot as decisions read it.
func (s *Snapshot) View() *cluster.View {
	view := cluster.NewView()
	for _, entry := range s.objects {
		view.Add(entry.load())
	}
	return view
}

// add keeps the newer of two versions of an object, so the order of files does not matter.
func (s *Snapshot) add(object client.Object) {
	for _, stamp := range pastTimestamps(object) {
		s.advance(stamp.Time)
	}
	id := identity{kind: reflect.TypeOf(object).Elem().Name(), namespace: object.GetNamespace(), name: object.GetName()}
	if compareVersions(s.versions[id], object.GetResourceVersion()) > 0 {
		return
	}
	if s.objects == nil {
		s.objects, s.versions = map[identity]stored{}, map[identity]string{}
	}
	s.versions[id] = object.GetResourceVersion()
	if cause := api.DecodeError(object); cause != "" {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s %s cannot be decoded, and is skipped: %s", id.kind, id.name, cause))
	}
	switch trimmed := cluster.Trim(object); {
	case trimmed == nil:
		delete(s.objects, id)
	case id.kind != "Event" && (terminal.LooksLikeFlag(id.name) || terminal.LooksLikeFlag(id.namespace)):
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s %q in namespace %q is skipped: no cluster has a name that begins with a dash", id.kind, id.name, id.namespace))
	default:
		s.objects[id] = store(trimmed)
	}
}

func (s *Snapshot) advance(to time.Time) {
	if to.After(s.Time) {
		s.Time = to
	}
}

func compareVersions(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// pastTimestamps leaves out deadlines, such as a deletion or the end of a backoff: they lie in the future. It also
// leaves out the times that a tenant chooses, which would move the clock for everyone.
func pastTimestamps(object client.Object) []metav1.Time {
	stamps := []metav1.Time{object.GetCreationTimestamp()}
	switch object := object.(type) {
	case *corev1.Node:
		for _, condition := range object.Status.Conditions {
			stamps = append(stamps, condition.LastHeartbeatTime, condition.LastTransitionTime)
		}
	case *corev1.Pod:
		for _, condition := range object.Status.Conditions {
			stamps = append(stamps, condition.LastTransitionTime)
		}
	case *corev1.Event:
		if writtenByHand := object.ResourceVersion == ""; writtenByHand {
			stamps = append(stamps, object.LastTimestamp)
		}
	case *coordinationv1.Lease:
		if renewed := object.Spec.RenewTime; renewed != nil && object.Namespace == corev1.NamespaceNodeLease {
			stamps = append(stamps, metav1.Time(*renewed))
		}
	case *api.ScalingPool:
		for _, instance := range object.Status.Instances {
			stamps = append(stamps, instance.FirstSeen)
		}
		for _, order := range object.Status.Orders {
			stamps = append(stamps, order.Time)
		}
	}
	return stamps
}
