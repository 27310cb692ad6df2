package fix

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/kube/paging"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/view/viewcache"
	"unmoor.io/unmoor/pvcfixer"
)

const (
	flushTimeout  = 3 * time.Second
	checkInterval = 2 * time.Second
)

var errControllerStopped = errors.New("the controller has stopped")

// carryOut watches the cluster's controller for as long as that is alive, and else runs one of its own. It does not
// take the Lease: a controller that starts meanwhile is needed for the other pods, and the records are safe for two writers.
func (f *follower) carryOut(ctx context.Context) error {
	// A shutdown finishes a replacement, which gives Events.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	recorder, err := events.Start(lasting, f.options.Config)
	if err != nil {
		return err
	}
	if err = f.run(ctx, recorder); errors.Is(err, errControllerStopped) {
		f.steps.Printf("The controller has stopped, so this command makes the repairs.")
		f.controller.Held = false
		f.takeOver()
		err = f.run(ctx, recorder)
	}
	flushing, cancel := context.WithTimeout(lasting, flushTimeout)
	defer cancel()
	_ = recorder.Flush(flushing) // The Events only repeat what has been printed.
	return err
}

func (f *follower) run(ctx context.Context, recorder *events.Recorder) error {
	mgr, err := manager.New(f.options.Config, manager.Options{
		Scheme: api.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}, Logger: logr.Discard(),
	})
	if err != nil {
		return fmt.Errorf("start: %w", err)
	}
	scope := viewcache.ForRepairs
	if len(f.options.View.Pools) > 0 {
		// The pools know of machines that have outlived their Nodes.
		scope = viewcache.ForScaling
	}
	cache := viewcache.New(f.options.Client, scope)
	if err = mgr.Add(cache); err == nil && (f.beside || !f.controller.Held) {
		err = pvcfixer.Setup(mgr, cache, recorder, pvcfixer.Options{
			Settings: f.keptTo(f.agreed), Beside: f.controller.Held,
			Timeout: f.options.Timeout, Retention: math.MaxInt64, Tell: func(sentence string) { f.steps.Printf("%s", sentence) },
		})
	}
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	managed, finish := context.WithCancel(ctx)
	defer finish()
	running.Go(func() error { return mgr.Start(managed) })
	running.Go(func() error {
		defer finish()
		return f.follow(ctx, cache)
	})
	return running.Wait()
}

// checkController goes by this machine's clock alone, which may differ from the controller's.
func (f *follower) checkController(ctx context.Context) error {
	if !f.controller.Held || time.Since(f.checked) < checkInterval {
		return nil
	}
	f.checked = time.Now()
	leases, err := paging.View(ctx, f.options.Client, cluster.Leases)
	if err != nil {
		return err
	}
	switch current := leader.In(leases, f.controller.Namespace); {
	case current.Held && !current.Renewed.Equal(f.controller.Renewed):
		f.controller, f.renewalSeen = current, time.Now()
	case time.Since(f.renewalSeen) > f.controller.Duration:
		return errControllerStopped
	}
	return nil
}
