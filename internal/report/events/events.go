// Package events writes Kubernetes Events. It holds back repeats and paces the rest, so a caller
// may report a lasting problem on every pass.
package events

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

// Component is the source of every Event that Unmoor writes.
const Component = "unmoor"

// The pace of writes to the API server.
const (
	writesPerSecond = 50
	writeBurst      = 100
)

// Recorder writes Events in the background, and never delays its caller.
type Recorder struct {
	history *history
	// add takes the Events that are not repeats.
	add   func(*corev1.Event)
	flush func(context.Context) error
	cause string
}

// Start returns a recorder that writes to the API server until the context ends.
func Start(ctx context.Context, config *rest.Config) (*Recorder, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.RateLimiter = writesPerSecond, writeBurst, nil
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("make the events client: %w", err)
	}
	return start(ctx, core), nil
}

func start(ctx context.Context, client corev1client.EventsGetter) *Recorder {
	history := newHistory()
	writer := startWriter(ctx, client, history.forget)
	return &Recorder{history: history, add: writer.add, flush: writer.flush}
}

// New returns a recorder that passes all but repeats straight to another, such as a test's.
func New(next record.EventRecorder) *Recorder {
	forward := func(event *corev1.Event) { next.Event(&event.InvolvedObject, event.Type, event.Reason, event.Message) }
	return &Recorder{history: newHistory(), add: forward, flush: func(context.Context) error { return nil }}
}

// Because returns a recorder whose Event is a repeat if an earlier one had the same cause, however it was worded.
// It is for messages that name nodes or sizes, which change with every new node. An empty cause is the message.
func (r *Recorder) Because(cause string) *Recorder {
	return &Recorder{history: r.history, add: r.add, flush: r.flush, cause: cause}
}

// Normal records an Event about an object or an object reference.
func (r *Recorder) Normal(object runtime.Object, reason, message string) {
	r.record(object, corev1.EventTypeNormal, reason, message)
}

// Warning records an Event that asks for attention.
func (r *Recorder) Warning(object runtime.Object, reason, message string) {
	r.record(object, corev1.EventTypeWarning, reason, message)
}

// Flush waits until every recorded Event is written or given up. Call it before the process ends.
func (r *Recorder) Flush(ctx context.Context) error { return r.flush(ctx) }

func (r *Recorder) record(object runtime.Object, eventType, reason, message string) {
	about, err := reference.GetReference(api.Scheme(), object)
	if err != nil {
		log.Log.Error(err, "Dropping an Event that has no object", "reason", reason, "message", message)
		return
	}
	now := time.Now()
	if r.history.admit(about, reason, message, cmp.Or(r.cause, message), now) {
		r.add(&corev1.Event{
			InvolvedObject: *about, Type: eventType, Reason: reason, Message: message,
			FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
			Source: corev1.EventSource{Component: Component}, ReportingController: Component,
		})
	}
}

// Pod refers to a pod of the view.
func Pod(pod *cluster.Pod) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}
