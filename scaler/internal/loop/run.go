package loop

import (
	"context"
	"time"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/view/viewcache"
	"unmoor.io/unmoor/scaler/internal/step"
)

const (
	// Changes are taken in no faster than this, since each look makes the cache copy a map.
	busyPause = 20 * time.Millisecond
	// idlePause applies instead to changes of anything but pods, while the loop is not busy.
	idlePause = 3 * time.Second
	// stopTimeout lets a write that is under way finish and be recorded.
	stopTimeout = 2 * step.CloudWriteTimeout
)

// Run steps the loop in real time until the context ends.
func (l *Loop) Run(ctx context.Context, cache *viewcache.Cache) {
	defer context.AfterFunc(ctx, l.Stop)()
	taskCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	driver := driver{loop: l, ctx: taskCtx, results: make(chan func())}
	pods, anything := cache.Subscribe(cluster.Pods), cache.Subscribe()

	for ctx.Err() == nil {
		wake := driver.step()
		pause := idlePause
		if l.Busy() {
			pause = busyPause
		}
		driver.wait(ctx, wake, pods, anything, pause)
	}

	l.Stop()
	deadline := time.After(stopTimeout)
	for driver.step(); driver.running > 0; driver.step() {
		select {
		case result := <-driver.results:
			driver.finish(result)
		case <-deadline:
			return
		}
	}
}

// driver runs each task in a goroutine, and its result between steps.
type driver struct {
	loop    *Loop
	ctx     context.Context
	results chan func()
	running int
}

func (d *driver) step() (wake <-chan time.Time) {
	tasks, at := d.loop.Step()
	for _, task := range tasks {
		d.running++
		go func() {
			select {
			case d.results <- task(d.ctx):
			case <-d.ctx.Done():
			}
		}()
	}
	if at.IsZero() {
		return nil
	}
	return time.After(time.Until(at))
}

func (d *driver) finish(result func()) {
	d.running--
	result()
}

// wait returns once there is cause for another step. It ignores the signal of pods for busyPause, and
// that of anything for pause.
func (d *driver) wait(ctx context.Context, wake <-chan time.Time, pods, anything <-chan struct{}, pause time.Duration) {
	podsDue, anythingDue := time.After(busyPause), time.After(pause)
	var podsChanged, anythingChanged <-chan struct{}
	for {
		select {
		case <-podsDue:
			podsChanged = pods
			continue
		case <-anythingDue:
			anythingChanged = anything
			continue
		case result := <-d.results:
			d.finish(result)
		case <-podsChanged:
		case <-anythingChanged:
		case <-wake:
		case <-ctx.Done():
		}
		return
	}
}
