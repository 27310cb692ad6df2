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
	"unmoor.io/unmoor/internal/events"
	"unmoor.io/unmoor/internal/leader"
	"unmoor.io/unmoor/internal/recovery"
	"unmoor.io/unmoor/internal/viewcache"
	"unmoor.io/unmoor/pvcfixer"
)

const flushTimeout = 3 * time.Second

// carryOut runs a cache and the follower, and a repair controller unless the cluster's own is alive.
// It does not take the Lease: a controller that starts meanwhile is needed for the other pods, and
// the journal is safe for two writers.
func carryOut(ctx context.Context, options Options, f *follower, controller leader.Leader) error {
	mgr, err := manager.New(options.Config, manager.Options{
		Scheme: api.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}, Logger: logr.Discard(),
	})
	if err != nil {
		return fmt.Errorf("start: %w", err)
	}
	// A shutdown finishes a replacement, which needs the view and gives Events.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	recorder, err := events.Start(lasting, options.Config)
	if err != nil {
		return err
	}
	scope := viewcache.ForRepairs
	if len(options.View.Pools) > 0 {
		// The pools know of machines that have outlived their Nodes.
		scope = viewcache.ForScaling
	}
	f.cache, f.recorder = viewcache.New(options.Client, scope), recorder
	if err := mgr.Add(f.cache); err != nil {
		return err
	}

	running, ctx := errgroup.WithContext(ctx)
	managed, finish := context.WithCancel(ctx)
	defer finish()
	running.Go(func() error { return mgr.Start(managed) })
	running.Go(func() error {
		defer finish()
		if controller.Held {
			watch := &controllerWatch{client: options.Client, steps: f.steps, claims: f.pod.ClaimKeys(), leader: controller, renewalSeen: time.Now()}
			if err := f.follow(ctx, watch.check); !errors.Is(err, errControllerStopped) {
				return err
			}
			f.steps.Printf("The controller has stopped, so this command makes the repairs.")
		}
		// A person's word takes the place of the graces and the limits. The API server is still asked for the node before each change.
		err := pvcfixer.Setup(mgr, f.cache, recorder, pvcfixer.Options{
			Settings: recovery.Settings{Policy: f.agreed.scope(f.policy, f.pod), Limits: recovery.Limits{Concurrent: math.MaxInt16, PerHour: math.MaxInt16}, MachineIsOff: f.consent.Detach},
			Timeout:  options.Timeout, Retention: math.MaxInt64, Tell: func(sentence string) { f.steps.Printf("%s", sentence) },
		})
		if err != nil {
			return err
		}
		return f.follow(ctx, func(context.Context) error { return nil })
	})
	err = running.Wait()
	flushing, cancel := context.WithTimeout(lasting, flushTimeout)
	defer cancel()
	_ = recorder.Flush(flushing) // The Events only repeat what has been printed.
	return err
}
