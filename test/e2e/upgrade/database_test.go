package upgrade_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// database is a StatefulSet whose first replica's volume is pinned to the lost node. One that may be released has a second.
type database struct {
	*lab.Lab
	namespace, name, class string
	original               *corev1.PersistentVolume

	// writes is how many of its repair's writes take effect. cutOff is set once one more was refused.
	writes int64
	cutOff atomic.Bool
	// stopAt, if set, also refuses the writes from the first one for which it is true.
	stopAt func(apiproxy.Request) bool
	// journal is the VolumeRepair that the release left.
	journal types.UID
}

func (db *database) set() *appsv1.StatefulSet {
	return objects.StatefulSet(objects.Pod(db.namespace, db.name), 1, db.class)
}

func (db *database) claim() string { return "data-" + db.name + "-0" }

func (db *database) running(ctx context.Context) error {
	return db.PodRunning(ctx, db.namespace, db.name+"-0")
}

// limitWrites refuses every write to this database's objects after the allowed number.
func (db *database) limitWrites() apiproxy.Hook {
	var done atomic.Int64
	concerns := func(request apiproxy.Request) bool {
		return request.Writes() && request.Resource != "events" && (strings.Contains(request.Name, db.name) ||
			strings.HasPrefix(request.Name, db.original.Name) || request.Verb == "create" && bytes.Contains(request.Body, []byte(db.original.Name)))
	}
	return apiproxy.Hook{
		Before: func(request apiproxy.Request) apiproxy.Fault {
			if !concerns(request) || !db.cutOff.Load() && done.Load() < db.writes && (db.stopAt == nil || !db.stopAt(request)) {
				return apiproxy.Fault{}
			}
			db.cutOff.Store(true)
			return apiproxy.Fault{Status: http.StatusServiceUnavailable}
		},
		After: func(request apiproxy.Request, status int) apiproxy.Fault {
			if concerns(request) && status < http.StatusMultipleChoices && !showsWait(request) {
				done.Add(1)
			}
			return apiproxy.Fault{}
		},
	}
}

// showsWait finds a write that only says what a repair waits for. Timing decides how many there are.
func showsWait(request apiproxy.Request) bool {
	var record api.VolumeRepair
	return request.Resource == "volumerepairs" && json.Unmarshal(request.Body, &record) == nil && record.Status.Reason != ""
}

// record returns the database's VolumeRepair, or an error unless it has exactly one.
func (db *database) record(ctx context.Context) (*api.VolumeRepair, error) {
	var list api.VolumeRepairList
	if err := db.Client.List(ctx, &list); err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(list.Items, func(record api.VolumeRepair) bool { return record.Spec.Claim.Name != db.claim() })
	if len(own) != 1 {
		return nil, fmt.Errorf("%s has %d VolumeRepairs, want one", db.name, len(own))
	}
	return &own[0], nil
}

func (db *database) open(ctx context.Context) bool {
	record, err := db.record(ctx)
	return err == nil && record.Open()
}

func (db *database) volumeIsGone(ctx context.Context) bool {
	return apierrors.IsNotFound(db.Refresh(ctx, db.original.DeepCopy()))
}

func (db *database) claimIsDeleted(ctx context.Context) bool {
	claim := objects.Claim(db.namespace, db.claim(), "")
	err := db.Refresh(ctx, claim)
	return apierrors.IsNotFound(err) || err == nil && (claim.DeletionTimestamp != nil || claim.UID != db.original.Spec.ClaimRef.UID)
}

// repaired checks that the one repair has succeeded, and left the volume as its action promises.
func (db *database) repaired(ctx context.Context) error {
	// This comes first, since listing the VolumeRepairs at each poll would cost more than the repairs.
	if err := db.running(ctx); err != nil {
		return err
	}
	record, err := db.record(ctx)
	if err != nil {
		return err
	}
	if record.Status.State != api.RepairSucceeded || len(record.Finalizers) > 0 || db.journal != "" && record.UID != db.journal {
		return fmt.Errorf("VolumeRepair %s has finalizers %v and %+v; want %s to have succeeded", record.UID, record.Finalizers, record.Status, db.journal)
	}
	bound, err := db.BoundVolume(ctx, db.namespace, db.claim())
	old := &corev1.PersistentVolume{}
	old.Name = db.original.Name
	if err := errors.Join(err, db.Refresh(ctx, old)); err != nil {
		return err
	}
	want := db.original.Spec.DeepCopy()
	givenUp := db.class != csi.ClassPinnedEBS
	if givenUp {
		want.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	} else {
		want.NodeAffinity = objects.Affinity(objects.Term(objects.In(csi.EBSZoneKey, zone)))
	}
	want.ClaimRef.ResourceVersion = old.Spec.ClaimRef.ResourceVersion
	if diff := cmp.Diff(want, &old.Spec); diff != "" {
		return fmt.Errorf("the volume differs (-want +got):\n%s", diff)
	}
	if kept := bound.Name == old.Name; kept == givenUp {
		return fmt.Errorf("the claim had volume %s and has %s", old.Name, bound.Name)
	}
	return nil
}
