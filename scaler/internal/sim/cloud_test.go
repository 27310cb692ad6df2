package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

const nodeCPUs = 4

var allocatable = corev1.ResourceList{
	corev1.ResourceCPU:    *resource.NewQuantity(nodeCPUs, resource.DecimalSI),
	corev1.ResourceMemory: resource.MustParse("16Gi"),
	corev1.ResourcePods:   resource.MustParse("110"),
}

type group struct {
	name              string
	min, max, desired int32
	zones             []string
	aims, spot        bool
	rebalances        bool
	// foreign is set for a group whose machines join another cluster.
	foreign bool
	// owner is the cluster that its tags name, if any.
	owner string

	machines []*machine
	failures []cloud.Failure
	launchAt time.Time
	history  []snapshot

	// troubledAt is the last time that capacity on its way could fairly be doubted.
	troubledAt time.Time
	// resizedAt is the last change to the size that the scaler did not make.
	resizedAt time.Time
}

type snapshot struct {
	at   time.Time
	pool cloud.Pool
}

// labels tell spot machines from the others, so that the two pools are not grown as equals.
func (g *group) labels() map[string]string {
	if g.spot {
		return map[string]string{"node.kubernetes.io/lifecycle": "spot"}
	}
	return nil
}

type machine struct {
	id, providerID, zone string
	state                api.InstanceState
	dead                 bool
	// hung is set while the machine runs and its kubelet does not.
	hung     bool
	launched time.Time
	// registersAt is zero for a machine that never does.
	registersAt time.Time
	node        string
	// leavingSince and leavesAt bound the time that it is listed as terminating.
	leavingSince, leavesAt time.Time
	// removed is set once a call of the scaler's has terminated it.
	removed bool
	// linked is set once a record has named its Node.
	linked bool
	// forgotten is set from the loss of that record until another names the Node.
	forgotten bool
	// nodeLostAt is set while the machine lives without the Node that it had.
	nodeLostAt time.Time
	// ghostUntil keeps a removed machine listed as it was, far beyond any lag.
	ghostUntil time.Time
}

func (g *group) members() []*machine {
	return slices.DeleteFunc(slices.Clone(g.machines), func(m *machine) bool { return m.state == api.InstanceTerminating })
}

func (w *world) runGroup(g *group) {
	for int(g.desired) < len(g.members()) {
		w.terminate(pick(w, g.members()), 0)
	}
	for int(g.desired) > len(g.members()) && !w.now().Before(g.launchAt) {
		w.launch(g, w.emptiestZone(g))
	}
	for _, m := range g.machines {
		if m.state == api.InstanceStarting && w.since(m.launched) > 5*time.Second {
			m.state = api.InstanceRunning
		}
		if m.state == api.InstanceRunning && m.node == "" && !m.registersAt.IsZero() && !w.now().Before(m.registersAt) {
			w.register(m)
		}
		if m.node == "" && m.registersAt.IsZero() && m.state != api.InstanceTerminating {
			g.troubledAt = w.now()
		}
	}
	g.machines = slices.DeleteFunc(g.machines, func(m *machine) bool {
		return m.state == api.InstanceTerminating && w.now().After(m.leavesAt) && w.now().After(m.ghostUntil)
	})
	g.failures = slices.DeleteFunc(slices.Clone(g.failures), func(failure cloud.Failure) bool { return w.since(failure.Time) > time.Minute })
	w.remember(g)
}

func (w *world) emptiestZone(g *group) string {
	sizes := map[string]int{}
	for _, m := range g.members() {
		sizes[m.zone]++
	}
	zones := slices.Clone(g.zones)
	w.random.Shuffle(len(zones), func(i, j int) { zones[i], zones[j] = zones[j], zones[i] })
	return slices.MinFunc(zones, func(a, b string) int { return sizes[a] - sizes[b] })
}

