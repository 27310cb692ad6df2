package events

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// maxQueued bounds memory while the API server is away. It is for each reason, so a flood drops only its own kind.
	maxQueued = 10_000
	// workers keep the pace up on an API server that answers slowly.
	workers      = 4
	writeTimeout = 15 * time.Second
	// The retries span about three minutes.
	maxRetries = 10
	firstRetry = 500 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// writer queues Events and creates them. client-go's broadcaster drops Events once 1,000 wait, and
// does not say which.
type writer struct {
	client corev1client.EventsGetter
	queue  priorityqueue.PriorityQueue[*corev1.Event]
	// dropped is told of each Event that was not written, and may be another time.
	dropped func(*corev1.Event)
	// serial ends each Event's name. It starts at the time, so it differs between processes and sorts them.
	serial atomic.Int64

	mutex sync.Mutex
	// unfinished counts, by reason, the Events that are queued, being written or waiting for a retry.
	unfinished map[string]int
	// turns has the last turn that each reason took, and serving is that of the Event written last.
	turns   map[string]int
	serving int
}

func startWriter(ctx context.Context, client corev1client.EventsGetter, dropped func(*corev1.Event)) *writer {
	queue := priorityqueue.New("", func(options *priorityqueue.Opts[*corev1.Event]) {
		options.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[*corev1.Event](firstRetry, lastRetry)
	})
	w := &writer{client: client, dropped: dropped, queue: queue, unfinished: map[string]int{}, turns: map[string]int{}}
	w.serial.Store(time.Now().UnixNano())
	context.AfterFunc(ctx, w.queue.ShutDown)
	for range workers {
		go func() {
			for w.writeNext(ctx) {
			}
		}()
	}
	return w
}

func (w *writer) add(event *corev1.Event) {
	turn, hasRoom := w.begin(event.Reason)
	if !hasRoom {
		w.dropped(event)
		return
	}
	// The name is fixed now, so that a retry after a lost answer makes no second Event.
	event.Name = recordutil.GenerateEventName(event.InvolvedObject.Name, w.serial.Add(1))
	event.Namespace = cmp.Or(event.InvolvedObject.Namespace, metav1.NamespaceDefault)
	w.queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(-turn)}, event)
}

func (w *writer) writeNext(ctx context.Context) (more bool) {
	event, priority, stopped := w.queue.GetWithPriority()
	if stopped || ctx.Err() != nil {
		return false
	}
	defer w.queue.Done(event)
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := w.client.Events(event.Namespace).Create(ctx, event.DeepCopy(), metav1.CreateOptions{})
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
	case !refused(err) && w.queue.NumRequeues(event) < maxRetries:
		w.queue.AddWithOpts(priorityqueue.AddOpts{Priority: &priority, RateLimited: true}, event)
		return true
	default:
		log.FromContext(ctx).Info("An Event was not written", "reason", event.Reason, "namespace", event.Namespace, "object", event.InvolvedObject.Name, "cause", err.Error())
		if !refused(err) {
			w.dropped(event)
		}
	}
	w.queue.Forget(event)
	w.finish(event.Reason, -priority)
	return true
}

// refused is true where a retry would get the same answer, as in a namespace that is being deleted.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsMethodNotSupported(err)
}

func (w *writer) flush(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return w.waiting() == 0, nil })
	if err != nil {
		return fmt.Errorf("%d Events are not written yet: %w", w.waiting(), err)
	}
	return nil
}

// begin lets reasons take turns, so that thousands of one kind of Event delay no other kind.
func (w *writer) begin(reason string) (turn int, hasRoom bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if hasRoom = w.unfinished[reason] < maxQueued; hasRoom {
		w.unfinished[reason]++
		w.turns[reason] = max(w.turns[reason], w.serving) + 1
	}
	return w.turns[reason], hasRoom
}

func (w *writer) finish(reason string, turn int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.unfinished[reason]--
	w.serving = max(w.serving, turn)
}

func (w *writer) waiting() (count int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, ofReason := range w.unfinished {
		count += ofReason
	}
	return count
}
