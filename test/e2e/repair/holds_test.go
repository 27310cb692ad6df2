package repair_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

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
