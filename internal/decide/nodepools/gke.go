package nodepools

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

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
func growGKE(p *pool, size int) string {
	perZone := max((size+len(p.byZone)-1)/len(p.byZone), slices.Max(slices.Collect(maps.Values(p.byZone))))
	return onGKE(p.nodes[0], fmt.Sprintf(`%s "$cluster"%s --num-nodes %d`, terminal.Command("gcloud", "container", "clusters", "resize"), option("--node-pool", p.name), perZone))
}

func createGKE(p *pool, zone string) string {
	name := p.name + zone[max(0, strings.LastIndexByte(zone, '-')):]
	return onGKE(p.nodes[0], fmt.Sprintf(`%s --cluster "$cluster"%s%s --num-nodes 1`,
		terminal.Command("gcloud", "container", "node-pools", "create", name), option("--node-locations", zone), option("--machine-type", p.label(corev1.LabelInstanceTypeStable))))
}
