// Package fix_test runs `unmoor fix` and `unmoor restore` as a person would, in a cluster that starts with nothing of Unmoor's.
//
// The tests that change the whole cluster run first and in order. The rest run at once.
package fix_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/child"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

var shared *lab.Lab

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run at once than there are processors.
	_ = flag.Set("test.parallel", "16")
	lab.Main(m, lab.Options{
		Kubelets: kubelet.Options{ReportVolumesInUse: true},
		// On a busy machine, the collector could delete a lost node's pod before fix has read it.
		ControllerManagerFlags: []string{"--attach-detach-reconcile-sync-period=1s", "--controllers=-pod-garbage-collector-controller"},
	}, &shared)
}

// rig is one test's namespace. Its pods start on the old node, and can move to the next.
type rig struct {
	*testing.T
	namespace  string
	old, next  fleet.Machine
	proxy      *apiproxy.Proxy
	kubeconfig string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	namespace := shared.NewNamespace(t)
	r := &rig{
		T: t, namespace: namespace, proxy: shared.Proxy(t),
		old: lab.Machine(namespace+"-old", "eu-west-1a", "for="+namespace), next: lab.Machine(namespace+"-next", "eu-west-1a", "for="+namespace),
	}
	var err error
	r.kubeconfig, err = shared.WriteKubeconfig(r.proxy.URL(), shared.Config.BearerToken)
	r.must(err)
	r.add(r.old)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	lab.Must(r, err)
}

func (r *rig) add(machine fleet.Machine) {
	r.Helper()
	r.must(shared.Kubelets.AddNode(r.Context(), machine))
}

func (r *rig) pod(name string, options ...objects.PodOption) *corev1.Pod {
	return objects.Pod(r.namespace, name, append(options, objects.Selecting("for", r.namespace))...)
}

// statefulSet runs pod NAME-0 with the claim data-NAME-0, and returns the volume.
func (r *rig) statefulSet(name, class string) *corev1.PersistentVolume {
	r.Helper()
	shared.Create(r, objects.StatefulSet(r.pod(name), 1, class))
	r.awaitPod(name, r.old)
	return shared.AwaitBound(r, r.namespace, "data-"+name+"-0")
}

// deployment runs a pod with a claim of its name, and returns the volume.
func (r *rig) deployment(name, class string) *corev1.PersistentVolume {
	r.Helper()
	claim := objects.Claim(r.namespace, name, class)
	claim.Labels = map[string]string{"team": "payments"}
	shared.Create(r, claim, objects.Deployment(r.pod(name, objects.Mounting(name)), 1))
	r.awaitPod(name, r.old)
	return shared.AwaitBound(r, r.namespace, name)
}

// loseNode deletes the old node and its pods.
func (r *rig) loseNode() {
	r.Helper()
	r.add(r.next)
	r.must(shared.Kubelets.RemoveNode(r.Context(), r.old.NodeName))
}

// findPod returns the name of an app's pod that runs on the machine, or waits for a node if that is the zero value.
func (r *rig) findPod(app string, machine fleet.Machine) (string, error) {
	var pods corev1.PodList
	err := shared.Client.List(r.Context(), &pods, client.InNamespace(r.namespace), client.MatchingLabels{objects.AppLabel: app})
	for _, pod := range pods.Items {
		if pod.Spec.NodeName == machine.NodeName && (pod.Status.Phase == corev1.PodRunning || lab.Unschedulable(&pod) != "") {
			return pod.Name, nil
		}
	}
	return "", errors.Join(err, fmt.Errorf("%s has no such pod on node %q", app, machine.NodeName))
}

func (r *rig) awaitPod(app string, machine fleet.Machine) (name string) {
	r.Helper()
	lab.Eventually(r, "the pod is where it should be", func() (err error) {
		name, err = r.findPod(app, machine)
		return err
	})
	return name
}

func (r *rig) awaitStuck(app string) string {
	r.Helper()
	return r.awaitPod(app, fleet.Machine{})
}

// wantMoved checks, without waiting, what must hold when fix has ended well.
func (r *rig) wantMoved(app string, volume *corev1.PersistentVolume) {
	r.Helper()
	_, err := r.findPod(app, r.next)
	r.must(errors.Join(err, shared.Refresh(r.Context(), volume)))
	if shared.Storage.WasDestroyed(volume) {
		r.Fatal("THE DISK WAS DESTROYED")
	}
	var repairs api.VolumeRepairList
	r.must(shared.Client.List(r.Context(), &repairs))
	for _, repair := range repairs.Items {
		if repair.Spec.Claim.Namespace == r.namespace && repair.Status.State != api.RepairSucceeded {
			r.Errorf("VolumeRepair %s has %+v", repair.Name, repair.Status)
		}
	}
}

func (r *rig) start(arguments ...string) *child.Process {
	r.Helper()
	program, err := binaries.Unmoor()
	r.must(err)
	process, err := shared.Spawn("unmoor", nil, program, append(arguments, "--kubeconfig="+r.kubeconfig)...)
	r.must(err)
	r.Cleanup(process.Kill)
	return process
}

func (r *rig) fix(pod string, flags ...string) []string {
	return append([]string{"fix", pod, "-n", r.namespace}, flags...)
}

// wait returns how the process ended, and fails the test if it does not.
func (r *rig) wait(process *child.Process) error {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), lab.Patience)
	defer cancel()
	err := process.Wait(ctx)
	if ctx.Err() != nil || strings.Contains(process.Log(), "DATA RACE") || strings.Contains(process.Log(), "panic") {
		r.Fatalf("%v:\n%s", err, process.Log())
	}
	return err
}

// succeeds runs a command, which must print each of the phrases.
func (r *rig) succeeds(arguments []string, phrases ...string) {
	r.Helper()
	r.ends(r.start(arguments...), true, phrases...)
}

// refuses runs a command, which must fail and change nothing.
func (r *rig) refuses(arguments []string, phrases ...string) {
	r.Helper()
	before := len(r.writes())
	r.ends(r.start(arguments...), false, phrases...)
	if writes := r.writes()[before:]; len(writes) > 0 {
		r.Fatalf("%v wrote: %v", arguments, writes)
	}
}

func (r *rig) ends(process *child.Process, well bool, phrases ...string) {
	r.Helper()
	err := r.wait(process)
	r.Logf("unmoor printed:\n%s", process.Log())
	if (err == nil) != well {
		r.Fatalf("it ended with %v", err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(process.Log(), phrase) {
			r.Fatalf("it did not print %q", phrase)
		}
	}
}

func isChange(request apiproxy.Request) bool {
	return request.Writes() && request.Resource != "events" && request.Resource != "selfsubjectreviews"
}

func (r *rig) writes() []apiproxy.Request {
	return slices.DeleteFunc(r.proxy.Requests(), func(request apiproxy.Request) bool { return !isChange(request) })
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

func lease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "unmoor"}}
}
