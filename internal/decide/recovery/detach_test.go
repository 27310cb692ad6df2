package recovery

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestADetachTakesOnlyAnAttacherThatCanRunTwice(t *testing.T) {
	for name, c := range map[string]struct {
		image, owner string
		volume       corev1.VolumeSource
		want         bool
	}{
		"a driver's":                {"example.com/sig-storage/csi-attacher:v4", "ReplicaSet", corev1.VolumeSource{}, true},
		"a distribution's build":    {"example.com/external-attacher:v4", "StatefulSet", corev1.VolumeSource{}, true},
		"one named much like it":    {"example.com/external-ip-attacher", "StatefulSet", corev1.VolumeSource{}, false},
		"another program":           {"example.com/shop", "ReplicaSet", corev1.VolumeSource{}, false},
		"one that goes with a node": {"example.com/csi-attacher", "DaemonSet", corev1.VolumeSource{}, false},
		"one with a claim":          {"example.com/csi-attacher", "StatefulSet", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}, false},
		"one with an inline share":  {"example.com/csi-attacher", "StatefulSet", corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nas"}}, false},
		"one with an inline disk":   {"example.com/csi-attacher", "StatefulSet", corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{}}, false},
	} {
		source := objects.Pod("storage", "controller")
		source.OwnerReferences = []metav1.OwnerReference{{Kind: c.owner, Controller: new(true)}}
		source.Spec.Containers[0].Image, source.Spec.Volumes = c.image, []corev1.Volume{{Name: "data", VolumeSource: c.volume}}
		pod := cluster.NewPod(source)
		if got := (Decision{Disks: []Disk{}}).Deletes(pod); got != c.want || (Decision{}).Deletes(pod) {
			t.Errorf("%s: deleted %t, want %t and only if a disk is to move", name, got, c.want)
		}
	}
}
