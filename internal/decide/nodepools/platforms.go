package nodepools

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/terminal"
)

// platform is a way to run pools, with its own command line.
type platform struct {
	noun, poolLabel string
	// alias is an older label for the same.
	alias string
	// groupName is a pattern for Cluster Autoscaler's name of the pool POOL.
	groupName string

	// grow gets the pool one more node in the zone, which may be empty. It returns the end of a sentence, and the command.
	grow func(p *pool, zone string) (how, command string)
	// tool names that command, for a pool that is yet to be found.
	tool string
	// list returns the command that shows every pool of the node's cluster with its zones, empty ones too.
	list func(node *corev1.Node) string
}

// KarpenterLabel marks the nodes of an autoscaler that chooses each one's zone itself.
const KarpenterLabel = "karpenter.sh/nodepool"

var karpenter = &platform{noun: "Karpenter NodePool", poolLabel: KarpenterLabel, grow: editKarpenter, tool: "`kubectl edit`",
	list: func(*corev1.Node) string {
		return terminal.Command("kubectl", "get", "nodepools.karpenter.sh", "-o", "yaml")
	}}

// platforms are tried in order: Karpenter's nodes and eksctl's can carry their cloud's pool label too.
var platforms = []*platform{
	karpenter,
	{noun: "eksctl node group", poolLabel: eksctlPoolLabel, groupName: `^eks-POOL-[0-9a-f]{8}-|-nodegroup-POOL-NodeGroup-`,
		grow: growEksctl, tool: "`eksctl scale nodegroup`", list: listEKS},
	{noun: "EKS node group", poolLabel: eksPoolLabel, groupName: `^eks-POOL-[0-9a-f]{8}-`,
		grow: growEKS, tool: "`aws eks update-nodegroup-config`", list: listEKS},
	{noun: "AKS node pool", poolLabel: aksPoolLabel, alias: "agentpool", groupName: `^aks-?POOL(-\d+-vmss)?$`,
		grow: growAKS, tool: "`az aks nodepool scale`, or by its minimum if AKS autoscales it", list: listAKS},
	{noun: "GKE node pool", poolLabel: gkePoolLabel, groupName: `-POOL-[0-9a-f]{8}-grp$`,
		grow: growGKE, tool: "`gcloud container clusters resize`", list: listGKE},
	{noun: "kOps instance group", poolLabel: "kops.k8s.io/instancegroup", groupName: `^POOL\.`,
		grow: editKops, tool: "`kops edit instancegroup`", list: func(*corev1.Node) string { return terminal.Command("kops", "get", "instancegroups") }},
}

func platformOf(node *corev1.Node) *platform {
	if i := slices.IndexFunc(platforms, func(p *platform) bool {
		return node.Labels[p.poolLabel] != "" && !terminal.LooksLikeFlag(node.Labels[p.poolLabel])
	}); i >= 0 {
		return platforms[i]
	}
	return nil
}

// PoolLabel returns the key of the label that names the node's pool, or "" on an unknown platform.
func PoolLabel(node *corev1.Node) string {
	if platform := platformOf(node); platform != nil {
		return platform.poolLabel
	}
	return ""
}

// InstallDriver returns the command that adds a cloud's disk driver to the managed cluster that the node is in, or "".
func InstallDriver(node *corev1.Node, driver string) string {
	switch {
	case driver == "ebs.csi.aws.com" && cmp.Or(node.Labels[eksPoolLabel], node.Labels[eksctlClusterLabel]) != "":
		// The driver needs an IAM role, which eksctl makes and the agent hands to it. An add-on that is there is skipped.
		add := eksctl(node, "create", "addon")
		return add + " --name eks-pod-identity-agent --wait && " + add + " --name aws-ebs-csi-driver --auto-apply-pod-identity-associations"
	case driver == "disk.csi.azure.com" && node.Labels[aksPoolLabel] != "":
		lookUp, cluster := aksCluster(node, "--name")
		return lookUp + terminal.Command("az", "aks", "update", "--enable-disk-driver") + cluster
	case driver == "pd.csi.storage.gke.io" && node.Labels[gkePoolLabel] != "":
		return onGKE(node, terminal.Command("gcloud", "container", "clusters", "update")+` "$cluster" --update-addons=GcePersistentDiskCsiDriver=ENABLED`)
	}
	return ""
}

func editKarpenter(p *pool, zone string) (how, command string) {
	allow := "the pod"
	if zone != "" {
		allow = "zone " + zone
	}
	return "by having its requirements, subnets and limits allow " + allow, terminal.Command("kubectl", "edit", "nodepools.karpenter.sh", p.name)
}

func editKops(p *pool, zone string) (how, command string) {
	_, how = p.sizeFor(zone)
	return how + ": set its minSize, and if need be its maxSize, to that",
		terminal.Command("kops", "edit", "instancegroup", p.name) + " && " + terminal.Command("kops", "update", "cluster", "--yes")
}

// atLeast is a shell word for the field that a command of the AWS or Azure CLI reads, or for the size if that is more.
func atLeast(size int, command, field, output string) string {
	return fmt.Sprintf(`"$(%s %s)"`, command, terminal.Command("--query", fmt.Sprintf("max([%s,`%d`])", field, size), "--output", output))
}

// option gives " NAME VALUE", or nothing for an empty value.
func option(name, value string) string {
	if value == "" {
		return ""
	}
	return " " + terminal.Command(terminal.Option(name, value)...)
}

// providerField is a segment of the node's provider ID, counted from after its scheme, or "".
func providerField(node *corev1.Node, index int) string {
	_, path, _ := strings.Cut(node.Spec.ProviderID, "://")
	if fields := strings.Split(strings.TrimPrefix(path, "/"), "/"); index < len(fields) && !terminal.LooksLikeFlag(fields[index]) {
		return fields[index]
	}
	return ""
}
