// Package repair_test runs the repair controller and the webhook against a real control plane.
//
// Every process looks after every VolumeRepair, so the tests on the shared lab take turns.
// What one leaves there is work for every later process, so a test with many volumes has its own lab.
// Each gets its speed from working on many volumes at once.
package repair_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/objects"
	"unmoor.io/unmoor/test/lab/operators"
)

const (
	zone     = "eu-west-1a"
	rigLabel = "rig"
)

var (
	shared     *lab.Lab
	labOptions = lab.Options{
		Install: true, FeatureGates: os.Getenv("K8S_FEATURE_GATES"),
		// The spare Nodes have no kubelet.
		ControllerManagerFlags: []string{"--node-monitor-grace-period=24h"},
	}
)

func TestMain(m *testing.M) {
	lab.Main(m, labOptions, &shared)
}

// rig is one test's namespace, with a node that outlives the others.
type rig struct {
	testing.TB
	ctx       context.Context
	lab       *lab.Lab
	namespace string
	survivor  string
	proxy     *apiproxy.Proxy
	operator  func() *operators.Operator
	// limits are flags that hold no test back.
	limits []string
}

func newRig(t testing.TB) *rig {
	t.Helper()
	return newRigOn(t, shared)
}

// parallelLab is for a test that mostly waits, that fills the cluster or that changes all of it.
func parallelLab(t *testing.T) *lab.Lab {
	t.Helper()
	t.Parallel()
	return lab.New(t, labOptions)
}

func newRigOn(t testing.TB, l *lab.Lab) *rig {
	t.Helper()
	namespace := l.NewNamespace(t)
	r := &rig{TB: t, ctx: t.Context(), lab: l, namespace: namespace, survivor: namespace + "-survivor", proxy: l.Proxy(t)}
	r.limits = []string{"--max-concurrent-repairs=100", "--max-repairs-per-hour=1000"}
	r.operator = sync.OnceValue(func() *operators.Operator { return operators.Start(r.ctx, l.Client, namespace) })
	for name, onNodeLoss := range localClasses {
		class := csi.Class(name, csi.ClassLocal)
		class.Annotations = map[string]string{pins.OnNodeLoss: onNodeLoss}
		r.must(client.IgnoreAlreadyExists(l.Client.Create(r.ctx, class)))
	}
	r.must(client.IgnoreAlreadyExists(l.Client.Create(r.ctx, csi.Class(classUnfenced, csi.ClassPinnedNFS))))
	r.must(r.addNode(r.survivor))
	t.Cleanup(func() {
		r.clearRecords()
		// Its losses would count towards the next test's MostNodesGone.
		r.must(l.Client.DeleteAllOf(context.WithoutCancel(r.ctx), &api.NodeOutage{}))
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	lab.Must(r, err)
}

func (r *rig) machine(name string) fleet.Machine {
	machine := lab.Machine(name, zone, rigLabel+"="+r.namespace)
	machine.Allocatable[corev1.ResourcePods] = resource.MustParse("500")
	return machine
}

func (r *rig) addNode(name string) error { return r.lab.Kubelets.AddNode(r.ctx, r.machine(name)) }

// addSpares sees to it that so many Ready Nodes take no pod, so that as many losses are not most.
func (r *rig) addSpares(count int) {
	r.Helper()
	for i := range count {
		r.must(client.IgnoreAlreadyExists(r.lab.Client.Create(r.ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("spare-", i)},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})))
	}
}

func (r *rig) pod(name string, options ...objects.PodOption) *corev1.Pod {
	return objects.Pod(r.namespace, name, append(options, objects.Selecting(rigLabel, r.namespace))...)
}

func (r *rig) options(flags ...string) lab.UnmoorOptions {
	return lab.UnmoorOptions{Proxy: r.proxy, NoWebhook: true, Flags: slices.Concat([]string{
		"--leader-elect=false", "--node-gone-grace=200ms", "--release-grace=400ms", "--kube-client-qps=1000",
		"--repair-namespace-selector=" + corev1.LabelMetadataName + "=" + r.namespace,
	}, r.limits, flags)}
}

// run starts the controller, for this namespace alone.
func (r *rig) run(flags ...string) *lab.Unmoor {
	r.Helper()
	return r.lab.Run(r, r.options(flags...))
}

// forceReplacement makes any API server refuse a rewrite in place, as most do.
func (r *rig) forceReplacement() {
	r.proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		if request.Verb == "patch" && request.Resource == "persistentvolumes" && request.Query.Has("dryRun") {
			return apiproxy.Fault{Status: http.StatusUnprocessableEntity}
		}
		return apiproxy.Fault{}
	}})
}

