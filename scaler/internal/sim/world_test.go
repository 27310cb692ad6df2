package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	testingclock "k8s.io/utils/clock/testing"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/config"
)

const (
	// longestLag is the fault; the scaler is told to allow a little more.
	longestLag = 18 * time.Second
	// schedulerLag is how long the scheduler may go on binding pods to a node after it is tainted.
	schedulerLag = 4 * time.Second
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func settings() config.Settings {
	s := config.Default()
	s.Standalone = true
	s.ScanInterval, s.ReadLag, s.UnneededTime = 5*time.Second, longestLag+2*time.Second, 20*time.Second
	s.InitialBackoff, s.MaxBackoff, s.Plan.MaxNodeProvisionTime = 30*time.Second, 2*time.Minute, 2*time.Minute
	s.MaxEvictionTime, s.MaxTerminationTime, s.MaxDrains = 20*time.Second, time.Minute, 2
	s.Repairs.OwnNamespace = ownNamespace
	return s
}

// world is the truth: the cloud, the cluster, and the scaler process that is running now, if any.
type world struct {
	random   *rand.Rand
	clock    *testingclock.FakePassiveClock
	provider string
	settings config.Settings
	faulty   bool
	lossy    bool
	serial   int

	groups []*group
	// spells holds the time until which each lasting fault goes on.
	spells map[string]time.Time
	kubernetes

	process   *process
	restartAt time.Time
	// depth counts the tasks that are in the middle of a call.
	depth int
	// onWrite, if set, runs while a cloud write is on its way.
	onWrite func()

	trace     []string
	seen      map[string]int
	violation string
}

func newWorld(seed uint64) *world {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 0)), clock: testingclock.NewFakePassiveClock(epoch), provider: clouds.AWS,
		spells: map[string]time.Time{}, kubernetes: newKubernetes(), seen: map[string]int{}, settings: settings(),
	}
	if seed%2 == 0 {
		w.provider = clouds.Azure
	}
	zones := []string{"a", "b", "c"}
	w.groups = []*group{
		{name: "on-demand", min: 1, max: 30, desired: 1, zones: zones, aims: w.provider == clouds.AWS, rebalances: seed%4 == 1},
		{name: "a-spot", max: 12, zones: zones[:1+2*(seed/2%2)], spot: true},
	}
	return w
}

// play runs with faults, and then checks that all comes right without them.
func (w *world) play(steps int) {
	w.faulty = true
	for i := 0; i < steps && w.violation == ""; i++ {
		w.tick(w.within(2 * time.Second))
	}
	w.faulty, w.spells = false, nil
	w.note("calm", "the faults stop")
	// The longest wait is for a pod that the faults cost several machines.
	if !w.settle(4*time.Hour, func() bool { return len(w.pendingPods()) == 0 }) {
		w.violate("pods stay pending after the faults have stopped: %v", w.pendingPods())
	}
	w.note("calm", "the workloads end")
	w.endWorkloads()
	if !w.settle(time.Hour, func() bool { return w.leftovers() == "" }) {
		w.violate("an idle cluster keeps %s", w.leftovers())
	}
}

func (w *world) settle(limit time.Duration, done func() bool) bool {
	for began := w.now(); w.violation == "" && !done(); w.tick(min(time.Second+w.now().Sub(began)/100, 10*time.Second)) {
		if w.now().Sub(began) > limit {
			return false
		}
		w.operate()
	}
	return true
}

func (w *world) leftovers() string {
	for _, node := range w.sortedNodes() {
		if machine := w.machineOf[node.Name]; !machine.dead && len(node.Spec.Taints) > 0 {
			return "a taint on " + node.Name
		}
	}
	for _, g := range w.groups {
		if g.desired > g.min && !g.foreign {
			return fmt.Sprintf("%d machines in %s", g.desired, g.name)
		}
	}
	return ""
}

func (w *world) tick(elapsed time.Duration) {
	w.clock.SetTime(w.now().Add(elapsed))
	if w.faulty {
		w.castSpells()
		w.disturbCloud()
		w.disturbCluster()
	}
	if w.faulty && w.lossy {
		w.disturbPicture()
	}
	for _, g := range w.groups {
		w.runGroup(g)
	}
	w.runCluster()
	w.runProcess()
}

// The lasting faults.
const (
	lagging     = "lagging reads"
	throttling  = "throttling"
	flakyCloud  = "flaky cloud"
	flakyAPI    = "flaky API server"
	soldOut     = "sold out"
	badImage    = "bad image"
	denying     = "access denied"
	tightBudget = "no disruptions allowed"
	busyHour    = "busy hour"
)

func (w *world) castSpells() {
	for _, spell := range []struct {
		name   string
		chance float64
	}{
		{lagging, 0.015}, {throttling, 0.002}, {flakyCloud, 0.006}, {flakyAPI, 0.002}, {soldOut, 0.002},
		{badImage, 0.002}, {denying, 0.001}, {tightBudget, 0.004}, {busyHour, 0.005},
	} {
		if w.chance(spell.chance) {
			w.spells[spell.name] = w.now().Add(w.within(2 * time.Minute))
			w.note("spell", "%s until %s", spell.name, w.spells[spell.name].Format(time.TimeOnly))
		}
	}
}

func (w *world) under(spell string) bool { return w.now().Before(w.spells[spell]) }
func (w *world) now() time.Time          { return w.clock.Now() }
func (w *world) chance(p float64) bool   { return w.faulty && w.random.Float64() < p }

func (w *world) since(t time.Time) time.Duration { return w.now().Sub(t) }

func (w *world) within(limit time.Duration) time.Duration {
	return time.Duration(1 + w.random.Int64N(int64(limit)))
}

func (w *world) name(prefix string) string {
	w.serial++
	return fmt.Sprintf("%s%04d", prefix, w.serial)
}

func pick[T any](w *world, from []T) (picked T) {
	if len(from) == 0 {
		return picked
	}
	return from[w.random.IntN(len(from))]
}

func (w *world) note(what, format string, arguments ...any) {
	w.seen[what]++
	if w.violation == "" {
		w.trace = append(w.trace, w.now().Format("15:04:05.0 ")+what+": "+fmt.Sprintf(format, arguments...))
	}
}

func (w *world) violate(format string, arguments ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, arguments...)
	}
}
