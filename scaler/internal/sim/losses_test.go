package sim

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

// The faults here give the scaler a false picture of the cluster. Only worlds from newLossyWorld have them.

const (
	ownNamespace = "unmoor-system"
	// paused is a lasting fault too.
	paused = "paused"
)

// newLossyWorld also has a group of another cluster's, whose machines never register here.
func newLossyWorld(seed uint64) *world {
	w := newWorld(seed)
	w.lossy = true
	size := 1 + int32(seed%3)
	w.groups = append(w.groups, &group{name: "other-cluster", max: size, desired: size, zones: []string{"a"}, foreign: true})
	return w
}

func (w *world) disturbPicture() {
	switch node, g := pick(w, w.sortedNodes()), pick(w, w.groups); {
	case w.chance(0.001):
		w.loseAllNodes()
	case w.chance(0.001):
		w.restore()
		if w.chance(0.7) {
			w.loseAllNodes()
		}
	case w.chance(0.001) && node != nil:
		w.loseNode(node)
	case w.chance(0.002) && w.records[g.name] != nil && w.idle(g):
		w.loseRecord(g)
	case w.chance(0.002):
		w.spells[paused] = w.now().Add(w.within(2 * time.Minute))
		w.note("pause", "until %s", w.spells[paused].Format(time.TimeOnly))
	}
}

func (w *world) loseAllNodes() {
	w.note("lost Nodes", "")
	for _, node := range w.sortedNodes() {
		w.loseNode(node)
	}
}

// loseNode deletes the Node of a machine that lives on. Its pods stay bound until they are collected,
// and its kubelet registers again when someone restarts it.
func (w *world) loseNode(node *corev1.Node) {
	m := w.machineOf[node.Name]
	if m.dead {
		return
	}
	w.note("lost Node", "%s", node.Name)
	delete(w.nodes, node.Name)
	w.versions[cluster.Nodes]++
	m.nodeLostAt = w.now()
	w.after(w.within(6*time.Minute), func() {
		if w.nodes[node.Name] == nil {
			w.deleteNode(node.Name)
		}
	})
	w.after(w.within(10*time.Minute), func() {
		if !m.dead {
			w.note("Node back", "%s", node.Name)
			m.nodeLostAt = time.Time{}
			w.register(m)
		}
	})
}

// restore stops the scaler for as long as a restore takes, from a backup that has no ScalingPools.
func (w *world) restore() {
	w.note("restore", "")
	if w.process != nil {
		w.process.crashed, w.process = true, nil
	}
	w.restartAt = w.now().Add(time.Minute + w.within(time.Minute))
	for _, g := range w.groups {
		w.loseRecord(g)
	}
}

// idle reports whether the group's record has no call that reads may still hide. Nothing else knows of such a call.
func (w *world) idle(g *group) bool {
	status := w.records[g.name].Status
	return status.Resize == nil && !slices.ContainsFunc(status.Removals, func(removal api.Removal) bool {
		return removal.Outcome == api.RemovalUnknown || w.since(removal.Time.Time) < time.Minute
	})
}

func (w *world) loseRecord(g *group) {
	w.note("lost ScalingPool", "%s", g.name)
	delete(w.records, g.name)
	w.versions[cluster.Pools]++
	g.troubledAt = w.now()
	for _, m := range g.machines {
		m.ghostUntil, m.forgotten = time.Time{}, m.linked
	}
}

func (w *world) namespaces() map[string]*corev1.Namespace {
	return map[string]*corev1.Namespace{ownNamespace: {ObjectMeta: metav1.ObjectMeta{
		Name: ownNamespace, Annotations: map[string]string{pins.PausedAnnotation: strconv.FormatBool(w.under(paused))},
	}}}
}

// checkEvidence is for a machine that the scaler terminates. One that has lost its Node may go only if
// no record tells it from one that never registered, and it alone is missing from a healthy pool.
func (w *world) checkEvidence(g *group, m *machine) {
	// A Node can be lost between the last check and the call.
	lost := func(m *machine) bool {
		return !m.dead && m.linked && !m.nodeLostAt.IsZero() && w.since(m.nodeLostAt) > 30*time.Second
	}
	switch others := slices.DeleteFunc(g.members(), func(other *machine) bool { return other == m }); {
	case g.foreign:
		w.violate("removed %s, which is another cluster's", m.id)
	case !lost(m):
	case !m.forgotten:
		w.violate("removed %s, whose Node is on record", m.id)
	case slices.ContainsFunc(others, lost):
		w.violate("removed %s, although other machines have lost their Nodes too", m.id)
	case !slices.ContainsFunc(others, func(other *machine) bool { return other.node != "" && !lost(other) }):
		w.violate("removed %s, although no machine of its pool has a Node", m.id)
	}
}

// operate is the person whom the scaler asks to look at a machine that it did not order and that never
// registered, where the pool has no Ready node or several such machines. The scaler must remove any other.
func (w *world) operate() {
	for _, g := range w.groups {
		record := w.records[g.name]
		if g.foreign || record == nil {
			continue
		}
		unexplained := slices.DeleteFunc(g.members(), func(m *machine) bool {
			return m.node != "" && !m.dead || w.since(m.launched) < 20*time.Minute ||
				!slices.ContainsFunc(record.Status.Instances, func(i api.Instance) bool { return i.ID == m.id && !i.Ordered && i.NodeName == "" })
		})
		healthy := slices.ContainsFunc(g.members(), func(m *machine) bool { return w.nodes[m.node] != nil && !m.dead })
		running := slices.DeleteFunc(slices.Clone(unexplained), func(m *machine) bool { return m.state == api.InstanceFailed })
		if len(unexplained) > 0 && (!healthy || len(running) > 1) {
			w.note("operator", "terminates %s", unexplained[0].id)
			w.terminate(unexplained[0], 0)
			g.desired, g.resizedAt, g.troubledAt = max(g.desired-1, g.min), w.now(), w.now()
		}
	}
}
