// Package poolstate tracks one pool: what the cloud lists, what was ordered and what was removed.
// It holds no client or clock, and is stored as a ScalingPool's status.
package poolstate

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
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

// Timing holds the timeouts and backoff limits that apply to every pool.
type Timing struct {
	// ReadLag is the longest that a read may trail a write.
	ReadLag        time.Duration
	ProvisionTime  time.Duration
	InitialBackoff time.Duration
	MaxBackoff     time.Duration
}

// State is one pool's status, with the last read that went into it.
type State struct {
	api.ScalingPoolStatus

	Name string
	// ReadAt is when the last read of the cloud began. It is zero until the pool has been read.
	ReadAt time.Time
	// Read is what the cloud returned then.
	Read cloud.Pool

	timing   Timing
	machines map[string]cloud.Machine
	// ownUnfilled is the part of Unfilled that this process ordered.
	ownUnfilled int32
	// foreign says why the pool may be another cluster's.
	foreign string
}

// New returns the state of a pool that has no record.
func New(provider, name string, timing Timing) *State {
	state := &State{Name: name, timing: timing}
	state.Provider = provider
	if ObjectName(name) != name {
		state.CloudName = name
	}
	return state
}

// Resume takes over a stored ScalingPool. Its writer may have called the cloud at any moment until now,
// so the read lag of each open call starts again.
func Resume(record *api.ScalingPool, timing Timing, now time.Time) *State {
	state := &State{Name: record.PoolName(), timing: timing, ScalingPoolStatus: *record.Status.DeepCopy()}
	state.Resize, state.Removals, state.StartedAt, state.StoppedAt = nil, nil, nil, nil
	state.Merge(&record.Status, now)
	state.disownUnwatched(now)
	return state
}

// Merge adds the growth and removals that another scaler has stored. It may have made those calls, or be about to.
func (s *State) Merge(theirs *api.ScalingPoolStatus, now time.Time) {
	if theirs.Resize != nil && (s.Resize == nil || theirs.Resize.Size > s.Resize.Size) {
		s.Resize = &api.Resize{Size: theirs.Resize.Size, Time: metav1.NewTime(now)}
	}
	for _, removal := range theirs.Removals {
		if removal.Outcome == api.RemovalUnknown {
			removal.Time = metav1.NewTime(now)
		}
		ours := s.Removal(removal.ID)
		switch {
		case ours == nil:
			s.Removals = append(s.Removals, removal)
		case ours.Outcome == api.RemovalAccepted:
		case removal.Outcome == api.RemovalAccepted || removal.Attempts >= ours.Attempts:
			*ours = removal
		}
	}
}

// Observe updates the state from a read of the cloud that began at readAt. It ignores one older than the
// last, and then returns false.
func (s *State) Observe(read cloud.Pool, readAt, now time.Time) bool {
	if readAt.Before(s.ReadAt) {
		return false
	}
	if read.Unread {
		// One failed read should not make plans forget the machines that are on their way.
		if now.Sub(s.ReadAt) > s.timing.ReadLag {
			s.Skipped = read.Skipped
		}
		return true
	}
	s.Skipped = cmp.Or(read.Skipped, s.foreign)
	previous := s.Read
	s.Read, s.ReadAt = read, readAt
	s.Min, s.Max, s.Desired, s.Zones = read.Min, read.Max, read.Desired, read.Zones
	s.AimsAtZones, s.Rebalances = read.AimsAtZones, read.Rebalances
	s.ProvisionSeconds = int32(max(1, s.timing.ProvisionTime.Seconds()))
	if s.Resize != nil && s.settled(s.Resize.Time) {
		s.Resize = nil
	}
	if s.Resize != nil {
		s.Desired = max(s.Desired, s.Resize.Size)
	}
	arrived, failed := s.listMachines(now)
	s.markOrdered(arrived, now)
	s.settleRemovals(now)
	s.balanceOrders(arrived, now)
	s.noteFailures(previous.Failures, failed, now)
	s.expire(now)
	s.followRevision()
	return true
}

// settled reports whether the last read must show a write that ended at the given time.
func (s *State) settled(written metav1.Time) bool {
	return !s.ReadAt.Before(written.Add(s.timing.ReadLag))
}

