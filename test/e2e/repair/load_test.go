package repair_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestAReplacementFinishesWhenEveryRequestIsSlow(t *testing.T) {
	r := newRigOn(t, parallelLab(t))
	r.forceReplacement()
	w := r.prepare(csi.ClassPinnedNFS)[0]
	r.run()
	r.proxy.Add(apiproxy.Hook{Before: func(apiproxy.Request) apiproxy.Fault { return apiproxy.Fault{Delay: 1400 * time.Millisecond} }})
	r.must(w.loseNodeUnderRepair())
	r.must(lab.Await(r.ctx, 3*lab.Patience, w.repaired))
}

// pinnedClaims makes claims whose network volumes are pinned to hosts that do not exist.
func (r *rig) pinnedClaims(count int, hosts ...string) (names []string) {
	r.Helper()
	for i := range count {
		claim := objects.Claim(r.namespace, fmt.Sprint("claim-", i), csi.ClassPinnedNFS)
		claim.Spec.AccessModes = manyWriters
		r.lab.Create(r, claim)
		r.lab.Create(r, objects.Volume(r.namespace+"-"+claim.Name, csi.NFS, claim, objects.Term(objects.In(corev1.LabelHostname, hosts...))))
		names = append(names, claim.Name)
	}
	for _, name := range names {
		r.lab.AwaitBound(r, r.namespace, name)
	}
	return names
}

// reads leaves out the empty lists by which the view checks for a restore of etcd.
func (r *rig) reads(resource string) int {
	return len(slices.DeleteFunc(r.proxy.Requests(), func(request apiproxy.Request) bool {
		return request.Resource != resource || request.Verb != "get" && request.Verb != "list" || request.Query.Get("fieldSelector") == "metadata.name=unmoor-version-check"
	}))
}

func (r *rig) awaitRecords(count int, state api.RepairState, reason string) {
	r.Helper()
	r.eventually(fmt.Sprintf("%d repairs are %s %s", count, state, reason), func() error {
		var list api.VolumeRepairList
		err := r.lab.Client.List(r.ctx, &list)
		alike := slices.DeleteFunc(list.Items, func(record api.VolumeRepair) bool {
			return record.Status.State != state || record.Status.Reason != reason
		})
		if len(alike) != count {
			return errors.Join(err, fmt.Errorf("%d are", len(alike)))
		}
		return nil
	})
}

func TestAHundredLosslessRepairsPassTheDefaultLimitsAndShareTheirConfirmations(t *testing.T) {
	const volumes = 100
	r := newRigOn(t, parallelLab(t))
	r.limits = nil
	r.forceReplacement()
	var hosts []string
	for i := range 10 {
		hosts = append(hosts, fmt.Sprint("gone-", i))
	}
	r.pinnedClaims(volumes, hosts...)
	process := r.run()
	// Listing so many VolumeRepairs at each poll would cost more than the repairs.
	r.must(lab.Await(r.ctx, 3*lab.Patience, func() error {
		metrics, err := process.Metrics(r.ctx)
		if done := metrics.Sum("unmoor_repairs_total", "action=RewriteAffinity", "result=success"); err == nil && done < volumes {
			err = fmt.Errorf("%g volumes are repaired", done)
		}
		return err
	}))
	r.awaitRecords(volumes, api.RepairSucceeded, "")
	// Even unshared, each of a repair's four confirmations would be one list.
	if reads := r.reads("nodes"); reads > 5*volumes {
		t.Errorf("the nodes were read %d times", reads)
	}
	t.Logf("the nodes were read %d times", r.reads("nodes"))
}

func TestRepairsThatWaitForAPodMakeNoRequests(t *testing.T) {
	const volumes = 10
	r := newRig(t)
	r.forceReplacement()
	user := r.pod("user", objects.OnNode(r.survivor))
	for _, name := range r.pinnedClaims(volumes, "gone") {
		objects.Mounting(name)(user)
	}
	r.lab.Create(t, user)
	r.run()
	r.awaitRecords(volumes, api.RepairPending, "VolumeInUse")

	reads := func() int { return r.reads("pods") + r.reads("persistentvolumes") + r.reads("volumerepairs") }
	before := reads()
	// A repair reads its objects until the watch shows it its own last write.
	r.eventually("the watch has caught up", func() error {
		earlier := before
		time.Sleep(500 * time.Millisecond)
		if before = reads(); before > earlier {
			return fmt.Errorf("%d more reads were made", before-earlier)
		}
		return nil
	})
	lab.Consistently(t, 3*time.Second, "nothing is read", func() error {
		if lists, more := r.reads("pods"), reads()-before; lists > 1 || more > 0 {
			return fmt.Errorf("the pods were listed %d times, and %d more reads were made", lists, more)
		}
		return nil
	})

	asked := len(r.proxy.Requests())
	r.failWatches()
	lab.Consistently(t, 2*time.Second, "a failed watch costs no write", func() error {
		// Events and NodeOutages count too. The leader's Lease is renewed regardless.
		if more := cluster.Filter(r.proxy.Requests()[asked:], func(request apiproxy.Request) bool { return request.Writes() && request.Resource != "leases" }); len(more) > 0 {
			return fmt.Errorf("Unmoor asked to %v", more)
		}
		return nil
	})
	r.must(r.lab.Client.Delete(r.ctx, user, client.GracePeriodSeconds(0)))
	r.awaitRecords(volumes, api.RepairSucceeded, "")
}
