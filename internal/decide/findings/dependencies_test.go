package findings

import (
	"reflect"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/test/lab/objects"
)

const n2IsOff = "unmoor fix node/n2 --machine-is-off"

// component adds a ready pod of a workload, whose name is the pod's without its last part.
func (w *world) component(namespace, name, kind, container, node string) *corev1.Pod {
	workload := name[:strings.LastIndexByte(name, '-')]
	pod := own(objects.Pod(namespace, name, objects.OnNode(node)), kind, workload)
	pod.Labels, pod.Spec.Containers[0].Name = map[string]string{"app": workload}, container
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	w.add(pod)
	return pod
}

func (w *world) controller(suffix, node string) *corev1.Pod {
	return w.component("kube-system", "ebs-csi-controller-"+suffix, "StatefulSet", "csi-attacher", node)
}

func (w *world) plugin(node string) *corev1.Pod {
	return w.component("kube-system", "ebs-csi-node-"+node, "DaemonSet", "node-driver-registrar", node)
}

func notReady(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: hourAgo}}
}

func unanswered(w *world)   { w.starting("n1"); w.attachment.Status.Attached = false }
func unregistered(w *world) { w.starting("n1"); w.csiNode.Spec.Drivers = nil }
func n2Dies(w *world)       { setReady(w.n2, corev1.ConditionUnknown) }

func (w *world) taint(effect corev1.TaintEffect) {
	w.n1.Spec.Taints = append(w.n1.Spec.Taints, corev1.Taint{Key: "team", Value: "db", Effect: effect})
}

// share has the pod wait for an NFS server, and returns the one pod of Service files/nas.
func (w *world) share(server string) *corev1.Pod {
	w.starting("n1")
	w.remove(w.attachment)
	w.volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: server}}
	w.add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "files", Name: "nas"}, Spec: corev1.ServiceSpec{ClusterIP: "10.0.0.9", Selector: map[string]string{"app": "nas"}}})
	return w.component("files", "nas-0", "StatefulSet", "server", "n2")
}

func (w *world) operated(apiVersion, kind string) {
	own(w.pod, kind, "main").OwnerReferences[0].APIVersion = apiVersion
}

func shutDown(w *world) {
	w.operated("acid.example.org/v1", "Database")
	notReady(w.pod)
	w.pod.CreationTimestamp, w.pod.Spec.RestartPolicy, w.pod.Status.Phase, w.pod.Status.Reason = dayAgo, corev1.RestartPolicyAlways, corev1.PodFailed, "Terminated"
}

func (w *world) container(state corev1.ContainerState) {
	notReady(w.pod)
	w.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: state}}
}

