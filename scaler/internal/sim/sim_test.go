package sim

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed to simulate")
	seeds     = flag.Uint64("seeds", 12, "number of seeds to simulate")
)

const faultySteps = 3000

// Random faults seldom line up so: a crash just after a growth, reads that hide it, and fewer pods than before.
func TestSimulationOfACrashAfterAGrowth(t *testing.T) {
	w := calmWorld(t)
	w.spells[lagging] = w.now().Add(time.Minute)
	for range 5 {
		w.createPod(workload{cpus: nodeCPUs})
	}
	w.pass(time.Second, 100*time.Millisecond)
	w.process = nil
	for _, pending := range w.podsOn("")[1:] {
		w.deletePod(pending, false)
	}
	w.pass(time.Minute, time.Second)
	w.wantGrowths(t, "after the restart", 1)
}

func TestSimulation(t *testing.T) {
	simulate(t, newWorld, *seeds,
		"grow", "grow in zone", "remove Unneeded", "remove Unregistered", "remove Failed", "evict", "resync",
		"throttled", "lost reply", "lagging read", "reclaim", "outside resize", "crash", "stall", "no capacity")
}

// These runs cost three times as much, so they get a third of the seeds.
func TestSimulationOfFalsePictures(t *testing.T) {
	simulate(t, newLossyWorld, (*seeds+2)/3,
		"lost Nodes", "Node back", "lost ScalingPool", "restore", "pause", "grow", "remove Unneeded", "remove Unregistered")
}

// simulate also checks that the expected things happened, since a run in which nothing does would pass.
func simulate(t *testing.T, start func(seed uint64) *world, count uint64, expected ...string) {
	t.Helper()
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		w := start(seed)
		w.play(faultySteps)
		if w.violation != "" {
			t.Fatalf("seed %d: VIOLATION: %s\nThe last that happened:\n%s", seed, w.violation, strings.Join(w.trace[max(0, len(w.trace)-150):], "\n"))
		}
		for what, count := range w.seen {
			seen[what] += count
		}
	}
	var counts []string
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		counts = append(counts, fmt.Sprintf("%s %d", what, seen[what]))
	}
	t.Log(strings.Join(counts, ", "))
	if *seeds < 8 {
		return
	}
	for _, what := range expected {
		if seen[what] == 0 {
			t.Errorf("no run saw %q", what)
		}
	}
}

// Seed 245 has a pool that could aim at a zone, must balance instead, and so brings machines for other pods.
func TestSpareMachinesFromBalancingAreUsedFirst(t *testing.T) {
	w := newWorld(245)
	if w.play(faultySteps); w.violation != "" {
		t.Error(w.violation)
	}
}

// In seed 189 a Node comes and goes without a provider ID, and only its attachment outlasts its pod.
func TestAMachineThatMayHoldADiskStays(t *testing.T) {
	w := newLossyWorld(189)
	if w.play(faultySteps); w.violation != "" {
		t.Error(w.violation)
	}
}

func TestSameSeedSameRun(t *testing.T) {
	first, second := newWorld(*firstSeed), newWorld(*firstSeed)
	first.play(faultySteps / 3)
	second.play(faultySteps / 3)
	if diff := cmp.Diff(first.trace, second.trace); diff != "" {
		t.Errorf("two runs of one seed differ (-first +second):\n%s", diff)
	}
}
