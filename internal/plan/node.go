package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// node is a node that exists, is on its way or is planned.
type node struct {
	// free is below zero where pods are to be preempted. yielding is what expendable pods hold.
	free, yielding amounts
	site           *site
	slot           int
	id             int32
	// residents are the node's pods in the view, and fixed their footprints unless they are subjects.
	residents []cluster.Resident
	fixed     []*footprint

	// object is nil for a node that does not exist yet. That of a starting node shows it as it will be.
	object            *corev1.Node
	pool              *pool
	starting, leaving bool
	// daemons are pods that the node will get before any other.
	daemons []*footprint

	// exclusive has the pods with host ports or inline disks.
	exclusive []*cluster.Shape
	// mounting has the pods with claims or inline disks, from which disks is made when first needed.
	mounting []*cluster.Pod
	disks    *diskLoad

	subjects []*subject
	// begun is the step at which the node got its first subject.
	begun int
}

func (n *node) stage() stage {
	if n.starting {
		return upcoming
	}
	return existing
}

func (s *simulation) readNodes() {
	names := slices.Sorted(maps.Keys(s.view.Nodes))
	nodes := make([]node, len(names))
	s.nodes, s.byName = make([]*node, len(names)), make(map[string]*node, len(names))
	for i, name := range names {
		object := s.view.Nodes[name]
		s.lastNodeID++
		nodes[i] = node{id: s.lastNodeID, object: object, leaving: object.DeletionTimestamp != nil, residents: s.view.Pods.On(name)}
		s.nodes[i], s.byName[name] = &nodes[i], &nodes[i]
	}
}

func (s *simulation) isYoung(object *corev1.Node) bool {
	return !object.CreationTimestamp.IsZero() && s.now.Sub(object.CreationTimestamp.Time) < s.options.MaxNodeProvisionTime
}

// settleNodes puts the nodes that exist or are on their way into the cluster, without their pods.
func (s *simulation) settleNodes() {
	for _, n := range s.nodes {
		if s.isYoung(n.object) && !n.leaving {
			s.anticipate(n)
		}
		n.object = withConditionTaints(n.object)
		n.free = s.resources.allocatable(n.object.Status.Allocatable)
	}
	s.sortIntoSites()
	s.storage.arrangeShelves(&s.sites)
	s.reserveForDaemons()
	for _, n := range s.nodes {
		for _, daemon := range n.daemons {
			n.free.add(daemon.requests, -1)
			n.hold(daemon.shape, 1)
		}
		s.enter(n, 1)
	}
	for _, pool := range s.pools {
		for _, zone := range pool.expected {
			s.open(pool.offerIn(zone), upcoming)
		}
	}
}

// anticipate shows a young node as it will be once it has started, if that differs from how it is.
func (s *simulation) anticipate(n *node) {
	ready := readiness(n.object)
	if ready == corev1.ConditionUnknown {
		return
	}
	started := *n.object
	started.Status.Conditions = nil
	started.Spec.Taints = s.lastingTaints(started.Spec.Taints)
	n.starting = ready == corev1.ConditionFalse || len(started.Spec.Taints) < len(n.object.Spec.Taints)

	zone := started.Labels[corev1.LabelTopologyZone]
	promised := zoneLabels(providerOf(started.Spec.ProviderID), zone, nil)
	if n.pool != nil {
		offer := n.pool.offerIn(zone)
		promised = offer.sites[planned].sample.Labels
		allocatable, grew := withMissing(started.Status.Allocatable, n.pool.status.Template.Allocatable, func(name corev1.ResourceName) bool {
			held := started.Status.Allocatable[name]
			return held.IsZero() && offer.hasAny(slices.Index(s.resources, name))
		})
		started.Status.Allocatable, n.starting = allocatable, n.starting || grew
	}
	labels, grew := withMissing(started.Labels, promised, func(key string) bool {
		_, has := started.Labels[key]
		return !has && s.rules.mentions[key] != nil
	})
	if started.Labels, n.starting = labels, n.starting || grew; n.starting {
		n.object = &started
	}
}

// withMissing returns the entries with those promised that are missing, and whether there were any.
func withMissing[M ~map[K]V, K comparable, V any](entries, promised M, missing func(K) bool) (M, bool) {
	added := M{}
	for key, value := range promised {
		if missing(key) {
			added[key] = value
		}
	}
	if len(added) == 0 {
		return entries, false
	}
	merged := M{}
	maps.Copy(merged, entries)
	maps.Copy(merged, added)
	return merged, true
}

var (
	startupTaints = []string{
		corev1.TaintNodeNotReady,
		corev1.TaintNodeNetworkUnavailable,
		"node.cloudprovider.kubernetes.io/uninitialized",
	}
	startupTaintPrefixes = []string{
		"startup-taint.cluster-autoscaler.kubernetes.io/",
		"ignore-taint.cluster-autoscaler.kubernetes.io/",
		"readiness.k8s.io/",
	}
)

