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
	// aksNameLength is the longest name of a pool.
	aksNameLength = 12
)

// onAKS adds the cluster to a command. Where the name of the nodes' resource group does not tell it
// for sure, the command first asks Azure which cluster manages that group.
func onAKS(node *corev1.Node, command, clusterFlag, arguments string) string {
	subscription, nodeGroup := option("--subscription", providerField(node, 1)), cmp.Or(providerField(node, 3), node.Labels[aksGroupLabel])
	parts := strings.Split(node.Labels[aksGroupLabel], "_")
	if len(parts) == 4 && parts[0] == "MC" && parts[3] == node.Labels[corev1.LabelTopologyRegion] {
		return command + subscription + option("--resource-group", parts[1]) + option(clusterFlag, parts[2]) + " " + arguments
	}
	return fmt.Sprintf(`id=$(%s --query managedBy --output tsv) && %s --resource-group "$(echo "$id" | cut -d/ -f5)" %s "${id##*/}" %s`,
		terminal.Command("az", "group", "show")+subscription+option("--name", nodeGroup), command+subscription, clusterFlag, arguments)
}

// growAKS raises the minimum of a pool that AKS scales, since such a pool refuses a count.
func growAKS(p *pool, size int) string {
	name := terminal.Command("--name", p.name)
	if len(p.groups) > 0 {
		return onAKS(p.nodes[0], terminal.Command("az", "aks", "nodepool", "update"), "--cluster-name",
			fmt.Sprintf("%s --update-cluster-autoscaler --min-count %d --max-count %d", name, size, max(size, p.maximum())))
	}
	return onAKS(p.nodes[0], terminal.Command("az", "aks", "nodepool", "scale"), "--cluster-name", fmt.Sprintf("%s --node-count %d", name, size))
}

// createAKS takes a zone such as westeurope-2, which Azure calls 2.
func createAKS(p *pool, zone string) string {
	number := zone[strings.LastIndexByte(zone, '-')+1:]
	name := p.name[:min(len(p.name), aksNameLength-2)] + "z" + number
	return onAKS(p.nodes[0], terminal.Command("az", "aks", "nodepool", "add"), "--cluster-name",
		terminal.Command("--name", name, "--zones", number, "--node-count", "1")+option("--node-vm-size", p.label(corev1.LabelInstanceTypeStable)))
}
