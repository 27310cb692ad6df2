package nodepools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/autoscalers"
	"unmoor.io/unmoor/test/lab/objects"
)

// standIns answer the look-ups, and print the arguments of any other call. No real client is on the shell's PATH.
// Every pool's maximum is 4.
const standIns = `
atLeast() { for word; do case $word in max*) word=${word#*,?}; word=${word%???}; echo $((word > 4 ? word : 4));; esac; done; }
aws() {
	case "$2 $*" in
	describe-tags*) echo prod;;
	describe*max*) atLeast "$@";;
	*) echo aws "$@";;
	esac
}
az() {
	case "$1 $3 $*" in
	group*) echo /subscriptions/sub/resourcegroups/my_rg/providers/Microsoft.ContainerService/managedClusters/prod;;
	"aks show"*) atLeast "$@";;
	"aks scale"*autoscaled*) return 1;;
	*) echo az "$@";;
	esac
}
gcloud() { if [ "$1" = compute ]; then echo europe-west1/prod; else echo gcloud "$@"; fi; }
eksctl() { echo eksctl "$@"; }
kops() { echo kops "$@"; }
kubectl() { echo kubectl "$@"; }
`

func calls(t *testing.T, command string) string {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", standIns+command)
	bin := t.TempDir()
	cut, err := exec.LookPath("cut")
	if err := errors.Join(err, os.Symlink(cut, filepath.Join(bin, "cut"))); err != nil {
		t.Fatal(err)
	}
	shell.Env = []string{"PATH=" + bin}
	out, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", command, err, out)
	}
	return strings.TrimSpace(string(out))
}

// nodesIn makes a node for each zone that is listed.
func nodesIn(providerID string, common labels.Set, zones ...string) map[string]*corev1.Node {
	nodes := map[string]*corev1.Node{}
	for i, zone := range zones {
		name := fmt.Sprint("n", i)
		nodes[name] = &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels.Merge(common, labels.Set{corev1.LabelTopologyZone: zone, corev1.LabelInstanceTypeStable: "large"})},
			Spec:       corev1.NodeSpec{ProviderID: providerID},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")}},
		}
	}
	return nodes
}

func statusOf(name string, target, maximum int) autoscalers.Status {
	group := autoscalers.Group{Name: name}
	group.Health.CloudProviderTarget, group.Health.MaxSize = target, maximum
	return autoscalers.Status{NodeGroups: []autoscalers.Group{group}}
}