func waits(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// retries has a mount that hangs now, and gave another error some time ago.
func retries(w *world, ago time.Duration, words string) {
	const fails = `MountVolume.MountDevice failed for volume "pv" : rpc error: `
	w.starting("n1")
	w.event(w.pod, "kubelet", "FailedMount", fails+words, ago)
	w.event(w.pod, "kubelet", "FailedMount", fails+"context deadline exceeded", time.Second)
	w.event(w.pod, "kubelet", "FailedMount", fails+"an operation with the given Volume ID v already exists", 0)
}

func multiAttach(w *world) {
	w.starting("n1")
	w.event(w.pod, "attachdetach-controller", "FailedAttachVolume", `Multi-Attach error for volume "pv"`, time.Minute)
	w.event(w.pod, "kubelet", "FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition", 0)
}

func notProvisionedBy(w *world, provisioner string) {
	w.starting("n1")
	w.unbound("n1")
	w.class.Provisioner = provisioner
}

const mountPath = `failed to stat "/var/lib/kubelet/pods/1/volumes/kubernetes.io~csi/pv/mount": stat: `

var withDependencies = []scenario{
	{"the attacher is on a dead node", func(w *world) { unanswered(w); w.controller("0", "n2"); n2Dies(w) },
		ReasonAttachFailing, "pod kube-system/ebs-csi-controller-0 is on node n2, which is unreachable", "kubectl delete pod ebs-csi-controller-0 -n kube-system --force"},
	{"the operator is on the pod's own dead node", func(w *world) {
		n2Dies(w)
		w.pod.Spec.NodeName, w.attachment.Spec.NodeName = "n2", "n2"
		w.operated("acid.example.org/v1", "Database")
		w.component("ops", "acid-operator-0", "StatefulSet", "main", "n2")
	}, ReasonNodeDown, "unreachable. The same command lets that pod start on another node.", n2IsOff},
	{"the attacher died with the disk's node", func(w *world) { w.starting("n2"); w.controller("0", "n1"); setReady(w.n1, corev1.ConditionUnknown) },
		ReasonAwaitsDetach, "controller-0 is on node n1, which is unreachable. Once you have checked that its machine is off, `kubectl delete pod ebs-csi-controller-0", n1IsOff},
	{"its standby runs", func(w *world) { unanswered(w); w.controller("0", "n2"); w.controller("1", "n1"); n2Dies(w) },
		ReasonAttachFailing, "controller-1, says more", "kubectl logs ebs-csi-controller-1 -n kube-system"},
	{"either replica may lead", func(w *world) { unanswered(w); w.controller("0", "n2"); w.controller("1", "n1") },
		ReasonAttachFailing, "says more", "kubectl logs -l app=ebs-csi-controller -n kube-system"},
	{"the attacher crashes", func(w *world) { unanswered(w); notReady(w.controller("0", "n2")) }, ReasonAttachFailing, "is not ready on node n2", "kubectl logs ebs-csi-controller-0"},
	{"the attacher has no node", func(w *world) { unanswered(w); notReady(w.controller("0", "")) }, ReasonAttachFailing, "has no node", "kubectl describe pod ebs-csi-controller-0"},
	{"a dead attacher that nothing waits for", func(w *world) { w.controller("0", "n2"); n2Dies(w) }, "", "", ""},

	{"a dead node still maps the image", func(w *world) {
		w.starting("n1")
		n2Dies(w)
		w.n2.Status.VolumesInUse = []corev1.UniqueVolumeName{corev1.UniqueVolumeName("kubernetes.io/csi/" + ebs + "^" + w.volume.Spec.CSI.VolumeHandle)}
		w.event(w.pod, "kubelet", "FailedMount", "rbd image pool/a is still being used", 0)
	}, ReasonMountFailing, "That is node n2, which is unreachable", ""},

	{"the same, between the timeouts of its retries", func(w *world) { retries(w, 10*time.Minute, "is still being used") }, ReasonMountFailing, "Another machine", ""},
	{"an error from long before the timeouts", func(w *world) { retries(w, time.Hour, "is still being used") }, ReasonMountFailing, "still hangs", ""},
	{"the driver registered, and then hung", func(w *world) { retries(w, time.Minute, "not found in the list of registered CSI drivers") }, ReasonMountFailing, "still hangs", ""},
	{"only an Event tells of the attach", func(w *world) {
		multiAttach(w)
		w.remove(w.attachment)
		w.add(newPod("old", "n2"))
	}, ReasonMountFailing, "That is node n2", ""},
	{"the same, and that node is dead", func(w *world) {
		multiAttach(w)
		w.remove(w.attachment)
		n2Dies(w)
		w.n2.Status.VolumesInUse = []corev1.UniqueVolumeName{corev1.UniqueVolumeName("kubernetes.io/csi/" + ebs + "^" + w.volume.Spec.CSI.VolumeHandle)}
	}, ReasonMountFailing, "Check that its machine is off", n2IsOff},
	{"that attach has worked since", multiAttach, ReasonMountFailing, "Unable to attach or mount", ""},
	{"a file without claims and volumes", func(w *world) {
		retries(w, time.Minute, "is still being used")
		w.remove(w.claim, w.volume, w.attachment)
	}, ReasonMountFailing, "still has the disk of claim data", ""},
	{"a local device is missing", func(w *world) {
		w.starting("n1")
		w.localOn("n1")
		w.event(w.pod, "kubelet", "FailedMount", "special device /dev/vg/a does not exist", 0)
	}, ReasonMountFailing, "no other node has that data", ""},

	{"a provisioner that is no CSI driver crashes", func(w *world) {
		notProvisionedBy(w, "rancher.io/local-path")
		notReady(w.component("ops", "local-path-provisioner-0", "StatefulSet", "main", "n2"))
		w.component("ops", "openebs-localpv-provisioner-0", "StatefulSet", "main", "n2")
	}, ReasonProvisionerSilent, "ops/local-path-provisioner-0 is not ready", "kubectl logs local-path-provisioner-0"},
	{"another one crashes", func(w *world) {
		notProvisionedBy(w, "openebs.io/local")
		notReady(w.component("ops", "local-path-provisioner-0", "StatefulSet", "main", "n2"))
	}, ReasonProvisionerSilent, "Check that it is installed", ""},
	{"the provisioner is refused", func(w *world) {
		notProvisionedBy(w, ebs)
		w.event(w.claim, ebs, "ProvisioningFailed", "failed to refresh cached credentials", 0)
	}, ReasonProvisioningFailing, "Renew the credentials", ""},

	{"the plugin has not registered", func(w *world) { unregistered(w); w.plugin("n1") }, ReasonDriverMissing, "has not registered", "kubectl delete pod ebs-csi-node-n1 -n kube-system"},
	{"only the kubelet knows that", func(w *world) {
		w.starting("n1")
		w.plugin("n1")
		w.event(w.pod, "kubelet", "FailedMount", "driver name "+ebs+" not found in the list of registered CSI drivers", 0)
	}, ReasonDriverMissing, "has not registered", "kubectl delete pod ebs-csi-node-n1"},
	{"the same plugin serves a running pod", func(w *world) { unregistered(w); w.plugin("n1"); w.add(newPod("reader", "n1")) }, ReasonDriverMissing, "can break", "kubectl logs ebs-csi-node-n1"},
	{"the plugin crashes", func(w *world) { w.starting("n1"); notReady(w.plugin("n1")) }, ReasonDriverMissing, "ebs-csi-node-n1 is not ready", "kubectl logs ebs-csi-node-n1"},
	{"a taint keeps the plugin off", func(w *world) { unregistered(w); w.plugin("n2"); w.taint(corev1.TaintEffectNoSchedule) },
		ReasonDriverMissing, "kube-system/ebs-csi-node does not tolerate the node's taint team=db:NoSchedule", ""},
	{"a selector keeps it off", func(w *world) {
		unregistered(w)
		w.taint(corev1.TaintEffectNoSchedule)
		plugin := w.plugin("n2")
		plugin.Spec.NodeSelector, plugin.Spec.Tolerations = map[string]string{"disks": "yes"}, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}, ReasonDriverMissing, "labels disks=yes", ""},
	{"a taint evicted the plugin first", func(w *world) { w.terminating(); w.plugin("n2"); w.taint(corev1.TaintEffectNoExecute) },
		ReasonStuckTerminating, "team=db:NoExecute", "kubectl taint node n1 team:NoExecute-"},
	{"the same once the containers have stopped", func(w *world) { shutDown(w); w.terminating(); w.plugin("n2"); w.taint(corev1.TaintEffectNoExecute) },
		ReasonStuckTerminating, "team=db:NoExecute", "kubectl taint node n1 team:NoExecute-"},
	{"the same, seen by the successor", func(w *world) { w.starting("n2"); w.plugin("n2"); w.taint(corev1.TaintEffectNoExecute) },
		ReasonAwaitsDetach, "team=db:NoExecute", "kubectl taint node n1 team:NoExecute-"},

	{"the share's server is on a dead node", func(w *world) { w.share("10.0.0.9"); n2Dies(w) }, ReasonMountFailing, "pod files/nas-0 is on node n2", "kubectl delete pod nas-0 -n files --force"},
	{"its files are there too", func(w *world) {
		w.share("nas.files.svc.cluster.local").Spec.Volumes = []corev1.Volume{{Name: "export", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv"}}}}
		n2Dies(w)
	}, ReasonMountFailing, "keep its data on that node", ""},
	{"the server is scaled to zero", func(w *world) { w.remove(w.share("nas-0.nas.files.svc")) }, ReasonMountFailing, "no pod has its labels app=nas", "kubectl get"},
	{"the server is outside the cluster", func(w *world) { w.share("nas.files.example.com"); n2Dies(w) }, ReasonNotStarted, "kubelet's log", ""},
	{"the server is a dead node", func(w *world) { w.share("n2"); n2Dies(w) }, ReasonMountFailing, "served by node n2", ""},
	{"the server is a dead node's address", func(w *world) {
		w.share("10.1.0.2")
		n2Dies(w)
		w.n2.Status.Addresses = []corev1.NodeAddress{{Address: "10.1.0.2"}}
	},
		ReasonMountFailing, "served by node n2", ""},
	{"the attach waits for a dead server", func(w *world) {
		w.share("10.0.0.9")
		n2Dies(w)
		w.removed[w.attachment], w.attachment.Status = false, storagev1.VolumeAttachmentStatus{AttachError: &storagev1.VolumeError{Message: "Waiting for volume share"}}
	}, ReasonAttachFailing, "pod files/nas-0 is on node n2", "kubectl delete pod nas-0"},
	{"a dead server keeps the pod from unmounting", func(w *world) { w.share("nas.files"); n2Dies(w); w.terminating() }, ReasonStuckTerminating, "files/nas-0", "kubectl delete pod nas-0"},

	{"the operator died with the pod", func(w *world) {
		w.operated("core.strimzi.io/v1beta2", "StrimziPodSet")
		w.pod.Labels = map[string]string{"app.kubernetes.io/managed-by": "strimzi-cluster-operator"}
		w.component("kafka", "strimzi-cluster-operator-0", "StatefulSet", "main", "n1")
		w.component("apps", "strimzi-entity-operator-0", "StatefulSet", "main", "n2").Labels = w.pod.Labels
		w.component("others", "strimzi-entity-operator-0", "StatefulSet", "main", "n2").Labels = w.pod.Labels
		setReady(w.n1, corev1.ConditionUnknown)
	}, ReasonNodeDown, "kafka/strimzi-cluster-operator-0 is on node n1", n1IsOff},
	{"the operator of its StatefulSet crashes", func(w *world) {
		own(w.pod, "StatefulSet", "db")
		w.add(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "db", OwnerReferences: []metav1.OwnerReference{{APIVersion: "pxc.percona.com/v1", Kind: "Galera", Name: "db"}}}})
		notReady(w.component("ops", "percona-operator-0", "StatefulSet", "main", "n2"))
		w.component("ops", "redis-operator-0", "StatefulSet", "main", "n2")
		setReady(w.n1, corev1.ConditionUnknown)
	}, ReasonNodeDown, "`kubectl logs percona-operator-0", n1IsOff},

	{"a shutdown ended it", shutDown, ReasonPodEnded, "so that Database main makes another", "kubectl delete pod db -n apps"},
	{"it exited cleanly, and its operator is down", func(w *world) {
		shutDown(w)
		w.pod.Status.Phase, w.pod.Status.Reason = corev1.PodSucceeded, ""
		notReady(w.component("ops", "acid-controller-0", "StatefulSet", "main", "n2"))
	}, ReasonPodEnded, "ops/acid-controller-0", "kubectl delete pod db"},
	{"only a condition tells of the shutdown", func(w *world) {
		shutDown(w)
		w.pod.Spec.RestartPolicy, w.pod.Status.Reason = "", ""
		w.pod.Status.Conditions = append(w.pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
	}, ReasonPodEnded, "makes another", "kubectl delete pod db"},
	{"Zalando's operator is down", func(w *world) {
		shutDown(w)
		w.operated("acid.zalan.do/v1", "postgresql")
		notReady(w.component("ops", "postgres-operator-0", "StatefulSet", "main", "n2"))
	}, ReasonPodEnded, "ops/postgres-operator-0", "kubectl delete pod db"},
	{"Crunchy's operator is down", func(w *world) {
		shutDown(w)
		w.operated("postgres-operator.crunchydata.com/v1beta1", "PostgresCluster")
		notReady(w.component("postgres-operator", "pgo-0", "StatefulSet", "main", "n2"))
	}, ReasonPodEnded, "postgres-operator/pgo-0", "kubectl delete pod db"},
	{"it has no owner", func(w *world) { shutDown(w); w.pod.OwnerReferences = nil }, ReasonPodEnded, "no owner", ""},
	{"it stopped, and its node died before the unmount", func(w *world) { shutDown(w); w.terminating(); setReady(w.n1, corev1.ConditionUnknown) },
		ReasonStuckOnNode, "n1, which is unreachable", n1IsOff},
	{"it ended just now", func(w *world) { shutDown(w); w.justNow() }, "", "", ""},
	{"another pod has its claim", func(w *world) { shutDown(w); w.add(newPod("next", "n1")) }, "", "", ""},
	{"its operator made one with a new claim", func(w *world) {
		shutDown(w)
		next := newPod("next", "n2")
		next.OwnerReferences, next.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = w.pod.OwnerReferences, "other"
		w.add(next)
	}, "", "", ""},
	{"its StatefulSet made another replica", func(w *world) {
		shutDown(w)
		own(w.pod, "StatefulSet", "db")
		next := newPod("next", "n2")
		next.OwnerReferences, next.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = w.pod.OwnerReferences, "other"
		w.add(next)
	}, ReasonPodEnded, "so that StatefulSet db makes another", "kubectl delete pod db -n apps"},
	{"its claim was deleted", func(w *world) { shutDown(w); w.remove(w.claim) }, "", "", ""},
	{"an evicted pod of a Deployment", func(w *world) { shutDown(w); own(w.pod, "ReplicaSet", "web-a") }, "", "", ""},
	{"a failed Job", func(w *world) { shutDown(w); own(w.pod, "Job", "backup") }, "", "", ""},
	{"a finished step of a workflow", func(w *world) { shutDown(w); w.pod.Spec.RestartPolicy = corev1.RestartPolicyNever }, "", "", ""},

	{"Running in name only after a reboot", func(w *world) {
		w.container(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Unknown", ExitCode: 255}})
		w.event(w.pod, "kubelet", "FailedMount", `MountVolume.MountDevice failed for volume "pv" : odd`, time.Minute)
		w.event(w.pod, "kubelet", "FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition", 0)
		w.plugin("n1")
	}, ReasonMountFailing, ": odd", "kubectl logs ebs-csi-node-n1"},
	{"the same, with only the Events of its first start", func(w *world) {
		w.pod.CreationTimestamp = dayAgo
		w.container(waits("ContainerCreating", ""))
		w.event(w.pod, "kubelet", "Pulling", "", 61*time.Minute)
	}, ReasonNotStarted, "has not started", ""},
	{"a crash loop", func(w *world) { w.container(waits("CrashLoopBackOff", "back-off 5m0s")) }, "", "", ""},
	{"between two crashes", func(w *world) {
		w.container(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", Message: mountPath + "file exists"}})
	}, "", "", ""},
	{"a broken mount", func(w *world) {
		own(w.pod, "StatefulSet", "db")
		w.container(waits("CreateContainerError", mountPath+"transport endpoint is not connected"))
	},
		ReasonMountFailing, "(transport endpoint is not connected)", "kubectl delete pod db -n apps"},
	{"a missing Secret is no fault of the claim's driver", func(w *world) {
		unregistered(w)
		w.event(w.pod, "kubelet", "FailedMount", `MountVolume.SetUp failed for volume "tls" : secret "tls" not found`, 0)
	}, ReasonMountFailing, "A Secret", ""},
}

// withManyPods have a dependency whose pods multiply with the copies of BenchmarkGrowth.
var withManyPods = []scenario{
	{"each node has a provisioner", func(w *world) {
		notProvisionedBy(w, ebs)
		w.component("kube-system", "ebs-csi-node-n1", "DaemonSet", "csi-provisioner", "n1")
	}, ReasonProvisionerSilent, "says more", "kubectl logs ebs-csi-node-n1"},
	{"each has one that is no CSI driver", func(w *world) {
		notProvisionedBy(w, "rancher.io/local-path")
		notReady(w.component("ops", "local-path-provisioner-n1", "DaemonSet", "main", "n1"))
	}, ReasonProvisionerSilent, "is not ready", "kubectl logs local-path-provisioner-n1"},
	{"each has an attacher, and none works", func(w *world) { w.starting("n2"); w.controller("n1", "n1"); setReady(w.n1, corev1.ConditionUnknown) },
		ReasonAwaitsDetach, "controller-n1 is on node n1", n1IsOff},
	{"each namespace has an operator, and none works", func(w *world) {
		shutDown(w)
		notReady(w.component("apps", "acid-operator-0", "StatefulSet", "main", "n2"))
	}, ReasonPodEnded, "apps/acid-operator-0", "kubectl delete pod db"},
	{"each volume has a Service, as in Longhorn", func(w *world) {
		w.starting("n1")
		w.volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		server := w.component("longhorn-system", "share-manager-pv", "ShareManager", "main", "n2")
		server.Labels["longhorn.io/share-manager"] = "pv"
		notReady(server)
		w.add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: server.Namespace, Name: "pv"}, Spec: corev1.ServiceSpec{Selector: server.Labels}})
	}, ReasonMountFailing, "Service longhorn-system/pv, is down", "kubectl logs share-manager-pv"},
	{"one Service has a server on each node, and none works", func(w *world) {
		w.share("gateway.files")
		server := w.component("files", "gateway-n2", "DaemonSet", "main", "n2")
		notReady(server)
		w.add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "files", Name: "gateway"}, Spec: corev1.ServiceSpec{Selector: server.Labels}})
	}, ReasonMountFailing, "files/gateway-n2 is not ready", "kubectl logs gateway-n2"},
}

