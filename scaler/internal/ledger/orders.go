package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

// Why a pool is backed off.
const (
	NoCapacity    = "NoCapacity"
	Quota         = "Quota"
	TimedOut      = "TimedOut"
	MachineFailed = "MachineFailed"
	CloudError    = "CloudError"
)

const (
	// backoffMemory is how long after its backoff a pool still ranks behind untried ones.
	backoffMemory = 3 * time.Hour
	// clockSkew is how far the cloud's time for a failure may be behind ours.
	clockSkew = 30 * time.Second
)

// Behind reports whether the last read may predate the last growth. A size worked out from such a
// read could be below the true one, and the cloud would then pick machines to terminate.
func (l *Ledger) Behind() bool {
	return l.Resize != nil && l.Read.Desired < l.Resize.Size
}

// Order books a growth before its call. Of the ordered machines, add are new to the cloud and the
// rest were Unfilled. The result takes the booking back.
func (l *Ledger) Order(orders []api.Order, add int32, now time.Time) (undo func()) {
	before := l.ScalingPoolStatus
	// Unmoor's own orders stay ahead, so that machines fill them first and a foreign one that is never
	// answered lapses.
	foreign := slices.DeleteFunc(slices.Clone(l.Orders), func(order api.Order) bool { return !order.Foreign })
	l.Orders = slices.DeleteFunc(slices.Clone(l.Orders), func(order api.Order) bool { return order.Foreign })
	for _, order := range orders {
		order.Time = metav1.NewTime(now)
		l.Orders = append(l.Orders, order)
	}
	l.Orders = append(l.Orders, foreign...)
	l.Unfilled = max(0, l.Unfilled-max(0, ordered(orders)-add))
	if add > 0 {
		l.Desired += add
		l.Resize = &api.Resize{Size: l.Desired, Time: metav1.NewTime(now)}
	}
	booked := l.Resize
	return func() {
		l.Orders, l.Unfilled, l.Desired = before.Orders, before.Unfilled, before.Desired
		if l.Resize == booked {
			l.Resize = before.Resize
		}
	}
}

// Reusable is the unfilled capacity that the cloud still means to deliver. Ordering it again,
// rather than more, keeps each retry from raising the size.
func (l *Ledger) Reusable() int32 {
	if l.Backoff == nil {
		return 0
	}
	// Whether a terminating machine still holds its place is unconfirmed.
	return max(0, l.Unfilled-l.Count(api.InstanceTerminating))
}

// Count is the number of machines in a state.
func (l *Ledger) Count(state api.InstanceState) (count int32) {
	for i := range l.Instances {
		if l.Instances[i].State == state {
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
func (l *Ledger) balanceOrders(arrived []api.Instance, now time.Time) {
	l.Orders = slices.Clone(l.Orders)
	var unmatched int32
	for _, instance := range arrived {
		if !l.fill(instance.Zone) && !l.fill("") {
			unmatched++
		}
	}
	unlisted := max(0, l.Desired-int32(len(l.Instances))+l.Count(api.InstanceTerminating))
	excess := ordered(l.Orders) + l.Unfilled - unlisted
	switch {
	case excess > 0:
		// A machine in the wrong zone uses up an order all the same.
		excess -= l.cancel(min(excess, unmatched))
		forgotten := min(excess, l.Unfilled)
		l.Unfilled -= forgotten
		l.cancel(excess - forgotten)
	case excess < 0 && (l.BackedOff(now) || l.shrinking()):
		// A scale set can list a machine as deleted before its capacity falls.
		l.Unfilled -= excess
	case excess < 0:
		l.Orders = append(l.Orders, api.Order{Count: -excess, Time: metav1.NewTime(now), Foreign: true})
	}
	l.Orders = slices.DeleteFunc(l.Orders, func(order api.Order) bool { return order.Count == 0 })
}

func (l *Ledger) fill(zone string) bool {
	i := slices.IndexFunc(l.Orders, func(order api.Order) bool { return order.Zone == zone && order.Count > 0 && !order.Foreign })
	if i >= 0 {
		l.Orders[i].Count--
	}
	return i >= 0
}

// cancel takes up to count machines off the oldest orders.
func (l *Ledger) cancel(count int32) (cancelled int32) {
	for i := range l.Orders {
		take := min(count-cancelled, l.Orders[i].Count)
		l.Orders[i].Count -= take
		cancelled += take
	}
	return cancelled
}

// noteFailures backs the pool off for a failure that is new and can concern an open order.
func (l *Ledger) noteFailures(known []cloud.Failure, failedMachines int, now time.Time) {
	for _, failure := range l.Read.Failures {
		if slices.ContainsFunc(known, func(old cloud.Failure) bool { return old.ID == failure.ID }) {
			continue
		}
		if failedMachines > 0 || len(l.Orders) > 0 && failure.Time.After(l.Orders[0].Time.Add(-clockSkew)) {
			l.Fail(ReasonFor(failure.Err), failure.Err.Error(), now)
		}
	}
	if failedMachines > 0 {
		l.Fail(MachineFailed, fmt.Sprintf("%d machines failed to start", failedMachines), now)
	}
}

// expire gives up on orders that are overdue. A cloud lists a machine as soon as it starts on it,
// so capacity that Unmoor did not ask for gets only the time that reads need.
func (l *Ledger) expire(now time.Time) {
	l.Orders = slices.DeleteFunc(l.Orders, func(order api.Order) bool {
		lapsed := order.Foreign && l.settled(order.Time)
		if lapsed {
			l.Unfilled += order.Count
		}
		return lapsed
	})
	if len(l.Orders) > 0 && now.Sub(l.Orders[0].Time.Time) >= l.timing.ProvisionTime {
		l.Fail(TimedOut, fmt.Sprintf("no machine was launched within %s", l.timing.ProvisionTime), now)
	}
	if l.Backoff != nil && l.Unfilled == 0 && now.Sub(l.Backoff.Until.Time) > backoffMemory {
		l.Backoff = nil
	}
}

// ReasonFor names a failed launch or call.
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
func (l *Ledger) BackedOff(now time.Time) bool {
	return l.Backoff != nil && now.Before(l.Backoff.Until.Time)
}

// Fail stops expecting what was ordered and backs the pool off.
func (l *Ledger) Fail(reason, message string, now time.Time) {
	l.Unfilled += ordered(l.Orders)
	l.Orders = nil
	l.Refuse(reason, message, now)
}

// Refuse backs the pool off, twice as long as the last time. What it accepted earlier may still come.
func (l *Ledger) Refuse(reason, message string, now time.Time) {
	if l.BackedOff(now) {
		return
	}
	failures := int32(1)
	if l.Backoff != nil {
		failures += l.Backoff.Failures
	}
	pause := Doubled(l.timing.InitialBackoff, int(failures)-1, l.timing.MaxBackoff)
	l.Backoff = &api.Backoff{Until: metav1.NewTime(now.Add(pause)), Failures: failures, Reason: reason, Message: message}
}

// Doubled is first, doubled the given number of times, up to limit.
func Doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	for ; times > 0 && first < limit; times-- {
		first *= 2
	}
	return min(first, limit)
}
