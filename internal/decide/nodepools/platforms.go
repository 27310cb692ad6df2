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
	// groupName is a pattern for Cluster Autoscaler's name of the pool POOL.
	groupName string

	// grow sets the pool's size. A platform has either this or edit.
	grow func(p *pool, size int) string
	// edit is for pools whose size no one command sets. The zone may be empty.
	edit func(p *pool, zone string) Advice
	// create adds a pool of the same machines in a zone. It is nil where labels do not tell enough.
	create func(p *pool, zone string) string
}

// KarpenterLabel marks the nodes of an autoscaler that chooses each one's zone itself.
const KarpenterLabel = "karpenter.sh/nodepool"

var karpenter = &platform{noun: "Karpenter NodePool", poolLabel: KarpenterLabel, edit: editKarpenter}

// platforms are tried in order: Karpenter's nodes and eksctl's can carry their cloud's pool label too.
var platforms = []*platform{
	karpenter,
	{noun: "eksctl node group", poolLabel: "alpha.eksctl.io/nodegroup-name", groupName: `^eks-POOL-[0-9a-f]{8}-|-nodegroup-POOL-NodeGroup-`, grow: growEksctl, create: createEksctl},
	{noun: "EKS node group", poolLabel: eksPoolLabel, groupName: `^eks-POOL-[0-9a-f]{8}-`, grow: growEKS},
	{noun: "AKS node pool", poolLabel: aksPoolLabel, groupName: `^aks-?POOL(-\d+-vmss)?$`, grow: growAKS, create: createAKS},
	{noun: "GKE node pool", poolLabel: gkePoolLabel, groupName: `-POOL-[0-9a-f]{8}-grp$`, grow: growGKE, create: createGKE},
	{noun: "kOps instance group", poolLabel: "kops.k8s.io/instancegroup", groupName: `^POOL\.`, edit: editKops},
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
		return onEKS(node, "create-addon") + option("--addon-name", "aws-ebs-csi-driver")
	case driver == "disk.csi.azure.com" && node.Labels[aksPoolLabel] != "":
		return onAKS(node, terminal.Command("az", "aks", "update"), "--name", "--enable-disk-driver")
	case driver == "pd.csi.storage.gke.io" && node.Labels[gkePoolLabel] != "":
		return onGKE(node, terminal.Command("gcloud", "container", "clusters", "update")+` "$cluster" --update-addons=GcePersistentDiskCsiDriver=ENABLED`)
	}
	return ""
}

func editKarpenter(p *pool, zone string) Advice {
	allow := "the pod"
	if zone != "" {
		allow = "zone " + zone
	}
	return Advice{fmt.Sprintf("%s grows by itself once its requirements, subnets and limits allow %s.", p, allow),
		terminal.Command("kubectl", "edit", "nodepools.karpenter.sh", p.name)}
}

func editKops(p *pool, zone string) Advice {
	message := fmt.Sprintf("The pool to grow is %s: set its minSize, and if need be its maxSize, to %d.", p, p.sizeFor(zone))
	if p.reach(zone) != inZone {
		message = fmt.Sprintf("No pool has a node in %s. The nearest is %s: give it a subnet there, and set its minSize, and if need be its maxSize, to %d.", zone, p, p.size()+1)
	}
	return Advice{message, terminal.Command("kops", "edit", "instancegroup", p.name) + " && " + terminal.Command("kops", "update", "cluster", "--yes")}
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
