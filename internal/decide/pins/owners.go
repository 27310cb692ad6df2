package pins

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/terminal"
)

// ownerRule is how one kind of pod owner answers the delete of a claim.
type ownerRule struct {
	name string
	// clusterLabel is on all claims of one installation, if the owner sets such a label.
	clusterLabel string
	// replacesInstance means that the owner acts only once a pod and all its claims are gone, and then
	// copies a new instance from a peer. Such claims are named POD or POD-SUFFIX, and others PREFIX-POD.
	replacesInstance bool
}

var strimzi = schema.GroupKind{Group: "core.strimzi.io", Kind: "StrimziPodSet"}

// ownerRules lists who makes a released claim again. Kubernetes's own StatefulSet is not here: the
// view holds those, so its claims are recognised even while they have no pod.
var ownerRules = map[schema.GroupKind]ownerRule{
	{Group: "apps.kruise.io", Kind: "StatefulSet"}: {name: "OpenKruise"},
	strimzi: {name: "Strimzi", clusterLabel: "strimzi.io/cluster"},
	{Group: "postgresql.cnpg.io", Kind: "Cluster"}: {name: "CloudNativePG", clusterLabel: "cnpg.io/cluster", replacesInstance: true},
}

// makes reports whether the owner made the claim for this pod. A pod may mount others too.
func (o ownerRule) makes(claim, pod string) bool {
	if o.replacesInstance {
		return claim == pod || strings.HasPrefix(claim, pod+"-")
	}
	return strings.HasSuffix(claim, "-"+pod)
}

// ownerByClaim recognises an operator's claim by its label. It returns the zero rule for others.
func ownerByClaim(claim *corev1.PersistentVolumeClaim) ownerRule {
	for _, rule := range ownerRules {
		if claim.Labels[rule.clusterLabel] != "" {
			return rule
		}
	}
	return ownerRule{}
}

// KnownOwner reports whether the owner is an operator that is known to make its pods again.
func KnownOwner(owner *metav1.OwnerReference) bool { return ownerRules[groupKindOf(owner)].name != "" }

func groupKindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// operatorStep is what a person does instead of a release, for an operator whose member would not
// rejoin with an empty claim.
type operatorStep struct{ advice, command string }

func (w *workloadIndex) marksOf(claim *corev1.PersistentVolumeClaim) *objectMarks {
	marks := &objectMarks{claim: claim.Name}
	marks.add(claim.Labels, claim.OwnerReferences...)
	if successor := w.replicaSuccessor(claim); successor != nil {
		set := w.view.StatefulSets[cluster.Key{Namespace: claim.Namespace, Name: successor.StatefulSet}]
		marks.add(set.Labels, set.OwnerReferences...)
		marks.member = successor.Pod
	}
	if pod := w.podOf(claim); pod != nil {
		marks.add(pod.Labels)
		if pod.Owner != nil {
			marks.add(nil, *pod.Owner)
		}
		marks.member, marks.runsRedis = pod.Name, pod.Redis
	}
	return marks
}

// redis recognises Redis and its forks by the pod's containers, a chart's labels, an operator or the claim's name.
func (m *objectMarks) redis() bool {
	names := []string{m.claim}
	for _, labels := range m.labels {
		for _, key := range []string{"app", "app.kubernetes.io/name", "app.kubernetes.io/component", "app.kubernetes.io/part-of", "app.kubernetes.io/managed-by", "helm.sh/chart"} {
			names = append(names, labels[key])
		}
	}
	for _, owner := range m.owners {
		names = append(names, owner.APIVersion, owner.Kind)
	}
	return m.runsRedis || m.label("redis_setup_type") != "" || slices.ContainsFunc(names, cluster.NamesRedis)
}

// operatorStep returns nil if a plain release is right, as far as Unmoor knows.
func (m *objectMarks) operatorStep(namespace string) *operatorStep {
	switch osd := m.label("ceph-osd-id"); {
	case m.ownedBy("scylla.scylladb.com") || m.label("scylla/cluster") != "":
		step := &operatorStep{advice: "A new Scylla member must take over the old host ID. Label its Service scylla/replace, and the operator replaces the claim."}
		if m.member != "" {
			step.command = terminal.Command("kubectl", "label", "service", m.member, "-n", namespace, "scylla/replace=")
		}
		return step
	case m.ownedBy("pingcap.com") || m.label("app.kubernetes.io/managed-by") == "tidb-operator":
		return &operatorStep{advice: "In TiDB, PD refuses an empty member at the old address. Remove the old one first, with pd-ctl's `store delete` " +
			"or `member delete`; then annotate the volume " + OnNodeLoss + "=release."}
	case m.label("app") == "rook-ceph-mon":
		return &operatorStep{advice: "Rook replaces a lost Ceph monitor by itself while the others have a quorum. Leave the claim to it."}
	case m.ownedBy("ceph.rook.io") || m.label("ceph.rook.io/DeviceSet") != "" || osd != "":
		step := &operatorStep{advice: "Ceph must forget this OSD first: purge it by Rook's procedure, which deletes the claim too."}
		if osd != "" {
			step.command = terminal.Command("kubectl", "rook-ceph", "-n", namespace, "rook", "purge-osd", osd)
		}
		return step
	}
	return nil
}

// objectMarks pools the labels and owners of a claim, its StatefulSet and its pod.
type objectMarks struct {
	labels []map[string]string
	owners []metav1.OwnerReference
	// claim and member name the claim and its pod.
	claim, member string
	runsRedis     bool
}

func (m *objectMarks) add(labels map[string]string, owners ...metav1.OwnerReference) {
	m.labels, m.owners = append(m.labels, labels), append(m.owners, owners...)
}

func (m *objectMarks) label(key string) (value string) {
	for _, labels := range m.labels {
		value = cmp.Or(value, labels[key])
	}
	return value
}

func (m *objectMarks) ownedBy(group string) bool {
	return slices.ContainsFunc(m.owners, func(owner metav1.OwnerReference) bool { return groupKindOf(&owner).Group == group })
}
