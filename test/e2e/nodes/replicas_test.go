//go:build nodes

package nodes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/nodes"
)

// replica is a ready pod of Unmoor, and its machine.
type replica struct {
	pod  *corev1.Pod
	node *nodes.Node
}

// ownCluster has Unmoor installed on a node in each of the zones.
func ownCluster(t *testing.T, name string, zones ...string) *nodes.Cluster {
	t.Helper()
	cluster := bareCluster(t, name, zones...)
	lab.Must(t, cluster.Install(t.Context()))
	return cluster
}

func bareCluster(t *testing.T, name string, zones ...string) *nodes.Cluster {
	t.Helper()
	t.Parallel()
	cluster, err := nodes.Start(t.Context(), name)
	lab.Must(t, err)
	t.Cleanup(func() { lab.Must(t, cluster.Stop()) })
	addNodes(t, cluster, zones...)
	return cluster
}

func addNodes(t *testing.T, cluster *nodes.Cluster, zones ...string) {
	t.Helper()
	var machines []nodes.Machine
	for i, zone := range zones {
		machines = append(machines, nodes.Machine{Name: fmt.Sprint("node-", len(cluster.Nodes())+i), Zone: zone})
	}
	_, err := cluster.AddNodes(t.Context(), machines...)
	lab.Must(t, err)
}

// awaitReplicas returns two that are ready on different nodes, none of which is lost.
func awaitReplicas(t *testing.T, cluster *nodes.Cluster, lost ...*nodes.Node) (found []replica) {
	t.Helper()
	lab.Must(t, nodes.Await(t.Context(), patience, func() error {
		var pods corev1.PodList
		if err := cluster.Client.List(t.Context(), &pods, client.InNamespace(lab.Namespace)); err != nil {
			return err
		}
		found = nil
		for _, node := range cluster.Nodes() {
			at := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool {
				return pod.Spec.NodeName == node.Name && pod.DeletionTimestamp == nil && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
			})
			if at >= 0 && !slices.Contains(lost, node) {
				found = append(found, replica{&pods.Items[at], node})
			}
		}
		if len(found) != 2 {
			return fmt.Errorf("%d nodes have a ready replica", len(found))
		}
		return nil
	}))
	return found
}

func readLease(t *testing.T, cluster *nodes.Cluster) coordinationv1.LeaseSpec {
	t.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "unmoor"}}
	lab.Must(t, cluster.Refresh(t.Context(), lease))
	return lease.Spec
}

func awaitLeader(t *testing.T, cluster *nodes.Cluster) (leader replica) {
	t.Helper()
	lab.Must(t, nodes.Await(t.Context(), patience, func() error {
		holder := *readLease(t, cluster).HolderIdentity
		for _, leader = range awaitReplicas(t, cluster) {
			if strings.HasPrefix(holder, leader.pod.Name+"_") {
				return nil
			}
		}
		return fmt.Errorf("the Lease is held by %q", holder)
	}))
	return leader
}

// The install begins on a single node, and a rollout spreads it. The Node stays until the replica has been replaced,
// which Kubernetes' default toleration would delay for five minutes.
func TestTheLostNodeRanTheLeader(t *testing.T) {
	cluster := ownCluster(t, "leader", zoneA)
	addNodes(t, cluster, zoneA, zoneA)
	lab.Must(t, cluster.Install(t.Context(), "podAnnotations.rollout=second"))
	leader := awaitLeader(t, cluster)
	s := beginOn(t, cluster, "leader", nodes.Fenced, leader.node)

	s.must(s.home.CutOff())
	lease := readLease(t, cluster)
	ends := lease.RenewTime.Add(time.Duration(*lease.LeaseDurationSeconds) * time.Second)
	first := s.home.Processes(leader.pod)
	s.must(lab.Sleep(t.Context(), time.Until(ends)))
	if slices.Equal(first, s.home.Processes(leader.pod)) {
		t.Error("the leader runs on after its Lease has ended")
	}

	s.must(s.home.PowerOff())
	awaitReplicas(t, cluster, s.home)
	s.note("the replica is replaced")
	s.deleteNode(s.home)
	s.awaitMove()
	s.end()
}

func TestTheLostNodesRanBothReplicas(t *testing.T) {
	cluster := ownCluster(t, "replicas", zoneA, zoneA, zoneA, zoneB, zoneB)
	replicas := awaitReplicas(t, cluster)
	if replicas[0].node.Zone == replicas[1].node.Zone {
		t.Errorf("both replicas are in zone %s", replicas[0].node.Zone)
	}
	s := beginOn(t, cluster, "replicas", nodes.Fenced, replicas[0].node)
	for _, replica := range replicas {
		s.must(replica.node.PowerOff())
		s.deleteNode(replica.node)
	}
	awaitReplicas(t, cluster, replicas[0].node, replicas[1].node)
	s.note("both replicas are replaced")
	s.awaitMove()
	s.end()
}
