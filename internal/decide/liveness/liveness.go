// Package liveness says what is known of each node's machine, and on what evidence. Nothing else reads
// a taint, a condition or a Lease to decide that.
//
// The answer for a node that is not well is its NodeOutage, brought up to date.
package liveness

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/terminal"
)

// Nodes is the answer for one view.
type Nodes struct {
	// Outages has a record, by its object name, for each node that is or was lost. They are copies, which the caller may change.
	Outages map[string]*api.NodeOutage

	view *cluster.View
	now  time.Time
	// running has the provider IDs of the pools' running machines, by the name and the hostname of their Nodes.
	running map[string]string
	// removed has the provider IDs, in lower case, of the machines that the scaler has terminated.
	removed   map[string]bool
	witnesses func() []cluster.Heartbeat
	stopped   func() map[string][]string
	index     *Index
}

// Assess weighs the evidence on every node that is down, was deleted or has a record. The same input gives the same answer.
func Assess(view *cluster.View, now time.Time) *Nodes {
	n := &Nodes{Outages: map[string]*api.NodeOutage{}, view: view, now: now, running: map[string]string{}, removed: map[string]bool{}}
	n.witnesses, n.stopped = sync.OnceValue(n.findWitnesses), sync.OnceValue(n.findStoppedClaims)
	names := n.readPools()
	for name, node := range view.Nodes {
		if unreported(node) || len(provingTaints(node)) > 0 {
			names[name] = true
		}
	}
	for name := range n.history().Departures {
		names[name] = names[name] || view.Nodes[name] == nil
	}
	for _, record := range view.Outages {
		names[cmp.Or(record.Spec.Node, record.Name)] = true
	}
	for name, doubted := range names {
		if doubted {
			n.assess(name)
		}
	}
	n.index = NewIndex(n.Outages)
	return n
}

// Of returns the open outage of the node of that name, or nil if none is known.
func (n *Nodes) Of(name string) *api.NodeOutage {
	if outage := n.Outages[ObjectName(name)]; outage != nil && outage.Open() {
		return outage
	}
	return nil
}

// Missing returns the outage of a node that something refers to and no usable Node satisfies. The label is
// empty for a reference by name. Of a node that Unmoor never saw, nothing is known but that it is missing now.
func (n *Nodes) Missing(label, value string) *api.NodeOutage {
	if known := cmp.Or(n.index.Find(label, value), n.Outages[ObjectName(value)]); known != nil {
		return known
	}
	return n.assess(value)
}

// Reopen is for an ended outage that something is tied to again. Another machine may have had the name since, so no proof carries over.
func (n *Nodes) Reopen(outage *api.NodeOutage) {
	if !outage.Open() && n.view.Nodes[outage.Spec.Node] == nil {
		status := &outage.Status
		if status.State == api.NodeAlive {
			status.Earlier = status.Past(n.stamp())
			status.Explanation, status.ReplacedBy, status.Holds, status.Pods = "", "", nil, nil
			status.Actions, status.Changes, status.Waits = nil, nil, nil
		}
		n.dropProofs(outage)
		status.Began, status.Deleted, status.Probed, status.Ended = n.stamp(), n.stamp(), metav1.MicroTime{}, metav1.MicroTime{}
		outage.Spec.ProviderID, status.Taints, status.StoppedClaims = "", nil, nil
		n.weigh(outage, nil)
	}
}

// Usable returns the Nodes less those whose machines are off.
func (n *Nodes) Usable() map[string]*corev1.Node {
	usable, shared := n.view.Nodes, true
	for _, outage := range n.Outages {
		if outage.Open() && outage.Status.State == api.NodeOff && !outage.NodeDeleted() {
			if shared {
				usable, shared = maps.Clone(usable), false
			}
			delete(usable, outage.Spec.Node)
		}
	}
	return usable
}

func (n *Nodes) assess(name string) *api.NodeOutage {
	node, left := n.view.Nodes[name], n.history().Departures[name]
	outage := n.view.Outages[ObjectName(name)].DeepCopy()
	if outage == nil {
		outage = &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: ObjectName(name)}}
	}
	n.Outages[outage.Name] = outage
	seen := cmp.Or(node, left.Node)
	well := node != nil && (!unreported(node) || n.renewing(name, outage))
	if outage.Spec.Node == "" || !well && isAnotherLoss(outage, node, left) {
		n.begin(outage, name, seen)
	}
	if seen != nil && (outage.Spec.NodeUID == "" || outage.Spec.NodeUID == seen.UID || well) {
		n.noteTaints(outage, seen)
	}
	switch status := &outage.Status; {
	case well && outage.Open():
		outage.Spec.MachineIsOff, status.Ended = nil, n.stamp()
		status.State, status.Evidence = api.NodeAlive, "Its kubelet is heard."
	case outage.Open():
		if node == nil && !outage.NodeDeleted() {
			status.Deleted = metav1.NewMicroTime(cmp.Or(left.Time, n.now))
			// The kubelet may have been back before the deletion, which takes the Lease that would show it.
			if (left.Node == nil || !unreported(left.Node)) && !status.LastHeartbeat.IsZero() && (n.view.NodeLeases[name] == nil || n.heardAgain(outage)) {
				n.dropProofs(outage)
				status.StoppedClaims = nil
			}
		}
		n.weigh(outage, seen)
	}
	return outage
}

