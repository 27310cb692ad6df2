package repair_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/objects"
)

var claimsDelete = moment{write: write{"delete persistentvolumeclaims", 1}}

func TestReleaseWaitsForItsGraceAndStartsOverIfTheNodeReturns(t *testing.T) {
	const grace = 4 * time.Second
	r := newRig(t)
	w := r.prepare(r.releasable)[0]
	r.must(shared.Refresh(r.ctx, w.original))
	r.run("--release-grace=" + grace.String())
	deleted := make(chan time.Time, 1)
	w.interrupt(claimsDelete, func() apiproxy.Fault {
		deleted <- time.Now()
		return apiproxy.Fault{}
	})

	r.must(shared.Kubelets.RemoveNode(r.ctx, w.node))
	r.awaitEvent(w.oldClaim, "ReleaseScheduled")
	r.must(r.addNode(w.node))
	r.eventually("the pod runs on its old data", func() error { return errors.Join(w.running(), w.keepsClaim()) })

	lostAgain := time.Now()
	r.must(shared.Kubelets.RemoveNode(r.ctx, w.node))
	r.eventually("the claim is released", w.repaired)
	if waited := (<-deleted).Sub(lostAgain); waited < grace {
		t.Errorf("the claim was deleted %s after the second loss, within the grace", waited)
	}
}

// released names the claims that are no longer the given ones.
func (r *rig) released(claims []*corev1.PersistentVolumeClaim) (names []string) {
	for _, old := range claims {
		if now, err := r.claim(old.Name); err == nil && now.UID != old.UID {
			names = append(names, old.Name)
		}
	}
	return names
}

func TestOneReplicaIsReleasedAtATime(t *testing.T) {
	for _, policy := range []appsv1.PodManagementPolicyType{appsv1.ParallelPodManagement, appsv1.OrderedReadyPodManagement} {
		t.Run(string(policy), func(t *testing.T) {
			r := newRig(t)
			node := r.namespace + "-doomed"
			r.must(r.addNode(node))
			set := objects.StatefulSet(r.pod("db"), 2, r.releasable)
			set.Spec.PodManagementPolicy = policy
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, *objects.Claim("", "log", r.releasable))
			var claims []*corev1.PersistentVolumeClaim
			for _, name := range []string{"data-db-0", "log-db-0", "data-db-1", "log-db-1"} {
				claims = append(claims, objects.ClaimOn(r.namespace, name, r.releasable, node))
				shared.Create(t, claims[len(claims)-1])
			}
			shared.Create(t, set)
			bothRun := func() error {
				return errors.Join(shared.PodRunning(r.ctx, r.namespace, "db-0"), shared.PodRunning(r.ctx, r.namespace, "db-1"))
			}
			r.eventually("both replicas run", bothRun)
			// With no node left, the first replica cannot become Ready.
			r.must(errors.Join(shared.Kubelets.RemoveNode(r.ctx, r.survivor), shared.Kubelets.RemoveNode(r.ctx, node)))
			r.eventually("the first replica waits", func() error { return r.waiting("db-0") })

			process := r.run()
			onlyTheFirst := func() error {
				if got := fmt.Sprint(r.released(claims)); got != "[data-db-0 log-db-0]" {
					return fmt.Errorf("released: %s", got)
				}
				return nil
			}
			r.eventually("both claims of the first replica are new", onlyTheFirst)
			process.Kill()
			r.run()
			lab.Consistently(t, 2*time.Second, "a new process holds the second replica back too", onlyTheFirst)

			r.must(r.addNode(r.survivor))
			r.eventually("both replicas run again", bothRun)
		})
	}
}

func TestAnOrderedSetsReplicaWaitsForTheEarlierOnes(t *testing.T) {
	r := newRig(t)
	silent, doomed := r.namespace+"-silent", r.namespace+"-doomed"
	r.must(errors.Join(r.addNode(silent), r.addNode(doomed)))
	set := objects.StatefulSet(r.pod("db"), 2, r.releasable)
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	claims := []*corev1.PersistentVolumeClaim{
		objects.ClaimOn(r.namespace, "data-db-0", r.releasable, silent), objects.ClaimOn(r.namespace, "data-db-1", r.releasable, doomed),
	}
	shared.Create(t, claims[0], claims[1], set)
	bothRun := func() error {
		return errors.Join(shared.PodRunning(r.ctx, r.namespace, "db-0"), shared.PodRunning(r.ctx, r.namespace, "db-1"))
	}
	r.eventually("both replicas run", bothRun)
	r.must(shared.Kubelets.RemoveNode(r.ctx, doomed))
	r.eventually("the second replica waits", func() error { return r.waiting("db-1") })
	r.must(errors.Join(shared.Kubelets.HaltNode(r.ctx, silent),
		shared.Client.Status().Patch(r.ctx, r.pod("db-0"), merge(`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`))))

	r.run("--repair-timeout=1s")
	r.awaitEvent(claims[1], "ReplicaNotReady")
	if released := r.released(claims); len(released) > 0 {
		t.Fatalf("released: %v", released)
	}
	r.must(shared.Kubelets.RemoveNode(r.ctx, silent))
	r.eventually("both are released, in order", func() error {
		if released := r.released(claims); len(released) < 2 {
			return fmt.Errorf("released: %v", released)
		}
		return bothRun()
	})
}

