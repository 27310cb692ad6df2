package state

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/plugins"
)

// daemonSet is the pod that a DaemonSet puts on each node that it matches.
type daemonSet struct {
	key         cluster.Key
	pod         *plugins.PodInfo
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	// seenIn is set for a DaemonSet that is known only from its pods, and has the pools that run one.
	seenIn map[*Pool]bool
}

// daemonTolerations are those that the DaemonSet controller adds and that can matter to a new node.
var daemonTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeDiskPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeMemoryPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodePIDPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

func readDaemonSets(view *cluster.View, nodes []Node, infos *podInfos) (sets []daemonSet) {
	if len(view.DaemonSets) == 0 {
		return inferDaemonSets(nodes, infos)
	}
	for _, key := range slices.SortedFunc(maps.Keys(view.DaemonSets), compareKeys) {
		set := view.DaemonSets[key]
		if set.DeletionTimestamp != nil {
			continue
		}
		pod := cluster.NewPod(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Labels: set.Spec.Template.Labels},
			Spec:       set.Spec.Template.Spec,
		})
		sets = append(sets, daemonSet{
			key: key, pod: infos.of(withoutClaims(pod)),
			affinity:    nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, pod.Affinity),
			tolerations: slices.Concat(pod.Tolerations, daemonTolerations),
		})
	}
	return sets
}

// inferDaemonSets stands in for a snapshot's missing DaemonSets, with the newest pod of each.
func inferDaemonSets(nodes []Node, infos *podInfos) (sets []daemonSet) {
	newest, seenIn := map[cluster.Key]*cluster.Pod{}, map[cluster.Key]map[*Pool]bool{}
	for i := range nodes {
		for _, resident := range nodes[i].Residents {
			pod := resident.Pod
			set, ok := daemonSetOf(pod)
			if !ok || pod.Deleting {
				continue
			}
			known := newest[set]
			if known == nil {
				seenIn[set] = map[*Pool]bool{}
			}
			if known == nil || pod.Created.After(known.Created) || pod.Created.Equal(known.Created) && pod.Name < known.Name {
				newest[set] = pod
			}
			seenIn[set][nodes[i].Pool] = true
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(newest), compareKeys) {
		// The controller has replaced the set's node affinity by the name of the pod's node.
		pod := newest[key]
		sets = append(sets, daemonSet{
			key: key, pod: infos.of(withoutClaims(pod)), seenIn: seenIn[key],
			affinity: nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, nil), tolerations: pod.Tolerations,
		})
	}
	return sets
}

// withoutClaims is for a pod that stands for others, whose claims are not known.
func withoutClaims(pod *cluster.Pod) *cluster.Pod {
	bare := *pod
	bare.Claims = nil
	return &bare
}

func compareKeys(a, b cluster.Key) int { return strings.Compare(a.String(), b.String()) }

func daemonSetOf(pod *cluster.Pod) (cluster.Key, bool) {
	if !pod.OwnedBy("DaemonSet") {
		return cluster.Key{}, false
	}
	return cluster.Key{Namespace: pod.Namespace, Name: pod.Owner.Name}, true
}

// daemonsFor returns the pods that the DaemonSets will put on a node, less those that it has.
func (c *Cluster) daemonsFor(sets []daemonSet, node *corev1.Node, p *Pool, has []*cluster.Pod) (daemons []*plugins.PodInfo) {
	for i := range sets {
		set := &sets[i]
		if set.seenIn != nil && p != nil && !set.seenIn[p] && slices.ContainsFunc(p.Members, c.hasStarted) {
			continue
		}
		matches, _ := set.affinity.Match(node)
		if matches && nodematch.Untolerated(node, set.tolerations) == nil && !slices.ContainsFunc(has, set.owns) {
			daemons = append(daemons, set.pod)
		}
	}
	return daemons
}

func (c *Cluster) hasStarted(node *corev1.Node) bool {
	return nodestate.Ready(node) && !c.byName[node.Name].starting
}

func (d *daemonSet) owns(pod *cluster.Pod) bool {
	key, ok := daemonSetOf(pod)
	return ok && key == d.key
}

// staticPods returns, for each pool, the static pods of one member. A new member will run the same.
func (c *Cluster) staticPods(infos *podInfos) map[*Pool][]*plugins.PodInfo {
	byPool := map[*Pool][]*plugins.PodInfo{}
	for _, p := range c.Pools {
		if len(p.Members) == 0 {
			continue
		}
		for _, resident := range c.byName[p.Members[0].Name].Residents {
			if resident.Pod.Static() {
				byPool[p] = append(byPool[p], infos.of(withoutClaims(resident.Pod)))
			}
		}
	}
	return byPool
}

// reserveForDaemons sets room aside on new nodes, and on starting nodes for the DaemonSets that have no pod there yet.
func (c *Cluster) reserveForDaemons(sets []daemonSet, static map[*Pool][]*plugins.PodInfo) {
	for _, t := range c.Templates {
		if t.Zones != nil {
			t.reserveForAnyZone()
		} else {
			t.reserve(append(c.daemonsFor(sets, t.Class.Sample, t.Pool, nil), static[t.Pool]...))
		}
	}
	var pending map[string][]*cluster.Pod
	for i := range c.Nodes {
		n := &c.Nodes[i]
		if !n.starting {
			continue
		}
		if pending == nil {
			pending = c.pendingDaemonPods()
		}
		has := pending[n.Object.Name]
		for _, resident := range n.Residents {
			has = append(has, resident.Pod)
		}
		n.daemons = c.daemonsFor(sets, n.Object, n.Pool, has)
		for _, daemon := range n.daemons {
			n.Free.Add(daemon.Requests, -1)
		}
	}
}

// pendingDaemonPods files the DaemonSets' pods under the name of the one node that each is meant for.
func (c *Cluster) pendingDaemonPods() map[string][]*cluster.Pod {
	byNode := map[string][]*cluster.Pod{}
	for i := range c.Pods {
		pod := &c.Pods[i]
		if pod.NodeName != "" || !pod.OwnedBy("DaemonSet") || !pod.IsPlaceable() {
			continue
		}
		if lists, _ := c.ListsMatching(c.selectors.ForAffinity(pod.Affinity)); len(lists) == 1 && lists[0].Slots() == 1 {
			name := lists[0].Class.Sample.Name
			byNode[name] = append(byNode[name], pod.Pod)
		}
	}
	return byNode
}
