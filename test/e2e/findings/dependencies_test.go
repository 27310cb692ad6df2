package findings

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/kubelet"
	"unmoor.io/unmoor/test/lab/objects"
)

// driver is the scene's own, so that no other scene's pods count as its pods.
func (s scene) driver() string { return s.namespace + ".example.org" }

func (s scene) sidecar(name, container, driver string) *corev1.Pod {
	pod := s.pod(name)
	pod.Spec.Containers[0].Name = container
	pod.Spec.Volumes = []corev1.Volume{{Name: "socket", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/kubelet/plugins/" + driver}}}}
	return pod
}

// set is a StatefulSet without claims.
func set(pod *corev1.Pod, replicas int32) *appsv1.StatefulSet {
	set := objects.StatefulSet(pod, replicas, "")
	set.Spec.VolumeClaimTemplates = nil
	return set
}

func (s scene) plugins(driver string) *appsv1.DaemonSet {
	template := set(s.sidecar("plugin", "node-driver-registrar", driver), 1)
	return &appsv1.DaemonSet{ObjectMeta: template.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: template.Spec.Selector, Template: template.Spec.Template}}
}

// awaitOn returns a pod whose name begins so, once it runs on a node whose name ends so.
func (s scene) awaitOn(name, node string) *corev1.Pod {
	return s.await(name+" runs on "+node, func(pod *corev1.Pod) bool {
		return strings.HasPrefix(pod.Name, name) && strings.HasSuffix(pod.Spec.NodeName, node) && running(pod) && pod.DeletionTimestamp == nil
	})
}

// waitingPod is pod db on the node. Its volume is the scene's driver's, unless the change says otherwise.
func (s scene) waitingPod(node string, change func(*corev1.PersistentVolume), options ...objects.PodOption) *corev1.Pod {
	claim := objects.Claim(s.namespace, "data", "")
	volume := objects.Volume(s.namespace, s.driver(), claim)
	if claim.Spec.VolumeName = volume.Name; change != nil {
		change(volume)
	}
	shared.Create(s.t, volume, claim)
	shared.AwaitBound(s.t, s.namespace, claim.Name)
	pod := s.pod("db", append(options, objects.Mounting(claim.Name), objects.OnNode(node))...)
	shared.Create(s.t, pod)
	return pod
}

// unmounted keeps the lab's kubelet, which mounts anything, from starting a pod until mount is called.
var unmounted = objects.Annotated(kubelet.Unmanaged, "")

func (s scene) mount() { s.patch(s.pod("db"), `{"metadata":{"annotations":null}}`) }

func (s scene) registers(node string) {
	s.patch(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node}}, `{"spec":{"drivers":[{"name":%q,"nodeID":%q}]}}`, s.driver(), node)
}

func (s scene) attachment() (found *storagev1.VolumeAttachment) {
	lab.Eventually(s.t, "the volume has an attachment", func() error {
		var list storagev1.VolumeAttachmentList
		err := shared.Client.List(s.t.Context(), &list)
		for i := range list.Items {
			if found = &list.Items[i]; found.Spec.Attacher == s.driver() {
				return nil
			}
		}
		return errors.Join(err, errors.New("it has none"))
	})
	return found
}

// awaitingAttach is a pod whose driver is on its node, and does not attach.
func (s scene) awaitingAttach(node string) *corev1.Pod {
	s.registers(node)
	pod := s.waitingPod(node, nil)
	s.attachment()
	return pod
}

// loses runs a set's one pod on a node, turns that off, and returns another.
func (s scene) loses(pod *corev1.Pod) (other string) {
	dead := s.node("rack", "a")
	shared.Create(s.t, set(pod, 1))
	s.awaitOn(pod.Name, dead)
	s.halt(dead)
	return s.node("first", "a")
}

func attacherOnDeadNode(s scene) *corev1.Pod {
	return s.awaitingAttach(s.loses(s.sidecar("attacher", "csi-attacher", s.driver())))
}

func attacherAnswers(s scene) {
	s.awaitOn("attacher", "-first")
	s.patchStatus(s.attachment(), `{"status":{"attached":true}}`)
}

func attacherUnschedulable(s scene) *corev1.Pod {
	attacher := s.sidecar("attacher", "csi-attacher", s.driver())
	objects.Requesting("64", "1Gi")(attacher)
	node := s.node("first", "a")
	shared.Create(s.t, set(attacher, 1))
	s.await("the attacher is refused", unschedulable)
	return s.awaitingAttach(node)
}

// logServer stands in for the kubelets' port. Each container's log is its path.
var logServer = sync.OnceValue(func() *httptest.Server {
	return httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.URL.Path) }))
})

