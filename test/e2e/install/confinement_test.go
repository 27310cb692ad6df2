package install_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// Every write of Unmoor's account here is a dry run, which passes admission like any other.

// admitted stands for no refusal.
const admitted = ""

// held keeps an object that is deleted, as a controller's finalizer would.
const held = "example.com/held"

type write func(ctx context.Context, account client.Client) error

func expectWrite(t *testing.T, what, refusal string, try write) {
	t.Helper()
	account := client.NewDryRunClient(clientFor(t, unmoorAccount))
	lab.Eventually(t, what, func() error {
		err := try(t.Context(), account)
		if refusal != admitted {
			return refused(err, refusal)
		}
		return err
	})
}

func with[O client.Object](object O, change func(O)) O {
	changed := object.DeepCopyObject().(O)
	change(changed)
	return changed
}

func creating(object client.Object) write {
	return func(ctx context.Context, account client.Client) error {
		return account.Create(ctx, object.DeepCopyObject().(client.Object))
	}
}

func deleting(object client.Object) write {
	return func(ctx context.Context, account client.Client) error {
		return account.Delete(ctx, object.DeepCopyObject().(client.Object))
	}
}

func changing[O client.Object](object O, change func(O)) write {
	return func(ctx context.Context, account client.Client) error {
		return errors.Join(shared.Refresh(ctx, object), account.Patch(ctx, with(object, change), client.MergeFrom(object)))
	}
}

func annotating[O client.Object](object O, key, value string) write {
	return changing(object, func(object O) {
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{key: value}))
	})
}

// existing creates an object for the length of the test.
func existing[O client.Object](t *testing.T, object O) O {
	t.Helper()
	shared.Create(t, object)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		lab.Must(t, client.IgnoreNotFound(shared.Client.Delete(ctx, object, client.GracePeriodSeconds(0))))
		lab.Must(t, client.IgnoreNotFound(shared.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
	})
	return object
}

func TestUnmoorsAccountMakesOnlyUnmoorsWrites(t *testing.T) {
	install(t)
	for name, test := range map[string]func(*testing.T){
		"pods": confinedPods, "nodes": confinedNodes, "leases": confinedLeases, "claims": confinedClaims, "volumes": confinedVolumes,
	} {
		t.Run(name, test)
	}
	lab.Eventually(t, "every policy passes the type check", func() error {
		var policies admissionv1.ValidatingAdmissionPolicyList
		err := shared.Client.List(t.Context(), &policies)
		for _, policy := range policies.Items {
			// The check is made once, and knows the type of a parameter only if it has found that CRD by then.
			if check := policy.Status.TypeChecking; policy.Spec.ParamKind == nil && (check == nil || len(check.ExpressionWarnings) > 0) {
				err = errors.Join(err, fmt.Errorf("%s: %v", policy.Name, check))
			}
		}
		return err
	})
}

