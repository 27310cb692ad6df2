package findings

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// nodeIndex finds the nodes that can reach a volume without trying them all.
type nodeIndex struct {
	// sorted is by name.
	sorted  func() []*corev1.Node
	byLabel map[string]map[string][]*corev1.Node
	// The answers that many volumes share are worked out once. The view stores equal affinities as one.
	byAffinity map[*corev1.VolumeNodeAffinity][]*corev1.Node
	byZones    map[string]zoneState
	installers map[string]string
	byHost     map[string]*corev1.Node
	byMention  map[string][]string
}

func newNodeIndex(nodes map[string]*corev1.Node) *nodeIndex {
	return &nodeIndex{
		sorted:     sync.OnceValue(func() []*corev1.Node { return slices.SortedFunc(maps.Values(nodes), compareNodes) }),
		byLabel:    map[string]map[string][]*corev1.Node{},
		byAffinity: map[*corev1.VolumeNodeAffinity][]*corev1.Node{}, byZones: map[string]zoneState{}, installers: map[string]string{},
	}
}

func compareNodes(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) }

// reaching returns the nodes that the volume's affinity admits, sorted by name.
func (n *nodeIndex) reaching(volume *corev1.PersistentVolume) []*corev1.Node {
	if cluster.Terms(volume.Spec.NodeAffinity) == nil {
		return n.sorted()
	}
	nodes, known := n.byAffinity[volume.Spec.NodeAffinity]
	if known {
		return nodes
	}
	for _, term := range cluster.Terms(volume.Spec.NodeAffinity) {
		nodes = append(nodes, n.candidates(term)...)
	}
	slices.SortFunc(nodes, compareNodes)
	admits := affinityOf(volume)
	nodes = slices.DeleteFunc(slices.Compact(nodes), func(node *corev1.Node) bool { return !admits(node) })
	n.byAffinity[volume.Spec.NodeAffinity] = nodes
	return nodes
}

// at returns the node with that name or address, or nil. A ready node has taken over an address that it shares.
func (n *nodeIndex) at(host string) *corev1.Node {
	if n.byHost == nil {
		n.byHost = map[string]*corev1.Node{}
		for _, node := range n.sorted() {
			for _, address := range node.Status.Addresses {
				if address.Address != "" && (n.byHost[address.Address] == nil || nodestate.Ready(node)) {
					n.byHost[address.Address] = node
				}
			}
			n.byHost[node.Name] = node
		}
	}
	return n.byHost[host]
}

// knownBy returns the nodes that have that name or machine, or report that volume in use, sorted.
func (n *nodeIndex) knownBy(name string) []string {
	if n.byMention == nil {
		n.byMention = map[string][]string{}
		for _, node := range n.sorted() {
			n.byMention[node.Name] = append(n.byMention[node.Name], node.Name)
			// A scale set's machines end in a mere number.
			if machine := path.Base(node.Spec.ProviderID); len(machine) >= 6 {
				n.byMention[machine] = append(n.byMention[machine], node.Name)
			}
			for _, volume := range node.Status.VolumesInUse {
				n.byMention[string(volume)] = append(n.byMention[string(volume)], node.Name)
			}
		}
	}
	return n.byMention[name]
}

// zoneState is what the nodes of some zones can do for a pod.
type zoneState struct {
	// usable is the first that takes pods. Without one, unusable says what is wrong with each.
	usable   *corev1.Node
	unusable []string
}

func (n *nodeIndex) inZones(key string, zones []string) zoneState {
	id := key + "=" + strings.Join(zones, ",")
	state, known := n.byZones[id]
	if known {
		return state
	}
	var nodes []*corev1.Node
	for _, zone := range zones {
		nodes = slices.Concat(nodes, n.labelled(key, zone), n.labelled(corev1.LabelTopologyZone, zone))
	}
	slices.SortFunc(nodes, compareNodes)
	for _, node := range slices.Compact(nodes) {
		why := unusable(node)
		if why == "" {
			state.usable = node
			break
		}
		state.unusable = append(state.unusable, node.Name+" is "+why)
	}
	n.byZones[id] = state
	return state
}

// installer returns the command that installs the driver, going by the first node that tells one.
func (n *nodeIndex) installer(driver string) string {
	command, known := n.installers[driver]
	for i := 0; !known && command == "" && i < len(n.sorted()); i++ {
		command = nodepools.InstallDriver(n.sorted()[i], driver)
	}
	n.installers[driver] = command
	return command
}

// candidates goes by the term's narrowest list of values.
func (n *nodeIndex) candidates(term corev1.NodeSelectorTerm) []*corev1.Node {
	fewest, count := [][]*corev1.Node{n.sorted()}, len(n.sorted())
	for _, requirement := range term.MatchExpressions {
		if requirement.Operator != corev1.NodeSelectorOpIn {
			continue
		}
		listed, size := make([][]*corev1.Node, len(requirement.Values)), 0
		for i, value := range requirement.Values {
			listed[i] = n.labelled(requirement.Key, value)
			size += len(listed[i])
		}
		if size < count {
			fewest, count = listed, size
		}
	}
	return slices.Concat(fewest...)
}

func (n *nodeIndex) labelled(key, value string) []*corev1.Node {
	if n.byLabel[key] == nil {
		n.byLabel[key] = map[string][]*corev1.Node{}
		for _, node := range n.sorted() {
			if value, has := node.Labels[key]; has {
				n.byLabel[key][value] = append(n.byLabel[key][value], node)
			}
		}
	}
	return n.byLabel[key][value]
}

// affinityOf matches labels alone, as Kubernetes does for a volume.
func affinityOf(volume *corev1.PersistentVolume) func(*corev1.Node) bool {
	if cluster.Terms(volume.Spec.NodeAffinity) == nil {
		return func(*corev1.Node) bool { return true }
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required)
	return func(node *corev1.Node) bool {
		matches, _ := selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}})
		return matches
	}
}

// unusable says why a node takes no pod at all, or returns "".
func unusable(node *corev1.Node) string {
	switch {
	case !nodestate.Ready(node):
		return "not ready"
	case node.DeletionTimestamp != nil, slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "ToBeDeletedByClusterAutoscaler" }):
		return "being removed"
	case node.Spec.Unschedulable:
		return "cordoned"
	}
	return ""
}
