// Package failover_test runs failover against the real attach-detach controller and external-attacher.
// A lost node's disk stays attached for six minutes here, as in a real cluster, which is longer than any test waits.
//
// Every process keeps every NodeOutage, so the tests take turns, and only those that share a process run at once.
package failover_test

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

var shared *lab.Lab

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run at once than there are processors.
	_ = flag.Set("test.parallel", "16")
	lab.Main(m, lab.Options{
		Install:                true,
		Kubelets:               kubelet.Options{ReportVolumesInUse: true},
		ControllerManagerFlags: []string{"--attach-detach-reconcile-sync-period=1s"},
	}, &shared)
}

// workload is a StatefulSet of one, in a namespace of its own, that may run on two nodes.
type workload struct {
	*testing.T
	namespace string
	old, next fleet.Machine
	volume    *corev1.PersistentVolume
	claim     *corev1.PersistentVolumeClaim
	proxy     *apiproxy.Proxy
}

// newWorkload has neither nodes nor pods yet. Unmoor is to run behind the proxy.
func newWorkload(t *testing.T, proxy *apiproxy.Proxy) *workload {
	t.Helper()
	namespace := shared.NewNamespace(t)
	w := &workload{
		T: t, namespace: namespace, proxy: proxy, claim: objects.Claim(namespace, "data-db-0", ""),
		old: lab.Machine(namespace+"-old", "eu-west-1a", "for="+namespace), next: lab.Machine(namespace+"-next", "eu-west-1a", "for="+namespace),
	}
	w.old.ProviderID = fmt.Sprintf("aws:///eu-west-1a/i-%x", namespace)
	return w
}

// start returns once the pod runs on the old node. The next node does not exist yet.
func (w *workload) start(class string, options ...objects.PodOption) *workload {
	w.Helper()
	w.add(w.old)
	w.addSet("db", 1, class, options...)
	w.volume = shared.AwaitBound(w, w.namespace, w.claim.Name)
	lab.Must(w, shared.Refresh(w.Context(), w.claim))
	return w
}

// addSet runs a StatefulSet, or scales it up, and waits for its last pod.
func (w *workload) addSet(name string, replicas int32, class string, options ...objects.PodOption) {
	w.Helper()
	set := objects.StatefulSet(objects.Pod(w.namespace, name, append(options, objects.Selecting("for", w.namespace))...), replicas, class)
	if replicas == 1 {
		shared.Create(w, set)
	} else {
		lab.Must(w, shared.Client.Patch(w.Context(), set, merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))))
	}
	lab.Eventually(w, "the pod runs", func() error { return shared.PodRunning(w.Context(), w.namespace, fmt.Sprint(name, "-", replicas-1)) })
}

// class makes a StorageClass with one annotation.
func (w *workload) class(like, key, value string) string {
	class := csi.Class(w.namespace, like)
	class.Annotations = map[string]string{key: value}
	shared.Create(w, class)
	return class.Name
}

func (w *workload) add(machine fleet.Machine) {
	w.Helper()
	lab.Must(w, shared.Kubelets.AddNode(w.Context(), machine))
}

// hasty is for the tests that are not about the defaults.
func (w *workload) hasty(flags ...string) lab.UnmoorOptions {
	return lab.UnmoorOptions{Proxy: w.proxy, NoWebhook: true, Flags: append([]string{"--leader-elect=false", "--node-gone-grace=200ms"}, flags...)}
}

// deleteNode leaves the pod bound to the node, as a cloud controller does. The kubelet is silent from then on.
func (w *workload) deleteNode() { shared.Kubelets.Forget(w.old.ProviderID) }

// halt silences the kubelet, and then gives its Node the taints.
func (w *workload) halt(taints ...corev1.Taint) {
	w.Helper()
	lab.Must(w, shared.Kubelets.HaltNode(w.Context(), w.old.NodeName))
	for _, taint := range taints {
		lab.Must(w, shared.Taint(w.Context(), w.old.NodeName, taint))
	}
}

// taintIs checks the value of the old node's out-of-service taint, which is "" if there is none.
func (w *workload) taintIs(want string) func() error {
	return func() error {
		value, err := shared.OutOfServiceTaint(w.Context(), w.old.NodeName)
		if err == nil && value != want {
			err = fmt.Errorf("the out-of-service taint is %q, want %q", value, want)
		}
		return err
	}
}

func (w *workload) attachedTo(machine fleet.Machine) error {
	if nodes := shared.Storage.AttachedTo(w.volume); !slices.Equal(nodes, []string{machine.NodeName}) || shared.Storage.WasDestroyed(w.volume) {
		return fmt.Errorf("the disk is attached to %v, or destroyed", nodes)
	}
	return nil
}

