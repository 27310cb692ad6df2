// Package loop runs the scaler's parts in order: pools, scale-up, clean-up and scale-down.
//
// Their state belongs to whoever calls Step, which never blocks. Each call to the cloud or the API
// server is a Task that runs elsewhere and hands back what to do with its result. So no slow call
// holds up another, and a simulation can play the tasks in any order on a fake clock.
package loop

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/scaler/internal/cleanup"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/config"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/scaler/internal/scaledown"
	"unmoor.io/unmoor/scaler/internal/scaleup"
	"unmoor.io/unmoor/scaler/internal/step"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

// taskTimeout also bounds the time between a check and the write that relies on it.
const taskTimeout = 30 * time.Second

// World is everything outside the loop.
type World struct {
	Cache    step.Cache
	API      step.API
	Cloud    cloud.Provider
	Provider string
	Clock    clock.PassiveClock
	Events   *events.Recorder
	Log      logr.Logger
}

// Task is a part's task with its clients. The function that it returns must be run between steps.
type Task func(ctx context.Context) (finish func())

// Loop is one leader's scaler.
type Loop struct {
	settings *config.Settings
	clients  *step.Clients

	pools     *pools.Registry
	scaleUp   *scaleup.ScaleUp
	cleanup   *cleanup.Cleanup
	scaleDown *scaledown.ScaleDown

	// indexed is the view's map of Nodes that nodes was made from.
	indexed map[string]*corev1.Node
	nodes   nodestate.Index
	// counted is the view's map of NodeOutages that holds were found from.
	counted map[string]*api.NodeOutage
	holds   decide.Holds
}

// New returns a loop that has yet to take its first step.
func New(world World, settings config.Settings) *Loop {
	env := step.Env{Settings: &settings, Provider: world.Provider, Events: world.Events, Log: world.Log}
	registry := pools.New(env)
	return &Loop{
		settings: &settings,
		clients: &step.Clients{
			Cache: world.Cache, API: world.API, Cloud: telemetry.MeasureCloud(world.Cloud), Clock: world.Clock, Events: world.Events,
			Policy: settings.Repairs,
		},
		pools:     registry,
		scaleUp:   scaleup.New(env, registry, world.Clock),
		cleanup:   cleanup.New(env, registry),
		scaleDown: scaledown.New(env, registry),
	}
}

// Step does what is due. It returns the tasks to start, and when to step again if no task ends and
// the cache does not change. That time is zero if there is no need.
func (l *Loop) Step() (tasks []Task, wake time.Time) {
	var result step.Result
	switch view, fresh := l.clients.Cache.View(); {
	case l.clients.Stopping.Load():
		l.scaleDown.Halt()
		l.pools.MarkStopped(l.clients.Clock.Now())
	case !fresh:
		l.scaleDown.Halt()
	default:
		result = l.act(l.observe(view))
	}
	now := l.clients.Clock.Now()
	result.Add(l.scaleDown.LiftTaints(now))
	result.Add(l.pools.Save(now))
	for _, task := range result.Tasks {
		tasks = append(tasks, bind(task, l.clients))
	}
	return tasks, result.Wake
}

// observe lets the parts catch up with the view, and returns it as their input.
func (l *Loop) observe(view *cluster.View) step.Input {
	nodesChanged := !step.SameMap(view.Nodes, l.indexed)
	if nodesChanged {
		l.indexed, l.nodes = view.Nodes, nodestate.NewIndex(view.Nodes)
	}
	in := step.Input{Now: l.clients.Clock.Now(), View: view, Nodes: l.nodes}
	refreshed := l.pools.Refresh(in, nodesChanged)
	if refreshed && !l.settings.DryRun && l.settings.Standalone {
		l.scaleDown.FindLeftoverTaints(view)
	}
	if refreshed || !step.SameMap(view.Outages, l.counted) {
		l.counted, l.holds = view.Outages, decide.HoldsOnNodes(l.pools.PlanningView(view), in.Now)
	}
	in.Holds = l.holds
	in.Holds.Paused = l.settings.Repairs.Paused(view)
	l.scaleUp.Observe(in)
	return in
}

func (l *Loop) act(in step.Input) step.Result {
	result := l.pools.Step(in, l.Busy())
	if !l.pools.Scanned() {
		return result
	}
	result.Add(l.scaleUp.Step(in))
	if l.settings.Standalone {
		result.Add(l.cleanup.Step(in, l.scaleUp.Demand()))
	}
	if l.settings.Standalone && l.settings.ScaleDown {
		result.Add(l.scaleDown.Step(in, l.scaleUp.Demand()))
	}
	return result
}

// Stop makes later steps only record outcomes and lift taints. No further cloud write starts.
// Any goroutine may call it.
func (l *Loop) Stop() { l.clients.Stopping.Store(true) }

// Busy reports whether a change to anything but pods could call for a prompt step.
func (l *Loop) Busy() bool { return l.scaleUp.Busy() || l.scaleDown.Busy() || !l.pools.Scanned() }

func bind(task step.Task, clients *step.Clients) Task {
	return func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, taskTimeout)
		defer cancel()
		finish := task(ctx, clients)
		return func() { finish(clients.Clock.Now()) }
	}
}
