package pins

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// sameOutage is how long before a loss's other signs a person's decision about a peer is taken to be
// about the same loss. An ordered set makes the next waiting pod only once the emptied replica is Ready.
const sameOutage = 24 * time.Hour

// census weighs the replicas that hold one kind of data.
type census struct {
	replicas int
	// peers are Ready, and have had their data since before the loss.
	peers int
	// lacking have lost their data, or may have, or started empty since the loss. They could outvote the peers.
	lacking int
	// primary means that CloudNativePG has a Ready primary with its data.
	primary bool
}

func (c census) refills() bool { return c.peers > 0 && c.peers >= c.lacking }

// member is one replica, with its claims of the kind that is weighed.
type member struct {
	// pod is nil if the replica has none.
	pod    *cluster.Pod
	claims []cluster.Key
}

// peerGroup names the replicas that refill each other: by their claims' pattern, or by a Kafka cluster and a role in it.
type peerGroup struct {
	cluster.Key
	role string
}

// peerIndex answers whether other replicas still have the data that a claim has lost.
type peerIndex struct {
	*rules
	// byPattern files each claim under its name with one number replaced by *, as in data-db-*.
	byPattern map[cluster.Key][]cluster.Key
	byRole    map[peerGroup][]member
	// emptiedByHand holds the claims whose earlier volume a person gave up.
	emptiedByHand map[cluster.Key]bool
	counted       map[peerGroup]census
}

func newPeerIndex(r *rules) *peerIndex {
	p := &peerIndex{
		rules: r, byPattern: map[cluster.Key][]cluster.Key{}, byRole: map[peerGroup][]member{},
		emptiedByHand: map[cluster.Key]bool{}, counted: map[peerGroup]census{},
	}
	for claim := range r.view.Claims {
		p.fileByPattern(claim)
	}
	for claim := range r.workloads.pods() {
		if r.view.Claims[claim] == nil {
			p.fileByPattern(claim)
		}
	}
	for pod := range r.view.Pods.All() {
		for _, group := range kafkaRoles(pod) {
			own := cluster.Filter(pod.ClaimKeys(), func(claim cluster.Key) bool { return ownerRules[strimzi].makes(claim.Name, pod.Name) })
			p.byRole[group] = append(p.byRole[group], member{pod: pod, claims: own})
		}
	}
	for _, volume := range r.view.Volumes {
		if volume.Status.Phase == corev1.VolumeReleased && givesUp(volume.Annotations[OnNodeLoss]) {
			p.emptiedByHand[cluster.ClaimOf(volume)] = true
		}
	}
	return p
}

func (p *peerIndex) fileByPattern(claim cluster.Key) {
	parts := strings.Split(claim.Name, "-")
	for i, part := range parts {
		if _, numbered := parseOrdinal(part); numbered {
			parts[i] = "*"
			pattern := cluster.Key{Namespace: claim.Namespace, Name: strings.Join(parts, "-")}
			p.byPattern[pattern] = append(p.byPattern[pattern], claim)
			parts[i] = part
		}
	}
}

// kafkaRoles returns a group for each role of a Strimzi pod. A role spans node pools, and only pods are labelled with it.
func kafkaRoles(pod *cluster.Pod) (groups []peerGroup) {
	if pod == nil || pod.Owner == nil || groupKindOf(pod.Owner) != strimzi || len(pod.Claims) == 0 {
		return nil
	}
	kafka := cluster.Key{Namespace: pod.Namespace, Name: cmp.Or(pod.Labels[ownerRules[strimzi].clusterLabel], pod.Owner.Name)}
	if pod.Labels["app.kubernetes.io/name"] == "zookeeper" {
		return []peerGroup{{kafka, "zookeeper"}}
	}
	broker := pod.Labels["strimzi.io/broker-role"]
	if pod.Labels["strimzi.io/controller-role"] == "true" || broker == "false" {
		groups = append(groups, peerGroup{kafka, "controller"})
	}
	if broker == "true" || groups == nil {
		groups = append(groups, peerGroup{kafka, "broker"})
	}
	return groups
}

