package repair_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
)

// point is a moment in the repair of a volume of that class.
type point struct {
	moment
	class string
	// irreversible is set once the repair may have deleted or rewritten something.
	irreversible bool
	// held is set from the delete of a replaced volume until its claim is let go.
	held bool
}

// upset is something that happens to a repair at one point, with the end that it must come to.
type upset struct {
	happen func(*workload) error
	check  func(*workload, point) error
}

var (
	nothingElse = upset{
		happen: func(*workload) error { return nil },
		check:  func(w *workload, _ point) error { return w.repaired() },
	}
	claimDeleted = upset{
		happen: func(w *workload) error {
			return errors.Join(w.lab.Client.Delete(w.ctx, w.owner), client.IgnoreNotFound(w.lab.Client.Delete(w.ctx, w.oldClaim)))
		},
		check: func(w *workload, at point) error {
			if at.held {
				return w.replacedAndKept()
			}
			// A release that was about to delete the claim itself keeps the volume, as it promised.
			if w.givesUpData() && w.inState(api.RepairSucceeded, "") == nil {
				return errors.Join(w.retained(), w.settled())
			}
			return w.reclaimed()
		},
	}
	nodeReturns = upset{
		happen: func(w *workload) error { return w.addNode(w.node) },
		check: func(w *workload, at point) error {
			switch record, _ := w.record(); {
			case !at.irreversible:
				return errors.Join(w.running(), w.settled(), w.spared())
			case record.Status.Reason == "VolumeInUse":
				// The pod beat the delete to the node, and is left to run on its data.
				return errors.Join(w.running(), w.keepsClaim(), w.guarded())
			}
			return w.repairedOrPutBack()
		},
	}
)

// TestEveryWrite finds the writes of a rewrite and of a release by watching one of each, so a write
// that is added later is tested too. The rewrite takes whichever path the API server allows.
func TestEveryWrite(t *testing.T) {
	l := parallelLab(t)
	var points []point
	if !t.Run("undisturbed", func(t *testing.T) { points = findPoints(newRigOn(t, l), csi.ClassPinnedEBS, classReleasable) }) {
		return
	}
	for _, test := range []struct {
		name string
		upset
		successors int
		noEvents   bool
	}{
		{name: "killed", upset: nothingElse, successors: 1},
		{name: "killed, and the claim is deleted", upset: claimDeleted, successors: 1},
		{name: "killed, and the node returns", upset: nodeReturns, successors: 1},
		{name: "killed, Events fail, and two replicas take over at once", upset: nothingElse, successors: 2, noEvents: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			untilAllReached(t, l, points, func(r *rig, points []point) []point {
				if test.noEvents {
					r.proxy.Add(apiproxy.Hook{Before: failEvents})
				}
				return killAt(r, points, test.upset, test.successors)
			})
		})
	}

	// A running process has read the objects already, so here its guards on each write are tested.
	before := slices.DeleteFunc(slices.Clone(points), func(at point) bool { return at.after })
	for i := range before {
		before[i].irreversible = points[2*i+1].irreversible
		before[i].held = before[i].held || points[2*i+1].held
	}
	after := slices.DeleteFunc(slices.Clone(points), func(at point) bool { return !at.after })
	for _, test := range []struct {
		name   string
		points []point
		upset
		fault apiproxy.Fault
	}{
		{name: "the claim is deleted under a write", points: before, upset: claimDeleted},
		{name: "the node returns under a write", points: before, upset: nodeReturns},
		{name: "the reply is lost", points: after, upset: nothingElse, fault: apiproxy.Fault{Drop: true}},
	} {
		t.Run(test.name, func(t *testing.T) {
			untilAllReached(t, l, test.points, func(r *rig, points []point) []point { return interruptAt(r, points, test.upset, test.fault) })
		})
	}
}

func TestEveryWriteOfOtherReleases(t *testing.T) {
	l := parallelLab(t)
	var points []point
	if !t.Run("undisturbed", func(t *testing.T) {
		points = findPoints(newRigOn(t, l), classCache, classPostgres, classNodeOwned, classHostOwned)
	}) {
		return
	}
	// Up to its claim's delete, a volume that its Node owned takes the course that TestEveryWrite has tested.
	// If the provisioner still runs, it is a matter of timing who removes its finalizer.
	points = slices.DeleteFunc(points, func(at point) bool {
		return (at.class == classNodeOwned || at.class == classHostOwned) && !at.irreversible || at.class == classNodeOwned && strings.Contains(at.kind, "finalizers")
	})
	t.Run("killed", func(t *testing.T) {
		untilAllReached(t, l, points, func(r *rig, points []point) []point { return killAt(r, points, nothingElse, 1) })
	})
	remade := slices.DeleteFunc(slices.Clone(points), func(at point) bool { return at.class != classCache && at.class != classHostOwned })
	t.Run("killed, the node returns, and two replicas take over at once", func(t *testing.T) {
		untilAllReached(t, l, remade, func(r *rig, points []point) []point { return killAt(r, points, nodeReturns, 2) })
	})
}

