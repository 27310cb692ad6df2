// Package ledger keeps the books of one pool: what the cloud lists, what was ordered and what was
// removed. It holds no client or clock, and its state is a ScalingPool's status.
package ledger

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

// Timing is how long the cloud is given for things.
type Timing struct {
	// ReadLag is the longest that a read may trail a write.
	ReadLag        time.Duration
	ProvisionTime  time.Duration
	InitialBackoff time.Duration
	MaxBackoff     time.Duration
}

// Ledger is one pool's status, with the last read that went into it.
type Ledger struct {
	api.ScalingPoolStatus

	Name string
	// ReadAt is when the last read began. It is zero until the pool has been read.
	ReadAt time.Time
	// Read is that read.
	Read cloud.Pool

	timing   Timing
	machines map[string]cloud.Machine
}

// New returns the ledger of a pool that has no record.
func New(provider, name string, timing Timing) *Ledger {
	ledger := &Ledger{Name: name, timing: timing}
	ledger.Provider = provider
	if ObjectName(name) != name {
		ledger.CloudName = name
	}
	return ledger
}

// Resume takes over a record. Its writer may have made its calls at any moment until now, so the
// wait for reads to settle starts again.
func Resume(record *api.ScalingPool, timing Timing, now time.Time) *Ledger {
	ledger := &Ledger{Name: record.PoolName(), timing: timing, ScalingPoolStatus: *record.Status.DeepCopy()}
	ledger.Resize, ledger.Removals = nil, nil
	ledger.Merge(&record.Status, now)
	return ledger
}

// Merge takes in the calls that another writer of the record has made or may be about to make.
func (l *Ledger) Merge(theirs *api.ScalingPoolStatus, now time.Time) {
	if theirs.Resize != nil && (l.Resize == nil || theirs.Resize.Size > l.Resize.Size) {
		l.Resize = &api.Resize{Size: theirs.Resize.Size, Time: metav1.NewTime(now)}
	}
	for _, removal := range theirs.Removals {
		if removal.Outcome == api.RemovalUnknown {
			removal.Time = metav1.NewTime(now)
		}
		ours := l.Removal(removal.ID)
		switch {
		case ours == nil:
			l.Removals = append(l.Removals, removal)
		case ours.Outcome == api.RemovalAccepted:
		case removal.Outcome == api.RemovalAccepted || removal.Attempts >= ours.Attempts:
			*ours = removal
		}
	}
}

// Observe takes in a read that began at readAt. It returns false for one older than the last.
func (l *Ledger) Observe(read cloud.Pool, readAt, now time.Time) bool {
	if readAt.Before(l.ReadAt) {
		return false
	}
	if read.Unread {
		// One failed read should not write off the machines that are on their way.
		if now.Sub(l.ReadAt) > l.timing.ReadLag {
			l.Skipped = read.Skipped
		}
		return true
	}
	l.Skipped = read.Skipped
	previous := l.Read
	l.Read, l.ReadAt = read, readAt
	l.Min, l.Max, l.Desired, l.Zones = read.Min, read.Max, read.Desired, read.Zones
	if l.Resize != nil && l.settled(l.Resize.Time) {
		l.Resize = nil
	}
	if l.Resize != nil {
		l.Desired = max(l.Desired, l.Resize.Size)
	}
	arrived, failed := l.listMachines(now)
	l.settleRemovals(now)
	l.balanceOrders(arrived, now)
	l.noteFailures(previous.Failures, failed, now)
	l.expire(now)
	l.followRevision()
	return true
}

// settled reports whether the last read must show a write that ended at the given time.
func (l *Ledger) settled(written metav1.Time) bool {
	return !l.ReadAt.Before(written.Add(l.timing.ReadLag))
}

// listMachines returns the machines that are new, and counts those that have just failed to start.
func (l *Ledger) listMachines(now time.Time) (arrived []api.Instance, failed int) {
	known := make(map[string]api.Instance, len(l.Instances))
	for _, instance := range l.Instances {
		known[instance.ID] = instance
	}
	ordering := slices.ContainsFunc(l.Orders, func(order api.Order) bool { return !order.Foreign })
	l.machines = make(map[string]cloud.Machine, len(l.Read.Machines))
	l.Instances = make([]api.Instance, 0, len(l.Read.Machines))
	for _, machine := range l.Read.Machines {
		instance, seen := known[machine.ID]
		if machine.State == api.InstanceFailed && instance.State != api.InstanceFailed && instance.NodeName == "" && (seen || len(l.Orders) > 0) {
			failed++
		}
		instance.ID, instance.ProviderID, instance.Zone, instance.State = machine.ID, machine.ProviderID, machine.Zone, machine.State
		if !seen {
			instance.FirstSeen, instance.Ordered = metav1.NewTime(now), ordering
			arrived = append(arrived, instance)
		}
		l.machines[machine.ID] = machine
		l.Instances = append(l.Instances, instance)
	}
	slices.SortFunc(l.Instances, func(a, b api.Instance) int { return cmp.Compare(a.ID, b.ID) })
	return arrived, failed
}

// Machine returns a member as the last read listed it.
func (l *Ledger) Machine(id string) cloud.Machine { return l.machines[id] }

// Usable reports whether the pool has been read and may be changed.
func (l *Ledger) Usable() bool { return !l.ReadAt.IsZero() && l.Skipped == "" }

// Object returns the pool as a ScalingPool that shares the ledger's memory.
func (l *Ledger) Object() *api.ScalingPool {
	return &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: ObjectName(l.Name)}, Status: l.ScalingPoolStatus}
}

// Equal reports whether storing the ledger over the given status would change nothing.
func (l *Ledger) Equal(stored api.ScalingPoolStatus) bool {
	ours := l.ScalingPoolStatus
	// Reflection is too slow for thousands of instances.
	if !slices.Equal(ours.Instances, stored.Instances) {
		return false
	}
	ours.Instances, stored.Instances = nil, nil
	return equality.Semantic.DeepEqual(ours, stored)
}

var notNameCharacters = regexp.MustCompile(`[^a-z0-9]+`)

// ObjectName is the name of a pool's ScalingPool.
func ObjectName(pool string) string {
	if len(validation.IsDNS1123Subdomain(pool)) == 0 {
		return pool
	}
	const longestStem = 200
	stem := notNameCharacters.ReplaceAllString(strings.ToLower(pool), "-")
	digest := sha256.Sum256([]byte(pool))
	return strings.TrimLeft(fmt.Sprintf("%s-%x", strings.Trim(stem[:min(len(stem), longestStem)], "-"), digest[:4]), "-")
}
