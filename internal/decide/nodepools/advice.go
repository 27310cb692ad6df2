package nodepools

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// Advice says how to get a pod a new node. Either part can be empty.
type Advice struct{ Message, Command string }

// Grow advises on a pod that needs a new node in one of the zones, or anywhere if there are none.
func (pools Pools) Grow(pod *cluster.Pod, zones []string) Advice {
	where := strings.Join(zones, " or ")
	if len(zones) == 0 {
		zones = []string{""}
	}
	var best *pool
	var zone string
	for _, p := range pools.seen {
		for _, z := range zones {
			if (best == nil || p.reach(z) > best.reach(zone)) && p.suits(pod, z) {
				best, zone = p, z
			}
		}
	}
	selected := pools.selectedBy(pod)
	switch empty := slices.IndexFunc(selected, func(p *pool) bool { return p.nodes == nil }); {
	case best != nil && best.reach(zone) == inZone:
		return best.advise("The pool to grow is "+best.String()+",", zone)
	case empty >= 0 && where != "":
		return selected[empty].advise(fmt.Sprintf("The pod selects %s, which has no node. If that pool exists and spans %s, grow it until it has a node there: first", selected[empty], where), zones[0])
	case empty >= 0:
		return selected[empty].advise(fmt.Sprintf("The pod selects %s, which has no node. If that pool exists, grow it", selected[empty]), "")
	case best != nil && (best.reach(zone) == inSeveralOtherZones || slices.Contains(selected, best)):
		advice := best.advise(fmt.Sprintf("No pool has a node in %s. If %s, now in %s, spans %[1]s too, grow it", zone, best, best.zones()), zone)
		advice.Message += " If not, grow an empty pool there, or add one."
		return advice
	case best == nil && selected != nil:
		return Advice{Message: fmt.Sprintf("The pod selects %s, and a new node there would lack the labels, the size or the toleration too.", selected[0])}
	case len(pools.seen) > 0:
		return pools.search(best, where)
	case where != "":
		return Advice{Message: fmt.Sprintf("Add a node in %s. Its pool may only be empty.", where)}
	}
	return Advice{}
}

// advise ends a sentence with how to grow the pool.
func (p *pool) advise(begun, zone string) Advice {
	if p.witness == nil && p.platform != karpenter {
		return Advice{Message: begun + " to one node."}
	}
	how, command := p.platform.grow(p, zone)
	return Advice{begun + " " + how + ".", command}
}

// search is for a pod whose pool no node shows. The nearest pool, which may be nil, suits it but for the zone.
func (pools Pools) search(nearest *pool, where string) Advice {
	p, wanted := cmp.Or(nearest, pools.seen[0]), "has the labels, the size and the taints for the pod"
	if where != "" {
		wanted = "spans " + where + " and " + wanted
	}
	may := "It may be empty, and so have no node to show it"
	if nearest != nil {
		may += fmt.Sprintf(", or it may be %s, now only in %s", nearest, nearest.zones())
	}
	return Advice{fmt.Sprintf("List the pools, find one that %s, and grow it with %s. %s. Add a pool only if there is none.", wanted, p.platform.tool, may),
		p.platform.list(p.witness)}
}

// How likely a pool is to get a node in a zone, from what its nodes show.
const (
	inOneOtherZone = iota
	inSeveralOtherZones
	inZone
)

func (p *pool) reach(zone string) int {
	switch {
	case zone == "" || p.byZone[zone] > 0:
		return inZone
	case len(p.byZone) > 1 || p.platform == karpenter:
		return inSeveralOtherZones
	}
	return inOneOtherZone
}

func (p *pool) zones() string {
	zones := slices.Sorted(maps.Keys(p.byZone))
	if slices.Equal(zones, []string{""}) {
		return "no zone"
	}
	return strings.Join(zones, ", ")
}

// sampled bounds the nodes that stand for a pool, which may mix machine types.
const sampled = 8

// suits reports whether a new node of the pool, in the zone, could run the pod.
func (p *pool) suits(pod *cluster.Pod, zone string) bool {
	return slices.ContainsFunc(p.nodes[:min(sampled, len(p.nodes))], func(node *corev1.Node) bool {
		// Karpenter picks the machine type for the pod.
		return tolerates(pod, node) && Matcher(pod.NodeSelector, pod.Affinity)(movedTo(node, zone)) && (p.platform == karpenter || largeEnough(node, pod))
	})
}

// Accepts reports whether the pod tolerates a new node like this one, and is small enough for it.
func Accepts(node *corev1.Node, pod *cluster.Pod) bool {
	return tolerates(pod, node) && largeEnough(node, pod)
}

func tolerates(pod *cluster.Pod, node *corev1.Node) bool {
	_, refused := corehelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Tolerations, lasting, true)
	return !refused
}

// lasting reports whether a new node of the pool would keep pods off by the same taint.
func lasting(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !nodestate.IsStatusTaint(taint.Key) && !nodestate.IsStartupTaint(taint.Key, nil)
}

func largeEnough(node *corev1.Node, pod *cluster.Pod) bool {
	for name, wanted := range pod.Requests {
		if wanted.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

// Matcher returns a test of whether a node meets a pod's selector and required node affinity.
func Matcher(selector map[string]string, affinity *corev1.Affinity) func(*corev1.Node) bool {
	required := nodeaffinity.NewRequiredNodeAffinity(selector, affinity)
	return func(node *corev1.Node) bool {
		matches, _ := required.Match(node) // A rule that cannot be parsed matches no node, as in the scheduler.
		return matches
	}
}

// movedTo gives a node with only the labels of a new one like this. An empty zone leaves it where it is.
func movedTo(node *corev1.Node, zone string) *corev1.Node {
	moved := &corev1.Node{}
	moved.Labels = maps.Clone(node.Labels)
	delete(moved.Labels, corev1.LabelHostname)
	for key := range moved.Labels {
		if zone != "" && strings.HasSuffix(key, "/zone") {
			moved.Labels[key] = zone
		}
	}
	return moved
}

// Tags names the tags without which Cluster Autoscaler does not grow an empty group for the pod, whose volumes
// need the further labels. The node tells the cloud. AKS sets its pools' tags itself.
func Tags(node *corev1.Node, pod *cluster.Pod, labels ...string) (tags []string) {
	add := func(kind, name string) {
		// Cluster Autoscaler works out Kubernetes' own, and the pool's.
		known := strings.Contains(name, "kubernetes.io/") && !strings.HasPrefix(name, "node-role.") || name == eksPoolLabel || node.Labels[aksPoolLabel] != ""
		if tag := clouds.TemplateTag(clouds.ProviderOf(node.Spec.ProviderID), kind, name); !known && tag != "" && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	for _, requirement := range requirements(pod) {
		if requirement.Operator == corev1.NodeSelectorOpIn || requirement.Operator == corev1.NodeSelectorOpExists {
			add("label", requirement.Key)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pod.Requests)) {
		if name == corev1.ResourceEphemeralStorage || strings.Contains(string(name), "/") {
			add("resources", string(name))
		}
	}
	for _, key := range labels {
		add("label", key)
	}
	return tags
}