func failEvents(request apiproxy.Request) apiproxy.Fault {
	if request.Resource == "events" {
		return apiproxy.Fault{Status: http.StatusInternalServerError}
	}
	return apiproxy.Fault{}
}

func findPoints(r *rig, classes ...string) []point {
	workloads := r.strand(classes...)
	var traces []*trace
	for _, w := range workloads {
		traces = append(traces, w.follow(func(moment) apiproxy.Fault { return apiproxy.Fault{} }))
	}
	r.run("--strip-selected-node=false")
	var points []point
	for i, w := range workloads {
		r.eventually("the repair is done", w.repaired)
		irreversible, held := false, false
		for _, write := range traces[i].all() {
			r.Logf("%s: %s", w.class, write)
			points = append(points, point{moment: moment{write: write}, class: w.class, irreversible: irreversible, held: held})
			held = write.kind == beforeDelete.kind || held && !strings.Contains(write.kind, pins.RepairedAt)
			irreversible = irreversible || strings.HasPrefix(write.kind, "delete ") || strings.Contains(write.kind, "nodeAffinity")
			points = append(points, point{moment: moment{write: write, after: true}, class: w.class, irreversible: irreversible, held: held})
		}
		if !irreversible {
			r.Fatalf("the trace lacks the write that made the repair: %v", traces[i].all())
		}
	}
	return points
}

// untilAllReached tries again where a repair went by without the write: a claim is prompted only if
// it is still Lost.
func untilAllReached(t *testing.T, l *lab.Lab, points []point, try func(*rig, []point) (missed []point)) {
	const rounds = 5
	for round := 1; len(points) > 0; round++ {
		if round > rounds {
			t.Fatalf("no repair came to %v", points)
		}
		if !t.Run(fmt.Sprintf("at %d points", len(points)), func(t *testing.T) { points = try(newRigOn(t, l), points) }) {
			return
		}
	}
}

func (r *rig) strandFor(points []point) []*workload {
	var classes []string
	for _, at := range points {
		classes = append(classes, at.class)
	}
	return r.strand(classes...)
}

// awaitTraps returns the points that were missed, and the workloads that were caught with theirs.
func (r *rig) awaitTraps(workloads []*workload, traps []*trap, points []point) (missed []point, caught map[*workload]point) {
	caught = map[*workload]point{}
	for i, w := range workloads {
		r.eventually(fmt.Sprintf("%s comes to %s", w.name, points[i].moment), func() error {
			if traps[i].hasSprung() {
				return nil
			}
			return w.repairedOrPutBack()
		})
		if traps[i].hasSprung() {
			caught[w] = points[i]
		} else {
			missed = append(missed, points[i])
		}
	}
	return missed, caught
}

// runAndKill strands a workload for each point, and kills Unmoor once each repair is there or over.
func (r *rig) runAndKill(points []point) (workloads []*workload, missed []point, caught map[*workload]point) {
	workloads = r.strandFor(points)
	var traps []*trap
	for i, w := range workloads {
		traps = append(traps, w.freeze(points[i].moment))
	}
	first := r.run("--strip-selected-node=false")
	missed, caught = r.awaitTraps(workloads, traps, points)
	first.Kill()
	for _, trap := range traps {
		trap.lift()
	}
	return workloads, missed, caught
}

func killAt(r *rig, points []point, upset upset, successors int) (missed []point) {
	workloads, missed, caught := r.runAndKill(points)
	r.each(workloads, func(w *workload) error {
		if _, isCaught := caught[w]; !isCaught {
			return nil
		}
		return upset.happen(w)
	})
	for range successors {
		r.lab.Launch(r, r.options())
	}
	r.checkAll(caught, upset)
	return missed
}

func interruptAt(r *rig, points []point, upset upset, fault apiproxy.Fault) (missed []point) {
	workloads := r.strandFor(points)
	var traps []*trap
	for i, w := range workloads {
		traps = append(traps, w.interrupt(points[i].moment, func() apiproxy.Fault {
			if err := upset.happen(w); err != nil {
				r.Error(err)
			}
			return fault
		}))
	}
	r.run("--strip-selected-node=false")
	missed, caught := r.awaitTraps(workloads, traps, points)
	r.checkAll(caught, upset)
	return missed
}

// checkAll looks twice, so that an end which does not last is caught.
func (r *rig) checkAll(caught map[*workload]point, upset upset) {
	for range 2 {
		for w, at := range caught {
			lab.Eventually(r, fmt.Sprintf("%s ends well, upset %s", w.name, at.moment), func() error { return upset.check(w, at) })
		}
	}
}
