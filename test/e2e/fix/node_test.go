package fix_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
)

// leaseLasts is how long a simulated kubelet counts as heard after its last renewal.
const leaseLasts = time.Second

func (r *rig) sayOff(flags ...string) []string {
	return append([]string{"fix", "node/" + r.old.NodeName, "--machine-is-off"}, flags...)
}

// haltNode leaves the old node's Node, and its pods.
func (r *rig) haltNode() {
	r.Helper()
	r.add(r.next)
	r.must(shared.Kubelets.HaltNode(r.Context(), r.old.NodeName))
	time.Sleep(leaseLasts)
}

// deleteNode leaves the old node's pods.
func (r *rig) deleteNode() {
	r.Helper()
	shared.Kubelets.Forget(r.old.ProviderID)
	lab.Eventually(r, "the Node is gone", func() error {
		if shared.Client.Get(r.Context(), client.ObjectKey{Name: r.old.NodeName}, &corev1.Node{}) == nil {
			return errors.New("it exists")
		}
		return nil
	})
	time.Sleep(leaseLasts)
}

// hasTaintAndWord checks that the old node has both, or neither.
func (r *rig) hasTaintAndWord(want bool) error {
	node, outage := &corev1.Node{}, &api.NodeOutage{}
	key := client.ObjectKey{Name: r.old.NodeName}
	if err := errors.Join(shared.Client.Get(r.Context(), key, node), shared.Client.Get(r.Context(), key, outage)); err != nil {
		return err
	}
	word := outage.Spec.MachineIsOff
	if tainted, _ := liveness.OutOfService(node); tainted != want || (word != nil && word.By != "") != want {
		return fmt.Errorf("the node has the taints %v, and its outage the word %v", node.Spec.Taints, word)
	}
	return nil
}

func TestANodeThatStays(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	disk, share, local := r.statefulSet("db", csi.ClassEBS), r.deployment("web", csi.ClassPinnedNFS), r.statefulSet("cache", csi.ClassLocal)
	r.refuses(r.sayOff("--yes"), "answers")
	r.refuses([]string{"fix", "node/typo", "--machine-is-off", "--yes"}, "there is no node typo")
	r.haltNode()
	command := liveness.MachineIsOffCommand(r.old.NodeName)
	r.refuses(r.fix("db-0", "--detach", "--yes"), command)
	r.refuses([]string{"fix", "node/" + r.old.NodeName, "--yes"}, command)
	r.refuses(r.sayOff(), "TaintOutOfService", "db-0 starts on another node with its data", "cache-0 stays down", "When the node is back", "Pass --yes")

	r.ends(r.start(r.sayOff("--yes")...), false, "Pod db-0 is running", "unmoor fix cache-0 -n "+r.namespace+" --give-up-data", "not every pod")
	r.wantMoved("db", disk)
	r.wantMoved("web", share)
	r.must(r.hasTaintAndWord(true))
	if slices.ContainsFunc(r.writes(), func(write apiproxy.Request) bool { return write.Name == local.Name || write.Name == "data-cache-0" }) {
		t.Errorf("it touched the local data: %v", r.writes())
	}
	r.succeeds(r.sayOff("--give-up-data", "--yes"), "cache-0 starts on another node with a new, empty claim")
	r.wantMoved("cache", local)
	r.wantKept(local, "data-cache-0")

	r.add(r.old)
	r.succeeds([]string{"fix", "node/" + r.old.NodeName, "--yes"}, "back in service")
	r.must(r.hasTaintAndWord(false))
}

func TestAWordBesideAController(t *testing.T) {
	r := newRig(t)
	r.must(shared.Install(t.Context(), "webhook.enabled=false"))
	volume := r.statefulSet("db", csi.ClassEBS)
	controller := r.lead()
	defer func() {
		r.must(errors.Join(controller.Terminate(t.Context()), shared.Client.Delete(t.Context(), lease())))
	}()
	r.haltNode()
	r.succeeds(r.sayOff("--yes"), "The controller has done TaintOutOfService")
	r.wantMoved("db", volume)
	if slices.ContainsFunc(r.writes(), func(write apiproxy.Request) bool { return write.Resource != "nodeoutages" }) {
		t.Errorf("fix should only have stored the word, and wrote %v", r.writes())
	}
	r.add(r.old)
	lab.Eventually(t, "the word has lapsed", func() error { return r.hasTaintAndWord(false) })
}

func TestADetachBesideAControllerThatMakesNone(t *testing.T) {
	for _, flag := range []string{"--dry-run", "--detach-from-gone-nodes=false"} {
		r := newRig(t)
		r.must(shared.Install(t.Context(), "webhook.enabled=false"))
		volume := r.statefulSet("db", csi.ClassEBS)
		controller := r.lead(flag)
		r.add(r.next)
		r.deleteNode()
		r.refuses(r.fix("db-0", "--yes"), flag, "pass --detach")
		r.succeeds(r.fix("db-0", "--detach", "--yes"), "Asked the driver to detach")
		r.wantMoved("db", volume)
		r.must(errors.Join(controller.Terminate(t.Context()), shared.Client.Delete(t.Context(), lease())))
	}
}
