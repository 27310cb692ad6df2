// Package cloud defines the interface that each cloud's adapter implements, and holds what the adapters share.
package cloud

import (
	"context"
	"errors"
	"time"

	"unmoor.io/unmoor/internal/api"
)

// Config is what an adapter needs beyond its SDK's environment.
type Config struct {
	Discovery Discovery
	// ReadLag is the longest that a read may trail a write.
	ReadLag time.Duration
}

// Provider reads and changes node pools. It is safe for concurrent use. No method repeats a
// write, unless a token makes that harmless.
type Provider interface {
	// Pools discovers and reads every pool. One that cannot be read or modelled is returned with
	// Skipped set, so that it holds up no other.
	Pools(ctx context.Context) ([]Pool, error)
	// Pool reads one pool afresh.
	Pool(ctx context.Context, name string) (Pool, error)
	// Grow asks for more machines than the pool, as just read, has. It never writes a smaller size.
	Grow(ctx context.Context, pool Pool, growth Growth) error
	// Remove terminates one machine and lowers the pool's size by one.
	Remove(ctx context.Context, pool Pool, machine Machine) error
}

// PowerReader tells, by provider ID, the power of those machines that the cloud is certain about.
type PowerReader func(ctx context.Context, providerIDs []string) (map[string]api.Power, error)

// Pool is an Auto Scaling group or a scale set at one moment.
type Pool struct {
	Name              string
	Min, Max, Desired int32
	Clusters          Clusters
	// Version makes a write conditional, where the cloud offers that.
	Version string
	// Zones are node label values, such as eu-west-1a or westeurope-2. A non-zonal pool has none.
	Zones []string
	// AimsAtZones is set if Grow can put machines in a given zone.
	AimsAtZones bool
	// Rebalances is set if the cloud evens out uneven zones by terminating machines of its own choice.
	Rebalances bool
	Machines   []Machine

	// Template is worked out from the machine type and the pool's tags.
	Template api.NodeTemplate
	// TemplateIncomplete is set if Nodes may have labels and taints that the cloud does not show. Those
	// learned from members then outlast a new revision.
	TemplateIncomplete bool
	// Warnings say what had to be assumed for the template.
	Warnings []string
	// Revision changes when new machines would differ from earlier ones.
	Revision string
	// Options are Cluster Autoscaler's autoscaling-options tags, such as scaledownunneededtime.
	Options map[string]string

	// Failures are recent launches that the cloud gave up on.
	Failures []Failure
	// Skipped says why the pool cannot be scaled.
	Skipped string
	// Unread is set, with Skipped, if the read failed: sizes and machines are unknown, not zero.
	Unread bool
	// Unshrinkable says why Remove would refuse every machine, so that none is drained in vain.
	Unshrinkable string
}

// Machine is one member of a pool.
type Machine struct {
	// ID is never reused: the EC2 instance ID, or Azure's VMID.
	ID         string
	ProviderID string
	Zone       string
	State      api.InstanceState
	// Dead is set for a machine that is off, and that its pool neither starts again nor replaces. An Auto Scaling group has none.
	Dead bool
	// Outdated is set if the machine was made from another revision than the pool's.
	Outdated bool
	// BootError says why the machine's bootstrap script failed. It runs, and may have a Node all the same.
	BootError string
	// RemovalError says why the cloud did not carry out the last removal that it accepted.
	RemovalError string
}

// Growth is a request for more machines.
type Growth struct {
	Add int32
	// Zone may be set only for a pool that AimsAtZones.
	Zone string
	// Token makes a repeated request harmless, where the cloud offers that.
	Token string
}

// Failure is a launch that the cloud gave up on.
type Failure struct {
	// ID is the same each time that this failure is read.
	ID   string
	Time time.Time
	// Err wraps ErrNoCapacity or ErrQuota where one of them applies.
	Err error
}

// A write that returns one of these errors, or a ThrottledError, had no effect. After any other
// error its outcome is unknown.
var (
	ErrNoCapacity = errors.New("the cloud has no capacity")
	ErrQuota      = errors.New("a quota is used up")
	ErrConflict   = errors.New("the pool changed or is busy")
	ErrNotFound   = errors.New("not found in the cloud")
	ErrDenied     = errors.New("access denied")
	ErrRejected   = errors.New("the cloud rejected the request")
)

// ThrottledError is a call that the cloud, or the adapter's own rate limit, refused for coming too soon.
type ThrottledError struct {
	RetryAfter time.Duration
}

func (e *ThrottledError) Error() string {
	return "throttled; retry after " + e.RetryAfter.String()
}

// RetryDelay is the usual delay after a call, or the longer one that a throttled call asks for.
func RetryDelay(err error, usual time.Duration) time.Duration {
	if throttled, ok := errors.AsType[*ThrottledError](err); ok {
		return max(usual, throttled.RetryAfter)
	}
	return usual
}

// HadNoEffect reports whether a write that failed with err is known to have changed nothing.
func HadNoEffect(err error) bool {
	for _, refusal := range []error{ErrNoCapacity, ErrQuota, ErrConflict, ErrNotFound, ErrDenied, ErrRejected} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	_, throttled := errors.AsType[*ThrottledError](err)
	return throttled
}