func confinedPods(t *testing.T) {
	const refusal = "may delete only placeholders, and pods on a node"
	namespace, bound := shared.NewNamespace(t), objects.OnNode("system")
	pod := func(options ...objects.PodOption) *corev1.Pod {
		return existing(t, objects.Pod(namespace, unique("pod"), options...))
	}
	attacher := func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "registry.example/sig-storage/csi-attacher:v4" }
	// The garbage collector leaves a pod alone whose owner's kind it cannot look up.
	replicated := func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "ReplicaSet", Name: "driver", UID: "driver", Controller: new(true)}}
	}
	plain := pod(bound)
	expectWrite(t, "a pod without a claim stays", refusal, deleting(plain))
	expectWrite(t, "a pod without a node stays", refusal, deleting(pod(objects.Mounting("data"))))
	expectWrite(t, "an attacher that nothing makes again stays", refusal, deleting(pod(bound, attacher)))
	expectWrite(t, "a tenant's pod is no placeholder", refusal, deleting(pod(bound, func(pod *corev1.Pod) { pod.Labels = map[string]string{"unmoor.io/placeholder": "true"} })))
	expectWrite(t, "a pod with a claim goes", admitted, deleting(pod(bound, objects.Mounting("data"))))
	expectWrite(t, "an attacher goes", admitted, deleting(pod(bound, attacher, replicated)))

	evicting := func(options *metav1.DeleteOptions) write {
		return func(ctx context.Context, account client.Client) error {
			return account.SubResource("eviction").Create(ctx, plain.DeepCopy(), &policyv1.Eviction{DeleteOptions: options})
		}
	}
	byUID := &metav1.Preconditions{UID: &plain.UID}
	expectWrite(t, "no eviction by name", "may evict a pod only", evicting(nil))
	expectWrite(t, "no eviction without a grace period", "may evict a pod only", evicting(&metav1.DeleteOptions{Preconditions: byUID, GracePeriodSeconds: new(int64(0))}))
	expectWrite(t, "an eviction", admitted, evicting(&metav1.DeleteOptions{Preconditions: byUID}))

	attachment := func(source storagev1.VolumeAttachmentSource) write {
		return deleting(existing(t, &storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: unique("attachment"), Finalizers: []string{held}},
			Spec:       storagev1.VolumeAttachmentSpec{Attacher: "example.com", NodeName: "system", Source: source},
		}))
	}
	spec := volumeNeeding().Spec
	inline := &corev1.PersistentVolumeSpec{PersistentVolumeSource: spec.PersistentVolumeSource, AccessModes: spec.AccessModes}
	expectWrite(t, "an inline volume stays attached", "only the attachment of a PersistentVolume", attachment(storagev1.VolumeAttachmentSource{InlineVolumeSpec: inline}))
	expectWrite(t, "a volume is detached", admitted, attachment(storagev1.VolumeAttachmentSource{PersistentVolumeName: new("any")}))
}

func confinedNodes(t *testing.T) {
	const otherField, otherTaint = "may change nothing of a Node but", "may add only the out-of-service taint"
	ready := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "system"}}
	down := existing(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: unique("down")}})
	theirs := corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoSchedule}
	tainted := existing(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: unique("tainted")}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{nodestate.OutOfService, theirs}}})
	tainting := func(node *corev1.Node, taint corev1.Taint) write {
		return changing(node, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) })
	}
	expectWrite(t, "no cordon", otherField, changing(ready, func(node *corev1.Node) { node.Spec.Unschedulable = true }))
	expectWrite(t, "no label", otherField, changing(ready, func(node *corev1.Node) { node.Labels[corev1.LabelTopologyZone] = "other" }))
	expectWrite(t, "no label is removed", otherField, changing(ready, func(node *corev1.Node) { delete(node.Labels, corev1.LabelHostname) }))
	expectWrite(t, "no annotation", otherField, annotating(ready, "example.com/note", "x"))
	expectWrite(t, "no finalizer", otherField, changing(ready, func(node *corev1.Node) { node.Finalizers = []string{held} }))
	expectWrite(t, "no owner", otherField, changing(ready, func(node *corev1.Node) { node.OwnerReferences = ownedBy("Node", "other") }))
	expectWrite(t, "no taint in another's name", otherField, tainting(down, theirs))
	expectWrite(t, "another's taint stays", otherField, changing(tainted, func(node *corev1.Node) { node.Spec.Taints = nil }))
	expectWrite(t, "a Ready node stays in service", otherTaint, tainting(ready, nodestate.OutOfService))
	expectWrite(t, "no scaler's taint without a scaler", otherTaint, tainting(down, corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "unmoor", Effect: corev1.TaintEffectNoSchedule}))
	expectWrite(t, "a node that is down is tainted", admitted, tainting(down, nodestate.OutOfService))
	expectWrite(t, "its own taint is lifted", admitted, changing(tainted, func(node *corev1.Node) { node.Spec.Taints = node.Spec.Taints[1:] }))
}

