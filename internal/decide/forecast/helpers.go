package forecast

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/dependencies"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/terminal"
)

// helpers are the pods that a workload needs besides its own.
type helpers struct {
	unmoor    []*cluster.Pod
	operators dependencies.Operators
	drivers   dependencies.Drivers
	shares    []*share
	// mounts has the pods' claims by the name or address of their server, which may be a node's.
	mounts map[string][]mount
}

type mount struct {
	pod   *cluster.Pod
	claim cluster.Key
}

// share is served from within the cluster.
type share struct {
	servers []*cluster.Pod
	// users are workloads.
	users map[string]bool
}

func (f *forecaster) findHelpers(mounting []*cluster.Pod) {
	f.operators, f.drivers, f.mounts = dependencies.FindOperators(f.View), dependencies.FindDrivers(f.View), map[string][]mount{}
	services, byService := dependencies.FindServices(f.View), map[*corev1.Service]*share{}
	f.unmoor = f.View.Pods.Sorted(func(pod *cluster.Pod) bool {
		return pod.Namespace == f.Settings.OwnNamespace && pod.Labels[leader.NameLabel] == "unmoor"
	})
	for _, pod := range mounting {
		for _, key := range pod.ClaimKeys() {
			volume := f.View.VolumeOf(key)
			if volume == nil {
				continue
			}
			// An iSCSI target with further portals outlives the first.
			if server := pins.ServerOf(volume); server != "" && (volume.Spec.ISCSI == nil || len(volume.Spec.ISCSI.Portals) == 0) {
				f.mounts[server] = append(f.mounts[server], mount{pod, key})
			}
			if service := services.Of(volume); service != nil {
				if byService[service] == nil {
					byService[service] = &share{services.Servers(service), map[string]bool{}}
					f.shares = append(f.shares, byService[service])
				}
				byService[service].users[workloadOf(pod)] = true
			}
		}
	}
}

// shareRows has a row for each workload, wherever it runs, whose share loses its server. It fares as that does.
func (s *story) shareRows() (rows []Row) {
	for _, node := range s.nodes {
		for _, address := range append(nodestate.Addresses(s.View.Nodes[node]), node) {
			for _, m := range s.mounts[address] {
				if !s.repaired[m.claim].Action.GivesUpData() {
					rows = append(rows, Row{Workload: workloadOf(m.pod), Loss: s.name, Outcome: NeedsPerson,
						Message: fmt.Sprintf("Claim %s is served by node %s itself, so pod %s is without it until that machine is back.", m.claim.Name, node, m.pod.Name)})
				}
			}
		}
	}
	for _, share := range s.shares {
		lost := s.allOf(share.servers)
		if lost == nil {
			continue
		}
		server := Row{Outcome: NeedsPerson, Message: "It would run on no other node."}
		if len(lost[0].Claims) > 0 {
			server = s.row(lost[0])
		} else if back := s.back(lost); back < never {
			server = Row{Outcome: Recovers, Down: back, Message: "It starts again on another node, but has no claim: Unmoor cannot see whether its data follows."}
			if local := lost[0].LocalVolumes; len(local) > 0 {
				server.Outcome, server.Message = StartsEmpty, fmt.Sprintf("It starts again on another node, without the files of volume %s. If it serves those, keep them in a claim.", terminal.Abridge(local))
			}
		}
		for user := range share.users {
			rows = append(rows, Row{Workload: user, Loss: s.name, Outcome: server.Outcome, Down: server.Down, Command: server.Command,
				Message: fmt.Sprintf("Its share hangs while pod %s, which serves it, is down. %s", lost[0].Key, server.Message)})
		}
	}
	return rows
}

// lostOperator returns the pods of the operator that makes this one, if they are all lost with it.
func (s *story) lostOperator(c *casualty) []*casualty {
	if owner := dependencies.CustomOwner(s.View, c.Pod); owner != nil && !c.OwnedBy("StatefulSet") {
		return s.allOf(s.operators.Of(s.View, dependencies.OperatorOf(c.Pod, owner)))
	}
	return nil
}

// loseHelpers finds whether the loss takes every pod of Unmoor, or of a driver's controller.
func (s *story) loseHelpers() {
	if lost := s.allOf(s.unmoor); lost != nil {
		s.notes = append(s.notes, fmt.Sprintf("Losing %s stops Unmoor, which has no ready pod elsewhere. Run two replicas, apart.", s.words()))
		// It has to hear the silence for itself.
		s.unmoorBack = s.back(lost) + cluster.DefaultLeaseDuration
	}
	for _, driver := range slices.Sorted(maps.Keys(s.drivers)) {
		if lost := s.allOf(s.drivers[driver][cluster.Attacher]); lost != nil {
			s.notes = append(s.notes, fmt.Sprintf("Losing %s stops the controller of CSI driver %s, which has no ready pod elsewhere. Run two replicas of %s, apart.", s.words(), driver, workloadOf(lost[0].Pod)))
			s.stopped[driver] = lost
		}
	}
}

// allOf returns the casualties among the pods, or nil if one is Ready elsewhere.
func (s *story) allOf(pods []*cluster.Pod) (lost []*casualty) {
	for _, pod := range pods {
		if at := slices.IndexFunc(s.casualties, func(c *casualty) bool { return c.Pod == pod }); at >= 0 {
			lost = append(lost, s.casualties[at])
		} else if pod.Ready && !pod.Deleting {
			return nil
		}
	}
	return lost
}

// back is when the first of a program's pods is at work again.
func (s *story) back(lost []*casualty) time.Duration {
	soonest := never
	for _, c := range lost {
		if c.replaced() < soonest && len(s.schedule([]*casualty{c})) == 0 {
			soonest = c.replaced()
		}
	}
	return soonest + takeover
}
