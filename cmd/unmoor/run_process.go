package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/view/viewcache"
)

// shutdownTimeout is inside the 30 s that a pod gets by default.
const shutdownTimeout = 25 * time.Second

// process is what the parts are set up with.
type process struct {
	manager  manager.Manager
	cache    *viewcache.Cache
	recorder *events.Recorder
	tenure   *tenure
}

// newProcess contacts nothing. Its recorder writes until the context ends.
func (f *runFlags) newProcess(ctx context.Context) (process, error) {
	config, err := (&kubectlFlags{kubeconfig: f.kubeconfig}).restConfig()
	if err != nil {
		return process{}, err
	}
	config.QPS, config.Burst = f.qps, f.burst
	tenure, election := newTenure(), rest.CopyConfig(config)
	election.Wrap(tenure.watch)
	// These tell `unmoor explain` how the leader runs.
	leaseLabels := map[string]string{leader.ScalerLabel: strconv.FormatBool(f.scaler.ownsPools()), leader.DryRunLabel: strconv.FormatBool(f.dryRun)}
	var uncached client.WithWatch
	mgr, err := manager.New(config, manager.Options{
		Scheme: api.Scheme(),
		NewClient: func(config *rest.Config, options client.Options) (_ client.Client, err error) {
			options.Cache = nil
			uncached, err = client.NewWithWatch(config, options)
			return uncached, err
		},
		LeaderElection:                f.leaderElect,
		LeaderElectionConfig:          election,
		LeaderElectionID:              cluster.LeaseName,
		LeaderElectionLabels:          leaseLabels,
		LeaderElectionNamespace:       f.namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 new(leaseDuration),
		RenewDeadline:                 new(renewDeadline),
		GracefulShutdownTimeout:       new(shutdownTimeout),
		HealthProbeBindAddress:        f.healthAddress,
		Metrics:                       f.metricsOptions(),
		WebhookServer:                 f.webhook.server(),
	})
	if err != nil {
		return process{}, fmt.Errorf("set up the controller: %w", err)
	}
	recorder, err := events.Start(ctx, config)
	return process{manager: mgr, cache: viewcache.New(uncached, f.scaler.scope()), recorder: recorder, tenure: tenure}, err
}

func (f *runFlags) metricsOptions() metricsserver.Options {
	options := metricsserver.Options{BindAddress: f.metricsAddress}
	if f.profiling {
		options.ExtraHandlers = map[string]http.Handler{
			"/debug/pprof/":        http.HandlerFunc(pprof.Index),
			"/debug/pprof/profile": http.HandlerFunc(pprof.Profile),
		}
	}
	return options
}

// setupView runs what every other part rests on: the cache, the probes and the process's own metrics.
func (f *runFlags) setupView(p process) error {
	buildInfo := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        "unmoor_build_info",
		Help:        "Always 1, with the version as a label.",
		ConstLabels: prometheus.Labels{"version": buildVersion()},
	})
	buildInfo.Set(1)
	// A replica stays ready once it has read the cluster, so that its metrics can say that the view is stale.
	var read atomic.Bool
	return errors.Join(
		metrics.Registry.Register(buildInfo),
		p.manager.AddHealthzCheck("alive", healthz.Ping),
		p.manager.Add(p.cache),
		metrics.Registry.Register(p.cache.Collector(pins.Policy{OwnNamespace: f.namespace})),
		p.manager.AddReadyzCheck("view", func(*http.Request) error {
			if read.CompareAndSwap(false, p.cache.Fresh()); !read.Load() {
				return errors.New("the cluster has not been read yet")
			}
			return nil
		}),
	)
}
