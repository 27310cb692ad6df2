package pins_test

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	host     = corev1.LabelHostname
	zone     = corev1.LabelTopologyZone
	betaZone = corev1.LabelFailureDomainBetaZone
	ebs      = "ebs.csi.aws.com"
	ebsZone  = "topology.ebs.csi.aws.com/zone"
	nfs      = "nfs.csi.k8s.io"
	topolvm  = "topolvm.io"
	longhorn = "driver.longhorn.io"
	linstor  = "linstor.csi.linbit.com"
	mayastor = "io.openebs.csi-mayastor"
	stranger = "csi.example.com"
)

var (
	in       = objects.In
	term     = objects.Term
	affinity = objects.Affinity
	onGone   = in(host, "gone")
)

// world is a StatefulSet's Bound claim, whose volume is pinned to the node "gone". One other node
// lives, under a name that differs from its hostname, and runs the set's second replica. Any volume but a cloud's disk is for many writers.
type world struct {
	node   *corev1.Node
	class  *storagev1.StorageClass
	claim  *corev1.PersistentVolumeClaim
	volume *corev1.PersistentVolume
	set    *appsv1.StatefulSet
	others []client.Object
	policy pins.Policy
}

type change func(*world)

func newWorld(driver string, changes ...change) *world {
	w := &world{
		node:  &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "live.internal", Labels: map[string]string{host: "live", zone: "a"}}},
		class: &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}},
		claim: objects.Claim("apps", "data-db-0", "class"),
		set:   objects.StatefulSet(objects.Pod("apps", "db"), 2, "class"),
	}
	w.claim.UID, w.claim.Spec.VolumeName = "claim-uid", "pv"
	w.volume = objects.Volume("pv", driver, w.claim, term(onGone))
	w.volume.Status.Phase = corev1.VolumeBound
	if !slices.Contains([]string{ebs, "ebs.csi.eks.amazonaws.com", "disk.csi.azure.com", "pd.csi.storage.gke.io"}, driver) {
		modes(corev1.ReadWriteMany)(w)
	}
	for _, change := range changes {
		change(w)
	}
	return w
}

func (w *world) view() *cluster.View {
	name := "db-1"
	if w.set.Spec.Ordinals != nil {
		name = fmt.Sprint("db-", w.set.Spec.Ordinals.Start+1)
	}
	claim := objects.Claim("apps", "data-"+name, "")
	claim.Spec.VolumeName = "peer"
	peer := objects.Pod("apps", name, objects.OnNode(w.node.Name), objects.Mounting(claim.Name), ready)
	return cluster.NewView(append([]client.Object{w.node, w.class, w.claim, w.volume, w.set, claim, objects.Volume("peer", nfs, claim), peer}, w.others...)...)
}

func ready(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

// summary is like "RewriteAffinity StripSelectedNode", with a Report's reason in place of its action.
func summary(repairs []pins.Repair) string {
	var words []string
	for _, repair := range repairs {
		if repair.Action == pins.Report {
			words = append(words, repair.Reason)
		} else {
			words = append(words, string(repair.Action))
		}
	}
	return strings.Join(words, " ")
}

func terms(terms ...corev1.NodeSelectorTerm) change {
	return func(w *world) { w.volume.Spec.NodeAffinity = affinity(terms...) }
}

func needs(requirements ...corev1.NodeSelectorRequirement) change {
	return terms(term(requirements...))
}

func source(source corev1.PersistentVolumeSource) change {
	return func(w *world) { w.volume.Spec.PersistentVolumeSource = source }
}

func selected(node string) change {
	return func(w *world) { metav1.SetMetaDataAnnotation(&w.claim.ObjectMeta, pins.SelectedNode, node) }
}

func modes(modes ...corev1.PersistentVolumeAccessMode) change {
	return func(w *world) { w.volume.Spec.AccessModes = modes }
}

func unbound(w *world) { w.claim.Spec.VolumeName, w.volume.Spec.ClaimRef = "", nil }

func volumeLabel(key, value string) change {
	return func(w *world) { metav1.SetMetaDataLabel(&w.volume.ObjectMeta, key, value) }
}

func volumeNote(key, value string) change {
	return func(w *world) { metav1.SetMetaDataAnnotation(&w.volume.ObjectMeta, key, value) }
}

func claimNote(key, value string) change {
	return func(w *world) { metav1.SetMetaDataAnnotation(&w.claim.ObjectMeta, key, value) }
}

func onVolume(value string) change { return volumeNote(pins.OnNodeLoss, value) }
func onClaim(value string) change  { return claimNote(pins.OnNodeLoss, value) }

func onClass(value string) change {
	return func(w *world) { metav1.SetMetaDataAnnotation(&w.class.ObjectMeta, pins.OnNodeLoss, value) }
}

func named(claim string) change {
	return func(w *world) { w.claim.Name, w.volume.Spec.ClaimRef.Name = claim, claim }
}

func with(object client.Object) change {
	return func(w *world) { w.others = append(w.others, object) }
}

func disabled(action pins.Action) change {
	return func(w *world) { w.policy.Disabled = []pins.Action{action} }
}

// ephemeral makes the claim that of a pod, which is on the given node or on none.
func ephemeral(node string) change {
	return func(w *world) {
		pod := objects.Pod("apps", "job", objects.OnNode(node))
		pod.UID = "pod-uid"
		pod.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
			VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: objects.Claim("", "", "scratch").Spec},
		}}}}
		w.claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
		named("job-tmp")(w)
		with(pod)(w)
	}
}

func attributes(pairs ...string) change {
	return func(w *world) {
		w.volume.Spec.CSI.VolumeAttributes = map[string]string{}
		for pair := range slices.Chunk(pairs, 2) {
			w.volume.Spec.CSI.VolumeAttributes[pair[0]] = pair[1]
		}
	}
}

func byField(node string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{in(metav1.ObjectNameField, node)}}
}

var hostPath = source(corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{}})

func machine(state api.InstanceState) change {
	return with(&api.ScalingPool{Status: api.ScalingPoolStatus{Instances: []api.Instance{
		{ProviderID: "aws:///a/i-1", State: state, NodeName: "gone.internal", Hostname: "gone"},
	}}})
}
