//go:build linux

package nodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
)

const (
	groupKey = "lab/group"
	// localDisk is where a node has its local disk.
	localDisk = "/var/local-disk"
	// plugins is how many CSI drivers the agent serves.
	plugins = 3
)

// booting limits the machines that boot at once. Dozens would starve the API server until their handshakes time out.
var booting = make(chan struct{}, 6)

// Machine describes a node.
type Machine struct {
	Name, Zone string
	// Group, if set, is a taint that keeps off all but that group's writers, and so Unmoor too.
	Group      string
	ProviderID string
	// HasRelease gives it the image of the latest release too.
	HasRelease bool
}

// Node is a machine, which may or may not have a Node object. Only one goroutine may change it.
type Node struct {
	Machine
	cluster *Cluster
	host    int
	// agent is its first process, or nil while it is off.
	agent *exec.Cmd
}

// AddNodes starts machines, and returns them once their Nodes are Ready.
func (c *Cluster) AddNodes(ctx context.Context, machines ...Machine) ([]*Node, error) {
	var added []*Node
	var group errgroup.Group
	c.mutex.Lock()
	for _, machine := range machines {
		node := &Node{Machine: machine, cluster: c, host: len(c.nodes) + 2}
		c.nodes, added = append(c.nodes, node), append(added, node)
		group.Go(func() error {
			if err := errors.Join(os.MkdirAll(node.path(localDisk), 0o755), c.authority.writeKubeconfig(node.path("kubeconfig"), node.Name)); err != nil {
				return err
			}
			return node.PowerOn(ctx)
		})
	}
	c.mutex.Unlock()
	return added, group.Wait()
}

// Nodes returns every machine, on or off.
func (c *Cluster) Nodes() []*Node {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.nodes)
}

// path is where the lab sees a file of the node's disk.
func (n *Node) path(name string) string { return filepath.Join(n.cluster.dir, "nodes", n.Name, name) }

func (n *Node) cgroup() cgroup {
	return cgroup(filepath.Join(os.Getenv(cgroupVariable), n.cluster.name+"-"+n.Name))
}

// Object is the Node, with only its name.
func (n *Node) Object() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}
}

