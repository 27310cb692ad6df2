package nodepools

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/terminal"
)

const (
	eksPoolLabel       = "eks.amazonaws.com/nodegroup"
	eksctlClusterLabel = "alpha.eksctl.io/cluster-name"
)

var regionOfZone = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+`)

func awsRegion(node *corev1.Node) string {
	return option("--region", cmp.Or(node.Labels[corev1.LabelTopologyRegion], regionOfZone.FindString(nodestate.Zone(node))))
}

// eksCluster is a shell word for the cluster's name. Without eksctl no label holds it, but a tag of the machine does.
func eksCluster(node *corev1.Node) string {
	if name := node.Labels[eksctlClusterLabel]; name != "" && !terminal.LooksLikeFlag(name) {
		return terminal.Command(name)
	}
	return fmt.Sprintf(`"$(%s%s %s)"`, terminal.Command("aws", "ec2", "describe-tags"), awsRegion(node),
		terminal.Command("--filters", "Name=resource-id,Values="+providerField(node, 1), "Name=key,Values=eks:cluster-name", "--query", "Tags[0].Value", "--output", "text"))
}

func onEKS(node *corev1.Node, verb string) string {
	return terminal.Command("aws", "eks", verb) + awsRegion(node) + " --cluster-name " + eksCluster(node)
}

func growEKS(p *pool, size int) string {
	config := fmt.Sprintf("desiredSize=%d", size)
	if maximum := p.maximum(); maximum > 0 && maximum < size {
		config += fmt.Sprintf(",maxSize=%d", size)
	}
	return onEKS(p.nodes[0], "update-nodegroup-config") + option("--nodegroup-name", p.name) + option("--scaling-config", config)
}

func growEksctl(p *pool, size int) string {
	command := eksctl("scale", p) + option("--name", p.name) + option("--nodes", strconv.Itoa(size))
	if maximum := p.maximum(); maximum > 0 && maximum < size {
		command += option("--nodes-max", strconv.Itoa(size))
	}
	return command
}

func createEksctl(p *pool, zone string) string {
	return eksctl("create", p) + option("--name", p.name+"-"+zone) + option("--node-zones", zone) +
		option("--node-type", p.label(corev1.LabelInstanceTypeStable)) + " --nodes 1"
}

func eksctl(verb string, p *pool) string {
	return terminal.Command("eksctl", verb, "nodegroup") + awsRegion(p.nodes[0]) + " --cluster " + eksCluster(p.nodes[0])
}