// isAnotherLoss reports whether the record is of an earlier loss of that name. The Node is nil or down.
func isAnotherLoss(record *api.NodeOutage, node *corev1.Node, left cluster.Departure) bool {
	switch {
	case node != nil:
		return !record.Open() || record.NodeDeleted() || record.Spec.NodeUID != node.UID
	case left.Node == nil:
		return false
	case !record.Open():
		return left.Time.After(record.Status.Ended.Time) && (!record.NodeDeleted() || record.Spec.NodeUID != left.Node.UID)
	}
	return record.Spec.NodeUID != left.Node.UID && (record.Spec.NodeUID != "" || left.Time.After(record.Status.Deleted.Time))
}

// begin inherits no evidence but which of the same Node's taints its kubelet has outlived.
func (n *Nodes) begin(outage *api.NodeOutage, name string, seen *corev1.Node) {
	var taints []api.SeenTaint
	if seen != nil && outage.Spec.NodeUID == seen.UID {
		taints = outage.Status.Taints
	}
	began := cmp.Or(n.history().Departures[name].Time, n.now)
	if n.view.Nodes[name] != nil {
		began = n.now
	}
	if seen != nil && unreported(seen) {
		began = cluster.Earliest(began, nodestate.ReadinessSince(seen))
		if beat := n.history().Heartbeats[name]; beat.Renewed {
			began = cluster.Earliest(began, beat.Quiet)
		}
	}
	outage.Spec = api.NodeOutageSpec{Node: name, ProviderID: n.running[name]}
	outage.Status = api.NodeOutageStatus{Began: metav1.NewMicroTime(began), Taints: taints, Witnessed: seen != nil || n.running[name] != "", Earlier: outage.Status.Past(metav1.NewMicroTime(began))}
	if seen != nil {
		outage.Spec.NodeUID, outage.Spec.ProviderID, outage.Spec.Labels = seen.UID, seen.Spec.ProviderID, seen.Labels
		outage.Spec.Addresses = nodestate.Addresses(seen)
	}
}

func (n *Nodes) history() *cluster.History { return cmp.Or(n.view.History, &noHistory) }
func (n *Nodes) stamp() metav1.MicroTime   { return metav1.NewMicroTime(n.now) }

var noHistory cluster.History

// unreported is true once kube-controller-manager has missed the kubelet, by its own clock.
func unreported(node *corev1.Node) bool { return nodestate.Readiness(node) == corev1.ConditionUnknown }

// ObjectName is the name of a node's NodeOutage. A pin's value need not be a valid one.
func ObjectName(node string) string {
	if len(validation.IsDNS1123Subdomain(node)) == 0 {
		return node
	}
	return fmt.Sprintf("pin-%.8x", sha256.Sum256([]byte(node)))
}

// MachineIsOffCommand is how a person gives their word.
func MachineIsOffCommand(node string) string {
	return terminal.Command("unmoor", "fix", "node/"+node, "--machine-is-off")
}

// BackInServiceCommand removes Unmoor's taint from a node that is back.
func BackInServiceCommand(node string) string { return terminal.Command("unmoor", "fix", "node/"+node) }

func compareBegan(a, b *api.NodeOutage) int {
	return cmp.Or(a.Status.Began.Compare(b.Status.Began.Time), strings.Compare(a.Name, b.Name))
}

// Index finds outages as pins refer to their nodes.
type Index struct {
	outages map[string]*api.NodeOutage
	byLabel map[string]map[string]*api.NodeOutage
}

// NewIndex indexes each label on first use.
func NewIndex(outages map[string]*api.NodeOutage) *Index {
	return &Index{outages: outages, byLabel: map[string]map[string]*api.NodeOutage{}}
}

// Find returns the open outage of the node that had the label or, failing that, the value as its name. It may return nil.
func (x *Index) Find(label, value string) *api.NodeOutage {
	if x.byLabel[label] == nil {
		byValue := map[string]*api.NodeOutage{}
		for _, outage := range x.outages {
			had, labelled := outage.Spec.Labels[label]
			// Of two machines that had one label in turn, the later has the data.
			if other := byValue[had]; labelled && outage.Open() && (other == nil || compareBegan(outage, other) > 0) {
				byValue[had] = outage
			}
		}
		x.byLabel[label] = byValue
	}
	if found := cmp.Or(x.byLabel[label][value], x.outages[ObjectName(value)]); found != nil && found.Open() {
		return found
	}
	return nil
}