func attachFailsOddly(s scene) *corev1.Pod {
	node := s.node("first", "a")
	address := logServer().Listener.Addr().(*net.TCPAddr)
	s.patchStatus(nodeNamed(node), `{"status":{"addresses":[{"type":"InternalIP","address":%q}],"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`, address.IP, address.Port)
	shared.Create(s.t, set(s.sidecar("attacher", "csi-attacher", s.driver()), 2))
	s.awaitOn("attacher-0", node)
	s.awaitOn("attacher-1", node)
	pod := s.awaitingAttach(node)
	s.patchStatus(s.attachment(), `{"status":{"attachError":{"message":"error 47"}}}`)
	return pod
}

func (s scene) needsNoAttach() {
	shared.Create(s.t, &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: s.driver()}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(false)}})
}

func pluginNotRegistered(s scene) *corev1.Pod {
	node := s.node("first", "a")
	s.needsNoAttach()
	shared.Create(s.t, s.plugins(s.driver()))
	s.patch(s.awaitOn("plugin", node), `{"metadata":{"labels":{"unregistered":"true"}}}`)
	return s.waitingPod(node, nil, unmounted)
}

func pluginRegisters(s scene) {
	s.registers(s.await("a new plugin runs", func(pod *corev1.Pod) bool { return running(pod) && pod.Labels["unregistered"] == "" }).Spec.NodeName)
	s.mount()
}

func nodeWithoutPlugin(s scene) *corev1.Pod {
	plugins, other := s.plugins(s.driver()), s.node("other", "a")
	plugins.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: objects.Affinity(objects.Term(objects.In(corev1.LabelHostname, other))).Required}}
	s.needsNoAttach()
	shared.Create(s.t, plugins)
	s.awaitOn("plugin", other)
	return s.waitingPod(s.node("first", "a"), nil, unmounted)
}

// pluginEvicted is the only scene with Ceph, and has its real attacher.
func pluginEvicted(s scene) *corev1.Pod {
	cephNode := func(suffix string) string {
		machine := lab.Machine(s.namespace+suffix, "a", "scene="+s.namespace)
		machine.CSIDriver = csi.Ceph
		lab.Must(s.t, shared.Kubelets.AddNode(s.t.Context(), machine))
		return machine.NodeName
	}
	first := cephNode("-first")
	shared.Create(s.t, s.plugins(csi.Ceph), objects.StatefulSet(s.pod("db"), 1, csi.ClassCeph))
	volume := shared.AwaitBound(s.t, s.namespace, claimOf(s.awaitOn("db", first)))
	spare := cephNode("-spare")
	s.awaitOn("plugin", spare)
	s.patchStatus(nodeNamed(first), `{"status":{"volumesInUse":["kubernetes.io/csi/%s^%s"]}}`, csi.Ceph, volume.Spec.CSI.VolumeHandle)
	lab.Must(s.t, shared.Taint(s.t.Context(), first, corev1.Taint{Key: "example.com/repair", Effect: corev1.TaintEffectNoExecute}))
	return s.await("the successor has a node", func(pod *corev1.Pod) bool { return pod.Name == "db-0" && pod.Spec.NodeName == spare })
}

func pluginUnmounts(s scene) {
	s.patchStatus(nodeNamed(s.awaitOn("plugin", "-first").Spec.NodeName), `{"status":{"volumesInUse":null}}`)
}

func (s scene) awaitingShare(node string) *corev1.Pod {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "nas"},
		Spec:       corev1.ServiceSpec{Selector: s.pod("nas").Labels, Ports: []corev1.ServicePort{{Port: 2049}}},
	}
	shared.Create(s.t, service)
	return s.waitingPod(node, func(volume *corev1.PersistentVolume) {
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: service.Spec.ClusterIP, Path: "/"}}
	}, unmounted)
}

func serverOnDeadNode(s scene) *corev1.Pod { return s.awaitingShare(s.loses(s.pod("nas"))) }

func serverAnswers(s scene) {
	s.awaitOn("nas", "-first")
	s.mount()
}

func serverScaledToZero(s scene) *corev1.Pod {
	shared.Create(s.t, set(s.pod("nas"), 0))
	return s.awaitingShare(s.node("first", "a"))
}

// endedByShutdown gives the pod an owner that, like some operators, waits for as long as a pod of that name exists.
func endedByShutdown(s scene) *corev1.Pod {
	pod, owner := s.runningPod("a"), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "database"}}
	shared.Create(s.t, owner)
	s.patch(pod, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":%q,"uid":%q,"controller":true}]}}`, owner.Name, owner.UID)
	s.patchStatus(pod, `{"status":{"phase":"Failed","reason":"Terminated","conditions":[{"type":"Ready","status":"False","lastTransitionTime":%q}]}}`, hourAgo())
	return pod
}

func operatorMakesAnother(s scene) { shared.Create(s.t, s.pod("db", objects.Mounting("data"))) }
