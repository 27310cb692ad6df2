package decide

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

func TestAClassThatUnpinsLetsItsNodeGo(t *testing.T) {
	const unknown = "new.example.com"
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{corev1.LabelHostname: "host"}}}
	meta := func(name, onNodeLoss string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Annotations: map[string]string{pins.OnNodeLoss: onNodeLoss}}
	}
	for name, c := range map[string]struct{ driver, locality, onClass, onVolume, onClaim, want string }{
		"no annotation":        {driver: unknown, want: "pv"},
		"unpin":                {driver: unknown, onClass: pins.Unpin},
		"the claim opts out":   {driver: unknown, onClass: pins.Unpin, onClaim: pins.Ignore, want: "pv"},
		"the volume disagrees": {driver: unknown, onClass: pins.Unpin, onVolume: pins.Release, want: "pv"},
		"a local driver":       {driver: "topolvm.io", onClass: pins.Unpin, want: "pv"},
		"a local class":        {driver: "driver.longhorn.io", locality: "strict-local", onClass: pins.Unpin, want: "pv"},
	} {
		volume := &corev1.PersistentVolume{ObjectMeta: meta("pv", c.onVolume)}
		volume.Spec.CSI, volume.Spec.StorageClassName = &corev1.CSIPersistentVolumeSource{Driver: c.driver}, "class"
		volume.Spec.ClaimRef = &corev1.ObjectReference{Name: "data"}
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{"host"}}},
		}}}}
		class := &storagev1.StorageClass{ObjectMeta: meta("class", c.onClass), Parameters: map[string]string{"dataLocality": c.locality}}
		view := cluster.NewView(volume, class, &corev1.PersistentVolumeClaim{ObjectMeta: meta("data", c.onClaim)})
		says(t, name, FindLocalData(view).On(node), c.want)
	}
}
