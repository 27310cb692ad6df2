package recovery

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	ebs, ceph, nfs, local = "ebs.csi.aws.com", "rbd.csi.ceph.com", "nfs.csi.k8s.io", "topolvm.io"
	shutdown              = "node.cloudprovider.kubernetes.io/shutdown"
	// missedAfter is when kube-controller-manager marks a silent node.
	missedAfter = 50 * time.Second
)

// world plays a cluster second by second: kubelets, the node controller, and a controller that stores
// the outages and probes, but carries nothing out. It starts with the nodes n0 to n3, and "old".
type world struct {
	testing.TB
	view     *cluster.View
	history  cluster.History
	settings Settings
	now      time.Time
	// heard has the kubelets that can reach the API server, and renewed when each last did.
	heard   map[string]bool
	renewed map[string]time.Time
	// down is set while Unmoor does not run, and noProbes while it cannot create a Lease.
	down, noProbes bool
	*Decisions
}

func newWorld(t testing.TB) *world {
	w := &world{
		TB: t, now: time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC), heard: map[string]bool{}, renewed: map[string]time.Time{}, settings: Defaults("own"),
		view: cluster.NewView(objects.Namespace("apps"), objects.Namespace("own"), &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}}),
	}
	return w.join("n0", "n1", "n2", "n3", "old").after(time.Minute)
}

func (w *world) put(object client.Object) *world {
	w.history.Changed(w.view, object, false, w.now)
	w.view.Add(object)
	return w
}

func (w *world) join(names ...string) *world {
	for _, name := range names {
		w.heard[name] = true
		w.put(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(fmt.Sprint(name, w.now.Unix())), CreationTimestamp: metav1.NewTime(w.now), Labels: map[string]string{corev1.LabelHostname: name}},
			Spec:       corev1.NodeSpec{ProviderID: "aws:///a/i-0abc"},
		})
		w.lease(name, new(metav1.NewMicroTime(w.now)))
	}
	return w
}

func (w *world) lease(name string, renewed *metav1.MicroTime) {
	if renewed != nil {
		w.renewed[name] = w.now
	}
	w.put(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name, OwnerReferences: []metav1.OwnerReference{{}}},
		Spec:       coordinationv1.LeaseSpec{RenewTime: renewed},
	})
}

func (w *world) silence(names ...string) *world {
	for _, name := range names {
		w.heard[name] = false
	}
	return w
}

func (w *world) reconnect(names ...string) *world {
	for _, name := range names {
		w.heard[name] = true
	}
	return w
}

// remove deletes Nodes, and the garbage collector their Leases.
func (w *world) remove(names ...string) *world {
	for _, name := range names {
		w.history.Changed(w.view, w.view.Nodes[name], true, w.now)
		delete(w.view.Nodes, name)
		delete(w.view.NodeLeases, name)
	}
	return w
}

func (w *world) lose(names ...string) *world { return w.silence(names...).remove(names...) }

func (w *world) edit(name string, change func(*corev1.Node)) *world {
	node := w.view.Nodes[name].DeepCopy()
	change(node)
	return w.put(node)
}

func (w *world) taint(name, key string) *world {
	return w.edit(name, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key}) })
}

func (w *world) cordon(names ...string) *world {
	for _, name := range names {
		w.edit(name, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	}
	return w
}

// restart loses all that Unmoor has not stored.
func (w *world) restart() *world {
	w.history = cluster.History{}
	w.history.Listed(w.view, w.view, cluster.NodeLeases, w.now)
	return w
}

func (w *world) after(duration time.Duration) *world {
	step := time.Second
	if duration > 30*time.Minute {
		step = 10 * time.Second
	}
	for end := w.now.Add(duration); w.now.Before(end); {
		w.now = w.now.Add(step)
		for name, heard := range w.heard {
			if heard && w.view.NodeLeases[name] != nil && (w.now.Unix()%10 == 0 || step > time.Second) {
				w.lease(name, new(metav1.NewMicroTime(w.now)))
			}
			status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionUnknown}[w.now.Sub(w.renewed[name]) < missedAfter]
			if node := w.view.Nodes[name]; node != nil && (node.Status.Conditions == nil || node.Status.Conditions[0].Status != status) {
				w.edit(name, func(node *corev1.Node) {
					node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(w.now)}}
				})
			}
		}
		if !w.down {
			w.pass()
		}
	}
	return w
}

func (w *world) pass() {
	view := *w.view
	view.History = w.history.Share()
	view.History.Listening = true
	view.Nodes = maps.Clone(view.Nodes)
	w.Decisions = Decide(&view, w.settings, w.now)
	w.Narrate()
	for name, outage := range w.View.Outages {
		if !w.WorthStoring(outage) {
			continue
		}
		stored := outage.DeepCopy()
		stored.UID, w.view.Outages[name] = "stored", stored
		if w.NeedsProbe(outage) && w.view.NodeLeases[name] == nil && !w.noProbes {
			w.lease(name, nil)
		}
	}
}

