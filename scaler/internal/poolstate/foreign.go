package poolstate

import (
	"fmt"
	"slices"
	"strings"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

// SkipForeign skips each pool whose tags name a cluster that is not known to be this one, and returns the
// pools whose reason has changed. Machines ordered there would join that cluster, and look unregistered here.
func SkipForeign(pools []*State, nodes nodestate.Index) (changed []*State) {
	tagged := cluster.Filter(pools, func(s *State) bool { return len(s.Read.Clusters.Names()) > 0 })
	witnesses := findWitnesses(tagged, nodes)
	var owners, all []string
	for _, witness := range witnesses {
		owners, all = append(owners, witness.Read.Clusters.Owners...), append(all, witness.Read.Clusters.Claimed...)
	}
	all = append(all, owners...)
	for _, s := range pools {
		ours, reason := all, ""
		if len(owners) > 0 && len(s.Read.Clusters.Owners) > 0 {
			ours = owners
		}
		names := s.Read.Clusters.Names()
		switch i := slices.IndexFunc(names, func(name string) bool { return !slices.Contains(ours, name) }); {
		case i < 0:
		case len(witnesses) > 0:
			reason = fmt.Sprintf("it is tagged for cluster %s, and this is cluster %s, going by the tags of pool %s",
				names[i], strings.Join(witnesses[0].Read.Clusters.Names(), " or "), witnesses[0].Name)
		case s.Read.Clusters.Vouched:
			reason = fmt.Sprintf("it is tagged for cluster %s, and no machine tagged so is a node here; it is scaled once one is", names[i])
		default:
			reason = fmt.Sprintf("it is tagged for cluster %s, and no machine tagged so is a node here; if this is that cluster, add its tag to --node-group-auto-discovery", names[i])
		}
		if reason == s.foreign {
			continue
		}
		if s.Skipped == s.foreign {
			s.Skipped = reason
			s.followRevision()
		}
		s.foreign, changed = reason, append(changed, s)
	}
	return changed
}

// findWitnesses returns the pools whose tags are taken to name this cluster: those with a Node here, else
// those that the flags vouch for, else those that once had a Node. The last two are weaker, and must agree.
func findWitnesses(tagged []*State, nodes nodestate.Index) []*State {
	if live := cluster.Filter(tagged, func(s *State) bool {
		return slices.ContainsFunc(s.Instances, func(instance api.Instance) bool { return nodes.Of(&instance) != nil })
	}); len(live) > 0 {
		return live
	}
	// Flags get copied too. Machines that have never been Nodes here speak against them.
	strangers := cluster.Filter(tagged, func(s *State) bool {
		return len(s.Read.Clusters.Owners) > 0 && !s.hadNode() &&
			slices.ContainsFunc(s.Instances, func(instance api.Instance) bool {
				return instance.State != api.InstanceTerminating && !instance.Ordered
			})
	})
	vouched := cluster.Filter(tagged, func(s *State) bool { return s.Read.Clusters.Vouched && !slices.ContainsFunc(strangers, s.sharesName) })
	for _, witnesses := range [][]*State{vouched, cluster.Filter(tagged, (*State).hadNode)} {
		if len(witnesses) > 0 && len(cluster.Filter(witnesses, witnesses[0].sharesName)) == len(witnesses) {
			return witnesses
		}
	}
	return nil
}

func (s *State) hadNode() bool {
	return s.TemplateSource == api.TemplateFromMembers || slices.ContainsFunc(s.Instances, func(instance api.Instance) bool { return instance.NodeName != "" })
}

func (s *State) sharesName(other *State) bool {
	return slices.ContainsFunc(s.Read.Clusters.Names(), func(name string) bool { return slices.Contains(other.Read.Clusters.Names(), name) })
}
