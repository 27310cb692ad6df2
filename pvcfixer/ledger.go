package pvcfixer

import (
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

// ledger knows the open VolumeRepairs and the last hour's starts, and enforces the limits on them.
// It is filled from the API server, so the limits hold across restarts.
type ledger struct {
	maxConcurrent, maxPerHour int

	mutex sync.Mutex
	// loaded is false until the VolumeRepairs have been listed once.
	loaded bool
	// open has an entry for each repair that a job is working on.
	open map[types.UID]entry
	// claims counts the open repairs of each claim.
	claims map[types.UID]int
	starts map[types.UID]time.Time
}

type entry struct {
	claim   types.UID
	created time.Time
	// set and pod are those of a StatefulSet's release.
	set cluster.Key
	pod string

	begun bool
	// active repairs count against maxConcurrent. A stuck one does not, so it delays no other.
	active   bool
	stuckFor string
}

func entryOf(record *api.VolumeRepair) entry {
	status := record.Status
	e := entry{claim: record.Spec.Claim.UID, created: record.CreationTimestamp.Time, pod: record.Spec.Pod, begun: status.BegunAs == record.UID}
	if record.Spec.StatefulSet != "" {
		e.set = cluster.Key{Namespace: record.Spec.Claim.Namespace, Name: record.Spec.StatefulSet}
	}
	if status.State == api.RepairStuck {
		e.stuckFor = status.Reason
	}
	e.active = e.begun && e.stuckFor == "" && !takesLong(status.Reason)
	return e
}

func newLedger(maxConcurrent, maxPerHour int) *ledger {
	return &ledger{
		maxConcurrent: maxConcurrent, maxPerHour: maxPerHour,
		open: map[types.UID]entry{}, claims: map[types.UID]int{}, starts: map[types.UID]time.Time{},
	}
}

// load enters listed repairs, and returns the open ones that need a job.
func (l *ledger) load(records ...*api.VolumeRepair) (unattended []*api.VolumeRepair) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.loaded = true
	for _, record := range records {
		if record.Status.BegunAs == record.UID {
			l.starts[record.UID] = record.Status.Started.Time
		}
		if _, attended := l.open[record.UID]; record.Open() && !attended {
			l.open[record.UID] = entryOf(record)
			l.claims[record.Spec.Claim.UID]++
			unattended = append(unattended, record)
		}
	}
	return unattended
}

// update takes a job's record as stored. That returns a reservation which was not used.
func (l *ledger) update(record *api.VolumeRepair) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.open[record.UID] = entryOf(record)
	if record.Status.BegunAs != record.UID {
		delete(l.starts, record.UID)
	}
}

// close is for a job that has ended.
func (l *ledger) close(record types.UID) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	claim := l.open[record].claim
	delete(l.open, record)
	if l.claims[claim]--; l.claims[claim] == 0 {
		delete(l.claims, claim)
	}
}

func (l *ledger) anyOpen() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return len(l.open) > 0
}

// admits reports whether a new repair may be opened for the claim.
func (l *ledger) admits(claim *corev1.PersistentVolumeClaim) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.loaded && l.claims[claim.UID] == 0
}

// reserve takes a place within the limits for an open repair, or says which limit it waits for.
func (l *ledger) reserve(record types.UID, now time.Time) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if err := l.limitOn(record, now); err != nil {
		return err
	}
	reserved := l.open[record]
	reserved.begun, reserved.active = true, true
	l.open[record], l.starts[record] = reserved, now
	return nil
}

// room is reserve without taking the place.
func (l *ledger) room(record types.UID, now time.Time) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.limitOn(record, now)
}

// replicaBegun reports whether a release has begun for the pod that this one is for.
func (l *ledger) replicaBegun(record types.UID) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	own := l.open[record]
	for _, other := range l.open {
		if other.begun && other.set == own.set && other.pod == own.pod {
			return true
		}
	}
	return false
}

func (l *ledger) limitOn(record types.UID, now time.Time) error {
	l.forgetOldStarts(now)
	if len(l.starts) >= l.maxPerHour {
		return waitFor(waitLimit, "The limit of %d replacements and releases an hour is reached (--max-repairs-per-hour).", l.maxPerHour)
	}
	own, active := l.open[record], 0
	for _, other := range l.open {
		// A replica needs all its lost claims released before it can be Ready.
		if other.begun && own.set.Name != "" && other.set == own.set && other.pod != own.pod {
			return waitFor(waitReplica, "Pod %s of the same StatefulSet had its claim released and is not Ready yet.", other.pod)
		}
		if other.active {
			active++
		}
	}
	if active >= l.maxConcurrent {
		return waitFor(waitLimit, "The limit of %d replacements and releases at a time is reached (--max-concurrent-repairs).", l.maxConcurrent)
	}
	return nil
}

func (l *ledger) forgetOldStarts(now time.Time) {
	maps.DeleteFunc(l.starts, func(_ types.UID, started time.Time) bool { return now.Sub(started) >= time.Hour })
}

// summary is what the gauges show.
func (l *ledger) summary(now time.Time) (oldest time.Duration, stuck map[string]int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.forgetOldStarts(now)
	stuck = map[string]int{}
	for _, open := range l.open {
		oldest = max(oldest, now.Sub(open.created))
		if open.stuckFor != "" {
			stuck[open.stuckFor]++
		}
	}
	return oldest, stuck
}