// agentNotReady ends the startup taints of Cilium and of the EBS, EFS, Azure Disk and other CSI drivers.
const agentNotReady = "/agent-not-ready"

func (s *simulation) lastingTaints(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool {
		return slices.Contains(startupTaints, taint.Key) || slices.Contains(s.options.StartupTaints, taint.Key) ||
			strings.HasSuffix(taint.Key, agentNotReady) ||
			slices.ContainsFunc(startupTaintPrefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
	})
}

// readiness takes a node without the condition, as in a snapshot written by hand, for ready.
func readiness(object *corev1.Node) corev1.ConditionStatus {
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return corev1.ConditionTrue
}

// withConditionTaints adds the taints that the node controller is about to, so that taints alone tell a node's state.
func withConditionTaints(object *corev1.Node) *corev1.Node {
	ensure := func(key string) {
		taint := corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
		if !slices.ContainsFunc(object.Spec.Taints, func(held corev1.Taint) bool { return held.MatchTaint(&taint) }) {
			tainted := *object
			tainted.Spec.Taints = append(slices.Clip(object.Spec.Taints), taint)
			object = &tainted
		}
	}
	switch readiness(object) {
	case corev1.ConditionFalse:
		ensure(corev1.TaintNodeNotReady)
	case corev1.ConditionUnknown:
		ensure(corev1.TaintNodeUnreachable)
	case corev1.ConditionTrue:
	}
	if object.Spec.Unschedulable {
		ensure(corev1.TaintNodeUnschedulable)
	}
	return object
}

// enter makes the node and its daemons count in the topology, or with a delta of -1 stop counting.
func (s *simulation) enter(n *node, delta int32) {
	for _, scope := range s.topology.scopes {
		scope.add(n, delta)
	}
	for _, daemon := range n.daemons {
		for _, tally := range daemon.counted {
			tally.add(n, delta)
		}
	}
}

// occupy puts a pod on a node, or with a delta of -1 takes it off.
func (s *simulation) occupy(n *node, o occupant, delta int32) {
	s.weigh(n, o.footprint, o.pod.Deleting, delta)
	for _, claim := range o.claims {
		claim.use(n, delta)
	}
	if len(o.pod.Claims) > 0 {
		n.mounting = adjust(n.mounting, o.pod, delta)
		if n.disks != nil {
			n.disks.add(s.storage.claimedDisks(o.pod), delta)
		}
	}
}

// weigh is occupy for all but the pod's claims.
func (s *simulation) weigh(n *node, f *footprint, deleting bool, delta int32) {
	n.free.add(f.requests, -int64(delta))
	if f.yields {
		if n.yielding == nil {
			n.yielding = make(amounts, len(n.free))
		}
		n.yielding.add(f.requests, int64(delta))
		s.hasYielding = true
	}
	n.site.refresh(n.slot)
	for _, tally := range f.counted {
		if tally.scope == nil || !deleting {
			tally.add(n, delta)
		}
	}
	if f.exclusive {
		n.hold(f.shape, delta)
	}
}

func (n *node) hold(shape *cluster.Shape, delta int32) {
	if len(shape.HostPorts)+len(shape.InlineDisks) > 0 {
		n.exclusive = adjust(n.exclusive, shape, delta)
	}
	if len(shape.InlineDisks) > 0 {
		n.disks = nil
	}
}

// adjust adds the item to the list, or with a delta of -1 removes it.
func adjust[T comparable](list []T, item T, delta int32) []T {
	if delta > 0 {
		return append(list, item)
	}
	i := slices.Index(list, item)
	return slices.Delete(list, i, i+1)
}

// put places a subject on a node that accepts it.
func (s *simulation) put(sub *subject, n *node) {
	s.steps++
	sub.node, sub.step = n, s.steps
	if len(n.subjects) == 0 {
		n.begun = s.steps
	}
	n.subjects = append(n.subjects, sub)
	bind(sub, n)
	s.occupy(n, sub.occupant, 1)
}

// lift takes a subject off its node.
func (s *simulation) lift(sub *subject) {
	s.lifts++
	s.occupy(sub.node, sub.occupant, -1)
	sub.node.subjects = adjust(sub.node.subjects, sub, -1)
	sub.node = nil
}

// withdraw takes an empty node out of the cluster, and restore puts it back.
func (s *simulation) withdraw(n *node) {
	s.enter(n, -1)
	n.site.set(n.slot, nil)
}

func (s *simulation) restore(n *node) {
	s.lifts++
	n.site.set(n.slot, n)
	s.enter(n, 1)
}
