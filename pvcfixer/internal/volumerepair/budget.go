package volumerepair

import (
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

var errQueued = waitFor(waitLimit, "It waits for its turn under --max-concurrent-repairs and --max-repairs-per-hour.")

// budget says which repairs may begin. It counts the view's VolumeRepairs, so the limits hold across
// restarts, and its own reservations, which the view shows a moment later.
type budget struct {
	limits recovery.Limits

	mutex sync.Mutex
	// answers has nil for each claim whose repair may begin.
	answers  map[cluster.Key]*waitError
	reserved map[types.UID]*api.VolumeRepair
	// starts outlive a VolumeRepair that someone deletes.
	starts map[types.UID]start
	// postponed repairs met an obstacle that the view does not show. They keep no place from others until they ask again.
	postponed sets.Set[cluster.Key]
}

type start struct {
	namespace string
	lossless  bool
	at        time.Time
}

func newBudget(limits recovery.Limits) *budget {
	return &budget{limits: limits, reserved: map[types.UID]*api.VolumeRepair{}, starts: map[types.UID]start{}, postponed: sets.New[cluster.Key]()}
}

// plan shares out what the records leave of the limits.
func (b *budget) plan(records map[string]*api.VolumeRepair, requests []request, now time.Time) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	used, reserved, begun := newUsage(b.limits), map[types.UID]*api.VolumeRepair{}, sets.New[cluster.Key]()
	for _, record := range records {
		lossless := !pins.Action(record.Spec.Action).GivesUpData()
		if own := b.reserved[record.UID]; own != nil && record.Open() && !record.Begun() {
			record, reserved[record.UID] = own, own
			begun.Insert(record.Spec.Claim.Key())
			used.started(record.Spec.Claim.Namespace, lossless)
		} else if record.Begun() && record.Status.BegunAs == record.UID {
			b.starts[record.UID] = start{namespace: record.Spec.Claim.Namespace, lossless: lossless, at: record.Status.Started.Time}
		}
		used.count(record)
	}
	maps.DeleteFunc(b.starts, func(_ types.UID, s start) bool { return now.Sub(s.at) >= time.Hour })
	for _, s := range b.starts {
		used.started(s.namespace, s.lossless)
	}
	postponed := sets.New[cluster.Key]()
	requests = slices.DeleteFunc(slices.Clone(requests), func(r request) bool {
		if b.postponed.Has(r.claim) {
			postponed.Insert(r.claim)
		}
		return begun.Has(r.claim) || postponed.Has(r.claim)
	})
	b.answers, b.reserved, b.postponed = used.share(requests), reserved, postponed
}

// answer returns nil if the repair should run its checks and try to reserve a place.
func (b *budget) answer(claim cluster.Key) *waitError {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.postponed.Has(claim) {
		return nil
	}
	return b.planned(claim)
}

func (b *budget) planned(claim cluster.Key) *waitError {
	if wait, asked := b.answers[claim]; asked {
		return wait
	}
	return errQueued
}

// reserve takes the place that the last plan gave the repair. A postponed repair asks again by it.
func (b *budget) reserve(record *api.VolumeRepair, now time.Time) *waitError {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	claim := record.Spec.Claim.Key()
	b.postponed.Delete(claim)
	if wait := b.planned(claim); wait != nil {
		return wait
	}
	own := &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{UID: record.UID}, Spec: record.Spec}
	own.Status = api.VolumeRepairStatus{State: api.RepairRunning, BegunAs: record.UID, Started: metav1.NewTime(now)}
	b.reserved[record.UID] = own
	return nil
}

func (b *budget) hasReserved(record types.UID) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.reserved[record] != nil
}

// unreserve is for a record that has been read and has not begun. It reports whether a place was returned.
func (b *budget) unreserve(record types.UID) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	_, held := b.reserved[record]
	delete(b.reserved, record)
	return held
}

func (b *budget) postpone(claim cluster.Key) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.postponed.Insert(claim)
}
