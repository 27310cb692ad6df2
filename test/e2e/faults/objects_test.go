package faults_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/objects"
)

func runWithScaler(t *testing.T) *lab.Unmoor {
	t.Helper()
	cloud := fakeaws.Start(nil)
	t.Cleanup(cloud.Close)
	return shared.Run(t, lab.UnmoorOptions{NoWebhook: true, Env: cloud.Env(), Flags: flags(append(cloud.Flags(), "--scaler=companion")...)})
}

// awaitRepairs has a claim stripped and its volume replaced.
func awaitRepairs(t *testing.T) {
	t.Helper()
	namespace := shared.NewNamespace(t)
	claim := staleClaim(namespace)
	claim.Spec.VolumeName, claim.Spec.AccessModes = namespace, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	shared.Create(t, claim)
	shared.Create(t, objects.Volume(namespace, "nfs.csi.k8s.io", claim, objects.Term(objects.In(corev1.LabelHostname, "gone"))))
	lab.Eventually(t, "the volume is unpinned", func() error {
		volume, err := shared.BoundVolume(t.Context(), namespace, claim.Name)
		if err == nil && volume.Spec.NodeAffinity != nil {
			err = errors.New("it is pinned")
		}
		return err
	})
	awaitStripped(t, shared, namespace)
}

func TestUndecodableObjectsAreSkippedNamedAndCounted(t *testing.T) {
	lab.Must(t, shared.Apply(t.Context(), []byte(`
apiVersion: unmoor.io/v1alpha1
kind: VolumeRepair
metadata: {name: broken}
spec:
  action: RewriteAffinity
  claim: {namespace: elsewhere, name: data, uid: some}
  volume: {metadata: {name: pv}, spec: {capacity: {storage: 10GB}}}
`)))
	repair, pool := &api.VolumeRepair{ObjectMeta: metav1.ObjectMeta{Name: "broken"}}, &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: "broken"}}
	shared.Create(t, pool)
	// The CRD's pattern for a quantity lets a fraction in the exponent pass.
	lab.Must(t, shared.Client.Status().Patch(t.Context(), pool, client.RawPatch(types.MergePatchType,
		[]byte(`{"status":{"provider":"aws","min":0,"max":1,"desired":0,"template":{"allocatable":{"cpu":"1e1.5"}}}}`))))

	replica := runWithScaler(t)
	awaitRepairs(t)
	for resource, object := range map[string]client.Object{"volumerepairs": repair, "scalingpools": pool} {
		awaitMetric(t, replica, 1, "unmoor_undecodable_objects", "resource="+resource)
		awaitMetric(t, replica, 1, "unmoor_view_resource_fresh", "resource="+resource)
		lab.Eventually(t, "an Event and the log name the object", func() error {
			events, err := shared.Events(t.Context(), object, "Undecodable")
			if err == nil && (len(events) == 0 || !strings.Contains(replica.Log(), "resource="+resource+" name=broken")) {
				err = fmt.Errorf("the Events are %v", events)
			}
			return err
		})
		lab.Must(t, shared.Client.Delete(t.Context(), object))
		awaitMetric(t, replica, 0, "unmoor_undecodable_objects", "resource="+resource)
	}
}

func TestRepairsNeedNoScalingPoolCRD(t *testing.T) {
	definition := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: "scalingpools.unmoor.io"},
	}
	running := runWithScaler(t)
	lab.Must(t, shared.Client.Delete(t.Context(), definition))
	awaitMetric(t, running, 0, "unmoor_view_resource_fresh", "resource=scalingpools")
	awaitRepairs(t)
	running.Kill()

	started := runWithScaler(t)
	awaitRepairs(t)
	awaitMetric(t, started, 1, "unmoor_view_fresh")
	if !strings.Contains(started.Log(), "its CRD is missing") {
		t.Error("the log does not name the cause")
	}
	lab.Must(t, shared.InstallCRDs(t.Context()))
	awaitMetric(t, started, 1, "unmoor_view_resource_fresh", "resource=scalingpools")
}
