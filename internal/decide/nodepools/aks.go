package nodepools

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/terminal"
)

const (
	aksPoolLabel = "kubernetes.azure.com/agentpool"
	// aksGroupLabel holds the nodes' resource group, by default MC_GROUP_CLUSTER_REGION.
	aksGroupLabel = "kubernetes.azure.com/cluster"
)

// aksCluster returns the flags that name the node's cluster. Where the name of the nodes' resource group does not
// tell it for sure, a look-up must go before the command, to ask Azure which cluster manages that group.
func aksCluster(node *corev1.Node, nameFlag string) (lookUp, flags string) {
	subscription, nodeGroup := option("--subscription", providerField(node, 1)), cmp.Or(providerField(node, 3), node.Labels[aksGroupLabel])
	parts := strings.Split(node.Labels[aksGroupLabel], "_")
	if len(parts) == 4 && parts[0] == "MC" && parts[3] == node.Labels[corev1.LabelTopologyRegion] {
		return "", subscription + option("--resource-group", parts[1]) + option(nameFlag, parts[2])
	}
	return fmt.Sprintf(`id=$(%s --query managedBy --output tsv) && `, terminal.Command("az", "group", "show")+subscription+option("--name", nodeGroup)),
		fmt.Sprintf(`%s --resource-group "$(echo "$id" | cut -d/ -f5)" %s "${id##*/}"`, subscription, nameFlag)
}

// growAKS raises the minimum of a pool that AKS autoscales, since such a pool refuses a count, as any other refuses a minimum.
// A pool that the autoscaler's status lacks may be of either kind: the status may be unreadable or stale.
func growAKS(p *pool, zone string) (how, command string) {
	size, how := p.sizeFor(zone)
	lookUp, cluster := aksCluster(p.witness, "--cluster-name")
	on := func(verb string) string {
		return terminal.Command("az", "aks", "nodepool", verb) + cluster + option("--name", p.name)
	}
	command = fmt.Sprintf("%s --update-cluster-autoscaler --min-count %d --max-count ", on("update"), size)
	if len(p.groups) > 0 {
		command += fmt.Sprint(max(size, p.groups[0].Health.MaxSize))
	} else {
		command = fmt.Sprintf("%s --node-count %d || %s", on("scale"), size, command+atLeast(size, on("show"), "maxCount", "tsv"))
	}
	return how + ". If AKS autoscales the pool, the command raises its --min-count: lower that again once the pod runs", lookUp + command
}

func listAKS(node *corev1.Node) string {
	lookUp, cluster := aksCluster(node, "--cluster-name")
	return lookUp + terminal.Command("az", "aks", "nodepool", "list") + cluster +
		option("--query", "[].{name:name,count:count,zones:availabilityZones,size:vmSize,labels:nodeLabels,taints:nodeTaints}")
}
