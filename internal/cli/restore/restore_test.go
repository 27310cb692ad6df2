package restore

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab/objects"
)

// released is a claim on a newer volume, beside the kept volume of its predecessor.
func released() state {
	s := state{key: cluster.Key{Namespace: "apps", Name: "data"}, claim: objects.Claim("apps", "data", "class")}
	s.claim.UID, s.claim.Spec.VolumeName = "second", "newer"
	s.newer, s.kept = objects.Volume("newer", "driver", s.claim), objects.Volume("kept", "driver", s.claim, objects.Term(objects.In(corev1.LabelHostname, "back")))
	s.kept.Spec.ClaimRef.UID, s.kept.Spec.PersistentVolumeReclaimPolicy, s.kept.Status.Phase = "first", corev1.PersistentVolumeReclaimRetain, corev1.VolumeReleased
	pins.MarkKept(s.kept, s.key)
	return s
}

func TestRefusals(t *testing.T) {
	for want, change := range map[string]func(*state, *corev1.Node){
		"": func(*state, *corev1.Node) {},
		"no Ready node": func(_ *state, node *corev1.Node) {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		},
		"kubectl uncordon back": func(_ *state, node *corev1.Node) { node.Spec.Unschedulable = true },
		"CloudNativePG":         func(s *state, _ *corev1.Node) { s.claim.Labels = map[string]string{"cnpg.io/cluster": "pg"} },
		"has no owner": func(s *state, _ *corev1.Node) {
			s.pods = []*corev1.Pod{objects.Pod("apps", "db", objects.OnNode("back"))}
		},
		"Bring its node back": func(_ *state, node *corev1.Node) { node.Labels = nil },
		"has only 1Gi": func(s *state, _ *corev1.Node) {
			s.claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("2Gi")
		},
		"volume mode":      func(s *state, _ *corev1.Node) { s.claim.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) },
		"does not exist":   func(s *state, _ *corev1.Node) { s.claim = nil },
		"belongs to claim": func(s *state, _ *corev1.Node) { s.kept.Spec.ClaimRef.Name = "other" },
		"no longer Retain": func(s *state, _ *corev1.Node) {
			s.kept.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
		},
		"the volume is being deleted": func(s *state, _ *corev1.Node) { s.kept.DeletionTimestamp = new(metav1.Now()) },
		"could not be kept":           func(s *state, _ *corev1.Node) { s.newer.DeletionTimestamp = new(metav1.Now()) },
		"would set it back": func(s *state, _ *corev1.Node) {
			s.newer.Labels = map[string]string{"argocd.argoproj.io/instance": "app"}
		},
		"finalizer example.com/hold": func(s *state, _ *corev1.Node) { s.claim.Finalizers = []string{"example.com/hold"} },
		"could not stop": func(s *state, _ *corev1.Node) {
			s.pods = []*corev1.Pod{objects.Pod("apps", "db", objects.OnNode("down"))}
		},
		"ephemeral": func(s *state, _ *corev1.Node) {
			s.claim.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Controller: new(true)}}
		},
	} {
		s, node := released(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "back", Labels: map[string]string{corev1.LabelHostname: "back"}}}
		change(&s, node)
		down := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}}
		nodes := map[string]*corev1.Node{"back": node, "down": down}
		_, err := usableNode(nodes, s.kept)
		if err := errors.Join(err, s.refusal(nodes)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Someone may undo any of the preparations between two steps.
func TestTheClaimIsDeletedOnlyWhenNothingCanBeLost(t *testing.T) {
	for want, change := range map[string]func(*state){
		"delete the claim":  func(*state) {},
		"keep volume newer": func(s *state) { s.newer.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete },
		"newer as Retain": func(s *state) {
			s.claim.DeletionTimestamp, s.newer.Spec.PersistentVolumeReclaimPolicy = new(metav1.Now()), corev1.PersistentVolumeReclaimDelete
		},
		"reserve volume":              func(s *state) { s.claim.Labels = map[string]string{"changed": "since"} },
		"reserve volume kept":         func(s *state) { s.kept.Spec.ClaimRef.UID = "first" },
		"to see the reservation":      func(s *state) { s.kept.Status.Phase = corev1.VolumeReleased },
		"ask kube-controller-manager": func(s *state) { s.claim.Spec.VolumeName, s.newer = "", nil },
	} {
		s := prepared("kept")
		change(&s)
		if got := (replica{s}).next(time.Now()).what; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// The delete of the claim cancels a release that has begun, which then gives a volume with its mark the old policy.
func TestNoRepairSetsTheNewerVolumeBackToDelete(t *testing.T) {
	s := released()
	s.newer.Spec.PersistentVolumeReclaimPolicy, s.newer.Annotations = corev1.PersistentVolumeReclaimRetain, map[string]string{pins.RetainedBy: "repair"}
	live := fake.NewClientBuilder().WithObjects(s.newer).Build()
	var kept corev1.PersistentVolume
	if err := errors.Join(s.keepNewer().write(t.Context(), live), live.Get(t.Context(), client.ObjectKeyFromObject(s.newer), &kept)); err != nil {
		t.Fatal(err)
	}
	if mark := kept.Annotations[pins.RetainedBy]; mark != "" {
		t.Errorf("it is still retained by %s", mark)
	}
}

// prepared is one step from the delete of its claim.
func prepared(volumes string) state {
	s := released()
	s.kept.Spec.ClaimRef.UID, s.kept.Status.Phase = "", corev1.VolumeAvailable
	s.kept.Annotations[storedClaim], s.kept.Annotations[storedVolumes] = s.encodedClaim(), volumes
	s.newer.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	pins.MarkKept(s.newer, s.key)
	s.newer.Annotations[pins.SetAsideFor] = s.kept.Name
	return s
}

func TestNoPodStartsOnAMixture(t *testing.T) {
	deleted := func(s *state) {
		s.claim.DeletionTimestamp, s.pods = new(metav1.Now()), []*corev1.Pod{objects.Pod("apps", "db", objects.OnNode("next"))}
	}
	gone := func(s *state) { s.claim, s.newer = nil, nil }
	unbound := func(s *state) { *s = released(); s.claim.Spec.VolumeName, s.newer = "", nil }
	toDelete := func(*state) {}
	for _, test := range []struct {
		first, second func(*state)
		want          stage
	}{
		{toDelete, func(s *state) { *s = released() }, preparing},
		{deleted, toDelete, deleting},
		{gone, toDelete, deleting},
		{unbound, toDelete, deleting},
		{gone, unbound, reservingUnbound},
		{deleted, deleted, evicting},
	} {
		r := replica{prepared("kept,kept"), prepared("kept,kept")}
		test.first(&r[0])
		test.second(&r[1])
		if got := r.next(time.Now()); got.stage != test.want {
			t.Errorf("got %q at stage %d, want stage %d", got.what, got.stage, test.want)
		}
	}
}