// PowerOn boots a machine that is off, with what its disks held, and waits until its kubelet reports Ready.
func (n *Node) PowerOn(ctx context.Context) error {
	booting <- struct{}{}
	defer func() { <-booting }()
	logs := filepath.Join(n.cluster.Logs, n.Name)
	before := n.Object()
	if err := errors.Join(os.MkdirAll(logs, 0o750), client.IgnoreNotFound(n.cluster.Refresh(ctx, before))); err != nil {
		return err
	}
	if err := n.startAgent(logs); err != nil {
		return fmt.Errorf("power on %s: %w", n.Name, err)
	}
	err := Await(ctx, lab.Patience, func() error {
		node, drivers := n.Object(), &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}
		if err := errors.Join(n.cluster.Refresh(ctx, node), n.cluster.Refresh(ctx, drivers)); err != nil {
			return err
		}
		// The taint that a new Node has goes a moment after it is Ready.
		tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
		if node.Status.NodeInfo.BootID == before.Status.NodeInfo.BootID || readiness(node) != corev1.ConditionTrue || tainted || len(drivers.Spec.Drivers) < plugins {
			return fmt.Errorf("its Ready condition is %s, with the taints %v and %d drivers", readiness(node), node.Spec.Taints, len(drivers.Spec.Drivers))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("node %s, whose logs are in %s, is not up: %w", n.Name, logs, err)
	}
	return nil
}

func (n *Node) startAgent(logs string) error {
	output, err := os.OpenFile(filepath.Join(logs, "agent.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	agent := exec.Command(built("agent", "agent"), "boot")
	agent.Dir, agent.Env, agent.Stdout, agent.Stderr = "/", n.environment(logs), output, output
	agent.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC}
	held, err := agent.StdinPipe()
	if err != nil {
		return err
	}
	if err := agent.Start(); err != nil {
		return err
	}
	n.agent = agent
	// After a failure the agent stays held, since it would use cgroups that are not its own.
	if err := errors.Join(n.cluster.network.plug(n.host, agent.Process.Pid), n.cgroup().add(agent.Process.Pid)); err != nil {
		return errors.Join(err, n.PowerOff())
	}
	return held.Close()
}

func (n *Node) environment(logs string) []string {
	network := n.cluster.network
	images, taints := built("agent.tar"), ""
	if n.HasRelease {
		images += ":" + built("release", "unmoor.tar")
	}
	if n.Group == "" {
		images += ":" + built("unmoor.tar")
	} else {
		taints = fmt.Sprintf("{key: %s, value: %q, effect: NoSchedule}", groupKey, n.Group)
	}
	return []string{
		"PATH=" + os.Getenv("PATH"), "CNI=" + os.Getenv(cniVariable), "IMAGES=" + images,
		"NODE_NAME=" + n.Name, "ZONE=" + n.Zone, "NODE_LABELS=" + corev1.LabelTopologyZone + "=" + n.Zone, "TAINTS=" + taints,
		"PROVIDER_ID=" + n.ProviderID, fmt.Sprintf("MACHINE_ID=%016x%016x", int(network), n.host), "KUBECONFIG=" + n.path("kubeconfig"),
		"NODE_IP=" + network.address(0, n.host), "GATEWAY=" + network.address(0, 1), "POD_CIDR=" + network.subnet(n.host),
		"VAR=" + n.path("var"), "LOGS=" + logs, "DISKS=" + string(n.cluster.disks), "LEDGERS=" + n.cluster.dir,
	}
}

// PowerOff ends the machine at once. No connection is closed, and nothing is reported.
func (n *Node) PowerOff() error {
	if n.agent == nil {
		return nil
	}
	err := errors.Join(ip("link delete "+n.cluster.network.cable(n.host)), n.agent.Process.Kill())
	_ = n.agent.Wait()
	n.agent = nil
	return errors.Join(err, n.cgroup().remove())
}

// CutOff parts the machine from the control plane. Its pods run on, and keep their storage and their clients.
func (n *Node) CutOff() error { return ip("link set " + n.cluster.network.cable(n.host) + " down") }

// Reconnect ends a CutOff.
func (n *Node) Reconnect() error { return ip("link set " + n.cluster.network.cable(n.host) + " up") }

// StopKubelet leaves the containers running.
func (n *Node) StopKubelet() error { return n.agent.Process.Signal(unix.SIGUSR1) }

// RestartKubelet starts a new kubelet, whether or not one runs.
func (n *Node) RestartKubelet() error { return n.agent.Process.Signal(unix.SIGUSR2) }

// WipeLocalDisk empties the local disk of a machine that is off, as a cloud does when it stops one.
func (n *Node) WipeLocalDisk() error {
	return errors.Join(os.RemoveAll(n.path(localDisk)), os.Mkdir(n.path(localDisk), 0o755))
}

// Delete deletes the Node object, and does nothing to the machine.
func (n *Node) Delete(ctx context.Context) error { return n.cluster.Client.Delete(ctx, n.Object()) }

// AwaitSilent waits until Kubernetes has noticed that the kubelet no longer reports.
func (n *Node) AwaitSilent(ctx context.Context) error { return n.await(ctx, corev1.ConditionUnknown) }

// AwaitReady waits until the kubelet has reported again.
func (n *Node) AwaitReady(ctx context.Context) error { return n.await(ctx, corev1.ConditionTrue) }

func (n *Node) await(ctx context.Context, ready corev1.ConditionStatus) error {
	return Await(ctx, lab.Patience, func() error {
		node := n.Object()
		if err := n.cluster.Refresh(ctx, node); err != nil || readiness(node) == ready {
			return err
		}
		return fmt.Errorf("the Ready condition of node %s is %s", n.Name, readiness(node))
	})
}

// LastHeartbeat is when the kubelet last renewed its Lease.
func (n *Node) LastHeartbeat(ctx context.Context) (time.Time, error) {
	lease, err := n.cluster.Clientset.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, n.Name, metav1.GetOptions{})
	if err != nil {
		return time.Time{}, err
	}
	return lease.Spec.RenewTime.Time, nil
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return ""
}

// Processes lists what runs on the machine under a pod's name, whatever the API server says.
func (n *Node) Processes(pod *corev1.Pod) []string {
	if n.agent == nil {
		return nil
	}
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/root/proc/[0-9]*/environ", n.agent.Process.Pid))
	return slices.DeleteFunc(paths, func(path string) bool {
		environment, _ := os.ReadFile(path)
		return !slices.Contains(strings.Split(string(environment), "\x00"), "HOSTNAME="+pod.Name)
	})
}
