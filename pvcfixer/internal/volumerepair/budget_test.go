package volumerepair

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

// queue has a replacement that is due for each of the claims a and b, and one place at a time.
type queue struct {
	*budget
	view    *cluster.View
	perHour int
}

func newQueue(perHour int) queue {
	q := queue{newBudget(), cluster.NewView(objects.Namespace("shop"), node("other")), perHour}
	for _, name := range []string{"a", "b"} {
		claim := objects.Claim("shop", name, "")
		claim.UID, claim.Spec.VolumeName, claim.Status.Phase = types.UID(name), name, corev1.ClaimBound
		volume := objects.Volume(name, "nfs.csi.k8s.io", claim, objects.Term(objects.In(corev1.LabelHostname, "gone")))
		volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		record := newRecord(pins.Repair{Action: pins.RewriteAffinity}, claim, volume, now)
		record.Name, record.UID = name, types.UID("record-"+name)
		for _, object := range []client.Object{claim, volume, record, objects.Pod("shop", name, objects.Mounting(name))} {
			q.view.Add(object)
		}
	}
	return q
}

// gets plans, and reports whether the repair then gets a place.
func (q queue) gets(name string, after time.Duration) bool {
	q.plan(recovery.Decide(q.view, recovery.Settings{Limits: recovery.Limits{Concurrent: 1, PerHour: q.perHour}}, now.Add(after)))
	return q.reserve(q.view.Repairs[name], now) == nil
}

func TestAPostponedRepairKeepsNoPlace(t *testing.T) {
	q := newQueue(9)
	if q.gets("b", 0) {
		t.Fatal("the second repair went first")
	}
	if q.postpone(cluster.Key{Namespace: "shop", Name: "a"}); !q.gets("b", 0) {
		t.Error("a repair that cannot begin holds up the next")
	}
}

func TestAPlaceIsHeldUntilTheViewShowsItOrItIsReturned(t *testing.T) {
	q := newQueue(1)
	if q.postpone(cluster.Key{Namespace: "shop", Name: "a"}); !q.gets("b", 0) {
		t.Fatal("no repair got the place")
	}
	// The first try only ends the postponement.
	for range 2 {
		if q.gets("a", 0) {
			t.Fatal("a second repair got the only place")
		}
	}
	if q.unreserve("record-b"); !q.gets("a", 0) {
		t.Error("the place was not returned")
	}
}

func TestDeletingAFinishedRecordFreesNoPlace(t *testing.T) {
	q := newQueue(1)
	q.view.Repairs["b"].Status = api.VolumeRepairStatus{State: api.RepairSucceeded, BegunAs: "record-b", Started: metav1.NewTime(now)}
	if q.gets("a", 0) {
		t.Fatal("the hour's only repair was given twice")
	}
	q.view.Repairs["b"] = &api.VolumeRepair{ObjectMeta: q.view.Repairs["b"].ObjectMeta, DecodeError: "damaged"}
	if q.gets("a", 0) {
		t.Error("it was given again once its record could not be read")
	}
	if delete(q.view.Repairs, "b"); q.gets("a", 59*time.Minute) {
		t.Error("it was given again once its record was gone")
	}
	if !q.gets("a", time.Hour) {
		t.Error("the hour did not end")
	}
}

func TestARepairThatFailsToBeginLetsTheNextGo(t *testing.T) {
	q, first := newQueue(9), cluster.Key{Namespace: "shop", Name: "a"}
	if !q.gets("a", 0) {
		t.Fatal("no repair got the place")
	}
	if q.postpone(first); q.gets("b", 0) {
		t.Fatal("the place was given again while the first write may yet arrive")
	}
	if q.answer(first) != nil {
		t.Error("its answer has changed, which wakes it without a backoff")
	}
	if q.unreserve("record-a"); !q.gets("b", 0) {
		t.Error("it holds up the next")
	}
}
