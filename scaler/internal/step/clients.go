package step

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/clock"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
)

// CloudWriteTimeout is inside the 12 s for which a leader goes on without renewing its Lease. The process
// exits when that passes, and its successor waits out the read lag for every call on record.
const CloudWriteTimeout = 8 * time.Second

// Why a write was not sent.
var (
	ErrHalted = errors.New("the cluster's current state cannot be read, or the scaler is stopping")
	ErrPaused = errors.New(decide.ExplainHold(pins.HoldPaused))
)

// Cache is the part of viewcache.Cache that the scaler uses.
type Cache interface {
	View() (view *cluster.View, fresh bool)
	Resync(resources ...cluster.Resource)
}

// API is the API server, uncached. kube.Client describes the methods.
type API interface {
	Read(ctx context.Context, resource cluster.Resource) (*cluster.View, error)
	Pool(ctx context.Context, name string) (*api.ScalingPool, error)
	SavePool(ctx context.Context, pool *api.ScalingPool) error
	DeletePool(ctx context.Context, name string) error
	Node(ctx context.Context, name string) (*corev1.Node, error)
	SetTaints(ctx context.Context, node *corev1.Node, taints []corev1.Taint) error
	PodsOn(ctx context.Context, node string) ([]*cluster.Pod, error)
	Evict(ctx context.Context, pod *cluster.Pod) error
	Budgets(ctx context.Context) ([]policyv1.PodDisruptionBudget, error)
	PodEvents(ctx context.Context, reason string) ([]corev1.Event, error)
	ConfigMap(ctx context.Context, key cluster.Key) (*corev1.ConfigMap, error)
}

// Clients is all that a task may use. It is safe for concurrent use.
type Clients struct {
	Cache  Cache
	API    API
	Cloud  cloud.Provider
	Clock  clock.PassiveClock
	Events *events.Recorder
	// Policy names the namespace that pauses Unmoor.
	Policy   pins.Policy
	Stopping atomic.Bool

	volumes atomic.Pointer[volumeList]
}

// CheckWrite is a task's last check before it changes a pool, evicts a pod or adds a taint. Much can
// have happened since the step that decided on the write.
func (c *Clients) CheckWrite() error {
	switch view, fresh := c.Cache.View(); {
	case c.Stopping.Load() || !fresh:
		return ErrHalted
	case c.Policy.Paused(view):
		return ErrPaused
	}
	return nil
}

// Interrupted reports whether the error is CheckWrite's, and so no fault of a pool or a node.
func Interrupted(err error) bool { return errors.Is(err, ErrHalted) || errors.Is(err, ErrPaused) }

// WriteCloud makes every write to the cloud. A write that was sent is not cancelled at shutdown, so
// that its outcome can be recorded.
func (c *Clients) WriteCloud(ctx context.Context, write func(context.Context) error) (sent bool, err error) {
	if ctx.Err() != nil {
		return false, ErrHalted
	}
	if err := c.CheckWrite(); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), CloudWriteTimeout)
	defer cancel()
	return true, write(ctx)
}

// Reread returns a copy of the view in which the resources come straight from the API server, in the order given.
func (c *Clients) Reread(ctx context.Context, view *cluster.View, resources ...cluster.Resource) (*cluster.View, error) {
	current := *view
	for _, resource := range resources {
		live, err := c.API.Read(ctx, resource)
		if err != nil {
			return nil, err
		}
		resource.Kind().Move(live, &current)
	}
	return &current, nil
}
