// Package telemetry holds the scaler's Prometheus metrics.
package telemetry

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/report/metrics"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/poolstate"
)

var (
	pendingPods = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_pending_pods", Help: "Pods without a node, by the planner's verdict.",
	}, []string{"verdict"})
	poolSize = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_pool_size", Help: "A pool's min, desired and max size.",
	}, []string{"pool", "bound"})
	poolInstances = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_pool_instances", Help: "A pool's machines: Starting, Running, Terminating or Failed.",
	}, []string{"pool", "state"})
	poolBackoff = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "unmoor_pool_backoff", Help: "1 while a pool is backed off for this reason.",
	}, []string{"pool", "reason"})
	cloudCalls = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "unmoor_cloud_calls_total", Help: "The scaler's calls to the cloud. The result is success, throttled, refused or error.",
	}, []string{"operation", "result"})
	cloudCallDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "unmoor_cloud_call_duration_seconds", Help: "Time that an operation on the cloud took.",
	}, []string{"operation"})
	planDuration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "unmoor_plan_duration_seconds", Help: "Time that planning for the pending pods took.",
		Buckets: prometheus.ExponentialBuckets(0.001, 3, 9),
	})
	machinesAdded = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "unmoor_machines_added_total", Help: "Machines that the cloud agreed to add.",
	}, []string{"pool"})
	machinesRemoved = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "unmoor_machines_removed_total", Help: "Machines that the cloud agreed to terminate, as Unneeded, Unready, Unregistered or Failed.",
	}, []string{"pool", "reason"})
)

// Collectors returns the scaler's metrics.
func Collectors() []prometheus.Collector {
	return []prometheus.Collector{
		pendingPods, poolSize, poolInstances, poolBackoff, cloudCalls, cloudCallDuration, planDuration, machinesAdded, machinesRemoved,
	}
}

// Planned records how long a plan took.
func Planned(took time.Duration) { planDuration.Observe(took.Seconds()) }

// MachinesAdded counts a growth that the cloud accepted.
func MachinesAdded(pool string, count int32) { machinesAdded.WithLabelValues(pool).Add(float64(count)) }

// MachineRemoved counts a termination that the cloud accepted.
func MachineRemoved(pool, reason string) { machinesRemoved.WithLabelValues(pool, reason).Inc() }

// Held counts, by hold, how many of one action are due and wait.
type Held map[string]int

// Publish sets the action's gauges, and those of the holds that are absent to zero.
func (h Held) Publish(action string) {
	for _, hold := range []string{pins.HoldPaused, pins.HoldMostNodesGone} {
		metrics.SetHeld(action, hold, h[hold])
	}
}

// PublishPlan sets the number of pending pods by verdict.
func PublishPlan(made plan.Plan) {
	counts := map[plan.Verdict]int{plan.FitsNode: 0, plan.FitsUpcoming: 0, plan.NeedsScaleUp: 0, plan.Blocked: 0}
	for i := range made.Pods {
		counts[made.Pods[i].Verdict]++
	}
	for verdict, count := range counts {
		pendingPods.WithLabelValues(string(verdict)).Set(float64(count))
	}
}

// PublishPool sets a pool's gauges.
func PublishPool(p *poolstate.State, now time.Time) {
	poolSize.WithLabelValues(p.Name, "min").Set(float64(p.Min))
	poolSize.WithLabelValues(p.Name, "desired").Set(float64(p.Desired))
	poolSize.WithLabelValues(p.Name, "max").Set(float64(p.Max))
	for _, state := range []api.InstanceState{api.InstanceStarting, api.InstanceRunning, api.InstanceTerminating, api.InstanceFailed} {
		poolInstances.WithLabelValues(p.Name, string(state)).Set(float64(p.Count(state)))
	}
	for _, reason := range []string{poolstate.NoCapacity, poolstate.Quota, poolstate.TimedOut, poolstate.MachineFailed, poolstate.CloudError} {
		backedOff := 0.0
		if p.BackedOff(now) && p.Backoff.Reason == reason {
			backedOff = 1
		}
		poolBackoff.WithLabelValues(p.Name, reason).Set(backedOff)
	}
	// A counter that starts at its first increase hides that increase from rate().
	machinesAdded.WithLabelValues(p.Name)
	for _, reason := range []string{poolstate.Unneeded, poolstate.Unready, poolstate.Unregistered, poolstate.Failed} {
		machinesRemoved.WithLabelValues(p.Name, reason)
	}
}

// UnpublishPool drops the gauges of a pool that is gone.
func UnpublishPool(name string) {
	for _, gauge := range []*prometheus.GaugeVec{poolSize, poolInstances, poolBackoff} {
		gauge.DeletePartialMatch(prometheus.Labels{"pool": name})
	}
}

// MeasureCloud returns a provider that counts and times every operation of the given one.
func MeasureCloud(provider cloud.Provider) cloud.Provider { return measuredCloud{provider} }

type measuredCloud struct {
	provider cloud.Provider
}

func (c measuredCloud) Pools(ctx context.Context) (_ []cloud.Pool, err error) {
	defer measure("list", time.Now(), &err)
	return c.provider.Pools(ctx)
}

func (c measuredCloud) Pool(ctx context.Context, name string) (_ cloud.Pool, err error) {
	defer measure("read", time.Now(), &err)
	return c.provider.Pool(ctx, name)
}

func (c measuredCloud) Grow(ctx context.Context, pool cloud.Pool, growth cloud.Growth) (err error) {
	defer measure("grow", time.Now(), &err)
	return c.provider.Grow(ctx, pool, growth)
}

func (c measuredCloud) Remove(ctx context.Context, pool cloud.Pool, machine cloud.Machine) (err error) {
	defer measure("remove", time.Now(), &err)
	return c.provider.Remove(ctx, pool, machine)
}

func measure(operation string, began time.Time, err *error) {
	result := "error"
	switch _, throttled := errors.AsType[*cloud.ThrottledError](*err); {
	case *err == nil:
		result = "success"
	case throttled:
		result = "throttled"
	case cloud.HadNoEffect(*err):
		result = "refused"
	}
	cloudCalls.WithLabelValues(operation, result).Inc()
	cloudCallDuration.WithLabelValues(operation).Observe(time.Since(began).Seconds())
}
