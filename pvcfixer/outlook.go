package pvcfixer

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/pins"
)

// outlook is one view with its decisions. It never changes, so effects can read it as they run.
type outlook struct {
	view    *cluster.View
	repairs []pins.Repair
	// missedSince is when this process first missed each node that a repair rests on.
	missedSince map[pins.NodeRef]time.Time

	// The indexes are built on first use.
	waitingPods func() map[cluster.Key][]*cluster.Pod
	attachments func() map[string][]*storagev1.VolumeAttachment
	changes     func() map[types.UID]pins.Repair
}

// newOutlook carries the graces on from the previous outlook, which may be nil.
func newOutlook(view *cluster.View, repairs []pins.Repair, previous *outlook, now time.Time) *outlook {
	o := &outlook{view: view, repairs: repairs, missedSince: map[pins.NodeRef]time.Time{}}
	for _, repair := range repairs {
		for _, node := range repair.Lost {
			o.missedSince[node] = now
			if previous != nil {
				o.missedSince[node] = cmp.Or(previous.missedSince[node], now)
			}
		}
	}
	o.waitingPods = sync.OnceValue(o.indexWaitingPods)
	o.attachments = sync.OnceValue(o.indexAttachments)
	o.changes = sync.OnceValue(o.indexChanges)
	return o
}

// lostAt is when the last of a repair's nodes went missing. It is zero if the repair has none.
func (o *outlook) lostAt(repair pins.Repair) time.Time {
	var last time.Time
	for _, node := range repair.Lost {
		if since := o.missedSince[node]; since.After(last) {
			last = since
		}
	}
	return last
}

func (o *outlook) indexWaitingPods() map[cluster.Key][]*cluster.Pod {
	waiting := map[cluster.Key][]*cluster.Pod{}
	for _, pod := range o.view.Pods.Pending() {
		if pod.Deleting {
			continue
		}
		for _, claim := range pod.Claims {
			key := cluster.Key{Namespace: pod.Namespace, Name: claim.Name}
			waiting[key] = append(waiting[key], pod)
		}
	}
	return waiting
}

// indexAttachments maps volumes to their attachments, sorted by name.
func (o *outlook) indexAttachments() map[string][]*storagev1.VolumeAttachment {
	byVolume := map[string][]*storagev1.VolumeAttachment{}
	for _, name := range slices.Sorted(maps.Keys(o.view.Attachments)) {
		attachment := o.view.Attachments[name]
		if volume := attachment.Spec.Source.PersistentVolumeName; volume != nil {
			byVolume[*volume] = append(byVolume[*volume], attachment)
		}
	}
	return byVolume
}

// indexChanges maps claims to the repair that needs a VolumeRepair.
func (o *outlook) indexChanges() map[types.UID]pins.Repair {
	changes := map[types.UID]pins.Repair{}
	for _, repair := range o.repairs {
		if repair.Action == pins.RewriteAffinity || repair.Action == pins.ReleaseClaim {
			changes[o.view.Claims[repair.Claim].UID] = repair
		}
	}
	return changes
}

// earlierReplica names a waiting pod of the same StatefulSet that has to be released first: an
// ordered set makes no claim for a replica while one before it is down.
func (o *outlook) earlierReplica(release pins.Repair) (pod string) {
	index := slices.IndexFunc(o.repairs, func(other pins.Repair) bool {
		return other.Action == pins.ReleaseClaim && other.Claim.Namespace == release.Claim.Namespace &&
			other.Successor.StatefulSet == release.Successor.StatefulSet && other.Successor.Ordinal < release.Successor.Ordinal &&
			len(o.waitingPods()[other.Claim]) > 0
	})
	if index < 0 {
		return ""
	}
	return o.repairs[index].Successor.Pod
}
