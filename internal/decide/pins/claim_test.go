package pins_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestRecreatedClaim(t *testing.T) {
	want := objects.Claim("apps", "cache", "class")
	want.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	want.OwnerReferences = []metav1.OwnerReference{{Kind: "Application", Name: "shop"}}
	want.Annotations = map[string]string{
		"meta.helm.sh/release-name": "shop", "argocd.argoproj.io/tracking-id": "shop:/PersistentVolumeClaim:apps/cache",
		corev1.LastAppliedConfigAnnotation: "{}", corev1.BetaStorageClassAnnotation: "class", pins.OnNodeLoss: "recreate", pins.FailoverAfter: "5m",
	}
	old := want.DeepCopy()
	old.UID, old.ResourceVersion, old.Finalizers = "uid", "7", []string{"kubernetes.io/pvc-protection"}
	old.Annotations = labels.Merge(old.Annotations, labels.Set{
		"pv.kubernetes.io/bind-completed": "yes", pins.SelectedNode: "gone", "volume.beta.kubernetes.io/storage-provisioner": topolvm, pins.RepairedAt: "then",
	})
	old.Spec.VolumeName, old.Spec.DataSource, old.Status.Phase = "pv", &corev1.TypedLocalObjectReference{Name: "seed"}, corev1.ClaimBound
	before := old.DeepCopy()
	if diff := cmp.Diff(want, pins.RecreatedClaim(old)) + cmp.Diff(before, old); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDefaultClass(t *testing.T) {
	classes := map[string]*storagev1.StorageClass{"plain": {ObjectMeta: metav1.ObjectMeta{Name: "plain", CreationTimestamp: metav1.Unix(9, 0)}}}
	if class := pins.DefaultClass(classes); class != nil {
		t.Errorf("got %s", class.Name)
	}
	for name, created := range map[string]int64{"a": 1, "b": 2, "c": 2} {
		classes[name] = &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.Unix(created, 0), Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		}}
	}
	if class := pins.DefaultClass(classes); class.Name != "b" {
		t.Errorf("got %s, want the first of the newest", class.Name)
	}
}

func TestKept(t *testing.T) {
	f := newFleet(1).claim("away", "gone", nil).claim("back", "n0", nil).claim("bound-again", "n0", nil).claim("other", "gone", nil)
	for name, phase := range map[string]corev1.PersistentVolumePhase{"away": corev1.VolumeReleased, "back": corev1.VolumeReleased, "bound-again": corev1.VolumeBound} {
		volume := f.Volumes[name]
		volume.Labels, volume.Annotations, volume.Status.Phase = labels.Set{pins.KeptLabel: "true"}, labels.Set{pins.KeptFor: "apps/" + name}, phase
	}
	want := []pins.KeptVolume{{Volume: "away", Claim: inApps("away")}, {Volume: "back", Claim: inApps("back"), ReturnedNode: "n0"}}
	if diff := cmp.Diff(want, pins.Kept(f.View)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
