package repair_test

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/flowcontrol"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
	"unmoor.io/unmoor/test/lab/operators"
)

var zoneOnly = objects.Affinity(objects.Term(objects.In(csi.EBSZoneKey, zone)))

// Classes of node-local volumes whose data may be given up. Each is used by one kind of owner.
const (
	classReleasable = "releasable"
	classNodeOwned  = "node-owned"
	// classHostOwned is classNodeOwned for a local volume, whose provisioner has gone with the node.
	classHostOwned = "host-owned"
	classCache     = "cache"
	classStrimzi   = "strimzi"
	classKruise    = "kruise"
	classPostgres  = "postgres"
)

// classUnfenced is a pinned share for one writer. Those of csi.ClassPinnedNFS are for many here.
const classUnfenced = "unfenced"

var manyWriters = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}

var (
	localClasses = map[string]string{
		classReleasable: pins.Release, classNodeOwned: pins.Release, classHostOwned: pins.Release,
		classCache: pins.Recreate, classStrimzi: pins.Release, classKruise: pins.Release, classPostgres: pins.Release,
	}
	operatorKinds = map[string]operators.Kind{classStrimzi: operators.Strimzi, classKruise: operators.OpenKruise, classPostgres: operators.CloudNativePG}
)

// workload has a pod that ran on a node of its own until that node was deleted. It is a StatefulSet of
// one, a Deployment with a cache, or an operator's cluster whose second member is on the survivor.
type workload struct {
	*rig
	name, node, class string
	// owner is nil for an operator's cluster.
	owner client.Object
	// oldClaim and original are as they were when the node went.
	oldClaim *corev1.PersistentVolumeClaim
	original *corev1.PersistentVolume
}

// strand makes one workload for each class.
func (r *rig) strand(classes ...string) []*workload {
	r.Helper()
	workloads := r.prepare(classes...)
	r.each(workloads, (*workload).loseNode)
	return workloads
}

// prepare is strand, with the nodes still there.
func (r *rig) prepare(classes ...string) []*workload {
	r.Helper()
	r.addSpares(len(classes))
	var workloads []*workload
	for i, class := range classes {
		name := fmt.Sprintf("app%03d", i)
		workloads = append(workloads, &workload{rig: r, name: name, node: r.namespace + "-" + name, class: class})
	}
	r.each(workloads, (*workload).start)
	return workloads
}

func (r *rig) each(workloads []*workload, do func(*workload) error) {
	r.Helper()
	var group errgroup.Group
	for _, w := range workloads {
		group.Go(func() error { return do(w) })
	}
	r.must(group.Wait())
}

// polls keeps many workloads that wait at once from starving the control plane.
var polls = flowcontrol.NewTokenBucketRateLimiter(40, 1)

func (w *workload) await(check func() error) error {
	return lab.Await(w.ctx, lab.Patience, func() error {
		polls.Accept()
		return check()
	})
}

func (w *workload) create() error {
	pod, claim := w.pod(w.name), "data-"+w.name+"-0"
	if kind, operated := operatorKinds[w.class]; operated {
		cluster := operators.Cluster{Kind: kind, Pod: pod, Class: w.class, Nodes: []string{w.node, w.survivor}}
		_, claims := cluster.Member(0)
		w.oldClaim = objects.Claim(w.namespace, claims[0], w.class)
		return w.operator().Add(w.ctx, cluster)
	}
	w.oldClaim, w.owner = objects.ClaimOn(w.namespace, claim, w.class, w.node), objects.StatefulSet(pod, 1, w.class)
	switch w.class {
	case csi.ClassPinnedNFS:
		w.oldClaim.Spec.AccessModes = manyWriters
	case classHostOwned:
		return w.createOnHost()
	case classCache:
		w.owner = objects.Deployment(w.pod(w.name, objects.Mounting(claim)), 1)
		w.oldClaim.Labels, w.oldClaim.Annotations[helmRelease] = map[string]string{"app.kubernetes.io/managed-by": "Helm"}, "shop"
	}
	return w.lab.CreateAll(w.ctx, w.oldClaim)
}

