package leader

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
)

func TestATenantsLeaseIsNeverTheLeaders(t *testing.T) {
	lease := func(namespace string, renewed time.Time) *coordinationv1.Lease {
		return &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: cluster.LeaseName},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("replica"), RenewTime: new(metav1.NewMicroTime(renewed))},
		}
	}
	now := time.Now()
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: cluster.BindingName}, Subjects: []rbacv1.Subject{
		{Kind: rbacv1.GroupKind, Name: "admins"}, {Kind: rbacv1.ServiceAccountKind, Namespace: "ops", Name: "any"},
	}}
	paused := func(name string) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{pins.PausedAnnotation: "true"}}}
	}
	labelled := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "unmoor-b", Labels: map[string]string{NameLabel: "unmoor"}}}
	for name, test := range map[string]struct {
		objects      []client.Object
		namespace    string
		held, paused bool
	}{
		"not installed":                 {nil, DefaultNamespace, false, false},
		"installed":                     {[]client.Object{binding, lease("ops", now)}, "ops", true, false},
		"scaled to zero, and paused":    {[]client.Object{binding, paused("ops")}, "ops", false, true},
		"moved, with leftovers":         {[]client.Object{binding, lease(DefaultNamespace, now), paused(DefaultNamespace)}, "ops", false, false},
		"no binding, but a pause":       {[]client.Object{paused("ops"), lease("ops", now), lease(DefaultNamespace, now)}, "ops", true, true},
		"no binding, but a label":       {[]client.Object{labelled, lease("unmoor-b", now)}, "unmoor-b", true, false},
		"no binding, default namespace": {[]client.Object{labelled, lease(DefaultNamespace, now)}, DefaultNamespace, true, false},
		"no binding, kube-system":       {[]client.Object{lease("kube-system", now)}, "kube-system", true, false},
	} {
		view := cluster.NewView(append(test.objects, lease("tenant", now.Add(time.Hour)))...)
		got := Of(view)
		if err := got.CheckPause(view); got.Namespace != test.namespace || got.Held != test.held || (err != nil) != test.paused {
			t.Errorf("%s: got namespace %s, held %t and the pause %v", name, got.Namespace, got.Held, err)
		}
	}
}
