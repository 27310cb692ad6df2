// Package cli tests the commands as a user meets them, against a real API server.
package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

// shell runs the programs with only the environment that a test gives it.
type shell struct {
	t   *testing.T
	env []string
}

func (s shell) try(stdin, program string, args ...string) (stdout string, err error) {
	var out, errOut bytes.Buffer
	command := exec.CommandContext(s.t.Context(), program, args...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = s.env, strings.NewReader(stdin), &out, &errOut
	if err := command.Run(); err != nil {
		return out.String(), fmt.Errorf("%w: %s", err, &errOut)
	}
	return out.String(), nil
}

func (s shell) run(stdin, program string, args ...string) string {
	s.t.Helper()
	out, err := s.try(stdin, program, args...)
	lab.Must(s.t, err)
	return out
}

func wantAll(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

const kinds = "nodes,pods,pv,pvc,sc,csinodes,volumeattachments,ds,sts"

// TestCommands goes from a cluster without Unmoor to one with it, so its steps run in order.
func TestCommands(t *testing.T) {
	cluster := lab.New(t, lab.Options{})
	unmoor, errUnmoor := binaries.Unmoor()
	kubectl, errKubectl := binaries.Find("kubectl")
	plugins := t.TempDir()
	lab.Must(t, errors.Join(errUnmoor, errKubectl, os.Symlink(unmoor, filepath.Join(plugins, "kubectl-unmoor"))))
	env := []string{"KUBECONFIG=" + cluster.Kubeconfig, "PATH=" + plugins, "HOME=" + t.TempDir()}

	lab.Must(t, cluster.Kubelets.AddNode(t.Context(), lab.Machine("n1", "us-east-1a")))
	pod := objects.Pod("shop", "web", objects.Mounting("data"), objects.Requesting("8", "1Gi"))
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "TOKEN", Value: "SECRET"}}
	cluster.Create(t, objects.Namespace("shop"), objects.ClaimOn("shop", "data", csi.ClassPerNode, "gone"), pod)
	lab.Eventually(t, "the pod is unschedulable", func() error {
		if err := cluster.Refresh(t.Context(), pod); err != nil || lab.Unschedulable(pod) != "" {
			return err
		}
		return errors.New("the scheduler has not tried it")
	})

	t.Run("explain needs nothing installed and agrees with every kind of snapshot", func(t *testing.T) {
		sh := shell{t, env}
		live := sh.run("", unmoor, "explain", "-o", "json")
		wantAll(t, live, `"object": "pvc/shop/data"`, `"action": "StripSelectedNode"`, `"pod": "shop/web"`, `"verdict": "Blocked"`)
		for _, command := range [][]string{
			{unmoor, "snapshot"}, {unmoor, "snapshot", "-o", "json"}, {kubectl, "get", kinds, "-A", "-o", "yaml"}, {kubectl, "get", kinds, "-A", "-o", "json"},
		} {
			saved := sh.run("", command[0], command[1:]...)
			if leaks := strings.Contains(saved, "SECRET"); leaks != (command[0] == kubectl) {
				t.Errorf("%s: holds the environment: %t", command, leaks)
			}
			if replayed := sh.run(saved, unmoor, "explain", "-f", "-", "-o", "json"); replayed != live {
				t.Errorf("%s gives\n%s\nbut the cluster gives\n%s", command, replayed, live)
			}
		}
	})

	t.Run("outages says that nothing is installed", func(t *testing.T) {
		_, err := shell{t, env}.try("", unmoor, "outages")
		wantAll(t, fmt.Sprint(err), "has no NodeOutage resource")
	})

	t.Run("explain is a kubectl plugin and takes kubectl's flags", func(t *testing.T) {
		sh := shell{t, env}
		wantAll(t, sh.run("", kubectl, "unmoor", "explain", "web", "-n", "shop", "--request-timeout=1m"), "shop/web: blocked")
		wantAll(t, sh.run("", kubectl, "unmoor", "explain", "--help"), "kubectl unmoor explain [POD]")
		_, err := sh.try("", kubectl, "unmoor", "explain", "--as=nobody")
		wantAll(t, fmt.Sprint(err), `User "nobody" cannot list resource "pods"`)
	})

	t.Run("explain reads pools from the cloud and writes nothing", func(t *testing.T) {
		cloud := fakeaws.Start(nil)
		defer cloud.Close()
		cloud.AddPool(fakecloud.Pool{Name: "large", Max: 3, Size: fakecloud.Large})
		out := shell{t, append(cloud.Env(), env...)}.run("", unmoor, append([]string{"explain"}, cloud.Flags()...)...)
		wantAll(t, out, "shop/web: needs a new node", "pool large by 1")
		if writes := cloud.Calls(fakecloud.Grow, fakecloud.Remove); len(writes) > 0 {
			t.Errorf("it wrote to the cloud: %+v", writes)
		}
	})

	lab.Must(t, cluster.Install(t.Context()))

	t.Run("run names missing rights", func(t *testing.T) {
		cloud := fakeaws.Start(nil)
		defer cloud.Close()
		replica := cluster.Launch(t, lab.UnmoorOptions{Flags: append(cloud.Flags(), "--scaler=standalone"), Env: cloud.Env()})
		wantAll(t, fmt.Sprint(replica.Wait(t.Context()), replica.Log()), "exit status 1", "missing rights:", "list,watch daemonsets.apps", "update scalingpools/status")
	})

	t.Run("explain asks the cloud about a silent node, and a snapshot has all that the controller goes by", func(t *testing.T) {
		cloud := fakeaws.Start(nil)
		defer cloud.Close()
		cloud.AddPool(fakecloud.Pool{Name: "workers", Max: 1, Size: fakecloud.Large})
		sh, dead := shell{t, append(cloud.Env(), env...)}, lab.Machine("dead", "us-east-1a")
		dead.ProviderID = cloud.Adopt("workers", 1)[0].ProviderID
		lab.Must(t, cluster.Kubelets.AddNode(t.Context(), dead))
		db := objects.Pod("shop", "db", objects.Mounting("disk"), objects.Selecting(corev1.LabelHostname, "dead"))
		cluster.Create(t, objects.Claim("shop", "disk", csi.ClassEBS), db)
		lab.Eventually(t, "the pod runs", func() error { return cluster.PodRunning(t.Context(), "shop", "db") })
		replica := cluster.Run(t, lab.UnmoorOptions{NoWebhook: true, Flags: []string{"--release-grace=7m", "--strip-selected-node=false"}})
		lab.Must(t, cluster.Kubelets.HaltNode(t.Context(), "dead"))

		var saved string
		lab.Eventually(t, "a snapshot has the silence and the settings", func() error {
			if saved = sh.run("", unmoor, "snapshot"); !strings.Contains(saved, "silentSince") || !strings.Contains(saved, "unmoor.io/settings") {
				return errors.New("it has not")
			}
			return nil
		})
		wantAll(t, saved, "kind: NodeOutage", "namespace: kube-node-lease", "renewTime")
		live := sh.run("", unmoor, "explain", "db", "-o", "json")
		wantAll(t, live, "unmoor fix node/dead --machine-is-off", "--release-grace=7m0s", "--strip-selected-node=false")
		for _, file := range []string{saved, sh.run("", kubectl, "get", kinds+",ns,leases,nodeoutages,clusterrolebindings", "-A", "-o", "yaml")} {
			if replayed := sh.run(file, unmoor, "explain", "db", "-f", "-", "-o", "json"); replayed != live {
				t.Errorf("a file gives\n%s\nbut the cluster gives\n%s", replayed, live)
			}
		}
		wantAll(t, sh.run(saved, unmoor, "outages", "dead", "-f", "-"), "Last heartbeat", "is still Unreachable", "shop/db")
		wantAll(t, sh.run("", kubectl, "get", "nodeoutages"), "PODS DOWN", "1 of 1")
		cloud.SwitchOff(dead.ProviderID, fakecloud.Stopped)
		wantAll(t, sh.run("", unmoor, "explain", "--cloud-provider=aws"), "TaintOutOfService on node/dead")
		lab.Must(t, replica.Terminate(t.Context()))
	})

	t.Run("SIGTERM gives up the lease", func(t *testing.T) {
		replica := cluster.Run(t, lab.UnmoorOptions{})
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "unmoor"}}
		lab.Eventually(t, "it leads", func() error {
			if err := cluster.Refresh(t.Context(), lease); err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") != "" {
				return err
			}
			return errors.New("nobody holds the lease")
		})
		lab.Must(t, replica.Terminate(t.Context()))
		lab.Must(t, cluster.Refresh(t.Context(), lease))
		if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != "" {
			t.Errorf("%s still holds the lease", holder)
		}
	})
}
