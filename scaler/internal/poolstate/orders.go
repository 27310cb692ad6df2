package poolstate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/backoff"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

// Why a pool is backed off.
const (
	NoCapacity    = "NoCapacity"    // The cloud has no such machine.
	Quota         = "Quota"         // The account's quota is reached.
	TimedOut      = "TimedOut"      // A machine did not join in time.
	MachineFailed = "MachineFailed" // A machine did not start.
	CloudError    = "CloudError"    // The cloud refused the request.
)

const (
	// backoffMemory is how long after its backoff a pool still ranks behind untried ones.
	backoffMemory = 3 * time.Hour
	// clockSkew is how far the cloud's time for a failure may be behind ours.
	clockSkew = 30 * time.Second
)

// ReadPredatesGrowth reports whether the last read may predate the last growth. A size worked out from such a
// read could be below the true one, and the cloud would then pick machines to terminate.
func (s *State) ReadPredatesGrowth() bool {
	return s.Resize != nil && s.Read.Desired < s.Resize.Size
}

// Order records a growth. It raises Desired by add, and takes the rest of the ordered machines from
// Unfilled. The returned function reverts that.
func (s *State) Order(orders []api.Order, add int32, now time.Time) (undo func()) {
	before := s.ScalingPoolStatus
	// Unmoor's own orders stay ahead, so that machines fill them first and a foreign one that is never
	// answered lapses.
	foreign := slices.DeleteFunc(slices.Clone(s.Orders), func(order api.Order) bool { return !order.Foreign })
	s.Orders = slices.DeleteFunc(slices.Clone(s.Orders), func(order api.Order) bool { return order.Foreign })
	for _, order := range orders {
		order.Time = metav1.NewTime(now)
		s.Orders = append(s.Orders, order)
	}
	s.Orders = append(s.Orders, foreign...)
	s.Unfilled = max(0, s.Unfilled-max(0, ordered(orders)-add))
	if add > 0 {
		s.Desired += add
		s.Resize = &api.Resize{Size: s.Desired, Time: metav1.NewTime(now)}
	}
	resize := s.Resize
	return func() {
		s.Orders, s.Unfilled, s.Desired = before.Orders, before.Unfilled, before.Desired
		if s.Resize == resize {
			s.Resize = before.Resize
		}
	}
}

// Reusable is the unfilled capacity that the cloud may still deliver. A retry counts on it, so that
// each retry does not raise the size further.
func (s *State) Reusable() int32 {
	if s.Backoff == nil {
		return 0
	}
	// Whether a terminating machine still counts toward the size is unconfirmed.
	return max(0, s.Unfilled-s.Count(api.InstanceTerminating))
}

// Count is the number of machines in a state.
func (s *State) Count(state api.InstanceState) (count int32) {
	for i := range s.Instances {
		if s.Instances[i].State == state {
			count++
		}
	}
	return count
}

func ordered(orders []api.Order) (count int32) {
	for _, order := range orders {
		count += order.Count
	}
	return count
}

// balanceOrders makes Orders and Unfilled add up to the part of Desired that has no machine.
func (s *State) balanceOrders(arrived []*api.Instance, now time.Time) {
	s.Orders = slices.Clone(s.Orders)
	var unmatched int32
	for _, instance := range arrived {
		if !s.fill(instance.Zone) && !s.fill("") {
			unmatched++
		}
	}
	unlisted := max(0, s.Desired-int32(len(s.Instances))+s.Count(api.InstanceTerminating)+s.stillListed())
	excess := ordered(s.Orders) + s.Unfilled - unlisted
	switch {
	case excess > 0:
		// A machine in the wrong zone uses up an order all the same.
		excess -= s.cancel(min(excess, unmatched))
		forgotten := min(excess, s.Unfilled)
		s.Unfilled -= forgotten
		s.cancel(excess - forgotten)
	case excess < 0 && (s.BackedOff(now) || s.shrinking()):
		// A scale set can list a machine as deleted before its capacity falls.
		s.Unfilled -= excess
	case excess < 0:
		s.Orders = append(s.Orders, api.Order{Count: -excess, Time: metav1.NewTime(now), Foreign: true})
	}
	s.Orders = slices.DeleteFunc(s.Orders, func(order api.Order) bool { return order.Count == 0 })
}

