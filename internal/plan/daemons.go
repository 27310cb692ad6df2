package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"unmoor.io/unmoor/internal/cluster"
)

// daemon is the pod that a DaemonSet puts on each node it matches.
type daemon struct {
	set       cluster.Key
	footprint *footprint
	affinity  nodeaffinity.RequiredNodeAffinity
	tolerance tolerance
	// seenIn is set for a daemon known only from its pods, and has the pools that run one.
	seenIn map[*pool]bool
}

// daemonTolerations are those that the DaemonSet controller adds and that can matter to a new node.
var daemonTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeDiskPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeMemoryPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodePIDPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

func (s *simulation) readDaemons() {
	if len(s.view.DaemonSets) == 0 {
		s.inferDaemons()
	}
	for key, set := range s.view.DaemonSets {
		if set.DeletionTimestamp == nil {
			pod := daemonPod(set)
			s.daemons = append(s.daemons, daemon{
				set: key, footprint: s.footprintOf(pod),
				affinity:  nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, pod.Affinity),
				tolerance: tolerance{slices.Concat(pod.Tolerations, daemonTolerations)},
			})
		}
	}
}

func daemonPod(set *appsv1.DaemonSet) *cluster.Pod {
	return cluster.NewPod(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Labels: set.Spec.Template.Labels},
		Spec:       set.Spec.Template.Spec,
	})
}

// inferDaemons stands in for a snapshot's missing DaemonSets, with the newest pod of each.
func (s *simulation) inferDaemons() {
	newest, seenIn := map[cluster.Key]*cluster.Pod{}, map[cluster.Key]map[*pool]bool{}
	for pod := range s.view.Pods.All() {
		set, ok := daemonSetOf(pod)
		if !ok || pod.Deleting || s.byName[pod.NodeName] == nil {
			continue
		}
		known := newest[set]
		if known == nil {
			seenIn[set] = map[*pool]bool{}
		}
		if known == nil || pod.Created.After(known.Created) || pod.Created.Equal(known.Created) && pod.Name < known.Name {
			newest[set] = pod
		}
		seenIn[set][s.byName[pod.NodeName].pool] = true
	}
	for set, pod := range newest {
		// The controller has replaced the set's node affinity by the name of the pod's node.
		s.daemons = append(s.daemons, daemon{
			set: set, footprint: s.footprintOf(pod), seenIn: seenIn[set],
			affinity: nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, nil), tolerance: tolerance{pod.Tolerations},
		})
	}
}

func daemonSetOf(pod *cluster.Pod) (cluster.Key, bool) {
	if !pod.OwnedBy("DaemonSet") {
		return cluster.Key{}, false
	}
	return cluster.Key{Namespace: pod.Namespace, Name: pod.Owner.Name}, true
}

func (d *daemon) runsOn(object *corev1.Node, p *pool) bool {
	if d.seenIn != nil && p != nil && !d.seenIn[p] && slices.ContainsFunc(p.members, hasStarted) {
		return false
	}
	matches, _ := d.affinity.Match(object)
	return matches && d.tolerance.untolerated(object.Spec.Taints) < 0
}

func hasStarted(n *node) bool { return !n.starting && readiness(n.object) == corev1.ConditionTrue }

// daemonsOfNew returns the pods that a new member gets: those of DaemonSets, and an older member's static pods.
func (s *simulation) daemonsOfNew(p *pool, sample *corev1.Node) []*footprint {
	var daemons []*footprint
	for i := range s.daemons {
		if s.daemons[i].runsOn(sample, p) {
			daemons = append(daemons, s.daemons[i].footprint)
		}
	}
	if len(p.members) > 0 {
		for _, r := range p.members[0].residents {
			if r.Pod.Static() {
				daemons = append(daemons, s.byShape[r.Shape])
			}
		}
	}
	return daemons
}

// reserveForDaemons gives each starting node the daemons that have no pod for it yet.
func (s *simulation) reserveForDaemons() {
	daemonPods := s.pendingDaemonPods()
	for _, n := range s.nodes {
		if !n.starting {
			continue
		}
		pods := daemonPods[n]
		for _, r := range n.residents {
			pods = append(pods, r.Pod)
		}
		for i := range s.daemons {
			if d := &s.daemons[i]; d.runsOn(n.object, n.pool) && !slices.ContainsFunc(pods, d.made) {
				n.daemons = append(n.daemons, d.footprint)
			}
		}
	}
}

// pendingDaemonPods files the DaemonSets' subjects under the one node that each is meant for.
func (s *simulation) pendingDaemonPods() map[*node][]*cluster.Pod {
	byNode := map[*node][]*cluster.Pod{}
	for _, sub := range s.subjects {
		if sub.pod.OwnedBy("DaemonSet") && sub.demand != nil {
			if sites, _ := s.sites.mayMatch(sub.demand.rules[affinityRule]); len(sites) == 1 && len(sites[0].nodes) == 1 {
				byNode[sites[0].nodes[0]] = append(byNode[sites[0].nodes[0]], sub.pod)
			}
		}
	}
	return byNode
}

func (d *daemon) made(pod *cluster.Pod) bool {
	set, ok := daemonSetOf(pod)
	return ok && set == d.set
}
