package pins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

// replica is what one pod has lost.
type replica struct {
	pod string
	// repairs are about its claims whose data went, or may have gone, with a node.
	repairs []*Repair
	// ignored is such a claim that has opted out, if there is one.
	ignored *claimInfo
}

// lostWithNode reports whether the claim's data is, or may be, only on nodes or disks that are gone.
func (r *rules) lostWithNode(c claimInfo) bool {
	if !c.bound() || c.reachable() {
		return r.lostWithZone(c)
	}
	lost, _ := lostNodes(c.volume.Spec.NodeAffinity, c.driver, r.nodes)
	return lost != nil || c.wipe != nil
}

// keepReplicasWhole lets all of a replica's lost claims go, or none: with a part of them its pod
// stays down, and has half its data if the node returns. It also words the command by which a person decides.
func (r *rules) keepReplicasWhole(repairs []Repair, ignored []claimInfo) {
	if !slices.ContainsFunc(repairs, func(repair Repair) bool { return repair.Action.GivesUpData() || repair.Decision != "" }) {
		return
	}
	for _, replica := range r.groupByReplica(repairs, ignored) {
		r.keepWhole(replica)
		command := r.decideCommand(replica.repairs)
		var claims []cluster.Key
		for _, repair := range replica.repairs {
			claims = append(claims, repair.Claim)
		}
		for _, repair := range replica.repairs {
			if repair.Replica = claims; repair.Decision != "" {
				repair.Fix = command
			}
		}
	}
}

func (r *rules) groupByReplica(repairs []Repair, ignored []claimInfo) (replicas []*replica) {
	byPod := map[cluster.Key]*replica{}
	replicaOf := func(claim *corev1.PersistentVolumeClaim) *replica {
		key := cluster.Key{Namespace: claim.Namespace}
		if successor := r.workloads.successorOf(claim); successor != nil {
			key.Name = successor.Pod
		} else if pod := r.workloads.podOf(claim); pod != nil {
			key.Name = pod.Name
		}
		if key.Name == "" || byPod[key] == nil {
			byPod[key] = &replica{pod: key.Name}
			replicas = append(replicas, byPod[key])
		}
		return byPod[key]
	}
	for i := range repairs {
		if repair := &repairs[i]; repair.Action != StripSelectedNode && r.lostWithNode(r.about(repair.Claim)) {
			replica := replicaOf(r.view.Claims[repair.Claim])
			replica.repairs = append(replica.repairs, repair)
		}
	}
	for _, info := range ignored {
		if r.lostWithNode(info) {
			if replica := replicaOf(info.claim); replica.ignored == nil || replica.ignored.claim.Name < info.claim.Name {
				replica.ignored = &info
			}
		}
	}
	return replicas
}

func (r *rules) keepWhole(replica *replica) {
	staying := cluster.Filter(replica.repairs, func(repair *Repair) bool { return !repair.Action.GivesUpData() })
	for _, repair := range replica.repairs {
		if !repair.Action.GivesUpData() && repair.Held == "" {
			continue
		}
		switch s, other := r.strandedBy(*repair), r.instanceClaimThatStays(replica, *repair); {
		case other != "":
			*repair = s.claimMustStay(other, repair.Successor)
		case replica.ignored != nil:
			*repair = s.otherClaimIgnored(*replica.ignored, replica.pod)
		case repair.Held == "" && staying != nil:
			*repair = s.waitsForOtherClaim(*repair, *staying[0], replica.pod)
		}
	}
}

// instanceClaimThatStays names a claim, whole or ignored, of an instance whose operator can use no part of one.
func (r *rules) instanceClaimThatStays(replica *replica, release Repair) string {
	if release.Successor == nil {
		return ""
	}
	for _, name := range release.Successor.Claims {
		claim := r.view.Claims[cluster.Key{Namespace: release.Claim.Namespace, Name: name}]
		if claim != nil && claim.DeletionTimestamp == nil && !slices.ContainsFunc(replica.repairs, func(repair *Repair) bool { return repair.Claim.Name == name }) {
			return name
		}
	}
	return ""
}

// Deciding returns the standing value of a repair that gives data up, and the command by which a person confirms it for the whole replica.
func Deciding(view *cluster.View, repair Repair) (value, command string) {
	r := newRules(view)
	var replica []*Repair
	for _, key := range repair.Replica {
		replica = append(replica, &Repair{Volume: view.Claims[key].Spec.VolumeName, Decision: r.about(key).onLoss.giveUp})
	}
	return r.about(repair.Claim).onLoss.giveUp, r.decideCommand(replica)
}

// decideCommand gives up the data of each repair that asks for a decision.
func (r *rules) decideCommand(repairs []*Repair) string {
	var commands []string
	for _, value := range []string{Release, Recreate} {
		var volumes, unmark []string
		for _, repair := range repairs {
			if repair.Decision != value {
				continue
			}
			volumes = append(volumes, repair.Volume)
			if r.view.Volumes[repair.Volume].Annotations[SeenWhileWell] != "" {
				unmark = []string{SeenWhileWell + "-"}
			}
		}
		if volumes != nil {
			commands = append(commands, annotateCommand(value, volumes, unmark...))
		}
	}
	return strings.Join(commands, " && ")
}

func annotateCommand(value string, volumes []string, more ...string) string {
	return terminal.Command(slices.Concat([]string{"kubectl", "annotate", "--overwrite", "pv"}, volumes, []string{OnNodeLoss + "=" + value}, more)...)
}

func (r *rules) strandedBy(repair Repair) stranded {
	return stranded{claimInfo: r.about(repair.Claim), lost: repair.Lost, rules: r}
}