// ownedBy gives a group that does not exist, so that the garbage collector leaves the object alone.
func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: kind, Name: name, UID: types.UID(kind + name)}}
}

func confinedLeases(t *testing.T) {
	type lease = coordinationv1.Lease
	const notCreated, notChanged = "may create only its own Lease", "may only give a kubelet's Lease"
	name := unique("node")
	probe := &lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name, OwnerReferences: ownedBy("NodeOutage", name)},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name},
	}
	renew := func(lease *lease) { lease.Spec.RenewTime = new(metav1.NowMicro()) }
	giveTo := func(kind, name string) func(*lease) {
		return func(lease *lease) { lease.OwnerReferences = ownedBy(kind, name) }
	}
	expectWrite(t, "no Lease that is renewed", notCreated, creating(with(probe, renew)))
	expectWrite(t, "no Lease without an owner", notCreated, creating(with(probe, func(lease *lease) { lease.OwnerReferences = nil })))
	expectWrite(t, "no Lease of another node's outage", notCreated, creating(with(probe, giveTo("NodeOutage", "other"))))
	expectWrite(t, "no other Lease in its namespace", notCreated, creating(&lease{ObjectMeta: named("other")}))
	expectWrite(t, "a probe", admitted, creating(probe))

	existing(t, probe)
	kubelets := &lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "system"}}
	expectWrite(t, "no renewal", notChanged, changing(probe, renew))
	expectWrite(t, "no renewal for a kubelet", notChanged, changing(kubelets, renew))
	expectWrite(t, "a Node keeps its Lease", notChanged, changing(kubelets, giveTo("NodeOutage", "system")))
	expectWrite(t, "no other owner", notChanged, changing(probe, giveTo("Pod", name)))
	expectWrite(t, "the probe goes to its Node", admitted, changing(probe, giveTo("Node", name)))
	orphan := existing(t, &lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: unique("orphan")}})
	expectWrite(t, "an orphan goes to its outage", admitted, changing(orphan, giveTo("NodeOutage", orphan.Name)))
}

func confinedClaims(t *testing.T) {
	type claim = corev1.PersistentVolumeClaim
	const notCreated, metadata, spec = "may create only an empty claim", "only its own annotations and finalizer", "may change a claim's spec only"
	empty := objects.Claim(shared.NewNamespace(t), "data", "none")
	stale := objects.ClaimOn(empty.Namespace, "stale", "none", lostNode)
	expectWrite(t, "no claim for a given volume", notCreated, creating(with(empty, func(c *claim) { c.Spec.VolumeName = "theirs" })))
	expectWrite(t, "no clone", notCreated, creating(with(empty, func(c *claim) {
		c.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "theirs"}
	})))
	expectWrite(t, "no claim on a given node", notCreated, creating(stale))
	expectWrite(t, "an empty claim", admitted, creating(empty))

	existing(t, stale)
	expectWrite(t, "an unbound claim stays", "only a claim that names a volume", deleting(stale))
	expectWrite(t, "no other node", metadata, annotating(stale, pins.SelectedNode, "system"))
	expectWrite(t, "no decision", metadata, annotating(stale, pins.OnNodeLoss, pins.Recreate))
	expectWrite(t, "no acceptance of a risk", metadata, annotating(stale, pins.FailoverAfter, "1m"))
	expectWrite(t, "no other annotation", metadata, annotating(stale, "example.com/note", "x"))
	expectWrite(t, "no label", metadata, changing(stale, func(c *claim) { c.Labels = map[string]string{"a": "b"} }))
	expectWrite(t, "no owner", metadata, changing(stale, func(c *claim) { c.OwnerReferences = ownedBy("Pod", "gone") }))
	expectWrite(t, "its protection stays", metadata, changing(stale, func(c *claim) { c.Finalizers = nil }))
	expectWrite(t, "no volume but a kept one", spec, changing(stale, func(c *claim) { c.Spec.VolumeName = "theirs" }))
	expectWrite(t, "a strip", admitted, changing(stale, func(c *claim) { pins.Strip(c, metav1.Now().Time) }))
	expectWrite(t, "its finalizer", admitted, changing(stale, func(c *claim) { c.Finalizers = append(c.Finalizers, pins.Finalizer) }))
	expectWrite(t, "a put-back", admitted, changing(stale, func(c *claim) { c.Spec.VolumeName, c.Annotations["unmoor.io/put-back-by"] = "kept", "repair" }))
	expectWrite(t, "a claim with a volume goes", admitted, deleting(existing(t, with(empty, func(c *claim) { c.Spec.VolumeName = "any" }))))
}

