package install_test

import (
	"errors"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

const unmoorAccount = "system:serviceaccount:" + lab.Namespace + ":unmoor"

func clientFor(t *testing.T, user string) client.Client {
	t.Helper()
	config := rest.CopyConfig(shared.Config)
	config.Impersonate.UserName = user
	impersonating, err := client.New(config, client.Options{Scheme: api.Scheme(), Mapper: shared.Client.RESTMapper()})
	lab.Must(t, err)
	return impersonating
}

// userWith returns a client that may do anything to these resources.
func userWith(t *testing.T, resources ...string) client.Client {
	t.Helper()
	name := metav1.ObjectMeta{Name: unique("user")}
	shared.Create(t,
		&rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: resources, Verbs: []string{"*"}}}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name.Name}},
		})
	return clientFor(t, name.Name)
}

func volumeNeeding(requirements ...corev1.NodeSelectorRequirement) *corev1.PersistentVolume {
	return objects.Volume(unique("volume"), csi.NFS, staleClaim(metav1.NamespaceDefault), objects.Term(requirements...))
}

func TestUnmoorsAccountIsConfined(t *testing.T) {
	install(t)
	ctx, unmoor := t.Context(), clientFor(t, unmoorAccount)
	for name, source := range map[string]corev1.PersistentVolumeSource{
		"hostPath": {HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
		"local":    {Local: &corev1.LocalVolumeSource{Path: "/data"}},
	} {
		volume := volumeNeeding(objects.In(corev1.LabelHostname, "system"))
		volume.Spec.PersistentVolumeSource = source
		lab.Eventually(t, "it may not create a "+name+" volume", func() error {
			return refused(unmoor.Create(ctx, volume.DeepCopy(), client.DryRunAll), "may not create hostPath or local volumes")
		})
		// An administrator may, and Unmoor may then set Retain on it, as ReleaseClaim does.
		shared.Create(t, volume)
		patch := client.MergeFrom(volume.DeepCopy())
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		lab.Must(t, unmoor.Patch(ctx, volume, patch))
	}

	for name, edit := range map[string]func(*admissionv1.MutatingWebhook){
		"rules":         func(w *admissionv1.MutatingWebhook) { w.Rules[0].Resources = []string{"configmaps"} },
		"conditions":    func(w *admissionv1.MutatingWebhook) { w.MatchConditions = nil },
		"service":       func(w *admissionv1.MutatingWebhook) { w.ClientConfig.Service.Name = "other" },
		"failurePolicy": func(w *admissionv1.MutatingWebhook) { w.FailurePolicy = new(admissionv1.Fail) },
		"name":          func(w *admissionv1.MutatingWebhook) { w.Name = "other.unmoor.io" },
	} {
		lab.Eventually(t, "it may not change its webhook's "+name, func() error {
			edited := configuration()
			lab.Must(t, shared.Refresh(ctx, edited))
			patch := client.MergeFrom(edited.DeepCopy())
			edit(&edited.Webhooks[0])
			return refused(unmoor.Patch(ctx, edited, patch, client.DryRunAll), "may not change what its webhook sees")
		})
	}
	lab.Must(t, refused(unmoor.Create(ctx, &corev1.Secret{ObjectMeta: named("other")}, client.DryRunAll), "cannot create"))
}

func TestOnlyThoseWhoMayCreateVolumesWriteRepairs(t *testing.T) {
	install(t)
	const refusal = "only those who may create PersistentVolumes"
	ctx, tenant, backup := t.Context(), userWith(t, "volumerepairs"), userWith(t, "volumerepairs", "persistentvolumes")
	repair := &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: unique("repair")}, Spec: api.VolumeRepairSpec{Action: "RewriteAffinity"}}
	lab.Eventually(t, "a tenant may not create one", func() error {
		return refused(tenant.Create(ctx, repair.DeepCopy(), client.DryRunAll), refusal)
	})
	lab.Eventually(t, "a backup tool restores one", func() error { return backup.Create(ctx, repair) })
	repair.Labels = map[string]string{"edited": "true"}
	lab.Must(t, errors.Join(refused(tenant.Update(ctx, repair), refusal), refused(tenant.Delete(ctx, repair), refusal)))
	lab.Must(t, backup.Update(ctx, repair))
	// The garbage collector has to update it for this kind of delete.
	lab.Must(t, backup.Delete(ctx, repair, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	awaitGone(t, repair)
}

func TestOnlyObjectsThatMayNeedARepairReachTheWebhook(t *testing.T) {
	install(t)
	replica := start(t, lab.UnmoorOptions{Flags: []string{"--dry-run"}})
	awaitMetric(t, replica, "unmoor_webhook_probe_success")
	ctx, namespace := t.Context(), shared.NewNamespace(t)
	plain := objects.Claim(namespace, "plain", "none")
	annotate := func(key string) func() error {
		return func() error {
			patch := client.MergeFrom(plain.DeepCopy())
			metav1.SetMetaDataAnnotation(&plain.ObjectMeta, key, "system")
			return shared.Client.Patch(ctx, plain, patch)
		}
	}
	create := func(object client.Object) func() error {
		return func() error {
			return shared.Client.Create(ctx, object.DeepCopyObject().(client.Object), client.DryRunAll)
		}
	}
	shared.Create(t, plain)
	for _, c := range []struct {
		what   string
		write  func() error
		called bool
	}{
		{"a plain claim", create(objects.Claim(namespace, "other", "none")), false},
		{"a claim with a selected node", create(staleClaim(namespace)), true},
		{"the scheduler's update", annotate(objects.SelectedNode), false},
		{"a later update", annotate("example.com/note"), true},
		{"a volume without affinity", create(objects.Volume("free", csi.NFS, plain)), false},
		{"a zonal volume", create(volumeNeeding(objects.In(csi.EBSZoneKey, "a"), objects.In(corev1.LabelTopologyRegion, "r"))), false},
		{"a pinned volume", create(volumeNeeding(objects.In(csi.EBSZoneKey, "a"), objects.In(corev1.LabelHostname, lostNode))), true},
		{"a volume with a retired key", create(volumeNeeding(objects.In(corev1.LabelFailureDomainBetaZone, "a"))), true},
	} {
		// The self-probe and other controllers call it too, so a wrong answer gets two more tries.
		var called bool
		for range 3 {
			before := webhookCalls(t, replica)
			lab.Must(t, c.write())
			if called = webhookCalls(t, replica) > before; called == c.called {
				break
			}
		}
		if called != c.called {
			t.Errorf("%s: the webhook was called: %t", c.what, called)
		}
	}
}

func webhookCalls(t *testing.T, replica *lab.Unmoor) float64 {
	t.Helper()
	metrics, err := replica.Metrics(t.Context())
	lab.Must(t, err)
	return metrics.Sum("unmoor_webhook_duration_seconds_count")
}
