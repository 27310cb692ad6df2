package repair_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/objects"
)

// The test moves the stored times back, so a grace that began again anywhere would not end in time.
func TestAGraceOutlivesARestartAndAFailedWatch(t *testing.T) {
	const grace = time.Hour
	r := newRig(t)
	w := r.prepare(classCache)[0]
	letHalfPass := func() {
		r.eventually("the outage is older", func() error {
			outage := &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: w.node}}
			if err := r.lab.Refresh(r.ctx, outage); err != nil || outage.Status.SilentSince.IsZero() {
				return errors.Join(err, errors.New("the kubelet has not been asked yet"))
			}
			for _, at := range []*metav1.MicroTime{&outage.Status.Began, &outage.Status.Deleted} {
				at.Time = at.Add(-grace / 2)
			}
			return r.lab.Client.Update(r.ctx, outage)
		})
	}
	first := r.run("--release-grace=" + grace.String())
	r.must(w.loseNode())
	r.awaitEvent(w.oldClaim, "ReleaseScheduled")
	letHalfPass()
	first.Kill()

	r.run("--release-grace=" + grace.String())
	r.failWatches()
	lab.Consistently(t, time.Second, "half the grace is left", func() error { return errors.Join(r.noDeletes(), w.keepsClaim()) })
	letHalfPass()
	r.eventually("the claim is made again", w.recreated)
}

func TestOnlyAPersonPutsAHostVolumeBackThatWasMadeAgain(t *testing.T) {
	r := newRig(t)
	w := r.strand(classHostOwned)[0]
	finishDisk := r.lab.Storage.HoldCreateVolume(r.namespace, w.oldClaim.Name)
	defer finishDisk()
	r.run()
	r.eventually("the new claim waits for its disk", func() error { return errors.Join(r.isNewAndUnbound(w.oldClaim), w.retained()) })
	unbound, err := r.claim(w.oldClaim.Name)
	r.must(errors.Join(err, r.addNode(w.node)))
	r.eventually("Unmoor leaves it to a person", func() error {
		events, err := r.lab.Events(r.ctx, unbound, "VolumeKept")
		if !slices.ContainsFunc(events, func(event corev1.Event) bool { return strings.Contains(event.Message, "unmoor restore") }) {
			return errors.Join(err, fmt.Errorf("the Events are %v", events))
		}
		return nil
	})
	finishDisk()
	r.eventually("the pod runs on a new volume", w.repaired)

	unmoor, err := binaries.Unmoor()
	r.must(err)
	if shown := r.shell(`"$UNMOOR" restore "$PV" --yes`, "UNMOOR="+unmoor, "PV="+w.original.Name); !strings.Contains(shown, w.original.Spec.Local.Path) {
		t.Errorf("restore does not show the path:\n%s", shown)
	}
	if bound := r.lab.AwaitBound(t, r.namespace, w.oldClaim.Name); bound.Name != w.original.Name {
		t.Errorf("the claim has volume %s", bound.Name)
	}
	r.must(w.running())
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
