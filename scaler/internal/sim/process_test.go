package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/client-go/tools/record"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/scaler/internal/loop"
)

var (
	errCrashed   = errors.New("the process has crashed")
	errTransport = errors.New("connection reset")

	// One recorder serves all runs, since each makes a scheme.
	recorder = events.New(&record.FakeRecorder{})
)

// process is one life of the scaler. It is the loop's cache, API server and cloud.
type process struct {
	*world
	loop    *loop.Loop
	crashed bool

	tasks   []loop.Task
	results []func()
	wake    time.Time
	woken   bool
	// task is what the innermost running task has done so far.
	task *taskLog

	view    *cluster.View
	freshAt time.Time
	// paused is what the view says.
	paused bool
	// delivered is the version of each resource that the view holds, and stalled when its watch recovers.
	delivered map[cluster.Resource]int
	stalled   map[cluster.Resource]time.Time
}

type taskLog struct {
	// readSize is the size that this task has read or written, by pool.
	readSize map[string]int32
	// listedPodsAt is the serial number at this task's last list of a node's pods.
	listedPodsAt int
}

func (w *world) runProcess() {
	if w.process == nil && !w.now().Before(w.restartAt) {
		w.startProcess()
	}
	if p := w.process; p != nil {
		p.watch()
		p.run()
	}
}

func (w *world) startProcess() {
	p := &process{
		world: w, view: cluster.NewView(), freshAt: w.now().Add(w.within(3 * time.Second)), woken: true,
		delivered: map[cluster.Resource]int{}, stalled: map[cluster.Resource]time.Time{},
	}
	if w.chance(0.3) {
		// The pod list fails for a long time, while every other list succeeds.
		p.freshAt = w.now().Add(w.within(90 * time.Second))
		p.stalled[cluster.Pods] = p.freshAt
	}
	log := funcr.New(func(_, line string) {
		if !p.crashed {
			w.note("log", "%s", line)
		}
	}, funcr.Options{})
	p.loop = loop.New(loop.World{
		Cache: p, API: apiServer{p}, Cloud: provider{p}, Provider: w.provider, Clock: w.clock, Events: recorder, Log: log,
	}, w.settings)
	w.process = p
}

// run steps the loop only when its driver would, so that a missed wake-up shows.
func (p *process) run() {
	for range 8 {
		if p.woken || !p.wake.IsZero() && !p.now().Before(p.wake) {
			var tasks []loop.Task
			tasks, p.wake = p.loop.Step()
			p.tasks, p.woken = append(p.tasks, tasks...), false
		}
		switch {
		case p.crashed || p.chance(0.1):
			return
		case len(p.results) > 0:
			take(p.world, &p.results)()
			p.woken = true
		case len(p.tasks) > 0 && p.depth < 2:
			p.runTask(take(p.world, &p.tasks))
		default:
			return
		}
		if p.crashed {
			return
		}
	}
}

func take[T any](w *world, from *[]T) T {
	i := w.random.IntN(len(*from))
	taken := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return taken
}

func (p *process) runTask(task loop.Task) {
	outer := p.task
	p.task = &taskLog{readSize: map[string]int32{}}
	p.depth++
	result := task(context.Background())
	p.depth--
	p.task, p.results = outer, append(p.results, result)
}

// travel is one way of a call. The world, the loop and other tasks go on meanwhile, and the process may die.
func (p *process) travel(crashChance float64) error {
	if !p.crashed && p.chance(0.2) {
		p.tick(p.within(time.Second))
	}
	if !p.crashed && p.chance(crashChance) {
		p.note("crash", "")
		p.crashed, p.process, p.restartAt = true, nil, p.now().Add(p.within(6*time.Second))
	}
	if p.crashed {
		return errCrashed
	}
	return nil
}

const (
	crashAtRead  = 0.001
	crashAtWrite = 0.02
)

// checkFresh is called as a write leaves the process.
func (p *process) checkFresh(write string) {
	if !p.crashed && !p.Fresh() {
		p.violate("%s while the view is not fresh", write)
	}
	if !p.crashed && p.paused {
		p.violate("%s while paused", write)
	}
}

var watched = []cluster.Resource{cluster.Pods, cluster.Nodes, cluster.Volumes, cluster.Attachments, cluster.Pools}

// watch brings the view up to date, but for watches that have stalled. Unlike the real cache's, these
// stalls go unnoticed for minutes, so that only the uncached reads stand between them and harm.
func (p *process) watch() {
	if p.chance(0.008) {
		resource := pick(p.world, append([]cluster.Resource{cluster.Pods, cluster.Pods}, watched...))
		p.stalled[resource] = p.now().Add(p.within(4 * time.Minute))
		p.note("stall", "%s until %s", resource, p.stalled[resource].Format(time.TimeOnly))
	}
	if p.chance(0.002) {
		p.freshAt = p.now().Add(p.within(20 * time.Second))
	}
	view := *p.view
	for _, resource := range watched {
		if p.now().Before(p.stalled[resource]) && (p.faulty || !p.Fresh()) || p.delivered[resource] == p.versions[resource] {
			continue
		}
		p.delivered[resource], p.woken = p.versions[resource], true
		p.copyInto(&view, resource)
	}
	if p.paused != p.under(paused) {
		p.paused, p.woken, view.Namespaces = !p.paused, true, p.namespaces()
	}
	p.view = &view
	if !p.freshAt.IsZero() && p.Fresh() {
		p.freshAt, p.woken = time.Time{}, true
	}
	for _, pod := range view.Pods.Pending() {
		p.seenPending[pod.Key] = sighting{p.now(), len(pod.NodeSelector) > 0}
	}
	maps.DeleteFunc(p.seenPending, func(_ cluster.Key, seen sighting) bool { return p.since(seen.at) > 30*time.Second })
}

func (p *process) View() (*cluster.View, bool) { return p.view, p.Fresh() }
func (p *process) Fresh() bool                 { return !p.now().Before(p.freshAt) }

func (p *process) Resync(resources ...cluster.Resource) {
	p.note("resync", "%v", resources)
	if p.Fresh() {
		p.freshAt = p.now().Add(p.within(3 * time.Second))
	}
	for _, resource := range resources {
		delete(p.stalled, resource)
	}
}
