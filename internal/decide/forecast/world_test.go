package forecast

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

// The platforms, by their provider IDs.
const (
	metal = ""
	eks   = "aws:///a/i-0%x"
	gke   = "gce://project/a/vm-%d"
	aks   = "azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/vm%d"
)

// The classes, and their drivers. A share is ReadWriteMany, and "pinned" is NFS that is tied to its first node.
var drivers = map[string]string{
	"disk": "ebs.csi.aws.com", "ceph": "rbd.csi.ceph.com", "local": "topolvm.io", "share": "nfs.csi.k8s.io", "pinned": "nfs.csi.k8s.io", "longhorn": "driver.longhorn.io",
}

var (
	now      = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	longAgo  = metav1.NewTime(now.AddDate(0, -1, 0))
	ownerAPI = map[string]string{"Cluster": "postgresql.cnpg.io/v1", "StrimziPodSet": "core.strimzi.io/v1beta2"}
)

type world struct{ Input }

// newWorld has nodes of 4 CPUs, each in the zone that its name begins with.
func newWorld(platform string, nodes ...string) *world {
	w := &world{Input{View: cluster.NewView(objects.Namespace("apps"), objects.Namespace("own")), Settings: recovery.Defaults("own"), Plan: plan.DefaultOptions(), Now: now}}
	for class, driver := range drivers {
		w.View.Add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: class}, Provisioner: driver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)})
		w.View.Add(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: driver}})
	}
	for i, name := range nodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: longAgo,
			Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: name[:1]}}}
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("64Gi"), corev1.ResourcePods: resource.MustParse("110")}
		if platform != metal {
			node.Spec.ProviderID = fmt.Sprintf(platform, i)
		}
		w.View.Add(node)
	}
	return w
}

// usual has two nodes in each of the zones a and b, and one in c.
func usual(platform string) *world { return newWorld(platform, "a1", "a2", "b1", "b2", "c1") }

// run adds KIND/NAME with a pod NAME-N on each of the nodes. With a class, each has a claim of its own.
func (w *world) run(workload, class, nodes string, options ...objects.PodOption) *world {
	kind, name, _ := strings.Cut(workload, "/")
	for i, node := range strings.Fields(nodes) {
		pod := objects.Pod("apps", fmt.Sprint(name, "-", i), objects.OnNode(node))
		pod.UID, pod.CreationTimestamp, pod.Labels = types.UID(pod.Name), longAgo, map[string]string{objects.AppLabel: name}
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
		owner, claim := metav1.OwnerReference{APIVersion: ownerAPI[kind], Kind: kind, Name: name, Controller: new(true)}, "data-"+pod.Name
		switch kind {
		case "Deployment":
			owner.Kind, owner.Name, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "ReplicaSet", name+"-5d8", "5d8"
		case "StatefulSet":
			pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
			w.View.Add(objects.StatefulSet(objects.Pod("apps", name), int32(i+1), class))
		case "Cluster":
			claim, pod.Labels["cnpg.io/instanceRole"] = pod.Name, map[bool]string{true: "primary", false: "replica"}[i == 0]
		case "StrimziPodSet":
			pod.Labels["strimzi.io/cluster"] = "kafka"
		}
		if kind != "Pod" {
			pod.OwnerReferences = []metav1.OwnerReference{owner}
		}
		if class != "" {
			objects.Mounting(claim)(pod)
			w.claim(claim, class, node)
		}
		for _, option := range options {
			option(pod)
		}
		w.View.Add(pod)
	}
	return w
}

func (w *world) claim(name, class, node string) {
	claim := objects.Claim("apps", name, class)
	claim.UID, claim.CreationTimestamp, claim.Spec.VolumeName, claim.Status.Phase = types.UID(name), longAgo, name, corev1.ClaimBound
	if class == "share" {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	}
	volume := objects.Volume(name, drivers[class], claim)
	switch class {
	case "local", "pinned":
		volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(corev1.LabelHostname, node)))
	case "disk":
		volume.Spec.NodeAffinity = objects.Affinity(objects.Term(objects.In(corev1.LabelTopologyZone, nodestate.Zone(w.View.Nodes[node]))))
		fallthrough
	case "ceph", "longhorn":
		w.View.Add(&storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{"external-attacher/driver"}}, Status: storagev1.VolumeAttachmentStatus{Attached: true},
			Spec: storagev1.VolumeAttachmentSpec{Attacher: drivers[class], NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name}},
		})
	}
	w.View.Add(claim)
	w.View.Add(volume)
}

func (w *world) db(class, nodes string, options ...objects.PodOption) *world {
	return w.run("StatefulSet/db", class, nodes, options...)
}

func (w *world) annotate(class, key, value string) *world {
	metav1.SetMetaDataAnnotation(&w.View.Classes[class].ObjectMeta, key, value)
	return w
}

func (w *world) and(change func(*world)) *world {
	change(w)
	return w
}

func (w *world) labelled(key, value string) *world {
	for _, node := range w.View.Nodes {
		node.Labels[key] = value
	}
	return w
}

func cpus(count string) objects.PodOption { return objects.Requesting(count, "1Mi") }

func spreadOver(key string) objects.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{objects.AppLabel: pod.Labels[objects.AppLabel]}}}}
	}
}

func (w *world) lose(t testing.TB, what string) Forecast {
	t.Helper()
	result, err := Make(w.Input, what)
	if err != nil {
		t.Fatal(err)
	}
	return result
}
