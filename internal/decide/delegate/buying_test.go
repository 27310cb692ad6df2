package delegate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
)

// group is a pool as the cloud and the autoscaler know it.
type group struct {
	name  string
	zones []string
	// claims is the zone of a template that is wrong. label is the key that names the pool on its nodes.
	claims, label string
	// untagged keeps that label off the template of an empty group.
	untagged bool
	nodes    []*corev1.Node
	bought   int
}

// market plays Cluster Autoscaler, which grows the first group whose template takes a placeholder, and the scheduler.
type market struct {
	*world
	groups []*group
	pods   []stuck
	// removes reports whether an unneeded node goes now.
	removes func() bool
}

// newMarket takes groups such as "wide:abc:a", which spans three zones and has a node in the first.
func newMarket(groups, label string) *market {
	m := &market{world: newWorld(), removes: func() bool { return false }}
	for text := range strings.FieldsSeq(groups) {
		parts := strings.Split(text+"::", ":")
		g := &group{name: parts[0], zones: strings.Split(parts[1], ""), claims: parts[3], label: label, untagged: parts[0] == "untagged"}
		for _, zone := range parts[2] {
			g.nodes = append(g.nodes, g.named(m.fullNode(g.name, string(zone))))
		}
		m.groups = append(m.groups, g)
	}
	return m
}

func (g *group) named(node *corev1.Node) *corev1.Node {
	if delete(node.Labels, poolLabel); g.label != "" {
		node.Labels[g.label] = g.name
	}
	return node
}

func (g *group) template() *corev1.Node {
	zone := g.zones[0]
	if g.claims != "" {
		zone = g.claims
	} else if len(g.nodes) > 0 {
		zone = g.nodes[0].Labels[driverZone]
	}
	node := g.named(like(g.name, zone))
	if g.untagged && len(g.nodes) == 0 {
		delete(node.Labels, g.label)
	}
	node.Labels[corev1.LabelHostname] = "template"
	return node
}

func (m *market) grow(g *group) *corev1.Node {
	has := func(zone string) int {
		return len(cluster.Filter(g.nodes, func(node *corev1.Node) bool { return node.Labels[driverZone] == zone }))
	}
	node := g.named(m.node(g.name, slices.MinFunc(g.zones, func(a, b string) int { return has(a) - has(b) })))
	g.nodes, g.bought = append(g.nodes, node), g.bought+1
	return node
}

// scan lets half a minute pass. A group orders one node for all its placeholders, and may shrink while that boots.
func (m *market) scan() {
	m.settle()
	var growing []*group
	for _, placeholder := range m.placeholders() {
		if i := slices.IndexFunc(m.groups, func(g *group) bool { return m.admits(placeholder, g.template()) }); i < 0 {
			m.say(placeholder, "NotTriggerScaleUp")
		} else if m.say(placeholder, "TriggeredScaleUp"); !slices.Contains(growing, m.groups[i]) {
			growing = append(growing, m.groups[i])
		}
	}
	var placed []string
	for _, s := range m.pods {
		placed = append(placed, s.Spec.NodeName)
	}
	var going []*corev1.Node
	for _, g := range m.groups {
		going = append(going, cluster.Filter(g.nodes, func(node *corev1.Node) bool { return !slices.Contains(placed, node.Name) && m.removes() })...)
	}
	m.wait(30 * time.Second)
	var come []*corev1.Node
	for _, g := range growing {
		come = append(come, m.grow(g))
	}
	for _, g := range m.groups {
		g.nodes = cluster.Filter(g.nodes, func(node *corev1.Node) bool { return !slices.Contains(going, node) })
	}
	for _, node := range going {
		m.remove(node)
	}
	m.settle()
	for _, node := range come {
		for _, s := range m.pods {
			if s.Spec.NodeName == "" && node.Labels[driverZone] == "z" {
				s.Spec.NodeName = node.Name
			}
		}
	}
}

func (m *market) bought() (all int, each string) {
	for _, g := range m.groups {
		all, each = all+g.bought, strings.TrimSpace(fmt.Sprint(each, " ", g.bought))
	}
	return all, each
}