func TestAReleaseThatAFinalizerHoldsIsReportedAndGoesOn(t *testing.T) {
	r := newRig(t)
	w := r.strand(r.releasable)[0]
	r.must(shared.Client.Patch(r.ctx, w.oldClaim, merge(`{"metadata":{"finalizers":["example.com/backup"]}}`)))
	process := r.run("--repair-timeout=1s")

	r.eventually("the repair is stuck", func() error { return w.inState(api.RepairStuck, "FinalizerHeld") })
	r.awaitMetric(process, 1, "unmoor_stuck_repairs", "reason=FinalizerHeld")
	r.must(shared.Client.Patch(r.ctx, w.oldClaim, merge(`{"metadata":{"finalizers":null}}`)))
	r.eventually("the release ends", w.repaired)
}

func TestAReleaseWaitsForItsPodAndThenForANewClaim(t *testing.T) {
	r := newRig(t)
	w := r.prepare(r.releasable)[0]
	pod := r.pod(w.name + "-0")
	none := corev1.ResourceList{corev1.ResourcePersistentVolumeClaims: resource.MustParse("0")}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "no-claims"}, Spec: corev1.ResourceQuotaSpec{Hard: none}}
	shared.Create(t, quota)
	r.must(errors.Join(
		shared.Client.Status().Patch(r.ctx, quota, merge(`{"status":{"hard":{"persistentvolumeclaims":"0"},"used":{"persistentvolumeclaims":"0"}}}`)),
		shared.Client.Patch(r.ctx, pod, merge(`{"metadata":{"finalizers":["example.com/hold"]}}`)),
		shared.Kubelets.RemoveNode(r.ctx, w.node), shared.Refresh(r.ctx, w.original)))
	r.run("--repair-timeout=1s")

	r.eventually("a pod on the lost node holds the release", func() error {
		return errors.Join(w.inState(api.RepairStuck, "NoPodWaiting"), w.untouched())
	})
	r.must(shared.Client.Patch(r.ctx, pod, merge(`{"metadata":{"finalizers":null}}`)))
	r.eventually("the quota refuses the new claim", func() error { return errors.Join(w.inState(api.RepairStuck, "NoNewClaim"), w.retained()) })
	r.must(shared.Client.Delete(r.ctx, quota))
	r.eventually("the release ends", w.repaired)
}

func TestDryRunUndoesAReleaseThatHadBegun(t *testing.T) {
	r := newRig(t)
	w := r.strand(r.releasable)[0]
	w.runAndKillAt(claimsDelete).lift()

	r.run("--dry-run")
	r.eventually("all is as it was", func() error { return errors.Join(w.inState(api.RepairCancelled, ""), w.settled(), w.untouched()) })
}

func TestOnlyAClaimThatComesBackIsReleased(t *testing.T) {
	r := newRig(t)
	node := r.namespace + "-doomed"
	r.must(r.addNode(node))
	// The pod gets its ephemeral volume and loses the node before it is bound, since the gate holds it.
	scratch := r.pod("scratch")
	scratch.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/hold"}}
	scratch.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: objects.Claim("", "", r.releasable).Spec},
	}}}}
	standalone := objects.ClaimOn(r.namespace, "web", r.releasable, node)
	shared.Create(t, scratch, standalone)
	var ephemeral *corev1.PersistentVolumeClaim
	r.eventually("the ephemeral claim exists", func() (err error) {
		ephemeral, err = r.claim("scratch-tmp")
		return err
	})
	r.annotate(ephemeral, pins.SelectedNode, node)
	for _, name := range []string{"scratch-tmp", "web"} {
		shared.AwaitBound(t, r.namespace, name)
	}
	r.must(shared.Kubelets.RemoveNode(r.ctx, node))
	r.must(shared.Client.Patch(r.ctx, scratch, merge(`{"spec":{"schedulingGates":null}}`)))
	shared.Create(t, objects.Deployment(r.pod("web", objects.Mounting("web")), 1))

	process := r.run()
	r.eventually("the pod runs on a new ephemeral volume", func() error { return shared.PodRunning(r.ctx, r.namespace, "scratch") })
	r.awaitMetric(process, 1, "unmoor_repairs_total", "action=ReleaseClaim", "result=success")
	r.awaitEvent(standalone, pins.ReasonNotRecreated)
	_, err := shared.BoundVolume(r.ctx, r.namespace, "web")
	r.must(err)
}

func TestReleaseCanBeEndedByHand(t *testing.T) {
	r := newRig(t)
	w := r.strand(r.releasable)[0]
	w.runAndKillAt(claimsDelete)
	r.must(w.inState(api.RepairRunning, ""))

	r.runDocumented("End a release", "REPAIR="+w.recordName(1))
	r.must(errors.Join(w.settled(), w.keepsClaim()))
	volume, err := w.volume()
	r.must(err)
	if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("the volume is %s", volume.Spec.PersistentVolumeReclaimPolicy)
	}
}
