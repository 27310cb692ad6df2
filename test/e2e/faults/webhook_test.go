package faults_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/objects"
)

// runWebhook has so long a grace that whatever is repaired was repaired at admission.
func runWebhook(t *testing.T) *lab.Unmoor {
	t.Helper()
	replica := shared.Run(t, lab.UnmoorOptions{Flags: flags("--node-gone-grace=1h")})
	awaitMetric(t, replica, 1, "unmoor_webhook_probe_success")
	return replica
}

// admitted returns nil if the webhook would strip the claim.
func admitted(t *testing.T, claim *corev1.PersistentVolumeClaim) error {
	claim = claim.DeepCopy()
	lab.Must(t, shared.Client.Create(t.Context(), claim, client.DryRunAll))
	return stripped(claim)
}

func annotate(t *testing.T, object client.Object, key, jsonValue string) {
	t.Helper()
	lab.Must(t, shared.Client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, key, jsonValue))))
}

func TestAPauseStopsTheWebhook(t *testing.T) {
	replica, claim, own := runWebhook(t), staleClaim(shared.NewNamespace(t)), objects.Namespace(lab.Namespace)
	lab.Eventually(t, "the webhook repairs", func() error { return admitted(t, claim) })
	annotate(t, own, pins.PausedAnnotation, `"true"`)
	awaitMetric(t, replica, 1, "unmoor_paused")
	if admitted(t, claim) == nil {
		t.Error("the webhook repaired a claim while paused")
	}
	lab.Eventually(t, "an Event tells of the pause", func() error {
		events, err := shared.Events(t.Context(), own, pins.HoldPaused)
		if err == nil && len(events) == 0 {
			err = errors.New("there is none")
		}
		return err
	})
	annotate(t, own, pins.PausedAnnotation, "null")
	lab.Eventually(t, "the webhook repairs again", func() error { return admitted(t, claim) })
}

func TestAnUpdateLeavesAClaimThatAProvisionerHas(t *testing.T) {
	provisioning, idle := staleClaim(shared.NewNamespace(t)), staleClaim(shared.NewNamespace(t))
	provisioning.Annotations["volume.kubernetes.io/storage-provisioner"] = "example.com"
	shared.Create(t, provisioning, idle)
	runWebhook(t)
	for _, claim := range []*corev1.PersistentVolumeClaim{provisioning, idle} {
		claim.Annotations = nil
		annotate(t, claim, "example.com/note", `"edited"`)
	}
	if stripped(provisioning) == nil || stripped(idle) != nil {
		t.Errorf("the provisioner's claim has %v, and the other %v", provisioning.Annotations, idle.Annotations)
	}
}

func TestLargeRequestsTakeBoundedMemory(t *testing.T) {
	replica := runWebhook(t)
	review := func(metadata string) string {
		return `{"apiVersion":"admission.k8s.io/v1","request":{"operation":"CREATE","namespace":"default","dryRun":true,` +
			`"resource":{"resource":"persistentvolumeclaims"},"object":{"metadata":{"name":"data",` + metadata +
			`,"annotations":{"volume.kubernetes.io/selected-node":"gone"}}}}}`
	}
	emptyObjects := func(count int) string { return review(`"managedFields":[` + strings.Repeat("{},", count) + "{}]") }
	caller := directCaller(t)
	var callers sync.WaitGroup
	for body, count := range map[string]int{
		emptyObjects(2 << 20): 8, emptyObjects(99_000): 16, emptyObjects(5000): 64,
		review(`"generateName":"` + strings.Repeat("<", 6<<20) + `"`): 8,
	} {
		for range count {
			callers.Go(func() {
				// Which of these are refused depends on the machine's speed.
				if answer, err := caller.Post("https://"+replica.WebhookAddress+"/mutate-claim", "application/json", strings.NewReader(body)); err == nil {
					_, _ = io.Copy(io.Discard, answer.Body)
					_ = answer.Body.Close()
				}
			})
		}
	}
	callers.Wait()

	metrics, err := replica.Metrics(t.Context())
	lab.Must(t, err)
	if served := metrics.Sum("unmoor_webhook_duration_seconds_count", "resource=persistentvolumeclaims"); served < 48 {
		t.Errorf("only %v requests reached the handler", served)
	}
	// All that Go has ever mapped, which does not shrink, and 32 MiB for the program. The resident size would include the race detector's.
	if peak := int(metrics.Sum("go_memstats_sys_bytes"))>>20 + 32; peak > 256 || peak == 32 {
		t.Errorf("the process took %d MiB, want 256 at most", peak)
	}
	// Annotations of 256 KiB are the most that the API server stores.
	large := staleClaim(shared.NewNamespace(t))
	large.Annotations["example.com/large"] = strings.Repeat("{},", 85_000)
	lab.Eventually(t, "a large real claim is repaired", func() error { return admitted(t, large) })
}

// directCaller reaches a replica without the API server.
func directCaller(t *testing.T) *http.Client {
	t.Helper()
	var secret corev1.Secret
	lab.Must(t, shared.Client.Get(t.Context(), client.ObjectKey{Namespace: lab.Namespace, Name: "unmoor-webhook-tls"}, &secret))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(secret.Data[corev1.TLSCertKey])
	return &http.Client{Transport: &http.Transport{
		ForceAttemptHTTP2: true,
		TLSClientConfig:   &tls.Config{RootCAs: roots, ServerName: "unmoor-webhook." + lab.Namespace + ".svc"},
	}}
}