func (w *workload) createOnHost() error {
	w.oldClaim.Annotations = nil
	if err := w.lab.CreateAll(w.ctx, w.oldClaim); err != nil {
		return err
	}
	volume := objects.Volume(w.node, "example.com/local", w.oldClaim, objects.Term(objects.In(corev1.LabelHostname, w.node)))
	volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/disks/0"}}
	volume.Finalizers = []string{storagehelpers.PVDeletionProtectionFinalizer}
	return w.lab.CreateAll(w.ctx, volume)
}

func (w *workload) nodeOwned() bool { return w.class == classNodeOwned || w.class == classHostOwned }

const helmRelease = "meta.helm.sh/release-name"

func (w *workload) start() error {
	if err := errors.Join(w.addNode(w.node), w.create()); err != nil {
		return err
	}
	err := w.await(func() (err error) {
		w.original, err = w.lab.BoundVolume(w.ctx, w.namespace, w.oldClaim.Name)
		return err
	})
	if err != nil {
		return err
	}
	// Fields that no decision reads, and that must survive all the same.
	extras := merge(`{"metadata":{"labels":{"team":"payments"},"annotations":{"example.com/note":"keep"}},"spec":{"mountOptions":["noatime"]}}`)
	if err = w.lab.Client.Patch(w.ctx, w.original, extras); err == nil && w.owner != nil {
		err = w.lab.CreateAll(w.ctx, w.owner)
	}
	if err != nil {
		return err
	}
	if w.nodeOwned() {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.node}}
		err = errors.Join(w.lab.Refresh(w.ctx, node),
			w.lab.Client.Patch(w.ctx, w.original, merge(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":%q,"uid":%q}]}}`, node.Name, node.UID)))
	}
	if w.owner == nil {
		err = w.ageClaims()
	}
	return errors.Join(err, w.await(w.running))
}

// decide is a person's word, after the loss, that the data of a set of one may go. It has no peer to refill it.
func (w *workload) decide() error {
	if w.class != classReleasable && !w.nodeOwned() {
		return nil
	}
	return w.lab.Client.Patch(w.ctx, w.original, merge(`{"metadata":{"annotations":{%q:%q}}}`, pins.OnNodeLoss, pins.Release))
}

// collected waits for the garbage collector, if the Node owned the volume.
func (w *workload) collected() error {
	if err := w.lab.Refresh(w.ctx, w.original); err != nil || !w.nodeOwned() || w.original.DeletionTimestamp != nil {
		return err
	}
	return errors.New("the volume is not deleted yet")
}

func (w *workload) loseNode() error {
	if err := w.lab.Kubelets.RemoveNode(w.ctx, w.node); err != nil {
		return err
	}
	return errors.Join(w.await(w.waiting), w.decide(), w.await(w.collected), w.lab.Refresh(w.ctx, w.oldClaim))
}

// loseNodeUnderRepair is loseNode while Unmoor runs, which may repair the volume at any moment.
func (w *workload) loseNodeUnderRepair() error {
	return errors.Join(w.lab.Refresh(w.ctx, w.original), w.lab.Kubelets.RemoveNode(w.ctx, w.node))
}

func (w *workload) pods() ([]corev1.Pod, error) {
	var list corev1.PodList
	err := w.lab.Client.List(w.ctx, &list, client.InNamespace(w.namespace), client.MatchingLabels{objects.AppLabel: w.name})
	return list.Items, err
}

func (w *workload) running() error {
	pods, err := w.pods()
	if len(pods) == 0 || w.owner == nil && len(pods) != 2 {
		return errors.Join(err, fmt.Errorf("%s has %d pods", w.name, len(pods)))
	}
	for _, pod := range pods {
		if pod.Status.Phase != corev1.PodRunning {
			return fmt.Errorf("pod %s is %s on node %q: %s", pod.Name, pod.Status.Phase, pod.Spec.NodeName, lab.Unschedulable(&pod))
		}
	}
	return nil
}

func (w *workload) waiting() error {
	pods, err := w.pods()
	if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return lab.Unschedulable(&pod) != "" }) {
		return errors.Join(err, fmt.Errorf("no pod of %s is waiting for a node", w.name))
	}
	return nil
}

func (r *rig) waiting(name string) error {
	pod := r.pod(name)
	if err := r.lab.Refresh(r.ctx, pod); err != nil {
		return err
	}
	if lab.Unschedulable(pod) == "" {
		return fmt.Errorf("pod %s is not waiting for a node", pod.Name)
	}
	return nil
}
