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
const standIns = `
aws() { if [ "$2" = describe-tags ]; then echo prod; else echo aws "$@"; fi; }
az() { if [ "$1" = group ]; then echo /subscriptions/sub/resourcegroups/my_rg/providers/Microsoft.ContainerService/managedClusters/prod; else echo az "$@"; fi; }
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
	)
	eks, aks, gke := labels.Set{eksPoolLabel: "work"}, labels.Set{aksPoolLabel: "work"}, labels.Set{gkePoolLabel: "work"}
	eksctl := labels.Set{"alpha.eksctl.io/nodegroup-name": "work", eksctlClusterLabel: "prod"}
	for _, test := range []struct {
		name       string
		nodes      map[string]*corev1.Node
		status     autoscalers.Status
		zone       string
		pod        []objects.PodOption
		says, runs string
	}{
		{name: "EKS", nodes: nodesIn(ec2, eks, a), zone: a, says: "from 1 to 2", runs: updateEKS + "desiredSize=2"},
		{name: "other zones fill first", nodes: nodesIn(ec2, eks, a, a, b, c), zone: a, says: "from 4 to 9", runs: updateEKS + "desiredSize=9"},
		{name: "machines on order and the maximum count", nodes: nodesIn(ec2, eks, a), status: statusOf("eks-work-0123abcd-4567", 3, 3), zone: a, runs: updateEKS + "desiredSize=4,maxSize=4"},
		{name: "the pool may span the empty zone", nodes: nodesIn(ec2, eks, a, b), zone: c, says: "If it spans eu-west-1c too", runs: updateEKS + "desiredSize=3"},
		{name: "a name with shell syntax", nodes: nodesIn(ec2, labels.Set{eksPoolLabel: "a';echo b"}, a), zone: a,
			runs: strings.Replace(updateEKS, "work", "a';echo b", 1) + "desiredSize=2"},
		{name: "a name that is a flag", nodes: nodesIn(ec2, labels.Set{"karpenter.sh/nodepool": "--all"}, a), zone: a, says: "Add a node"},
		{name: "a value that is a flag", nodes: nodesIn(ec2, labels.Merge(eks, labels.Set{corev1.LabelTopologyRegion: "--debug"}), a), zone: a,
			runs: strings.Replace(updateEKS, " eu-west-1", "=--debug", 1) + "desiredSize=2"},
		{name: "eksctl", nodes: nodesIn(ec2, eksctl, a), runs: "eksctl scale nodegroup --region eu-west-1 --cluster prod --name work --nodes 2"},
		{name: "eksctl in a new zone", nodes: nodesIn(ec2, eksctl, a), zone: b,
			runs: "eksctl create nodegroup --region eu-west-1 --cluster prod --name work-eu-west-1b --node-zones eu-west-1b --node-type large --nodes 1"},
		{name: "AKS by its labels", nodes: nodesIn(vm, labels.Merge(aks, labels.Set{aksGroupLabel: "MC_rg_prod_westeurope", corev1.LabelTopologyRegion: "westeurope"}), "westeurope-1"),
			runs: "az aks nodepool scale --subscription sub --resource-group rg --cluster-name prod --name work --node-count 2"},
		{name: "AKS in a new zone", nodes: nodesIn(vm, aks, "westeurope-1"), zone: "westeurope-2",
			runs: "az aks nodepool add --subscription sub --resource-group my_rg --cluster-name prod --name workz2 --zones 2 --node-count 1 --node-vm-size large"},
		{name: "AKS with its autoscaler", nodes: nodesIn(vm, aks, "westeurope-1"), status: statusOf("aks-work-123-vmss", 1, 5),
			runs: "az aks nodepool update --subscription sub --resource-group my_rg --cluster-name prod --name work --update-cluster-autoscaler --min-count 2 --max-count 5"},
		{name: "GKE counts by zone", nodes: nodesIn(gce, gke, "europe-west1-b", "europe-west1-c"), zone: "europe-west1-b",
			runs: "gcloud container clusters resize prod --node-pool work --num-nodes 2 --location europe-west1 --project proj"},
		{name: "kOps", nodes: nodesIn(ec2, labels.Set{"kops.k8s.io/instancegroup": "work"}, a), says: "to 2", runs: "kops edit instancegroup work\nkops update cluster --yes"},
		{name: "Karpenter", nodes: nodesIn(ec2, labels.Set{"karpenter.sh/nodepool": "work"}, a), zone: b, says: "allow zone eu-west-1b", runs: "kubectl edit nodepools.karpenter.sh work"},
		{name: "too large", nodes: nodesIn(ec2, eks, a), pod: []objects.PodOption{objects.Requesting("8", "1Gi")}, says: "needs another pool"},
		{name: "another label", nodes: nodesIn(ec2, eks, a), pod: []objects.PodOption{objects.Selecting("team", "data")}, says: "needs another pool"},
		{name: "no platform", nodes: nodesIn("", nil, a), zone: b, says: "Add a node in eu-west-1b."},
	} {
		t.Run(test.name, func(t *testing.T) {
			advice := Find(test.nodes, test.status).Grow(cluster.NewPod(objects.Pod("apps", "db", test.pod...)), strings.Fields(test.zone))
			if got := calls(t, advice.Command); got != test.runs || !strings.Contains(advice.Message, test.says) {
				t.Errorf("got  %s\n     %s\nwant %s\n     %s", advice.Message, got, test.says, test.runs)
			}
		})
	}
}