// listMachines rebuilds Instances from the last read. It returns the machines that are new,
// and the IDs of those that have just failed to start.
func (s *State) listMachines(now time.Time) (arrived []*api.Instance, failed []string) {
	known := make(map[string]api.Instance, len(s.Instances))
	for _, instance := range s.Instances {
		known[instance.ID] = instance
	}
	s.machines = make(map[string]cloud.Machine, len(s.Read.Machines))
	s.Instances = make([]api.Instance, 0, len(s.Read.Machines))
	for _, machine := range s.Read.Machines {
		instance, seen := known[machine.ID]
		s.machines[machine.ID] = machine
		if machine.BootError != "" && instance.Ordered && instance.NodeName == "" && machine.State != api.InstanceTerminating {
			// It was watched from its launch and has no Node, so no pod should wait for it.
			machine.State = api.InstanceFailed
		}
		if machine.State == api.InstanceFailed && instance.State != api.InstanceFailed && instance.NodeName == "" && (seen || len(s.Orders) > 0) {
			failed = append(failed, machine.ID)
		}
		instance.ID, instance.ProviderID, instance.Zone, instance.State = machine.ID, machine.ProviderID, machine.Zone, machine.State
		if !seen {
			instance.FirstSeen = metav1.NewTime(now)
		}
		s.Instances = append(s.Instances, instance)
	}
	// A read that lags may lack a machine that an earlier one has just shown.
	for id, instance := range known {
		if _, listed := s.machines[id]; !listed && instance.State == api.InstanceStarting && instance.Ordered && !s.settled(instance.FirstSeen) {
			s.Instances = append(s.Instances, instance)
		}
	}
	slices.SortFunc(s.Instances, func(a, b api.Instance) int { return cmp.Compare(a.ID, b.ID) })
	for i := range s.Instances {
		// It may also show one again that was removed.
		if _, seen := known[s.Instances[i].ID]; !seen && s.Removal(s.Instances[i].ID) == nil {
			arrived = append(arrived, &s.Instances[i])
		}
	}
	return arrived, failed
}

// Machine returns a member as the last read listed it.
func (s *State) Machine(id string) cloud.Machine { return s.machines[id] }

// Usable reports whether the pool has been read and may be changed.
func (s *State) Usable() bool { return !s.ReadAt.IsZero() && s.Skipped == "" }

// Object returns the pool as a ScalingPool that shares the state's memory.
func (s *State) Object() *api.ScalingPool {
	return &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: ObjectName(s.Name)}, Status: s.ScalingPoolStatus}
}

// Clone returns a copy that a task may read while this state changes.
func (s *State) Clone() *State {
	clone := *s
	clone.ScalingPoolStatus = *s.DeepCopy()
	return &clone
}

// Skews reports whether adding or removing these numbers of machines, by zone, could make the cloud rebalance.
func (s *State) Skews(change map[string]int32) bool {
	return clouds.Skews(&s.ScalingPoolStatus, change)
}

// Equal reports whether storing the state over the given status would change nothing.
func (s *State) Equal(stored api.ScalingPoolStatus) bool {
	ours := s.ScalingPoolStatus
	// Reflection is too slow for thousands of instances.
	if !slices.Equal(ours.Instances, stored.Instances) {
		return false
	}
	ours.Instances, stored.Instances = nil, nil
	return equality.Semantic.DeepEqual(ours, stored)
}

var notNameCharacters = regexp.MustCompile(`[^a-z0-9]+`)

// ObjectName is the name of a pool's ScalingPool: the pool's own, if that is a valid object name.
func ObjectName(pool string) string {
	if len(validation.IsDNS1123Subdomain(pool)) == 0 {
		return pool
	}
	const longestStem = 200
	stem := notNameCharacters.ReplaceAllString(strings.ToLower(pool), "-")
	digest := sha256.Sum256([]byte(pool))
	return strings.TrimLeft(fmt.Sprintf("%s-%x", strings.Trim(stem[:min(len(stem), longestStem)], "-"), digest[:4]), "-")
}
