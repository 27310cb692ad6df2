// Package events writes Kubernetes Events and holds back repeats.
package events

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/reference"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

// Component is the source of every Event that Unmoor writes.
const Component = "unmoor"

const (
	// repeatAfter is under the hour that Events are kept for, so a lasting problem stays visible.
	repeatAfter = 30 * time.Minute
	remembered  = 50_000
)

// Recorder writes Events in the background. A write that fails is dropped and delays nothing.
type Recorder struct {
	scheme *runtime.Scheme
	sink   record.EventRecorder
	recent *cache.LRUExpireCache
}

// Start returns a recorder that writes to the API server until the context ends.
func Start(ctx context.Context, config *rest.Config) (*Recorder, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("make the events client: %w", err)
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: core.Events("")})
	return New(broadcaster.NewRecorder(api.Scheme(), corev1.EventSource{Component: Component})), nil
}

// New returns a recorder that passes all but repeats to sink.
func New(sink record.EventRecorder) *Recorder {
	return &Recorder{scheme: api.Scheme(), sink: sink, recent: cache.NewLRUExpireCache(remembered)}
}

// Normal records an Event about an object or an object reference.
func (r *Recorder) Normal(object runtime.Object, reason, message string) {
	r.record(object, corev1.EventTypeNormal, reason, message)
}

// Warning records an Event that asks for attention.
func (r *Recorder) Warning(object runtime.Object, reason, message string) {
	r.record(object, corev1.EventTypeWarning, reason, message)
}

func (r *Recorder) record(object runtime.Object, severity, reason, message string) {
	if about, err := reference.GetReference(r.scheme, object); err == nil {
		digest := sha256.Sum256(fmt.Appendln(nil, about.Kind, about.Namespace, about.Name, about.UID, reason, message))
		if _, repeated := r.recent.Get(digest); repeated {
			return
		}
		r.recent.Add(digest, struct{}{}, repeatAfter)
	}
	r.sink.Event(object, severity, reason, message)
}

// Pod refers to a pod of the view.
func Pod(pod *cluster.Pod) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}
