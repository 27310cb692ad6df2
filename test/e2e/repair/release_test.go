package repair_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestGivingUpWaitsForItsGraceAndStartsOverIfTheNodeReturns(t *testing.T) {
	const grace = 4 * time.Second
	r := newRig(t)
	w := r.prepare(classCache)[0]
	r.must(r.lab.Refresh(r.ctx, w.original))
	r.run("--release-grace=" + grace.String())
	deleted := make(chan time.Time, 1)
	w.interrupt(claimsDelete, func() apiproxy.Fault {
		deleted <- time.Now()
		return apiproxy.Fault{}
	})

	r.must(r.lab.Kubelets.RemoveNode(r.ctx, w.node))
	r.awaitEvent(w.oldClaim, "ReleaseScheduled")
	r.must(r.addNode(w.node))
	r.eventually("the pod runs on its old data", func() error { return errors.Join(w.running(), w.keepsClaim()) })

	lostAgain := time.Now()
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, w.node))
	r.eventually("the claim is made again", w.repaired)
	if waited := (<-deleted).Sub(lostAgain); waited < grace {
		t.Errorf("the claim was deleted %s after the second loss, within the grace", waited)
	}
}

func TestADecisionCountsForOneOutage(t *testing.T) {
	r := newRig(t)
	w := r.prepare(classReleasable)[0]
	r.must(w.decide())
	r.run("--strip-selected-node=false")
	r.eventually("the value is marked while the node is well", w.spared)

	r.must(w.loseNode())
	lab.Consistently(t, time.Second, "it frees no set of one, and the mark is written once", func() error {
		if writes := r.writes(); len(writes) != 1 {
			return fmt.Errorf("Unmoor asked to %v", writes)
		}
		return w.keepsClaim()
	})
	r.must(r.lab.Client.Patch(r.ctx, w.original, merge(`{"metadata":{"annotations":{%q:null}}}`, pins.OnNodeLoss)))
	delete(w.original.Annotations, pins.SeenWhileWell)
	r.eventually("the mark goes with the value", w.untouched)
	r.must(w.decide())
	r.eventually("a new decision counts", w.repaired)
}

func TestAVolumeThatUnmoorMayNotMakeAgainCanBeKeptByHand(t *testing.T) {
	r := newRig(t)
	w := r.strand(classNodeOwned)[0]
	r.proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		if request.Verb == "create" && request.Resource == "persistentvolumes" {
			return apiproxy.Fault{Status: http.StatusForbidden}
		}
		return apiproxy.Fault{}
	}})
	// A provisioner that went with the node leaves its finalizer on the volume.
	resume := sync.OnceFunc(r.lab.Storage.StopProvisioner())
	defer resume()
	r.run()
	advice := r.awaitEvent(w.oldClaim, "VolumeNotKept")
	resume()
	r.eventually("the pod runs on a new claim", func() error { return errors.Join(w.inState(api.RepairSucceeded, ""), w.running(), w.settled()) })
	r.runAdvised(advice)
	r.eventually("the volume is kept", func() error { return w.whole(w.kept) })
}

func TestAReleaseWaitsForItsPodAndThenForANewClaim(t *testing.T) {
	r := newRig(t)
	w := r.prepare(classReleasable)[0]
	pod := r.pod(w.name + "-0")
	none := corev1.ResourceList{corev1.ResourcePersistentVolumeClaims: resource.MustParse("0")}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "no-claims"}, Spec: corev1.ResourceQuotaSpec{Hard: none}}
	r.lab.Create(t, quota)
	r.must(errors.Join(
		r.lab.Client.Status().Patch(r.ctx, quota, merge(`{"status":{"hard":{"persistentvolumeclaims":"0"},"used":{"persistentvolumeclaims":"0"}}}`)),
		r.lab.Client.Patch(r.ctx, pod, merge(`{"metadata":{"finalizers":["example.com/hold"]}}`)),
		r.lab.Kubelets.RemoveNode(r.ctx, w.node), w.decide()))
	r.run("--repair-timeout=1s")

	r.eventually("a pod on the lost node holds the release", func() error {
		return errors.Join(w.inState(api.RepairStuck, "NoPodWaiting"), w.untouched())
	})
	r.must(r.lab.Client.Patch(r.ctx, pod, merge(`{"metadata":{"finalizers":null}}`)))
	r.eventually("the quota refuses the new claim", func() error { return errors.Join(w.inState(api.RepairStuck, "NoNewClaim"), w.retained()) })
	r.must(r.lab.Client.Delete(r.ctx, quota))
	r.eventually("the release ends", w.repaired)
}

func TestOnlyAClaimThatComesBackIsReleased(t *testing.T) {
	r := newRig(t)
	node := r.namespace + "-doomed"
	r.must(r.addNode(node))
	// The pod gets its ephemeral volume and loses the node before it is bound, since the gate holds it.
	scratch := r.pod("scratch")
	scratch.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/hold"}}
	scratch.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: objects.Claim("", "", classReleasable).Spec},
	}}}}
	standalone := objects.ClaimOn(r.namespace, "web", classReleasable, node)
	r.lab.Create(t, scratch, standalone)
	var ephemeral *corev1.PersistentVolumeClaim
	r.eventually("the ephemeral claim exists", func() (err error) {
		ephemeral, err = r.claim("scratch-tmp")
		return err
	})
	r.annotate(ephemeral, pins.SelectedNode, node)
	for _, name := range []string{"scratch-tmp", "web"} {
		r.lab.AwaitBound(t, r.namespace, name)
	}
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, node))
	r.must(r.lab.Client.Patch(r.ctx, scratch, merge(`{"spec":{"schedulingGates":null}}`)))
	r.lab.Create(t, objects.Deployment(r.pod("web", objects.Mounting("web")), 1))

	process := r.run()
	r.eventually("the pod runs on a new ephemeral volume", func() error { return r.lab.PodRunning(r.ctx, r.namespace, "scratch") })
	r.awaitMetric(process, 1, "unmoor_repairs_total", "action=ReleaseClaim", "result=success")
	r.awaitEvent(standalone, pins.ReasonNotRecreated)
	_, err := r.lab.BoundVolume(r.ctx, r.namespace, "web")
	r.must(err)
}

func TestReleaseCanBeEndedByHand(t *testing.T) {
	r := newRig(t)
	w := r.strand(classReleasable)[0]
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
