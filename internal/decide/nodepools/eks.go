package nodepools

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/terminal"
)

const (
	eksPoolLabel       = "eks.amazonaws.com/nodegroup"
	eksctlPoolLabel    = "alpha.eksctl.io/nodegroup-name"
	eksctlClusterLabel = "alpha.eksctl.io/cluster-name"
)

func awsRegion(node *corev1.Node) string {
	return clouds.AWSRegion(node.Labels[corev1.LabelTopologyRegion], nodestate.Zone(node))
}

// eksCluster is a shell word for the cluster's name. Without eksctl no label holds it, but a tag of the machine does.
func eksCluster(node *corev1.Node) string {
	if name := node.Labels[eksctlClusterLabel]; name != "" && !terminal.LooksLikeFlag(name) {
		return terminal.Command(name)
	}
	return fmt.Sprintf(`"$(%s%s %s)"`, terminal.Command("aws", "ec2", "describe-tags"), awsRegion(node),
		terminal.Command("--filters", "Name=resource-id,Values="+providerField(node, 1), "Name=key,Values=eks:cluster-name", "--query", "Tags[0].Value", "--output", "text"))
}

// growEKS reads the maximum, since EKS refuses a size above it.
func growEKS(p *pool, zone string) (how, command string) {
	size, how := p.sizeFor(zone)
	group := awsRegion(p.witness) + " --cluster-name " + eksCluster(p.witness) + option("--nodegroup-name", p.name)
	return how, fmt.Sprintf("%s%s --scaling-config desiredSize=%d,maxSize=%s", terminal.Command("aws", "eks", "update-nodegroup-config"), group, size,
		atLeast(size, terminal.Command("aws", "eks", "describe-nodegroup")+group, "nodegroup.scalingConfig.maxSize", "text"))
}

// growEksctl leaves a managed group to EKS, since only the Auto Scaling groups of the others have eksctl's tags.
func growEksctl(p *pool, zone string) (how, command string) {
	if p.witness.Labels[eksPoolLabel] != "" {
		return growEKS(p, zone)
	}
	size, how := p.sizeFor(zone)
	group := describeGroups(p.witness) + " " + terminal.Command("Name=tag:"+eksctlPoolLabel+",Values="+p.name)
	return how, fmt.Sprintf("%s%s --nodes %d --nodes-max %s", eksctl(p.witness, "scale", "nodegroup"), option("--name", p.name), size,
		atLeast(size, group, "AutoScalingGroups[0].MaxSize", "text"))
}

// listEKS lists Auto Scaling groups, since EKS gives a node group's subnets and not its zones.
func listEKS(node *corev1.Node) string {
	return describeGroups(node) + option("--query", "AutoScalingGroups[].{name:AutoScalingGroupName,size:DesiredCapacity,zones:AvailabilityZones}")
}

// describeGroups ends in its filters, so that more can follow.
func describeGroups(node *corev1.Node) string {
	return terminal.Command("aws", "autoscaling", "describe-auto-scaling-groups") + awsRegion(node) + " --filters Name=tag-key,Values=kubernetes.io/cluster/" + eksCluster(node)
}

func eksctl(node *corev1.Node, verb, kind string) string {
	return terminal.Command("eksctl", verb, kind) + awsRegion(node) + " --cluster " + eksCluster(node)
}
