package pins_test

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestOnlyAPersonGivesAZoneUp(t *testing.T) {
	decided := map[string]string{pins.OnNodeLoss: pins.Recreate, pins.ZoneIsGone: "true"}
	for name, test := range map[string]struct {
		annotations     map[string]string
		zones           []string
		givenUp, marked bool
	}{
		"the class alone":                {zones: []string{"b"}},
		"a value that nobody has marked": {annotations: map[string]string{pins.OnNodeLoss: pins.Recreate}, zones: []string{"b"}, marked: true},
		"an earlier outage's decision":   {annotations: map[string]string{pins.OnNodeLoss: pins.Recreate, pins.ZoneIsGone: "true", pins.SeenWhileWell: pins.Recreate}, zones: []string{"b"}},
		"a decision":                     {annotations: decided, zones: []string{"b"}, givenUp: true},
		"the zone is back, unlabelled":   {annotations: decided, zones: []string{"a"}, marked: true},
		"a regional disk's other zone":   {annotations: decided, zones: []string{"b", "a"}, marked: true},
	} {
		claim := objects.Claim("apps", "data", "class")
		claim.Spec.VolumeName = "disk"
		volume := objects.Volume("disk", "ebs.csi.aws.com", claim, objects.Term(objects.In("topology.ebs.csi.aws.com/zone", test.zones...)))
		maps.Copy(volume.Annotations, test.annotations)
		view := cluster.NewView(claim, volume,
			&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "class", Annotations: decided}},
			&corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{corev1.LabelTopologyZone: "a"}},
				Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
			})
		repairs, marks := pins.Decide(view), pins.Marks(view, pins.Policy{})
		if (repairs != nil) != test.givenUp || test.givenUp && repairs[0].Action != pins.RecreateClaim || (len(marks) > 0) != test.marked {
			t.Errorf("%s: got %+v and the marks %v", name, repairs, marks)
		}
	}
}
