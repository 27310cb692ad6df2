package repair_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
)

// A delete cannot be made to depend on a node, so in these tests the node returns just before it lands.

var passingTheAttacher = write{"patch persistentvolumes {metadata:{finalizers}}", 1}

// returnNodeUnder brings the node back, and holds the delete until the pod has got as far as the check says.
func (w *workload) returnNodeUnder(deletion moment, check func() error) {
	w.interrupt(deletion, func() apiproxy.Fault {
		if err := errors.Join(w.addNode(w.node), w.await(check)); err != nil {
			w.Error(err)
		}
		return apiproxy.Fault{}
	})
}

func (w *workload) hasAttachment(like func(storagev1.VolumeAttachmentStatus) bool) func() error {
	return func() error {
		var list storagev1.VolumeAttachmentList
		err := w.lab.Client.List(w.ctx, &list)
		if err == nil && !slices.ContainsFunc(list.Items, func(attachment storagev1.VolumeAttachment) bool {
			return attachment.Spec.NodeName == w.node && like(attachment.Status)
		}) {
			err = errors.New("the node has no such attachment")
		}
		return err
	}
}

func (w *workload) detached() error {
	if w.hasAttachment(func(storagev1.VolumeAttachmentStatus) bool { return true })() == nil {
		return errors.New("the node has an attachment")
	}
	return nil
}

func untried(status storagev1.VolumeAttachmentStatus) bool {
	return !status.Attached && status.AttachError == nil
}

func failed(status storagev1.VolumeAttachmentStatus) bool { return status.AttachError != nil }

func TestALateAttachmentIsPassedOnlyOnceTheAttacherHasRefusedIt(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	w := r.strand(csi.ClassPinnedEBS)[0]
	r.eventually("the old attachment is gone", w.detached)
	resume := r.lab.Storage.StopAttacher()
	defer resume()
	w.returnNodeUnder(beforeDelete, w.hasAttachment(untried))
	r.run("--repair-timeout=1s")

	held := func() error { return errors.Join(w.inState(api.RepairStuck, "FinalizerHeld"), w.guarded()) }
	r.eventually("the repair waits for the attacher", held)
	lab.Consistently(t, time.Second, "the attacher's finalizer stays", held)

	r.must(r.lab.Client.Patch(r.ctx, w.original.DeepCopy(), merge(`{"metadata":{"labels":{"team":"billing"}}}`)))
	w.original.Labels["team"] = "billing"
	resume()
	r.eventually("the pod runs on the new volume, which has the last edit", w.repaired)
}

func TestALateAttachmentThatFailedIsPassedAcrossAKill(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.strand(csi.ClassPinnedEBS, csi.ClassPinnedEBS)
	var traps []*trap
	var releases []func()
	for i, w := range workloads {
		r.eventually("the old attachment is gone", w.detached)
		releases = append(releases, r.lab.Storage.HangDriver(w.original.Name))
		w.returnNodeUnder(beforeDelete, w.hasAttachment(failed))
		traps = append(traps, w.freeze(moment{write: passingTheAttacher, after: i > 0}))
	}
	first := r.run()
	for _, trap := range traps {
		r.awaitTrap(trap)
	}
	first.Kill()
	for i := range workloads {
		traps[i].lift()
		releases[i]()
	}

	r.run()
	for _, w := range workloads {
		r.eventually("the pod runs on the new volume", w.repaired)
	}
}

func TestAVolumeThatWasAttachedLateIsReplacedOnceItsPodLeaves(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	w := r.strand(csi.ClassPinnedEBS)[0]
	w.returnNodeUnder(beforeDelete, w.running)
	r.run("--repair-timeout=1s")

	r.awaitEvent(w.oldClaim, "VolumeInUse")
	waits := func() error {
		return errors.Join(w.inState(api.RepairStuck, "VolumeInUse"), w.running(), w.keepsClaim(), w.guarded())
	}
	r.eventually("the record shows the wait too", waits)
	lab.Consistently(t, time.Second, "the pod is left to run", waits)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.node}}
	r.must(errors.Join(r.lab.Client.Patch(r.ctx, node, merge(`{"spec":{"unschedulable":true}}`)), r.lab.Client.Delete(r.ctx, r.pod(w.name+"-0"))))
	r.eventually("the replacement ends", func() error { return w.inState(api.RepairSucceeded, "") })
	r.must(r.lab.Client.Patch(r.ctx, node, merge(`{"spec":{"unschedulable":false}}`)))
	r.eventually("the pod runs on the new volume", w.repaired)
}

func TestAClaimThatWasMountedLateGoesOnlyOnceItsPodLeaves(t *testing.T) {
	r := newRig(t)
	w := r.strand(classCache)[0]
	w.returnNodeUnder(claimsDelete, w.running)
	r.run("--repair-timeout=1s")

	r.awaitEvent(w.oldClaim, "VolumeInUse")
	r.must(errors.Join(w.running(), w.keepsClaim(), w.guarded()))
	r.must(r.lab.Client.DeleteAllOf(r.ctx, &corev1.Pod{}, client.InNamespace(r.namespace)))
	r.eventually("the pod runs again", w.repairedOrPutBack)
}
