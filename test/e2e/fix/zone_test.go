package fix_test

import (
	"errors"
	"os"
	"testing"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
)

// newZoneRig has the old node in a zone of its own.
func newZoneRig(t *testing.T, zone string) *rig {
	t.Helper()
	r := newRig(t)
	r.must(shared.Kubelets.HaltNode(t.Context(), r.old.NodeName))
	r.old = lab.Machine(r.namespace+"-far", zone, "for="+r.namespace)
	r.add(r.old)
	return r
}

func TestAZoneThatIsGone(t *testing.T) {
	t.Parallel()
	r := newZoneRig(t, "eu-west-1b")
	original := r.statefulSet("db", csi.ClassEBS)
	r.haltNode()
	fix := r.start(r.sayOff("--yes")...)
	lab.Eventually(t, "the node is out of service", func() error { return r.hasTaintAndWord(true) })
	r.awaitStuck("db")
	fix.Signal(os.Interrupt)
	r.ends(fix, false, "waits for a node in its disk's zone")
	r.succeeds(r.fix("db-0", "--give-up-data", "--yes"), "in lost zone eu-west-1b", "merely at zero")
	r.wantMoved("db", original)
	r.wantKept(original, "data-db-0")
	newer := shared.AwaitBound(t, r.namespace, "data-db-0")

	r.add(r.old)
	r.succeeds(r.sayOff("--yes"), "back in service")
	r.succeeds([]string{"restore", original.Name, "--yes"})
	r.wantRestored("data-db-0", original, newer)
	r.awaitPod("db", r.old)
	if left := r.read(original).Annotations; left[pins.ZoneIsGone] != "" {
		t.Errorf("the volume still has %v", left)
	}
}

func TestAZoneThatReturnsKeepsItsData(t *testing.T) {
	r := newZoneRig(t, "eu-west-1c")
	r.must(shared.Install(t.Context(), "webhook.enabled=false"))
	volume := r.statefulSet("db", csi.ClassEBS)
	controller := r.lead("--release-grace=1h")
	defer func() {
		r.must(errors.Join(controller.Terminate(t.Context()), shared.Client.Delete(t.Context(), lease())))
	}()
	r.loseNode()
	r.awaitStuck("db")
	fix := r.start(r.fix("db-0", "--give-up-data", "--yes")...)
	lab.Eventually(t, "the decision is on the volume", func() error { return r.hasDecision(volume, pins.Release, "") })
	r.add(lab.Machine(r.namespace+"-new", "eu-west-1c", "for="+r.namespace))
	r.ends(fix, true, "Took back the decision")
	if now := r.read(volume); now.Annotations[pins.ZoneIsGone] != "" || shared.AwaitBound(t, r.namespace, "data-db-0").Name != volume.Name {
		t.Errorf("the claim has another volume, or the old one has %v", now.Annotations)
	}
}
