package repair_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestNothingIsGivenUpWhileEveryNodeIsGone(t *testing.T) {
	r := newRigOn(t, parallelLab(t))
	workloads := r.prepare(append(slices.Repeat([]string{classReleasable}, 9), classCache)...)
	// Nobody has decided about any of them.
	r.each(workloads, func(w *workload) error {
		return errors.Join(w.loseNodeUnderRepair(), w.await(w.waiting), w.lab.Refresh(w.ctx, w.oldClaim))
	})
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, r.survivor))
	process := r.run()
	r.awaitMetric(process, 10, "unmoor_held_actions", "hold=MostNodesGone")
	r.awaitEvent(workloads[0].oldClaim, pins.HoldMostNodesGone)
	lab.Consistently(t, time.Second, "nothing is written, though the grace is over", r.noWrites)

	decided, others := workloads[0], workloads[1:]
	r.must(r.addNode(r.survivor))
	r.annotate(decided.original, pins.OnNodeLoss, pins.Release)
	r.eventually("a person's decision frees one pod", decided.repaired)
	process.Kill()

	process = r.run("--release-grace=1h")
	r.awaitMetric(process, 9, "unmoor_held_actions", "hold=MostNodesGone")
	r.each(others, func(w *workload) error { return w.addNode(w.node) })
	for _, w := range others {
		r.eventually("the pod runs on its old data", func() error { return errors.Join(w.running(), w.untouched()) })
	}
	r.awaitMetric(process, 0, "unmoor_held_actions")
}

func TestASetThatLostEveryReplicaWaitsForAPerson(t *testing.T) {
	r := newRig(t)
	node := r.namespace + "-doomed"
	db := r.startReplicas(appsv1.ParallelPodManagement, []string{"data"}, node, node, node)
	r.must(r.lab.Kubelets.RemoveNode(r.ctx, node))
	process := r.run()
	r.awaitMetric(process, 3, "unmoor_held_actions", "hold=AllReplicasLost")
	lab.Consistently(t, time.Second, "nothing is written, though the grace is over", r.noWrites)

	r.runAdvised(r.awaitEvent(db.claims[0], pins.HoldAllReplicasLost))
	onlyTheFirst := func() error {
		return errors.Join(db.released("data-db-0"), r.lab.PodRunning(r.ctx, r.namespace, "db-0"))
	}
	r.eventually("that replica starts empty", onlyTheFirst)
	lab.Consistently(t, 2*time.Second, "the empty replica does not count as a copy of the data", onlyTheFirst)
}

func TestALiveNodeWhoseLabelDiffersFromThePinKeepsItsData(t *testing.T) {
	r := newRig(t)
	w := r.prepare(classReleasable)[0]
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.node}}
	r.must(r.lab.Client.Patch(r.ctx, node, merge(`{"metadata":{"labels":{%q:"short-name"}}}`, corev1.LabelHostname)))
	r.must(r.lab.Client.Delete(r.ctx, r.pod(w.name+"-0")))
	r.eventually("the pod waits", w.waiting)
	r.run()
	r.awaitEvent(w.oldClaim, pins.ReasonPinMismatch)
	lab.Consistently(t, time.Second, "nothing is written", r.noWrites)
}

func TestAPauseStopsAllButAReplacementUnderWay(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	workloads := r.prepare(csi.ClassPinnedNFS, csi.ClassPinnedNFS, classReleasable, classCache)
	begun, fresh := workloads[0], workloads[1:]
	r.must(begun.loseNode())
	trap := begun.freeze(afterBeginning)
	process := r.run()
	r.awaitTrap(trap)
	own := objects.Namespace(lab.Namespace)
	r.annotate(own, pins.PausedAnnotation, "true")
	defer r.annotate(own, pins.PausedAnnotation, "false")
	r.awaitMetric(process, 1, "unmoor_paused")

	trap.lift()
	r.each(fresh, (*workload).loseNode)
	stale := objects.ClaimOn(r.namespace, "stale", noClass, "gone")
	r.lab.Create(t, stale)
	r.eventually("the replacement is finished", begun.repaired)
	r.awaitMetric(process, 4, "unmoor_held_actions", "hold=Paused")
	lab.Consistently(t, time.Second, "nothing else changes", func() error {
		return errors.Join(fresh[0].untouched(), fresh[1].untouched(), fresh[2].untouched(), r.selects(stale.Name, "gone"))
	})

	r.runAdvised(r.awaitEvent(stale, pins.HoldPaused))
	for _, w := range fresh {
		r.eventually("the repair goes on", w.repaired)
	}
	r.eventually("the claim is stripped", func() error { return r.selects(stale.Name, "") })
}

func TestAnUndecodableRecordStopsNoOtherRepair(t *testing.T) {
	r := newRig(t)
	r.forceReplacement()
	w := r.strand(csi.ClassPinnedNFS)[0]
	r.shell(`echo "$RECORD" | kubectl create -f -`, `RECORD={"apiVersion":"unmoor.io/v1alpha1","kind":"VolumeRepair","metadata":{"name":"bad"},"spec":{
		"action":"RewriteAffinity","claim":{"namespace":"a","name":"b","uid":"c"},"volume":{"spec":{"capacity":{"storage":"10GB"}}}}}`)
	process := r.run()
	r.eventually("the replacement is made", w.repaired)
	r.awaitMetric(process, 1, "unmoor_undecodable_objects")
	if at := slices.IndexFunc(r.writes(), func(request apiproxy.Request) bool { return request.Name == "bad" }); at >= 0 {
		t.Errorf("Unmoor asked to %s", r.writes()[at])
	}
}