// failWatches breaks every watch, and returns once the Nodes could not be listed and are watched again.
func (r *rig) failWatches() {
	r.Helper()
	awaitNodes := func(verb string) {
		seen := len(r.proxy.Requests())
		r.eventually("Unmoor tries to "+verb+" the Nodes", func() error {
			if !slices.ContainsFunc(r.proxy.Requests()[seen:], func(request apiproxy.Request) bool {
				return request.Resource == "nodes" && request.Verb == verb && !request.Query.Has("fieldSelector")
			}) {
				return errors.New("it has not")
			}
			return nil
		})
	}
	mend := r.proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		if request.Verb == "list" || request.Verb == "watch" {
			return unavailable
		}
		return apiproxy.Fault{}
	}})
	r.proxy.BreakConnections()
	awaitNodes("list")
	mend()
	awaitNodes("watch")
}

// tells reports whether a request only records what happens, or asks a kubelet whether it lives.
func tells(request apiproxy.Request) bool {
	return request.Resource == "events" || request.Resource == "nodeoutages" || request.Namespace == corev1.NamespaceNodeLease
}

// writes lists the other changes that Unmoor has asked for.
func (r *rig) writes() []apiproxy.Request {
	return slices.DeleteFunc(r.proxy.Requests(), func(request apiproxy.Request) bool { return !request.Writes() || tells(request) })
}

func (r *rig) noWrites() error {
	if writes := r.writes(); len(writes) > 0 {
		return fmt.Errorf("Unmoor wrote: %v", writes)
	}
	return nil
}

func (r *rig) noDeletes() error {
	if deletes := slices.DeleteFunc(r.writes(), func(request apiproxy.Request) bool { return request.Verb != "delete" }); len(deletes) > 0 {
		return fmt.Errorf("Unmoor asked to %v", deletes)
	}
	return nil
}

// clearRecords runs after the test's processes have been killed.
func (r *rig) clearRecords() {
	ctx := context.WithoutCancel(r.ctx)
	var list api.VolumeRepairList
	r.must(r.lab.Client.List(ctx, &list))
	for i := range list.Items {
		record := &list.Items[i]
		if r.Failed() && record.Open() {
			r.Logf("VolumeRepair %s of claim %s: %+v", record.Name, record.Spec.Claim.Name, record.Status)
		}
		if len(record.Finalizers) > 0 {
			r.must(r.lab.Client.Patch(ctx, record, merge(`{"metadata":{"finalizers":null}}`)))
		}
	}
	r.must(r.lab.Client.DeleteAllOf(ctx, &api.VolumeRepair{}))
}

func merge(format string, arguments ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, arguments...))
}

func (r *rig) annotate(object client.Object, key, value string) {
	r.Helper()
	r.must(r.lab.Client.Patch(r.ctx, object, merge(`{"metadata":{"annotations":{%q:%q}}}`, key, value)))
}

func (r *rig) eventually(what string, check func() error) {
	r.Helper()
	lab.Eventually(r, what, check)
}

func (r *rig) awaitEvent(about client.Object, reason string) corev1.Event {
	r.Helper()
	var events []corev1.Event
	r.eventually(fmt.Sprintf("%s has an Event %s", about.GetName(), reason), func() (err error) {
		if events, err = r.lab.Events(r.ctx, about, reason); err == nil && len(events) == 0 {
			err = fmt.Errorf("it has none")
		}
		return err
	})
	return events[0]
}

func (r *rig) awaitMetric(process *lab.Unmoor, want float64, name string, labels ...string) {
	r.Helper()
	r.eventually(fmt.Sprintf("%s%v is %g", name, labels, want), func() error {
		metrics, err := process.Metrics(r.ctx)
		if got := metrics.Sum(name, labels...); err == nil && (got != want || len(metrics.Select(name, labels...)) == 0) {
			err = fmt.Errorf("it is %v", metrics.Select(name, labels...))
		}
		return err
	})
}

func (r *rig) claim(name string) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name}}
	return claim, r.lab.Refresh(r.ctx, claim)
}

// selects checks a claim's selected-node. An empty node means that it has none.
func (r *rig) selects(name, node string) error {
	claim, err := r.claim(name)
	if got := claim.Annotations[pins.SelectedNode]; err == nil && got != node {
		err = fmt.Errorf("claim %s selects node %q, want %q", name, got, node)
	}
	return err
}
