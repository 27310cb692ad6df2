package cloud

import (
	"slices"
	"strings"
)

// Clusters is what a pool's tags say about whose it is. Both lists are sorted.
type Clusters struct {
	// Owners come from the tags that name the cluster which the machines join.
	Owners []string
	// Claimed come from Cluster Autoscaler's discovery tags, which get copied from cluster to cluster.
	Claimed []string
	// Vouched is set if the flags name the pool, or all of its Names.
	Vouched bool
}

// Names are the owners or, for want of any, the claimed ones.
func (c Clusters) Names() []string {
	if len(c.Owners) > 0 {
		return c.Owners
	}
	return c.Claimed
}

// Same reports whether two reads name the same clusters.
func (c Clusters) Same(other Clusters) bool { return slices.Equal(c.Names(), other.Names()) }

// Clusters reads a pool's tags. Azure's names must be in lower case.
func (d Discovery) Clusters(tags map[string]string, named bool) Clusters {
	clusters := clustersIn(tags)
	var flagged []string
	for _, selector := range d.Selectors {
		in := clustersIn(selector.Tags)
		flagged = slices.Concat(flagged, in.Owners, in.Claimed)
	}
	clusters.Vouched = named || !slices.ContainsFunc(clusters.Names(), func(name string) bool { return !slices.Contains(flagged, name) })
	return clusters
}

func clustersIn(tags map[string]string) Clusters {
	var owners, claimed []string
	for key, value := range tags {
		switch key {
		case "eks:cluster-name", "alpha.eksctl.io/cluster-name", "KubernetesCluster":
			owners = append(owners, value)
		case "aks-managed-cluster-name", "kubernetescluster":
			owners = append(owners, strings.ToLower(value))
		case "cluster-autoscaler-name":
			claimed = append(claimed, strings.ToLower(value))
		}
		for _, prefix := range []string{"kubernetes.io/cluster/", "kubernetes.io_cluster_", "sigs.k8s.io_cluster-api-provider-azure_cluster_"} {
			if name, found := strings.CutPrefix(key, prefix); found {
				owners = append(owners, name)
			}
		}
		if name, found := strings.CutPrefix(key, "k8s.io/cluster-autoscaler/"); found && name != "enabled" && !strings.Contains(name, "/") {
			claimed = append(claimed, name)
		}
	}
	tidy := func(names []string) []string {
		slices.Sort(names)
		return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
	}
	return Clusters{Owners: tidy(owners), Claimed: tidy(claimed)}
}
