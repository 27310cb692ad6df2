package dependencies

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// podOf reads "NAMESPACE/WORKLOAD CONTAINER[=IMAGE] [HOSTPATH]".
func podOf(line string) *corev1.Pod {
	fields := strings.Fields(line)
	namespace, workload, _ := strings.Cut(fields[0], "/")
	name, image, _ := strings.Cut(fields[1], "=")
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: workload, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: workload + "-5rbd7", Controller: new(true)}}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: image}}},
	}
	for _, path := range fields[2:] {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
	}
	return pod
}

func names(pods []*cluster.Pod) (all []string) {
	for _, pod := range pods {
		all = append(all, pod.Name)
	}
	return all
}

func TestControllers(t *testing.T) {
	const plugins = " /var/lib/kubelet/plugins/"
	for name, test := range map[string]struct {
		pods []string
		// want has each driver's controller.
		want map[string]string
	}{
		"by its socket": {[]string{"longhorn-system/csi-attacher csi-attacher" + plugins + "driver.longhorn.io"},
			map[string]string{"driver.longhorn.io": "csi-attacher", "ebs.csi.aws.com": ""}},
		"by its name": {[]string{"kube-system/ebs-csi-controller csi-attacher", "kube-system/efs-csi-controller csi-provisioner"},
			map[string]string{"ebs.csi.aws.com": "ebs-csi-controller", "efs.csi.aws.com": ""}},
		"two of one maker": {[]string{"rook-ceph/csi-rbdplugin-provisioner csi-attacher", "rook-ceph/csi-cephfsplugin-provisioner csi-attacher"},
			map[string]string{"rook-ceph.rbd.csi.ceph.com": "csi-rbdplugin-provisioner", "rook-ceph.cephfs.csi.ceph.com": "csi-cephfsplugin-provisioner"}},
		"beside an unused one of its maker": {[]string{"rook-ceph/csi-rbdplugin-provisioner csi-attacher", "rook-ceph/csi-cephfsplugin-provisioner csi-attacher"},
			map[string]string{"rook-ceph.rbd.csi.ceph.com": "csi-rbdplugin-provisioner"}},
		"with the socket of an unused one": {[]string{"kube-system/disk-node registrar" + plugins + "disk.csi.azure.com", "kube-system/azurefile csi-attacher" + plugins + "file.csi.azure.com"},
			map[string]string{"disk.csi.azure.com": ""}},
		"by its image": {[]string{"kube-system/csi-azuredisk-controller sidecar=example.com/sig-storage/csi-attacher:v4"},
			map[string]string{"disk.csi.azure.com": "csi-azuredisk-controller", "file.csi.azure.com": ""}},
		"named like its node plugin": {[]string{"kube-system/vault9-controller attacher", "kube-system/vault9-node registrar" + plugins + "san.example.com/"},
			map[string]string{"san.example.com": "vault9-controller", "nas.example.com": ""}},
		"beside its node plugin": {[]string{"array/head external-attacher", "array/arm driver-registrar" + plugins + "san.example.com", "tenant/san-controller csi-attacher"},
			map[string]string{"san.example.com": "head", "nas.example.com": ""}},
		"of the only driver":  {[]string{"kube-system/head csi-attacher"}, map[string]string{"san.example.com": "head"}},
		"of another driver":   {[]string{"kube-system/head csi-attacher" + plugins + "nas.vendor.io"}, map[string]string{"san.example.com": ""}},
		"of either":           {[]string{"kube-system/head csi-attacher"}, map[string]string{"san.example.com": "", "rbd.example.com": ""}},
		"only named like one": {[]string{"apps/ebs-report mail-attacher"}, map[string]string{"ebs.csi.aws.com": ""}},
	} {
		view := cluster.NewView()
		for driver := range test.want {
			view.Add(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: driver}, Provisioner: driver})
		}
		for _, line := range test.pods {
			view.Add(cluster.Trim(podOf(line)))
		}
		for driver, want := range test.want {
			if got := names(FindDrivers(view)[driver][cluster.Attacher]); !slices.Equal(got, strings.Fields(want)) {
				t.Errorf("%s: %s has %q, want %q", name, driver, got, want)
			}
		}
	}
}