// censusOf weighs the replicas of a released claim. Each claim template counts by itself, since
// logs cannot stand in for data. Of a pod's several roles, the worst off is returned.
func (p *peerIndex) censusOf(release Repair) (result census) {
	successor, claim := release.Successor, release.Claim
	if roles := kafkaRoles(p.view.Pods.Get(cluster.Key{Namespace: claim.Namespace, Name: successor.Pod})); roles != nil {
		for _, group := range roles {
			if _, known := p.counted[group]; !known {
				p.counted[group] = p.count(p.byRole[group])
			}
			if result = p.counted[group]; !result.refills() {
				break
			}
		}
		return result
	}
	// The pod's name is part of the claim's, and ends in the ordinal.
	end := strings.LastIndex(claim.Name, successor.Pod) + len(successor.Pod)
	digits := len(strconv.Itoa(int(successor.Ordinal)))
	before, after, podPrefix := claim.Name[:end-digits], claim.Name[end:], successor.Pod[:len(successor.Pod)-digits]
	group := peerGroup{Key: cluster.Key{Namespace: claim.Namespace, Name: before + "*" + after}}
	if known, counted := p.counted[group]; counted {
		return known
	}
	set := p.view.StatefulSets[cluster.Key{Namespace: claim.Namespace, Name: successor.StatefulSet}]
	var members []member
	for _, peer := range p.byPattern[group.Key] {
		ordinal := peer.Name[len(before) : len(peer.Name)-len(after)]
		if set != nil {
			if _, wanted := Replica(set, ordinal); !wanted {
				continue
			}
		}
		pod := p.view.Pods.Get(cluster.Key{Namespace: claim.Namespace, Name: podPrefix + ordinal})
		members = append(members, member{pod: pod, claims: []cluster.Key{peer}})
	}
	result = p.count(members)
	if set != nil {
		// A replica that has neither claim nor pod will start empty too.
		absent := int(ptr.Deref(set.Spec.Replicas, 1)) - len(members)
		result.replicas, result.lacking = result.replicas+absent, result.lacking+absent
	}
	p.counted[group] = result
	return result
}

func (p *peerIndex) count(members []member) census {
	result := census{replicas: len(members)}
	predates := p.predatesLoss(members)
	for _, m := range members {
		whole := !slices.ContainsFunc(m.claims, func(claim cluster.Key) bool { return !p.intact(claim) })
		serving := whole && p.serving(m)
		result.primary = result.primary || serving && m.pod.Labels["cnpg.io/instanceRole"] == "primary"
		switch {
		case !whole || slices.ContainsFunc(m.claims, func(claim cluster.Key) bool { return !predates(claim) }):
			result.lacking++
		case serving:
			result.peers++
		}
	}
	return result
}

// predatesLoss returns a test of whether an existing claim of the members is older than their loss.
func (p *peerIndex) predatesLoss(members []member) func(cluster.Key) bool {
	var began, oldestLost time.Time
	for _, m := range members {
		for _, key := range m.claims {
			if claim := p.view.Claims[key]; claim != nil && p.lostWithNode(p.about(key)) {
				began, oldestLost = cluster.Earliest(began, p.lossBegan(m.pod, p.view.VolumeOf(key))), cluster.Earliest(oldestLost, claim.CreationTimestamp.Time)
			}
		}
	}
	return func(key cluster.Key) bool {
		created := p.view.Claims[key].CreationTimestamp.Time
		if p.emptiedByHand[key] && !created.Before(oldestLost) {
			return !began.IsZero() && created.Before(began.Add(-sameOutage))
		}
		// Times have whole seconds, but a claim as old as a lost one was surely there before.
		return began.IsZero() || created.Before(began) || !created.After(oldestLost)
	}
}

// lossBegan returns the earliest sign that a replica has lost its data, or the zero time if there is
// none yet. The pod may be nil. No release begins before one waits.
func (p *peerIndex) lossBegan(pod *cluster.Pod, volume *corev1.PersistentVolume) (began time.Time) {
	if pod != nil && pod.NodeName == "" {
		began = pod.Created
	} else if pod != nil && !pod.Mounted {
		began = pod.MountingSince
	}
	lost, _ := lostNodes(volume.Spec.NodeAffinity, driverOf(volume, nil), p.nodes)
	for _, ref := range lost {
		if outage := p.outages.Find(ref.Label, ref.Value); outage != nil {
			began = cluster.Earliest(began, cluster.Earliest(outage.Status.Began.Time, outage.Status.Deleted.Time).Truncate(time.Second))
		}
	}
	return began
}

// intact reports whether the claim has data within reach. Nodes that fail together are deleted
// one by one, so data on a NotReady node does not count.
func (p *peerIndex) intact(key cluster.Key) bool {
	claim := p.view.Claims[key]
	if claim == nil || claim.DeletionTimestamp != nil || claim.Annotations["cnpg.io/pvcStatus"] == "initializing" {
		return false
	}
	info := p.about(key)
	return info.bound() && info.wipe == nil && (info.reachable() || p.nodes.serve(info.volume, info.driver))
}

// serving asks the node too, since a pod stays Ready for a while after its node has gone.
func (p *peerIndex) serving(m member) bool {
	if m.pod == nil || !m.pod.Ready || m.pod.Deleting || len(m.claims) == 0 || !slices.Contains(m.pod.ClaimKeys(), m.claims[0]) {
		return false
	}
	node := p.view.Nodes[m.pod.NodeName]
	return node != nil && nodestate.Ready(node)
}
