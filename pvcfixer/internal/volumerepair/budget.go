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
	"unmoor.io/unmoor/internal/decide/recovery"
)

// budget is what this process knows of the limits beyond the view: the places that it has just taken, and the repairs that someone has deleted.
type budget struct {
	mutex sync.Mutex
	turns map[cluster.Key]recovery.Wait
	// reserved stand in for records until the view shows that they have begun, and past for those of the last hour.
	reserved, past map[types.UID]*api.VolumeRepair
	// postponed repairs met an obstacle that the view does not show. They keep no place from others until they ask again.
	postponed sets.Set[cluster.Key]
}

func newBudget() *budget {
	return &budget{reserved: map[types.UID]*api.VolumeRepair{}, past: map[types.UID]*api.VolumeRepair{}, postponed: sets.New[cluster.Key]()}
}

func standIn(record *api.VolumeRepair, state api.RepairState, started time.Time) *api.VolumeRepair {
	return &api.VolumeRepair{
		ObjectMeta: metav1.ObjectMeta{UID: record.UID}, Spec: record.Spec,
		Status: api.VolumeRepairStatus{State: state, BegunAs: record.UID, Started: metav1.NewTime(started)},
	}
}

// plan holds the mutex throughout, so that no place is taken that the new turns do not count.
func (b *budget) plan(d *recovery.Decisions) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	maps.DeleteFunc(b.past, func(_ types.UID, record *api.VolumeRepair) bool {
		return d.Time.Sub(record.Status.Started.Time) >= time.Hour
	})
	var records []*api.VolumeRepair
	unseen, reserved, asking := maps.Clone(b.past), map[types.UID]*api.VolumeRepair{}, sets.New[cluster.Key]()
	for _, record := range d.View.Repairs {
		if own := b.reserved[record.UID]; own != nil && record.Open() && !record.Begun() {
			record, reserved[record.UID] = own, own
			asking.Insert(record.Spec.Claim.Key())
		} else if started := record.Status.Started.Time; record.Status.BegunAs == record.UID && d.Time.Sub(started) < time.Hour {
			b.past[record.UID] = standIn(record, api.RepairSucceeded, started)
			delete(unseen, record.UID)
		}
		records = append(records, record)
	}
	b.turns, b.reserved = d.Turns(slices.AppendSeq(records, maps.Values(unseen)), b.postponed), reserved
	b.postponed = b.postponed.Intersection(asking.Union(sets.KeySet(b.turns)))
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
	if wait, asked := b.turns[claim]; asked {
		return waitOn(wait)
	}
	return waitOn(recovery.Queued)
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
	b.reserved[record.UID] = standIn(record, api.RepairRunning, now)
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
