package sim

import (
	"testing"
	"time"

	"unmoor.io/unmoor/internal/cluster"
)

// These tests play one false picture each, without other faults.

// busyWorld has the given number of full nodes in the spot pool, beside calmWorld's.
func busyWorld(t *testing.T, nodes int) (*world, *group) {
	t.Helper()
	w := calmWorld(t)
	for range nodes {
		w.createPod(workload{cpus: nodeCPUs, bare: true})
	}
	w.pass(2*time.Minute, time.Second)
	spot := w.group("a-spot")
	if len(spot.members()) != nodes || len(w.pendingPods()) > 0 {
		t.Fatalf("the spot pool has %d machines, and pods %v wait", len(spot.members()), w.pendingPods())
	}
	return w, spot
}

// dropNodes deletes Nodes for good, and leaves their pods bound.
func (w *world) dropNodes(machines ...*machine) {
	for _, m := range machines {
		delete(w.nodes, m.node)
		m.nodeLostAt = w.now()
	}
	w.versions[cluster.Nodes]++
}

func (w *world) wantTerminated(t *testing.T, when string, want int) {
	t.Helper()
	if len(w.terminated) != want {
		t.Errorf("%s: %d machines were terminated, want %d", when, len(w.terminated), want)
	}
}

// Only the one machine that stays lost is removed. Random faults seldom leave a bound pod as the only sign of its Node.
func TestSimulationOfARestoreThatLosesEveryNode(t *testing.T) {
	w, spot := busyWorld(t, 8)
	machines := spot.members()
	w.restore()
	w.dropNodes(machines...)
	w.pass(10*time.Minute, time.Second)
	w.wantTerminated(t, "with no Node of the pool", 0)

	for _, m := range machines[:7] {
		m.nodeLostAt = time.Time{}
		w.register(m)
	}
	w.pass(10*time.Minute, time.Second)
	w.wantTerminated(t, "while a pod is bound to the last one", 0)

	w.deleteNode(machines[7].node)
	w.pass(10*time.Minute, time.Second)
	w.wantTerminated(t, "once that pod is collected", 1)
}

func TestAMachineWhoseNodeIsOnRecordIsNeverTakenForUnregistered(t *testing.T) {
	w, spot := busyWorld(t, 3)
	w.deleteNode(spot.members()[0].node)
	w.pass(time.Hour, 5*time.Second)
	w.wantTerminated(t, "an hour later", 0)
}

func TestOrderedMachinesThatNeverRegisterAreAllRemoved(t *testing.T) {
	w := calmWorld(t)
	spot := w.group("a-spot")
	for range 3 {
		w.createPod(workload{cpus: nodeCPUs})
	}
	for began := w.now(); len(spot.machines) < 3 && w.since(began) < time.Minute; {
		w.tick(time.Second)
	}
	for _, m := range spot.machines {
		m.registersAt = time.Time{}
	}
	w.pass(10*time.Minute, time.Second)
	if got := w.seen["remove Unregistered"]; got != 3 {
		t.Errorf("%d machines were removed as unregistered, want 3", got)
	}
}

func TestNoUnorderedMachineIsScaledDownWhileMostNodesAreGone(t *testing.T) {
	w, spot := busyWorld(t, 5)
	machines := spot.members()
	w.restore()
	w.pass(3*time.Minute, time.Second)
	w.dropNodes(machines[1:]...)
	w.deletePod(w.podsOn(machines[0].node)[0], false)
	w.pass(10*time.Minute, time.Second)
	w.wantTerminated(t, "with four of six Nodes gone", 0)

	for _, m := range machines[1:] {
		m.nodeLostAt = time.Time{}
		w.register(m)
	}
	w.pass(2*time.Minute, time.Second)
	w.wantTerminated(t, "once they are back", 1)
}

func TestAPauseEndsADrainAndHoldsGrowth(t *testing.T) {
	w, spot := busyWorld(t, 1)
	node := spot.members()[0].node
	w.deletePod(w.podsOn(node)[0], false)
	for began := w.now(); len(w.nodes[node].Spec.Taints) == 0; w.tick(time.Second) {
		if w.since(began) > time.Minute {
			t.Fatal("the idle node is not tainted")
		}
	}
	w.spells[paused] = w.now().Add(10 * time.Minute)
	clear(w.seen)
	w.createPod(workload{cpus: nodeCPUs, zone: "c"})
	w.createPod(workload{cpus: nodeCPUs, zone: "c"})
	w.pass(9*time.Minute, time.Second)
	w.wantGrowths(t, "while paused", 0)
	w.wantTerminated(t, "while paused", 0)
	if taints := w.nodes[node].Spec.Taints; len(taints) > 0 {
		t.Errorf("the node keeps %v", taints)
	}

	w.pass(5*time.Minute, time.Second)
	if len(w.pendingPods()) > 0 || !w.terminated[w.machineOf[node].id] {
		t.Errorf("after the pause pods %v wait, and %v were terminated", w.pendingPods(), w.terminated)
	}
}

func TestAPodThatTheSchedulerGoesOnRefusingStopsNoDrain(t *testing.T) {
	w, spot := busyWorld(t, 3)
	for _, m := range spot.members() {
		w.deletePod(w.podsOn(m.node)[0], false)
		w.bind(w.createPod(workload{cpus: 1}), m.node)
	}
	w.createPod(workload{cpus: 1, refused: true})
	w.pass(10*time.Minute, time.Second)
	if w.seen["evict"] == 0 || len(w.terminated) == 0 {
		t.Errorf("%d pods were evicted and %d machines terminated", w.seen["evict"], len(w.terminated))
	}
}

func TestAMachineThatIsDetachedInsteadOfTerminatedLosesItsTaint(t *testing.T) {
	w, spot := busyWorld(t, 1)
	node := spot.members()[0].node
	w.onWrite = func() {
		spot.machines, spot.desired = nil, 0
		w.process.crashed, w.process = true, nil
	}
	w.deletePod(w.podsOn(node)[0], false)
	for _, want := range []int{1, 0} {
		if w.pass(2*time.Minute, time.Second); len(w.nodes[node].Spec.Taints) != want {
			t.Errorf("at %s the node has %v, want %d taints", w.now().Format(time.TimeOnly), w.nodes[node].Spec.Taints, want)
		}
	}
}

func TestAPoolThatIsTaggedForAnotherClusterIsNotGrown(t *testing.T) {
	w, spot := busyWorld(t, 1)
	theirs := &group{name: "0-theirs", max: 9, zones: []string{"a"}, spot: true, foreign: true, owner: "theirs"}
	w.groups, spot.owner, spot.max = append(w.groups, theirs), "ours", 1
	w.runGroup(theirs)
	w.runGroup(spot)
	w.pass(2*time.Minute, time.Second)
	for range 3 {
		w.createPod(workload{cpus: nodeCPUs, bare: true})
	}
	w.pass(30*time.Minute, 2*time.Second)
	if len(theirs.machines) > 0 || len(w.pendingPods()) > 0 {
		t.Errorf("their pool has %d machines, and pods %v wait", len(theirs.machines), w.pendingPods())
	}
}