func (w *world) launch(g *group, zone string) {
	m := &machine{id: w.name("m"), zone: zone, state: api.InstanceStarting, launched: w.now(), registersAt: w.now().Add(10*time.Second + w.within(30*time.Second))}
	m.providerID = w.provider + ":///" + m.id
	if g.spot && w.under(soldOut) {
		w.note("no capacity", "%s", g.name)
		g.failures, g.troubledAt = append(g.failures, cloud.Failure{ID: m.id, Time: w.now(), Err: cloud.ErrNoCapacity}), w.now()
		// An Auto Scaling group tries again later. A scale set keeps a failed VM.
		if w.provider == clouds.AWS {
			g.launchAt = w.now().Add(10 * time.Second)
			return
		}
		m.state, m.registersAt = api.InstanceFailed, time.Time{}
	}
	if g.foreign || w.under(badImage) && w.chance(0.6) {
		m.registersAt = time.Time{}
	}
	w.note("launch", "%s in %s/%s, %s, registers: %t", m.id, g.name, zone, m.state, !m.registersAt.IsZero())
	g.machines = append(g.machines, m)
}

func (w *world) terminate(m *machine, hook time.Duration) {
	m.state, m.leavingSince, m.leavesAt = api.InstanceTerminating, w.now(), w.now().Add(hook+w.within(15*time.Second))
	w.powerOff(m)
}

func (w *world) disturbCloud() {
	g := pick(w, w.groups)
	m := pick(w, g.members())
	switch {
	case g.foreign:
	case w.chance(0.003):
		g.desired = min(max(g.desired+w.random.Int32N(7)-3, g.min), g.max)
		w.note("outside resize", "%s to %d", g.name, g.desired)
		g.resizedAt, g.troubledAt = w.now(), w.now()
	case m == nil || m.dead:
	case g.spot && w.chance(0.015):
		w.reclaim(g, m)
	case m.node != "" && g.desired > g.min && w.chance(0.002):
		w.note("detach", "%s", m.id)
		g.machines = slices.DeleteFunc(g.machines, func(other *machine) bool { return other == m })
		g.desired--
		g.resizedAt, g.troubledAt = w.now(), w.now()
		w.partition(m.node)
	}
}

func (w *world) reclaim(g *group, m *machine) {
	w.note("reclaim", "%s", m.id)
	g.troubledAt = w.now()
	switch either := w.chance(0.5); {
	case w.provider == clouds.AWS && either:
		w.terminate(m, 1000*time.Hour)
	case w.provider == clouds.AWS:
		w.terminate(m, 0)
	case either:
		m.state = api.InstanceFailed
		w.powerOff(m)
	default:
		w.terminate(m, 0)
		g.desired--
		g.resizedAt = w.now()
	}
}

// remember keeps the group's recent states for reads that lag.
func (w *world) remember(g *group) {
	pool := cloud.Pool{
		Name: g.name, Min: g.min, Max: g.max, Desired: g.desired, Zones: g.zones, AimsAtZones: g.aims,
		Rebalances: g.rebalances, Template: api.NodeTemplate{Labels: g.labels(), Allocatable: allocatable}, Revision: "1", Failures: g.failures,
		Clusters: cloud.Discovery{}.Clusters(map[string]string{"eks:cluster-name": g.owner}, false),
	}
	for _, m := range g.machines {
		listed := cloud.Machine{ID: m.id, ProviderID: m.providerID, Zone: m.zone, State: m.state, Dead: m.dead}
		if w.now().Before(m.ghostUntil) {
			listed.State, listed.Dead = api.InstanceRunning, false
		}
		pool.Machines = append(pool.Machines, listed)
	}
	g.history = append(g.history, snapshot{w.now(), pool})
	for len(g.history) > 1 && w.since(g.history[1].at) > longestLag {
		g.history = g.history[1:]
	}
}

// read answers from any moment within the lag, so a later read can be older than an earlier one.
func (w *world) read(g *group) cloud.Pool {
	i := len(g.history) - 1
	if w.under(lagging) {
		w.seen["lagging read"]++
		lag := longestLag
		if w.chance(0.5) {
			lag = w.within(longestLag)
		}
		for i > 0 && w.since(g.history[i].at) < lag {
			i--
		}
	}
	return g.history[i].pool
}

func (w *world) group(name string) *group {
	return w.groups[slices.IndexFunc(w.groups, func(g *group) bool { return g.name == name })]
}
