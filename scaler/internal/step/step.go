// Package step is the contract between the scaler's loop and its parts. A part's Step method takes an
// Input, changes only that part's state, never blocks, and returns a Result.
package step

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/scaler/internal/config"
	"unmoor.io/unmoor/scaler/internal/decide"
)

// RetryDelay follows a call to the API server that failed.
const RetryDelay = time.Second

// Env is what every part is given once.
type Env struct {
	Settings *config.Settings
	// Provider names the cloud that the pools are in.
	Provider string
	Events   *events.Recorder
	Log      logr.Logger
}

// ReportHold records on the object that something was not done, and because of which hold.
func (e Env) ReportHold(object runtime.Object, hold, notDone string) {
	e.Events.Warning(object, hold, notDone+": "+decide.ExplainHold(hold))
}

// Input is the cluster as one step sees it. It is read-only.
type Input struct {
	Now  time.Time
	View *cluster.View
	// Nodes indexes the view's Nodes.
	Nodes nodestate.Index
	Holds decide.Holds
}

// Result is the work that a step asks for.
type Result struct {
	Tasks []Task
	// Wake is when to step again if no task ends and the view does not change. Zero is never.
	Wake time.Time
}

// Start asks for a task to be run.
func (r *Result) Start(task Task) { r.Tasks = append(r.Tasks, task) }

// WakeAt asks for a step at the given time or sooner.
func (r *Result) WakeAt(at time.Time) { r.Wake = cluster.Earliest(r.Wake, at) }

// Add takes over the work of another result.
func (r *Result) Add(other Result) {
	r.Tasks = append(r.Tasks, other.Tasks...)
	r.WakeAt(other.Wake)
}

// Task makes calls while the loop goes on, so it may use only copies and the Env, and no part's state.
// The function that it returns is run between steps, and only that may change the state.
type Task func(context.Context, *Clients) (finish func(now time.Time))

// NewTask joins the two halves of a task.
func NewTask[T any](call func(context.Context, *Clients) T, finish func(outcome T, now time.Time)) Task {
	return func(ctx context.Context, clients *Clients) func(time.Time) {
		outcome := call(ctx, clients)
		return func(now time.Time) { finish(outcome, now) }
	}
}

// Refusal turns a decision's reason not to go on, if there is one, into an error.
func Refusal(reason string) error {
	if reason == "" {
		return nil
	}
	return errors.New(reason)
}

// SameMap reports whether two views share a map. The cache copies a map before it changes it, so
// then nothing in it has changed.
func SameMap[K comparable, V any](a, b map[K]V) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}