func (w *workload) runsOn(name string, machine fleet.Machine) error {
	pod := objects.Pod(w.namespace, name)
	err := shared.Refresh(w.Context(), pod)
	if err == nil && (pod.Spec.NodeName != machine.NodeName || pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil) {
		err = fmt.Errorf("pod %s is %s on %q, deleted at %v: %s", name, pod.Status.Phase, pod.Spec.NodeName, pod.DeletionTimestamp, lab.Unschedulable(pod))
	}
	return err
}

func (w *workload) awaitMoved() {
	w.Helper()
	lab.Eventually(w, "the pod runs on the next node, with its disk", func() error { return errors.Join(w.runsOn("db-0", w.next), w.attachedTo(w.next)) })
	claim := objects.Claim(w.namespace, w.claim.Name, "")
	if lab.Must(w, shared.Refresh(w.Context(), claim)); claim.UID != w.claim.UID {
		w.Error("the claim was replaced")
	}
}

// oldAttachment fails if the old node has no VolumeAttachment.
func (w *workload) oldAttachment() (*storagev1.VolumeAttachment, error) {
	var list storagev1.VolumeAttachmentList
	err := shared.Client.List(w.Context(), &list)
	for _, attachment := range list.Items {
		if attachment.Spec.NodeName == w.old.NodeName {
			return &attachment, err
		}
	}
	return nil, errors.Join(err, errors.New("the old node has no attachment"))
}

// writes returns those that Unmoor has sent about the workload's objects of a resource.
func (w *workload) writes(resource string) []apiproxy.Request {
	return slices.DeleteFunc(w.proxy.Requests(), func(request apiproxy.Request) bool {
		return !request.Writes() || request.Resource != resource || request.Namespace != w.namespace && request.Name != w.old.NodeName
	})
}

// untouched fails if Unmoor has tainted the old node, or taken a pod or a disk from it.
func (w *workload) untouched() error {
	if writes := append(w.writes("pods"), w.writes("nodes")...); len(writes) > 0 {
		return fmt.Errorf("Unmoor sent %s", writes)
	}
	attachment, err := w.oldAttachment()
	if err == nil && attachment.DeletionTimestamp != nil {
		err = errors.New("the attachment is deleted")
	}
	return errors.Join(err, w.attachedTo(w.old))
}

// awaitOutage returns the old node's NodeOutage once it has the state, and records the actions.
func (w *workload) awaitOutage(state api.NodeState, actions ...string) *api.NodeOutage {
	w.Helper()
	return w.awaitRecord(fmt.Sprint("is ", state, " after ", actions), func(status api.NodeOutageStatus) bool {
		return status.State == state && !slices.ContainsFunc(actions, func(want string) bool {
			return !slices.ContainsFunc(status.Actions, func(done api.OutageAction) bool { return done.Action+" "+done.Object == want })
		})
	})
}

func (w *workload) awaitRecord(what string, done func(api.NodeOutageStatus) bool) (outage *api.NodeOutage) {
	w.Helper()
	lab.Eventually(w, "the NodeOutage "+what, func() error {
		outage = &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: w.old.NodeName}}
		if err := shared.Refresh(w.Context(), outage); err != nil || done(outage.Status) {
			return err
		}
		return fmt.Errorf("it has %+v", outage.Status)
	})
	return outage
}

// awaitTimeline takes regular expressions, which `unmoor outages` must show in this order.
func (w *workload) awaitTimeline(parts ...string) {
	w.Helper()
	want := regexp.MustCompile(strings.Join(parts, ".*"))
	lab.Eventually(w, "the timeline matches "+want.String(), func() error {
		out, err := shared.Command(w.Context(), "outages", "node/"+w.old.NodeName)
		if err == nil && !want.MatchString(strings.Join(strings.Fields(out), " ")) {
			err = errors.New(out)
		}
		return err
	})
}

func (w *workload) awaitEvent(reason string) {
	w.Helper()
	lab.Eventually(w, "the claim has an Event "+reason, func() error {
		events, err := shared.Events(w.Context(), w.claim, reason)
		if len(events) == 0 {
			return errors.Join(err, errors.New("it has none"))
		}
		return nil
	})
}

func awaitMetric(t *testing.T, process *lab.Unmoor, want float64, name string, labels ...string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("%s%v is %g", name, labels, want), func() error {
		metrics, err := process.Metrics(t.Context())
		if got := metrics.Sum(name, labels...); err == nil && got != want {
			return fmt.Errorf("it is %g", got)
		}
		return err
	})
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

func receive(from <-chan error) error {
	select {
	case err := <-from:
		return err
	case <-time.After(lab.Patience):
		return errors.New("Unmoor never made the request")
	}
}