// The disk is in zone z.
func TestNodesBoughtForOneNeed(t *testing.T) {
	const machineType = corev1.LabelInstanceTypeStable
	for name, c := range map[string]struct {
		groups, label string
		pods          int
		shrinks       bool
		bought        string
		runs          bool
	}{
		"another pool first":                     {"aside:a:a wide:abz:a", poolLabel, 1, false, "1 2", true},
		"another pool first, and ours is empty":  {"aside:a:a wide:az", poolLabel, 1, false, "1 2", true},
		"another pool first, and both are empty": {"aside:a wide:abz", poolLabel, 1, false, "2 3", true},
		"two other pools first":                  {"aside:a:a beside:b:b wide:az:a", poolLabel, 1, false, "1 1 1", true},
		"pools that differ in machine type":      {"aside:a wide:az", machineType, 1, false, "2 2", true},
		"pools that a person has labelled":       {"aside:a wide:az", "tier", 1, false, "2 2", true},
		"pools that differ in zone alone":        {"aside:a:a wide:bz:b", "", 1, false, "1 1", true},
		"a pool that has the zone already":       {"wide:abz:abz", poolLabel, 1, false, "3", true},
		"no pool in the zone":                    {"aside:a:a", poolLabel, 4, false, "1", false},
		"quick scale-down":                       {"aside:a", poolLabel, 4, true, "3", false},
		"quick scale-down, with no label":        {"aside:a", "", 4, true, "3", false},
		"quick scale-down, and another pool":     {"aside:a wide:az", poolLabel, 4, true, "3 2", true},
		"a template that lacks the pool's label": {"untagged:a", poolLabel, 4, true, "4", false},
		"a template that claims the zone":        {"aside:a::z", poolLabel, 4, true, "3", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMarket(c.groups, c.label)
			m.removes = func() bool { return c.shrinks }
			for i := range c.pods {
				m.pods = append(m.pods, m.stuck(fmt.Sprint("db-", i), "z"))
			}
			for range 60 {
				m.scan()
			}
			if _, bought := m.bought(); bought != c.bought || (m.pods[0].Spec.NodeName != "") != c.runs {
				t.Errorf("bought %s, want %s. The pod is on %q after %s", bought, c.bought, m.pods[0].Spec.NodeName, m.told(m.pods[0]))
			}
		})
	}
}

func TestOnlyThePodsOwnSuccessForgivesItsNodes(t *testing.T) {
	for succeeded, want := range map[string]string{"it": "ask pool main", "another": "ask pool "} {
		w, s := asking(t)
		var earlier []Try
		for i := range maxMisses {
			earlier = append(earlier, Try{Pod: "it", Fresh: true, Pool: poolLabel + "=main", Outcome: OtherZone, Node: fmt.Sprint("gone-", i)})
		}
		for _, try := range append(earlier, Try{Pod: types.UID(succeeded), Outcome: NodeCame}) {
			try.Zones, try.Started, try.Ended, try.namespace = []string{"z"}, metav1.NewTime(w.now), metav1.NewTime(w.now), s.Namespace
			w.options.Ledger = append(w.options.Ledger, try)
		}
		w.refuse()
		expect(t, w, "Refused, "+want)
	}
}

// Whatever the autoscaler removes, however many pods wait, and however often they and Unmoor start again.
func TestUselessNodesAreBounded(t *testing.T) {
	most := 0
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 0))
		var groups []string
		for i := range 1 + random.IntN(3) {
			groups = append(groups, fmt.Sprintf("pool%d:%s:%s:%s", i, "abcd"[:1+random.IntN(4)], "a"[:random.IntN(2)], "z"[:random.IntN(4)/3]))
		}
		m := newMarket(strings.Join(groups, " "), []string{poolLabel, corev1.LabelInstanceTypeStable, ""}[random.IntN(3)])
		eagerness := random.IntN(4)
		m.removes = func() bool { return random.IntN(3) < eagerness }
		for i := range 1 + random.IntN(4) {
			m.pods = append(m.pods, m.stuck(fmt.Sprint("db-", i), "z"))
		}
		for range 40 {
			if m.scan(); random.IntN(4) == 0 {
				pod := m.pods[random.IntN(len(m.pods))].Pod
				m.remove(pod)
				m.add(pod)
			}
		}
		all, each := m.bought()
		if most = max(most, all); all > maxNodes {
			t.Errorf("seed %d: bought %s of %v", seed, each, groups)
		}
	}
	if most < maxNodes {
		t.Errorf("at most %d nodes were bought, so the bound was not tested", most)
	}
}
