package nodepools

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/terminal"
)

// Advice says how to get a pod a new node. Either part can be empty.
type Advice struct{ Message, Command string }

// Grow advises on a pod that needs a new node in one of the zones, or anywhere if there are none.
func (pools Pools) Grow(pod *cluster.Pod, zones []string) Advice {
	if len(zones) == 0 {
		zones = []string{""}
	}
	var best *pool
	var zone string
	for _, p := range pools {
		for _, z := range zones {
			if (best == nil || p.reach(z) > best.reach(zone)) && p.suits(pod, z) {
				best, zone = p, z
			}
		}
	}
	switch {
	case best == nil:
		return pools.noneSuits(zones)
	case best.platform.edit != nil:
		return best.platform.edit(best, zone)
	case best.reach(zone) == inZone:
		size := best.sizeFor(zone)
		return Advice{fmt.Sprintf("The pool to grow is %s, from %d to %d nodes%s.", best, best.size(), size, best.whyMore(zone)), best.platform.grow(best, size)}
	case best.reach(zone) == inOneOtherZone && best.platform.create != nil && matches(pod, best.plainNode(zone)):
		return Advice{fmt.Sprintf("No pool has a node in %s. The nearest is %s, in %s: add one like it in %[1]s, unless an empty one is there to grow.", zone, best, best.zones()),
			best.platform.create(best, zone)}
	}
	return Advice{fmt.Sprintf("No pool has a node in %s. The nearest is %s, in %s. If it spans %[1]s too, grow it from %[4]d to %[5]d nodes, since the cloud fills the emptiest zone; if not, add a pool there.",
		zone, best, best.zones(), best.size(), best.size()+1), best.platform.grow(best, best.size()+1)}
}

func (pools Pools) noneSuits(zones []string) Advice {
	var names []string
	for _, p := range pools {
		names = append(names, p.String())
	}
	switch {
	case len(pools) > 0:
		return Advice{Message: fmt.Sprintf("A new node of %s would lack the labels, the size or the toleration too, so the pod needs another pool.", terminal.Abridge(names))}
	case zones[0] != "":
		return Advice{Message: fmt.Sprintf("Add a node in %s.", strings.Join(zones, " or "))}
	}
	return Advice{}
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

func (p *pool) whyMore(zone string) string {
	if p.sizeFor(zone) > p.size()+1 {
		return ", since it balances its zones and the last may be the first in " + zone
	}
	return ""
}

// sampled bounds the nodes that stand for a pool, which may mix machine types.
const sampled = 8

// suits reports whether a new node of the pool, in the zone, could run the pod.
func (p *pool) suits(pod *cluster.Pod, zone string) bool {
	return slices.ContainsFunc(p.nodes[:min(sampled, len(p.nodes))], func(node *corev1.Node) bool {
		// Karpenter picks the machine type for the pod.
		return tolerates(pod, node) && matches(pod, movedTo(node.Labels, zone)) && (p.platform == karpenter || largeEnough(node, pod))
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

func matches(pod *cluster.Pod, labels map[string]string) bool {
	node := &corev1.Node{}
	node.Labels = labels
	matched, _ := nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, pod.Affinity).Match(node)
	return matched
}

// movedTo gives the labels of a new node like this one. An empty zone leaves it where it is.
func movedTo(labels map[string]string, zone string) map[string]string {
	moved := maps.Clone(labels)
	delete(moved, corev1.LabelHostname)
	for key := range moved {
		if zone != "" && strings.HasSuffix(key, "/zone") {
			moved[key] = zone
		}
	}
	return moved
}

// plainNode gives the labels that a new pool of the same machines gets without being told.
func (p *pool) plainNode(zone string) map[string]string {
	labels := movedTo(p.nodes[0].Labels, zone)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return !strings.Contains(key, "kubernetes.io/") && !strings.HasPrefix(key, "topology.")
	})
	return labels
}