// A snapshot holds trimmed objects, and must give the answer that the cluster does.
func TestTrimmedObjectsGiveTheSameFindings(t *testing.T) {
	for _, s := range withDependencies {
		w, trimmed := newWorld(), cluster.NewView()
		s.change(w)
		for _, object := range w.objects() {
			if once := cluster.Trim(object); once != nil {
				trimmed.Add(cluster.Trim(once))
			}
		}
		if got, want := Diagnose(w.decide(trimmed, now), w.options).Stuck, Diagnose(w.decide(w.view(), now), w.options).Stuck; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", s.name, got, want)
		}
	}
}

func TestDriversErrors(t *testing.T) {
	classes := map[int]bool{}
	for words, want := range map[string]string{
		"dial unix /csi/csi.sock: connect: connection refused":                                 "socket",
		`failed to find the secret creds in the namespace ceph with error: forbidden`:          "A Secret",
		`configmap "settings" not found`:                                                       "A ConfigMap",
		"api error RequestLimitExceeded: Request limit exceeded":                               "throttling",
		"403: The maximum allowed number of disk devices (16) has been exceeded; forbidden":    "as many disks",
		"The maximum number of data disks allowed to be attached to a VM of this size is 8":    "as many disks",
		"Quota 'SSD_TOTAL_GB' exceeded":                                                        "quota",
		"InvalidVolume.ZoneMismatch: not in the same availability zone as instance":            "another zone than node n1",
		"disk(d) already attached to node(/virtualMachines/n2), could not be attached to (n1)": "That is node n2: stop",
		"VolumeInUse: vol-1 is already attached to an instance":                                "Ask the storage system which.",
		"bad option; you might need a /sbin/mount.<type> helper program; bad superblock":       "nfs-common",
		"'fsck' found errors on device /dev/sdb but could not correct them":                    "Take a snapshot",
		"mount: Structure needs cleaning":                                                      "Take a snapshot",
		"UnauthorizedOperation: You are not authorized to perform this operation":              "credentials",
		"mount.nfs: access denied by server":                                                   "admits n1",
		`code = NotFound desc = failed to get azure instance id for node (instance not found)`: "does not know the machine",
		"code = NotFound desc = Failed to find device path /dev/xvdaa":                         "does not see its device",
		"code = NotFound desc = Could not find disk d":                                         "restore claim data",
		"code = Aborted desc = volume pv is not ready for workloads":                           "no usable replica",
		"status must be available or downloading to reserve, but the current status is in-use": "Another machine",
		"ServerFaultCode: The object or item referred to could not be found":                   "restore claim data",
		"code = NotFound desc = host with k8s node ID 'csi-node-9' not found":                  "does not know the machine",
		"code = NotFound desc = node n1 not found":                                             "does not know the machine",
		`failed to find VirtualMachine for node:"n1"`:                                          "does not know the machine",
		"failed to stage volume: iSCSI login failed":                                           "cannot be reached",
		"mount error(113): could not connect to 10.0.4.4":                                      "cannot be reached",
		"mount.nfs: Connection timed out":                                                      "cannot be reached",
		"code = Aborted desc = an operation with the given Volume ID v already exists":         "still hangs",
		"code = Internal desc = [object Object]":                                               `Object]". The log of`,
	} {
		for i, class := range errorClasses {
			if class.sign.MatchString(words) {
				classes[i] = true
				break
			}
		}
		w := newWorld()
		unanswered(w)
		w.controller("0", "n2")
		w.attachment.Status.AttachError = &storagev1.VolumeError{Message: words}
		scenario{reason: ReasonAttachFailing, says: want, command: "kubectl logs ebs-csi-controller-0"}.check(t, Diagnose(w.decide(w.view(), now), w.options).Stuck)
	}
	if len(classes) != len(errorClasses) {
		t.Errorf("only the classes %v have an example", classes)
	}
}

func TestSchedulingGatesAreNamed(t *testing.T) {
	w := newWorld()
	w.pending()
	w.pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/quota"}, {Name: "example.com/review"}}
	if got := Diagnose(w.decide(w.view(), now), w.options).Pods; len(got) != 1 || !strings.Contains(got[0].Message, "example.com/quota, example.com/review") {
		t.Errorf("got %+v", got)
	}
}

func TestAShareWithoutAClaim(t *testing.T) {
	for phase, want := range map[corev1.PodPhase]scenario{corev1.PodPending: {reason: ReasonMountFailing, says: "cannot be reached"}, corev1.PodRunning: {}} {
		w := newWorld()
		w.starting("n1")
		w.pod.Status.Phase, w.pod.Spec.Volumes = phase, []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nas"}}}}
		w.event(w.pod, "kubelet", "FailedMount", `MountVolume.SetUp failed for volume "files" : mount.nfs: Connection refused`, 0)
		want.check(t, Diagnose(w.decide(w.view(), now), w.options).Stuck)
	}
}
