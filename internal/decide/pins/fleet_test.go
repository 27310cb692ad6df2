package pins_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

// fleet is a view with the nodes n0, n1 and so on, and a node-local class that allows a release.
// A volume is named after its claim.
type fleet struct{ *cluster.View }

func newFleet(nodes int) fleet {
	f := fleet{cluster.NewView(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "class", Annotations: map[string]string{pins.OnNodeLoss: "release"}}})}
	for i := range nodes {
		name := fmt.Sprint("n", i)
		f.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{host: name}}})
	}
	return f
}

func (f fleet) claim(name, node string, labels map[string]string) fleet {
	claim := objects.Claim("apps", name, "class")
	claim.Labels, claim.Spec.VolumeName, claim.CreationTimestamp = labels, name, daysAfterLoss(-100)
	f.Add(claim)
	f.Add(objects.Volume(name, topolvm, claim, term(in(host, node))))
	return f
}

func daysAfterLoss(days float64) metav1.Time {
	return metav1.NewTime(time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(days * float64(24*time.Hour))))
}

// pod adds one that is Ready on the node or, if that is gone, has waited since the loss.
func (f fleet) pod(name, node string, options ...objects.PodOption) fleet {
	pod := objects.Pod("apps", name, options...)
	pod.CreationTimestamp = daysAfterLoss(0)
	if f.Nodes[node] != nil {
		pod.Spec.NodeName, pod.CreationTimestamp = node, daysAfterLoss(-100)
		if pod.Status.Conditions == nil {
			ready(pod)
		}
	}
	f.Add(pod)
	return f
}

func crashing(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
}

// set adds a StatefulSet, with a claim and a pod for each of the nodes.
func (f fleet) set(name string, replicas int32, nodes ...string) fleet {
	f.Add(objects.StatefulSet(objects.Pod("apps", name), replicas, "class"))
	for i, node := range nodes {
		pod := fmt.Sprint(name, "-", i)
		f.claim("data-"+pod, node, nil).pod(pod, node, objects.Mounting("data-"+pod))
	}
	return f
}

// singles adds StatefulSets of two, each with its first replica on a gone node of its own.
func (f fleet) singles(count int) fleet {
	for i := range count {
		f.set(fmt.Sprint("single", i), 2, fmt.Sprint("gone", i), "n0")
	}
	return f
}

// operator describes the pods and claims of one owner.
type operator struct {
	apiVersion, kind, label string
	// claims are formats for the pod's name.
	claims []string
}

var (
	kruise  = operator{"apps.kruise.io/v1beta1", "StatefulSet", "app", []string{"data-%s"}}
	strimzi = operator{"core.strimzi.io/v1beta2", "StrimziPodSet", "strimzi.io/cluster", []string{"data-0-%s"}}
	cnpg    = operator{"postgresql.cnpg.io/v1", "Cluster", "cnpg.io/cluster", []string{"%s", "%s-wal"}}
)

// run adds a pod for each of the nodes. A Kafka pool has the roles in its name, and is otherwise of
// brokers. The first PostgreSQL instance is the primary.
func (f fleet) run(o operator, owner string, nodes ...string) fleet {
	for i, node := range nodes {
		f.pod(fmt.Sprint(owner, "-", i), node, func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: o.apiVersion, Kind: o.kind, Name: owner, Controller: new(true)}}
			controller := strings.Contains(owner, "controller")
			pod.Labels = map[string]string{
				o.label: "main", "strimzi.io/controller-role": fmt.Sprint(controller), "strimzi.io/broker-role": fmt.Sprint(!controller || strings.Contains(owner, "broker")),
				"cnpg.io/instanceRole": map[bool]string{true: "primary", false: "replica"}[i == 0],
			}
			for _, format := range o.claims {
				f.claim(fmt.Sprintf(format, pod.Name), node, map[string]string{o.label: "main"})
				objects.Mounting(fmt.Sprintf(format, pod.Name))(pod)
			}
		})
	}
	return f
}

func (f fleet) annotate(value string, volumes ...string) fleet {
	for _, name := range volumes {
		metav1.SetMetaDataAnnotation(&f.Volumes[name].ObjectMeta, pins.OnNodeLoss, value)
	}
	return f
}

// standing sets a release that was there before the loss.
func (f fleet) standing(volume string) fleet {
	f.annotate("release", volume).Volumes[volume].Annotations[pins.SeenWhileWell] = "release"
	return f
}

// since sets the age of a claim.
func (f fleet) since(claim string, days float64) fleet {
	f.Claims[inApps(claim)].CreationTimestamp = daysAfterLoss(days)
	return f
}

// second gives db-0 another claim on its node, of a class with this annotation. Only a template's is made again.
func (f fleet) second(claim, value string) fleet {
	f.Add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "second", Annotations: map[string]string{pins.OnNodeLoss: value}}})
	set := f.StatefulSets[inApps("db")]
	set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, *objects.Claim("", "wal", "second"))
	f.claim(claim, "x", nil).pod("db-0", "x", objects.Mounting("data-db-0"), objects.Mounting(claim))
	f.Volumes[claim].Spec.StorageClassName = "second"
	return f.claim("wal-db-1", "n1", nil).pod("db-1", "n1", objects.Mounting("data-db-1"), objects.Mounting("wal-db-1"))
}

func (f fleet) change(change func(fleet)) fleet {
	change(f)
	return f
}

func inApps(name string) cluster.Key { return cluster.Key{Namespace: "apps", Name: name} }

// replaced keeps a claim's volume, as a finished release does, and gives the claim a new one on n0.
func replaced(claim string) func(fleet) {
	return func(f fleet) {
		kept := f.Volumes[claim].DeepCopy()
		kept.Name, kept.Status.Phase = "kept", corev1.VolumeReleased
		f.Add(kept)
		f.claim(claim, "n0", nil).since(claim, 0.1).pod(strings.TrimPrefix(claim, "data-"), "n0", objects.Mounting(claim))
	}
}

type fleetRule struct {
	name  string
	fleet fleet
	want  string
}

func checkFleets(t *testing.T, rules []fleetRule) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			repairs := recovery.Repairs(rule.fleet.View, pins.Policy{}, time.Now())
			if got := summary(repairs); got != strings.TrimSpace(rule.want) {
				t.Fatalf("got %q, want %q", got, rule.want)
			}
			for _, repair := range repairs {
				if isHold := repair.Reason == pins.HoldMostNodesGone || repair.Reason == pins.HoldAllReplicasLost; isHold != repair.Held.GivesUpData() {
					t.Errorf("%s holds %q", repair.Reason, repair.Held)
				}
			}
		})
	}
}