func TestGrow(t *testing.T) {
	const (
		ec2, vm, gce = "aws:///eu-west-1a/i-1", "azure:///subscriptions/sub/resourceGroups/nodes/providers/x", "gce://proj/europe-west1-b/n0"
		a, b, c      = "eu-west-1a", "eu-west-1b", "eu-west-1c"
		updateEKS    = "aws eks update-nodegroup-config --region eu-west-1 --cluster-name prod --nodegroup-name work --scaling-config "
		ofAKS        = " --subscription sub --resource-group my_rg --cluster-name prod"
		groups       = "aws autoscaling describe-auto-scaling-groups --region eu-west-1 --filters Name=tag-key,Values=kubernetes.io/cluster/prod --query "
	)
	eks, aks, gke := labels.Set{eksPoolLabel: "work"}, labels.Set{aksPoolLabel: "work"}, labels.Set{gkePoolLabel: "work"}
	eksctl := labels.Set{"alpha.eksctl.io/nodegroup-name": "work", eksctlClusterLabel: "prod"}
	selecting := func(key, value string) []objects.PodOption { return []objects.PodOption{objects.Selecting(key, value)} }
	eitherPool := []objects.PodOption{func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: objects.Affinity(objects.Term(objects.In(eksPoolLabel, "work", "night"))).Required}}
	}}
	for _, test := range []struct {
		name       string
		nodes      map[string]*corev1.Node
		status     autoscalers.Status
		zone       string
		pod        []objects.PodOption
		says, runs string
	}{
		{name: "EKS", nodes: nodesIn(ec2, eks, a), zone: a, says: "from 1 to 2", runs: updateEKS + "desiredSize=2,maxSize=4"},
		{name: "other zones fill first", nodes: nodesIn(ec2, eks, a, a, b, c), zone: a, says: "from 4 to 9", runs: updateEKS + "desiredSize=9,maxSize=9"},
		{name: "machines on order count", nodes: nodesIn(ec2, eks, a), status: statusOf("eks-work-0123abcd-4567", 3, 3), zone: a, runs: updateEKS + "desiredSize=4,maxSize=4"},
		{name: "the pool may span the empty zone", nodes: nodesIn(ec2, eks, a, b), zone: c, says: "spans eu-west-1c too", runs: updateEKS + "desiredSize=3,maxSize=4"},
		{name: "a name with shell syntax", nodes: nodesIn(ec2, labels.Set{eksPoolLabel: "a';echo b"}, a), zone: a,
			runs: strings.Replace(updateEKS, "work", "a';echo b", 1) + "desiredSize=2,maxSize=4"},
		{name: "a name that is a flag", nodes: nodesIn(ec2, labels.Set{"karpenter.sh/nodepool": "--all"}, a), zone: a, pod: selecting(KarpenterLabel, "--all"), says: "Add a node"},
		{name: "a region that is a flag", nodes: nodesIn(ec2, labels.Merge(eks, labels.Set{corev1.LabelTopologyRegion: "--debug"}), a), zone: a, runs: updateEKS + "desiredSize=2,maxSize=4"},
		{name: "eksctl", nodes: nodesIn(ec2, eksctl, a, a, a, a), runs: "eksctl scale nodegroup --region eu-west-1 --cluster prod --name work --nodes 5 --nodes-max 5"},
		{name: "eksctl's managed group", nodes: nodesIn(ec2, labels.Merge(eks, eksctl), a), runs: updateEKS + "desiredSize=2,maxSize=4"},
		{name: "AKS by its labels", nodes: nodesIn(vm, labels.Merge(aks, labels.Set{aksGroupLabel: "MC_rg_prod_westeurope", corev1.LabelTopologyRegion: "westeurope"}), "westeurope-1"),
			runs: "az aks nodepool scale --subscription sub --resource-group rg --cluster-name prod --name work --node-count 2"},
		{name: "AKS with its autoscaler", nodes: nodesIn(vm, aks, "westeurope-1"), status: statusOf("aks-work-123-vmss", 1, 5), says: "lower that again",
			runs: "az aks nodepool update" + ofAKS + " --name work --update-cluster-autoscaler --min-count 2 --max-count 5"},
		{name: "whose status cannot be read", nodes: nodesIn(vm, labels.Set{aksPoolLabel: "autoscaled"}, "westeurope-1"),
			runs: "az aks nodepool update" + ofAKS + " --name autoscaled --update-cluster-autoscaler --min-count 2 --max-count 4"},
		{name: "GKE counts by zone", nodes: nodesIn(gce, gke, "europe-west1-b", "europe-west1-c"), zone: "europe-west1-b",
			runs: "gcloud container clusters resize prod --node-pool work --num-nodes 2 --location europe-west1 --project proj"},
		{name: "empty zones too", nodes: nodesIn(gce, gke, "b", "b", "c", "c"), zone: "d", says: "2 in each of its zones", runs: "gcloud container clusters resize prod --node-pool work --num-nodes 2 "},
		{name: "GKE in any zone", nodes: nodesIn(gce, gke, "b", "c"), runs: "gcloud container clusters resize prod --node-pool work --num-nodes 2 "},
		{name: "kOps", nodes: nodesIn(ec2, labels.Set{"kops.k8s.io/instancegroup": "work"}, a), says: "to 2", runs: "kops edit instancegroup work\nkops update cluster --yes"},
		{name: "Karpenter", nodes: nodesIn(ec2, labels.Set{"karpenter.sh/nodepool": "work"}, a), zone: b, says: "allow zone eu-west-1b", runs: "kubectl edit nodepools.karpenter.sh work"},
		{name: "no platform", nodes: nodesIn("", nil, a), zone: b, says: "Add a node in eu-west-1b."},

		{name: "the selected pool is empty", nodes: nodesIn(vm, aks, "westeurope-1"), zone: "westeurope-1", pod: selecting(aksPoolLabel, "night"), says: "AKS node pool night",
			runs: "az aks nodepool scale" + ofAKS + " --name night --node-count 1"},
		{name: "by its older label", nodes: nodesIn(vm, aks, "westeurope-1"), pod: selecting("agentpool", "night"), status: statusOf("aks-night-1-vmss", 0, 3),
			runs: "az aks nodepool update" + ofAKS + " --name night --update-cluster-autoscaler --min-count 1 --max-count 3"},
		{name: "which means nothing elsewhere", nodes: nodesIn(ec2, eks, a), pod: selecting("agentpool", "night"), runs: groups},
		{name: "one of two is", nodes: nodesIn(ec2, eks, a), zone: b, pod: eitherPool, runs: strings.Replace(updateEKS, "work", "night", 1) + "desiredSize=1,maxSize=4"},
		{name: "on GKE", nodes: nodesIn(gce, gke, "b"), zone: "c", pod: selecting(gkePoolLabel, "night"), runs: "gcloud container clusters resize prod --node-pool night --num-nodes 1 "},
		{name: "no node tells the cluster", zone: b, pod: selecting(eksPoolLabel, "night"), says: "EKS node group night"},
		{name: "the selected pool is in another zone", nodes: nodesIn(ec2, eks, a), zone: b, pod: selecting(eksPoolLabel, "work"), runs: updateEKS + "desiredSize=2,maxSize=4"},
		{name: "or too small", nodes: nodesIn(ec2, eks, a), pod: append(selecting(eksPoolLabel, "work"), objects.Requesting("8", "1Gi")), says: "the size"},
		{name: "the zone's pool may be empty", nodes: nodesIn(ec2, eksctl, a), zone: b, says: "spans eu-west-1b", runs: groups},
		{name: "on AKS", nodes: nodesIn(vm, aks, "westeurope-1"), zone: "westeurope-2", says: "may be empty", runs: "az aks nodepool list" + ofAKS + " --query "},
		{name: "so may a larger one", nodes: nodesIn(gce, gke, "b"), pod: []objects.PodOption{objects.Requesting("8", "1Gi")}, says: "may be empty",
			runs: "gcloud container node-pools list --cluster prod --format "},
		{name: "or one with the label", nodes: nodesIn(ec2, eks, a), pod: selecting("team", "data"), says: "may be empty", runs: groups},
	} {
		t.Run(test.name, func(t *testing.T) {
			advice := Find(test.nodes, test.status).Grow(cluster.NewPod(objects.Pod("apps", "db", test.pod...)), strings.Fields(test.zone))
			got := calls(t, advice.Command)
			// A command that ends in a space is only begun.
			if begun := strings.HasSuffix(test.runs, " ") && strings.HasPrefix(got, test.runs); got != test.runs && !begun || !strings.Contains(advice.Message, test.says) {
				t.Errorf("got  %s\n     %s\nwant %s\n     %s", advice.Message, got, test.says, test.runs)
			}
		})
	}
}

func TestTheEBSDriverGetsARole(t *testing.T) {
	const add = "eksctl create addon --region eu-west-1 --cluster prod --name "
	node := nodesIn("aws:///eu-west-1a/i-1", labels.Set{eksPoolLabel: "work"}, "eu-west-1a")["n0"]
	if got := calls(t, InstallDriver(node, "ebs.csi.aws.com")); got != add+"eks-pod-identity-agent --wait\n"+add+"aws-ebs-csi-driver --auto-apply-pod-identity-associations" {
		t.Error(got)
	}
}
