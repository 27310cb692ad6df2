//go:build linux

package nodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
	"unmoor.io/unmoor/test/nodes/disks"
	"unmoor.io/unmoor/test/nodes/ledger"
)

// The classes that real nodes can mount.
const (
	// Fenced disks are in a zone, and a detach cuts a running machine off.
	Fenced = csi.ClassEBS
	// Unfenced disks are attached too, but a detach cuts nothing off.
	Unfenced = csi.ClassCeph
	// PinnedShare is NFS, pinned to the hostname of its first node.
	PinnedShare = csi.ClassPinnedNFS
	// LocalDisk has the `local` volumes that OfferLocalVolume makes.
	LocalDisk = "local-disk"
)

// Writer is a StatefulSet of one, in a namespace of its own, that appends numbered values to a ReadWriteOnce volume
// and acknowledges each that is durable.
type Writer struct {
	Namespace string
	cluster   *Cluster
	// givenUp is how many of the first acknowledgements a person has let go.
	givenUp int
}

// StartWriter returns once the writer writes on home. Later it may run on any node of home's group, or of none.
func (c *Cluster) StartWriter(ctx context.Context, namespace, class string, home *Node, options ...objects.PodOption) (*Writer, error) {
	w := &Writer{Namespace: namespace, cluster: c}
	if class == LocalDisk {
		if err := w.OfferLocalVolume(ctx, home); err != nil {
			return nil, err
		}
	}
	if err := c.CreateAll(ctx, objects.Namespace(namespace), objects.StatefulSet(w.template(home, options...), 1, class)); err != nil {
		return nil, err
	}
	_, err := w.AwaitWrite(ctx, lab.Patience, func(entry ledger.Entry) bool { return entry.Node == home.Name })
	return w, err
}

func (w *Writer) template(home *Node, options ...objects.PodOption) *corev1.Pod {
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	pod := objects.Pod(w.Namespace, "db", append(options, near(home))...)
	pod.Spec.Containers[0] = corev1.Container{
		Name: "main", Image: "localhost/agent:lab", Args: []string{"write"}, VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
		Env: []corev1.EnvVar{field("WRITER", "metadata.namespace"), field("NODE_NAME", "spec.nodeName"), field("NODE_IP", "status.hostIP")},
	}
	return pod
}

// near starts a pod on home, and lets it move within home's group.
func near(home *Node) objects.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: groupKey, Value: home.Group})
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: onHost(home)}},
		}}
	}
}

// FailOverAfter sets unmoor.io/failover-after on the writer's claim.
func (w *Writer) FailOverAfter(ctx context.Context, silence time.Duration) error {
	_, err := w.cluster.Run(ctx, "kubectl", "annotate", "pvc", w.Claim().Name, "--namespace="+w.Namespace, "unmoor.io/failover-after="+silence.String())
	return err
}

func onHost(node *Node) corev1.NodeSelectorTerm {
	return objects.Term(objects.In(corev1.LabelHostname, node.Name))
}

// OfferLocalVolume makes an empty directory on a node's local disk, and an available volume for it.
func (w *Writer) OfferLocalVolume(ctx context.Context, node *Node) error {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: LocalDisk}, Provisioner: "kubernetes.io/no-provisioner",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	path := filepath.Join(localDisk, w.Namespace)
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace + "-on-" + node.Name}, Spec: corev1.PersistentVolumeSpec{
		PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: path}},
		StorageClassName:       LocalDisk, NodeAffinity: objects.Affinity(onHost(node)),
		AccessModes: w.Claim().Spec.AccessModes, Capacity: w.Claim().Spec.Resources.Requests,
	}}
	return errors.Join(os.Mkdir(node.path(path), 0o750), client.IgnoreAlreadyExists(w.cluster.Client.Create(ctx, class)), w.cluster.CreateAll(ctx, volume))
}

// Pod names the writer's pod.
func (w *Writer) Pod() *corev1.Pod { return objects.Pod(w.Namespace, "db-0") }

// Claim names the writer's claim.
func (w *Writer) Claim() *corev1.PersistentVolumeClaim {
	return objects.Claim(w.Namespace, "data-db-0", "")
}

// Volume reads the volume that the claim is bound to.
func (w *Writer) Volume(ctx context.Context) (*corev1.PersistentVolume, error) {
	return w.cluster.BoundVolume(ctx, w.Namespace, w.Claim().Name)
}

// Acknowledged is what the writer's clients have been told, on any node, less what was given up.
func (w *Writer) Acknowledged() ([]ledger.Entry, error) {
	entries, err := readEntries(filepath.Join(w.cluster.dir, w.Namespace+".acknowledged"))
	return entries[min(w.givenUp, len(entries)):], err
}

// GiveUp takes all values so far out of the check, as a person does who lets the writer start empty.
func (w *Writer) GiveUp() error {
	entries, err := w.Acknowledged()
	w.givenUp += len(entries)
	return err
}

// AwaitWrite returns the first acknowledged write that is wanted.
func (w *Writer) AwaitWrite(ctx context.Context, timeout time.Duration, wanted func(ledger.Entry) bool) (found ledger.Entry, err error) {
	err = Await(ctx, timeout, func() error {
		entries, err := w.Acknowledged()
		at := slices.IndexFunc(entries, wanted)
		if at < 0 {
			return errors.Join(err, fmt.Errorf("writer %s made no such write, of %d", w.Namespace, len(entries)))
		}
		found = entries[at]
		return nil
	})
	if pod := w.Pod(); err != nil && w.cluster.Refresh(ctx, pod) == nil {
		err = fmt.Errorf("%w; its pod is %s on node %q %s", err, pod.Status.Phase, pod.Spec.NodeName, lab.Unschedulable(pod))
	}
	return found, err
}

// AwaitMove returns the first write on another node than this.
func (w *Writer) AwaitMove(ctx context.Context, timeout time.Duration, from *Node) (ledger.Entry, error) {
	return w.AwaitWrite(ctx, timeout, func(entry ledger.Entry) bool { return entry.Node != from.Name })
}

// Check fails if a value was acknowledged twice, or is not on the claim's present volume.
func (w *Writer) Check(ctx context.Context) error {
	dir, err := w.dataDir(ctx)
	if err != nil {
		return err
	}
	// In this order, a write in between is only unacknowledged.
	acknowledged, errAcknowledged := w.Acknowledged()
	stored, errStored := readEntries(filepath.Join(dir, disks.File))
	return errors.Join(errAcknowledged, errStored, ledger.Check(acknowledged, stored))
}

func (w *Writer) dataDir(ctx context.Context) (string, error) {
	volume, err := w.Volume(ctx)
	if err != nil {
		return "", err
	}
	if volume.Spec.Local == nil {
		return w.cluster.disks.Share(csi.Disk(volume))
	}
	for _, node := range w.cluster.Nodes() {
		if volume.Name == w.Namespace+"-on-"+node.Name {
			return node.path(volume.Spec.Local.Path), nil
		}
	}
	return "", fmt.Errorf("volume %s was not offered to writer %s", volume.Name, w.Namespace)
}

func readEntries(path string) ([]ledger.Entry, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return ledger.Parse(string(text))
}