// fill takes one machine off an order of Unmoor's for the zone, and reports whether there was one.
func (s *State) fill(zone string) bool {
	i := slices.IndexFunc(s.Orders, func(order api.Order) bool { return order.Zone == zone && order.Count > 0 && !order.Foreign })
	if i >= 0 {
		s.Orders[i].Count--
	}
	return i >= 0
}

// cancel takes up to count machines off the oldest orders.
func (s *State) cancel(count int32) (cancelled int32) {
	for i := range s.Orders {
		take := min(count-cancelled, s.Orders[i].Count)
		s.Orders[i].Count -= take
		cancelled += take
	}
	return cancelled
}

// noteFailures backs the pool off for a failure that is new and can concern an open order.
func (s *State) noteFailures(known []cloud.Failure, failedMachines []string, now time.Time) {
	for _, failure := range s.Read.Failures {
		if slices.ContainsFunc(known, func(old cloud.Failure) bool { return old.ID == failure.ID }) {
			continue
		}
		if len(failedMachines) > 0 || len(s.Orders) > 0 && failure.Time.After(s.Orders[0].Time.Add(-clockSkew)) {
			s.FailOrders(ReasonFor(failure.Err), failure.Err.Error(), now)
		}
	}
	if len(failedMachines) > 0 {
		message := fmt.Sprintf("%d machines failed to start", len(failedMachines))
		if cause := s.machines[failedMachines[0]].BootError; cause != "" {
			message += ": " + cause
		}
		s.FailOrders(MachineFailed, message, now)
	}
}

// expire gives up on orders that are overdue. A cloud lists a machine as soon as it begins to launch it,
// so someone else's order is overdue after the read lag.
func (s *State) expire(now time.Time) {
	s.Orders = slices.DeleteFunc(s.Orders, func(order api.Order) bool {
		lapsed := order.Foreign && s.settled(order.Time)
		if lapsed {
			s.Unfilled += order.Count
		}
		return lapsed
	})
	if len(s.Orders) > 0 && now.Sub(s.Orders[0].Time.Time) >= s.timing.ProvisionTime {
		s.FailOrders(TimedOut, fmt.Sprintf("no machine was launched within %s", s.timing.ProvisionTime), now)
	}
	if s.Backoff != nil && s.Unfilled == 0 && now.Sub(s.Backoff.Until.Time) > backoffMemory {
		s.Backoff = nil
	}
}

// ReasonFor returns the backoff reason for a failed launch or call.
func ReasonFor(err error) string {
	switch {
	case errors.Is(err, cloud.ErrNoCapacity):
		return NoCapacity
	case errors.Is(err, cloud.ErrQuota):
		return Quota
	default:
		return CloudError
	}
}

// BackedOff reports whether the pool is being kept out of plans.
func (s *State) BackedOff(now time.Time) bool {
	return s.Backoff != nil && now.Before(s.Backoff.Until.Time)
}

// FailOrders stops expecting what was ordered and backs the pool off.
func (s *State) FailOrders(reason, message string, now time.Time) {
	s.ownUnfilled += s.ownOrders(now)
	s.Unfilled += ordered(s.Orders)
	s.Orders = nil
	s.BackOff(reason, message, now)
}

// BackOff keeps the pool out of plans, for twice as long as the last time. Open orders stay open.
func (s *State) BackOff(reason, message string, now time.Time) {
	if s.BackedOff(now) {
		return
	}
	failures := int32(1)
	if s.Backoff != nil {
		failures += s.Backoff.Failures
	}
	pause := backoff.Exponential(s.timing.InitialBackoff, int(failures)-1, s.timing.MaxBackoff)
	s.Backoff = &api.Backoff{Until: metav1.NewTime(now.Add(pause)), Failures: failures, Reason: reason, Message: message}
}
