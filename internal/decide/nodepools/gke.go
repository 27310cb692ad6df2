package nodepools

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/terminal"
)

const gkePoolLabel = "cloud.google.com/gke-nodepool"

// onGKE sets $cluster for a command and adds its location. No node label holds them, but labels of the machine do.
func onGKE(node *corev1.Node, command string) string {
	project := option("--project", providerField(node, 0))
	return fmt.Sprintf(`found=$(%s%s%s --format 'value[separator=/](labels.goog-k8s-cluster-location,labels.goog-k8s-cluster-name)') && cluster=${found#*/} && %s --location "${found%%/*}"%[3]s`,
		terminal.Command("gcloud", "compute", "instances", "describe", cmp.Or(providerField(node, 2), node.Name)), option("--zone", nodestate.Zone(node)), project, command)
}

// growGKE counts as GKE does, for each zone. No zone ends up smaller than it is.
func growGKE(p *pool, zone string) (how, command string) {
	perZone := p.byZone[zone] + 1
	for _, count := range p.byZone {
		if perZone = max(perZone, count); zone == "" {
			perZone = max(perZone, p.size()/len(p.byZone)+1)
		}
	}
	for _, group := range p.groups {
		perZone = max(perZone, group.Health.CloudProviderTarget)
	}
	return fmt.Sprintf("to a size of %d in each of its zones, empty ones too", perZone),
		onGKE(p.witness, fmt.Sprintf(`%s "$cluster"%s --num-nodes %d`, terminal.Command("gcloud", "container", "clusters", "resize"), option("--node-pool", p.name), perZone))
}

func listGKE(node *corev1.Node) string {
	return onGKE(node, terminal.Command("gcloud", "container", "node-pools", "list")+` --cluster "$cluster"`+
		option("--format", "yaml(name,locations,config.machineType,config.labels,config.taints)"))
}