func retain(volume *corev1.PersistentVolume) {
	volume.Spec.PersistentVolumeReclaimPolicy, volume.Annotations[pins.RetainedBy] = corev1.PersistentVolumeReclaimRetain, "repair"
}

func confinedVolumes(t *testing.T) {
	type volume = corev1.PersistentVolume
	const (
		notCreated, notDeleted     = "may create only a repair's volume", "only a volume that a repair has set to Retain"
		metadata, finalizers, spec = "only its own labels and annotations", "provisioner's finalizer back", "may only change a volume's affinity"
	)
	fresh := func(changes ...func(*volume)) *volume {
		made := objects.Volume(unique("volume"), csi.NFS, objects.Claim(metav1.NamespaceDefault, "absent", "none"))
		for _, change := range changes {
			change(made)
		}
		return made
	}
	policy := func(policy corev1.PersistentVolumeReclaimPolicy) func(*volume) {
		return func(v *volume) { v.Spec.PersistentVolumeReclaimPolicy = policy }
	}
	expectWrite(t, "no volume that could be reclaimed", notCreated, creating(fresh(retain, policy(corev1.PersistentVolumeReclaimDelete))))
	expectWrite(t, "no volume for any claim", notCreated, creating(fresh(retain, func(v *volume) { v.Spec.ClaimRef = nil })))
	expectWrite(t, "no volume without a repair", notCreated, creating(fresh(policy(corev1.PersistentVolumeReclaimRetain))))
	expectWrite(t, "a replacement", admitted, creating(fresh(retain)))

	const bindable, sealed = "that a claim could bind to", "that it has made again"
	onHost := func(v *volume) {
		v.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}
	}
	naming := func(uid types.UID) func(*volume) { return func(v *volume) { v.Spec.ClaimRef.UID = uid } }
	expectWrite(t, "no host volume for a claim's name", bindable, creating(fresh(retain, onHost)))
	expectWrite(t, "no host volume for a claim", bindable, creating(fresh(retain, onHost, naming("new"))))
	expectWrite(t, "a host volume for no claim", admitted, creating(fresh(retain, onHost, naming(pins.NoClaim))))
	host := existing(t, fresh(retain, onHost, naming(pins.NoClaim)))
	expectWrite(t, "it is offered to no claim", sealed, changing(host, naming("new")))
	expectWrite(t, "its path is not wiped", sealed, changing(host, policy(corev1.PersistentVolumeReclaimRecycle)))
	expectWrite(t, "it is marked", admitted, annotating(host, pins.SeenWhileWell, pins.Release))

	plain := existing(t, fresh(func(v *volume) { v.Annotations[pins.OnNodeLoss] = pins.Ignore }))
	owners := existing(t, fresh(policy(corev1.PersistentVolumeReclaimRetain)))
	repaired := existing(t, fresh(retain, func(v *volume) {
		v.Annotations[pins.OnNodeLoss], v.OwnerReferences = pins.Release, ownedBy("Node", lostNode)
	}))
	expectWrite(t, "a volume that is Delete stays", notDeleted, deleting(existing(t, fresh(retain, policy(corev1.PersistentVolumeReclaimDelete)))))
	expectWrite(t, "a volume without a repair stays", notDeleted, deleting(owners))
	expectWrite(t, "a repair's volume goes", admitted, deleting(repaired))

	expectWrite(t, "no decision", metadata, annotating(owners, pins.OnNodeLoss, pins.Release))
	expectWrite(t, "ignore stays", metadata, changing(plain, func(v *volume) { delete(v.Annotations, pins.OnNodeLoss) }))
	expectWrite(t, "no other annotation", metadata, annotating(plain, "pv.kubernetes.io/provisioned-by", "other"))
	expectWrite(t, "no other label", metadata, changing(plain, func(v *volume) { v.Labels = map[string]string{"a": "b"} }))
	expectWrite(t, "no owner", metadata, changing(plain, func(v *volume) { v.OwnerReferences = ownedBy("Node", lostNode) }))
	expectWrite(t, "its protection stays", finalizers, changing(repaired, func(v *volume) { v.Finalizers = nil }))
	expectWrite(t, "no other finalizer", finalizers, changing(plain, func(v *volume) { v.Finalizers = append(v.Finalizers, held) }))
	expectWrite(t, "its owner's Retain stays", spec, changing(owners, policy(corev1.PersistentVolumeReclaimDelete)))
	expectWrite(t, "no other claim", spec, changing(repaired, func(v *volume) { v.Spec.ClaimRef.Namespace, v.Spec.ClaimRef.UID = "other", "new" }))
	expectWrite(t, "no unbinding", spec, changing(repaired, func(v *volume) { v.Spec.ClaimRef = nil }))
	expectWrite(t, "no release of a volume that is Delete", spec, changing(plain, func(v *volume) { v.Spec.ClaimRef.UID = "new" }))
	expectWrite(t, "no resize", spec, changing(plain, func(v *volume) { v.Spec.Capacity[corev1.ResourceStorage] = resource.MustParse("2Gi") }))
	expectWrite(t, "Retain", admitted, changing(plain, retain))
	expectWrite(t, "it is kept", admitted, changing(repaired, func(v *volume) {
		pins.MarkKept(v, client.ObjectKey{Namespace: "shop", Name: "data"})
		v.OwnerReferences = nil
	}))
	expectWrite(t, "it is offered", admitted, changing(repaired, func(v *volume) { v.Spec.ClaimRef.UID = "new" }))
	expectWrite(t, "it is put back", admitted, changing(repaired, func(v *volume) {
		pins.UnmarkKept(v)
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
		v.Finalizers = append(v.Finalizers, "external-provisioner.volume.kubernetes.io/finalizer")
	}))

	for refusal, change := range map[string]func(*volume){admitted: retain, finalizers: func(*volume) {}} {
		deleted := existing(t, fresh(change, func(v *volume) { v.Finalizers = []string{held} }))
		lab.Must(t, shared.Client.Delete(t.Context(), deleted))
		expectWrite(t, "a deleted volume is let go only if it is Retain", refusal, changing(deleted, func(v *volume) { v.Finalizers = nil }))
	}
}

func TestOnlyThoseWhoMayDeleteNodesOrCreateVolumesWriteOutages(t *testing.T) {
	install(t)
	const refusal = "only those who may delete Nodes or create PersistentVolumes"
	ctx, tenant := t.Context(), userWith(t, "nodeoutages")
	for _, right := range []string{"nodes", "persistentvolumes"} {
		name, trusted := unique("node"), userWith(t, "nodeoutages", right)
		outage := &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.NodeOutageSpec{Node: name}}
		lab.Eventually(t, "a tenant may not create one", func() error { return refused(tenant.Create(ctx, outage.DeepCopy(), client.DryRunAll), refusal) })
		lab.Eventually(t, "whoever has "+right+" may", func() error { return trusted.Create(ctx, outage) })
		outage.Spec.MachineIsOff = &api.Word{By: "someone"}
		lab.Must(t, errors.Join(refused(tenant.Update(ctx, outage), refusal), refused(tenant.Delete(ctx, outage), refusal)))
		lab.Must(t, trusted.Update(ctx, outage))
		lab.Must(t, trusted.Delete(ctx, outage, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		awaitGone(t, outage)
	}
}