func (w *world) outage(name string, change func(*api.NodeOutage)) *world {
	change(w.view.Outages[name])
	return w.after(time.Second)
}

func sayOff(outage *api.NodeOutage) { outage.Spec.MachineIsOff = &api.Word{By: "ada"} }

func cloudSays(power api.Power) func(*api.NodeOutage) {
	return func(outage *api.NodeOutage) { outage.Status.Machine = power }
}

// claim adds a ReadWriteOnce claim with a volume of its name.
func (w *world) claim(name, driver string, changes ...func(*corev1.PersistentVolume)) *world {
	claim := objects.Claim("apps", name, "class")
	claim.Spec.VolumeName = name
	volume := objects.Volume(name, driver, claim)
	for _, change := range changes {
		change(volume)
	}
	return w.put(claim).put(volume)
}

func pinnedTo(node string) func(*corev1.PersistentVolume) {
	return func(volume *corev1.PersistentVolume) {
		volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(corev1.LabelHostname, node)))
	}
}

func shared(volume *corev1.PersistentVolume) {
	volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
}

// disk is claim, with an attachment of its name.
func (w *world) disk(node, name, driver string, changes ...func(*corev1.PersistentVolume)) *world {
	return w.claim(name, driver, changes...).put(&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{"external-attacher/driver"}},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: driver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name}},
	})
}

// cache adds local data that its class allows to go.
func (w *world) cache(node, name string) *world {
	w.view.Classes["class"].Annotations = map[string]string{pins.OnNodeLoss: pins.Recreate}
	return w.claim(name, local, pinnedTo(node))
}

func newPod(node, name string, claims ...string) *corev1.Pod {
	pod := objects.Pod("apps", name, objects.OnNode(node))
	for _, claim := range claims {
		objects.Mounting(claim)(pod)
	}
	return pod
}

func (w *world) pod(node, name string, claims ...string) *world {
	return w.put(newPod(node, name, claims...))
}

// db adds pod db with the disk "data", on the node "old".
func (w *world) db(driver string) *world {
	return w.disk("old", "data", driver).pod("old", "db", "data")
}

func (w *world) annotate(claim, key, value string) *world {
	w.view.Claims[inApps(claim)].Annotations = map[string]string{key: value}
	return w
}

func (w *world) and(change func(*world)) *world {
	change(w)
	return w
}

func pause(w *world) {
	w.view.Namespaces["own"].Annotations = map[string]string{pins.PausedAnnotation: "true"}
}

func inApps(name string) cluster.Key { return cluster.Key{Namespace: "apps", Name: name} }

// summary is like "TaintOutOfService pod:db disk:data NoAttachment RecreateClaim(GraceNotOver)".
func (w *world) summary() string {
	var words []string
	for _, decision := range w.All {
		switch {
		case decision.Action == pins.Report:
			words = append(words, decision.Reason)
		case !decision.Due():
			words = append(words, fmt.Sprintf("%s(%s)", decision.Action, decision.Wait.Reason))
		case decision.Action != pins.DetachVolume:
			words = append(words, string(decision.Action))
		}
		for _, pod := range decision.Pods {
			if decision.Due() {
				words = append(words, "pod:"+pod.Name)
			}
		}
		for _, disk := range decision.Disks {
			if decision.Due() {
				words = append(words, "disk:"+disk.Attachment.Name)
			}
		}
	}
	return strings.Join(words, " ")
}

func (w *world) wants(want string) *world {
	w.Helper()
	if got := w.summary(); got != want {
		w.Fatalf("at %s: got %q, want %q", w.now.Format(time.TimeOnly), got, want)
	}
	return w
}

func (w *world) is(node string, want api.NodeState) *world {
	w.Helper()
	if outage := w.View.Outages[node]; outage == nil || outage.Status.State != want {
		w.Fatalf("at %s: node %s has %+v, want %s", w.now.Format(time.TimeOnly), node, outage, want)
	}
	return w
}

func (w *world) counts(lost int, most bool) *world {
	w.Helper()
	if w.Losses.Lost != lost || w.Losses.Most() != most {
		w.Fatalf("at %s: got %+v, want %d lost, and most to be %t", w.now.Format(time.TimeOnly), w.Losses, lost, most)
	}
	return w
}

func play(t *testing.T, stories map[string]func(*world)) {
	for name, story := range stories {
		t.Run(name, func(t *testing.T) { story(newWorld(t)) })
	}
}
