// Package scaler grows the pools that can run pending pods and, as their only autoscaler, removes
// the machines that they do not need.
package scaler

import (
	"context"
	"fmt"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/view/viewcache"
	"unmoor.io/unmoor/scaler/internal/aws"
	"unmoor.io/unmoor/scaler/internal/azure"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/config"
	"unmoor.io/unmoor/scaler/internal/kube"
	"unmoor.io/unmoor/scaler/internal/loop"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/scaler/internal/telemetry"
)

// Options say which pools to scale, and how. Start from DefaultOptions.
type Options struct {
	// Provider, AutoDiscovery and Nodes take the values of --cloud-provider,
	// --node-group-auto-discovery and --nodes.
	Provider      string
	AutoDiscovery []string
	Nodes         []string

	config.Settings
}

// DefaultOptions are those of a companion that has yet to be given pools.
func DefaultOptions() Options {
	return Options{Settings: config.Default()}
}

// CheckPools reports what is wrong with the choice of pools. It contacts nothing.
func (o *Options) CheckPools() error {
	_, err := cloud.ParseDiscovery(o.Provider, o.AutoDiscovery, o.Nodes)
	return err
}

var adapters = map[string]func(context.Context, cloud.Config) (cloud.Provider, error){
	clouds.AWS:   aws.New,
	clouds.Azure: azure.New,
}

func (o *Options) connect(ctx context.Context) (cloud.Provider, error) {
	discovery, err := cloud.ParseDiscovery(o.Provider, o.AutoDiscovery, o.Nodes)
	if err != nil {
		return nil, err
	}
	return adapters[o.Provider](ctx, cloud.Config{Discovery: discovery, ReadLag: o.ReadLag})
}

// Setup adds the scaler to the manager. It runs on the leader only, and needs a cache made for scaling.
func Setup(mgr manager.Manager, cache *viewcache.Cache, recorder *events.Recorder, options Options) error {
	cache.SetNamespace(cluster.ConfigMaps, options.Plan.AutoscalerNamespace)
	cache = cache.Needing(viewcache.ScalerResources...)
	provider, err := options.connect(context.Background())
	if err != nil {
		return err
	}
	metrics.Registry.MustRegister(telemetry.Collectors()...)
	world := loop.World{
		Cache: cache, API: kube.Client{Uncached: mgr.GetClient()}, Cloud: provider, Provider: options.Provider,
		Clock: clock.RealClock{}, Events: recorder, Log: mgr.GetLogger().WithName("scaler"),
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		loop.New(world, options.Settings).Run(ctx, cache)
		return nil
	}))
}

// ReadPools returns the pools as a scaler that started now would see them. It changes nothing, and
// takes what a running scaler has recorded from the view's ScalingPools.
func ReadPools(ctx context.Context, options Options, view *cluster.View) ([]*api.ScalingPool, error) {
	provider, err := options.connect(ctx)
	if err != nil {
		return nil, err
	}
	reads, err := provider.Pools(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the pools: %w", err)
	}
	return pools.Describe(options.Provider, reads, view, &options.Settings, time.Now()), nil
}
