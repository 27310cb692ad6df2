package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/test/lab/objects"
)

// emptyCluster has no nodes, in its cache or on its API server. The end-to-end tests use a real one.
type emptyCluster struct {
	stale, paused bool
	failure       error
	// left is how long ago the watch saw node "gone" deleted, if it did.
	left time.Duration
}

func (c emptyCluster) View() (*cluster.View, bool) {
	own := objects.Namespace("unmoor-system")
	own.Annotations = map[string]string{pins.PausedAnnotation: strconv.FormatBool(c.paused)}
	view := cluster.NewView(own)
	view.History = &cluster.History{Listening: true}
	if c.left > 0 {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gone", UID: "gone", Labels: map[string]string{corev1.LabelHostname: "gone"}}}
		view.History.Departures = map[string]cluster.Departure{node.Name: {Node: node, Time: time.Now().Add(-c.left)}}
	}
	return view, !c.stale
}

func (c emptyCluster) Only(...cluster.Resource) (*cluster.View, bool) {
	return cluster.NewView(), !c.stale
}

func (c emptyCluster) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return cmp.Or[error](c.failure, apierrors.NewNotFound(corev1.Resource("nodes"), key.Name))
}

func (c emptyCluster) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return c.failure
}

func (c emptyCluster) handler(resource string) http.Handler {
	settings := recovery.Settings{Policy: pins.Policy{OwnNamespace: "unmoor-system"}, NodeGoneGrace: time.Hour}
	h := newHandler(c, c, events.New(&record.FakeRecorder{}), logr.Discard(), settings)
	if resource == "persistentvolumes" {
		return serve(resource, h.admitVolume, newSlots())
	}
	return serve(resource, h.admitClaim, newSlots())
}

func post(handler http.Handler, method, contentType string, body []byte) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, "/", bytes.NewReader(body))
	request.Header.Set("Content-Type", contentType)
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, request)
	return answer
}

func TestBadRequestsGetAClearError(t *testing.T) {
	review := func(request string) string {
		return `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":` + request + `}`
	}
	const claims = `"resource":{"resource":"persistentvolumeclaims"}`
	for _, test := range []struct {
		method, contentType, body string
		status                    int
		says                      string
	}{
		{method: http.MethodGet, status: http.StatusMethodNotAllowed, says: "POST"},
		{contentType: "text/plain", status: http.StatusUnsupportedMediaType, says: "application/json"},
		{body: strings.Repeat(" ", maxBody+1), status: http.StatusRequestEntityTooLarge, says: "7 MiB"},
		{body: "[" + strings.Repeat("{},", maxValues), status: http.StatusRequestEntityTooLarge, says: "200000 JSON values"},
		{body: `"\"` + strings.Repeat("{},", maxValues), says: "not an AdmissionReview"},
		{body: "", says: "not an AdmissionReview"},
		{body: `{"request":`, says: "not an AdmissionReview"},
		{body: review("null"), says: "with a request"},
		{body: review(`{"resource":{"resource":"pods"}}`), says: "only persistentvolumeclaims"},
		{body: review(`{` + claims + `,"operation":"CREATE","object":{"spec":7}}`), says: "not a claim"},
		{body: review(`{` + claims + `,"operation":"CREATE"}`), says: "not a claim"},
	} {
		answer := post(emptyCluster{}.handler("persistentvolumeclaims"), cmp.Or(test.method, http.MethodPost), cmp.Or(test.contentType, "application/json"), []byte(test.body))
		if answer.Code != cmp.Or(test.status, http.StatusBadRequest) || !strings.Contains(answer.Body.String(), test.says) {
			t.Errorf("%.80q got %d %s", test.body, answer.Code, answer.Body)
		}
	}
}

func TestWhatIsPatched(t *testing.T) {
	const create, update = admissionv1.Create, admissionv1.Update
	claim := objects.ClaimOn("apps", "data", "class", "gone")
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	justLeft, longGone := emptyCluster{left: time.Minute}, emptyCluster{left: 2 * time.Hour}
	pin := objects.Term(objects.In(corev1.LabelHostname, "gone"))
	volume, local := objects.Volume("pv", "nfs.csi.k8s.io", claim, pin), objects.Volume("pv", "topolvm.io", claim, pin)
	unclaimed, singleWriter := volume.DeepCopy(), volume.DeepCopy()
	singleWriter.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	unclaimed.Spec.ClaimRef = nil
	provisioning := claim.DeepCopy()
	provisioning.Annotations["volume.kubernetes.io/storage-provisioner"] = "topolvm.io"
	for _, test := range []struct {
		name        string
		cluster     emptyCluster
		operation   admissionv1.Operation
		object, old client.Object
		manager     string
		// removes is a path that the patch removes, or empty for no patch.
		removes string
	}{
		{name: "a new claim", operation: create, object: claim, removes: "/metadata/annotations/volume.kubernetes.io~1selected-node"},
		{name: "an edited claim", operation: update, object: claim, old: claim, removes: "/metadata/annotations/volume.kubernetes.io~1selected-node"},
		{name: "the scheduler's choice", operation: update, object: claim, old: objects.Claim("apps", "data", "class")},
		{name: "the scheduler's next choice", operation: update, object: claim, old: objects.ClaimOn("apps", "data", "class", "earlier")},
		{name: "our own claim write", operation: update, object: claim, old: claim, manager: pins.FieldManager},
		{name: "a claim whose disk may be being made", operation: update, object: provisioning, old: provisioning},
		{name: "a restored claim that was being provisioned", operation: create, object: provisioning, removes: "/metadata/annotations/volume.kubernetes.io~1selected-node"},
		{name: "a claim, while paused", cluster: emptyCluster{paused: true}, operation: create, object: claim},
		{name: "a volume, while paused", cluster: emptyCluster{paused: true}, operation: create, object: volume},
		{name: "a stale view", cluster: emptyCluster{stale: true}, operation: create, object: claim},
		{name: "a failed live read", cluster: emptyCluster{failure: errors.New("timeout")}, operation: create, object: claim},
		{name: "a new volume", operation: create, object: volume, removes: "/spec/nodeAffinity"},
		{name: "a share whose pin is its only fence", operation: create, object: singleWriter},
		{name: "a claim, within the grace", cluster: justLeft, operation: create, object: claim},
		{name: "a volume, within the grace", cluster: justLeft, operation: create, object: volume},
		{name: "a claim, after the grace", cluster: longGone, operation: create, object: claim, removes: "/metadata/annotations/volume.kubernetes.io~1selected-node"},
		{name: "a volume, after the grace", cluster: longGone, operation: create, object: volume, removes: "/spec/nodeAffinity"},
		{name: "an edited volume", operation: update, object: volume, old: volume},
		{name: "our own volume", operation: create, object: volume, manager: pins.FieldManager},
		{name: "a node-local volume", operation: create, object: local},
		{name: "an unclaimed volume", operation: create, object: unclaimed},
		{name: "a volume, on a stale view", cluster: emptyCluster{stale: true}, operation: create, object: volume},
	} {
		t.Run(test.name, func(t *testing.T) {
			resource := "persistentvolumeclaims"
			if test.object.GetNamespace() == "" {
				resource = "persistentvolumes"
			}
			review := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1"}, Request: &admissionv1.AdmissionRequest{
				UID: "uid", Resource: metav1.GroupVersionResource{Resource: resource}, Namespace: test.object.GetNamespace(), Operation: test.operation,
				Object: runtime.RawExtension{Object: test.object}, OldObject: runtime.RawExtension{Object: test.old},
				Options: runtime.RawExtension{Object: &metav1.UpdateOptions{FieldManager: test.manager}},
			}}
			body, err := json.Marshal(review)
			if err != nil {
				t.Fatal(err)
			}
			answer := post(test.cluster.handler(resource), http.MethodPost, "application/json", body)
			if err := json.Unmarshal(answer.Body.Bytes(), &review); err != nil || !review.Response.Allowed || review.Response.UID != "uid" {
				t.Fatalf("the answer is %s", answer.Body)
			}
			if got := removedBy(t, review.Response.Patch); got != test.removes {
				t.Errorf("the patch is %s, want it to remove %q", review.Response.Patch, test.removes)
			}
		})
	}
}

func TestALargeRequestDelaysOnlyOtherLargeOnes(t *testing.T) {
	slots := newSlots()
	fits := func(length int64) (release func(), taken bool) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		release, err := slots.take(ctx, length)
		return release, err == nil
	}
	release, _ := fits(maxBody)
	for _, length := range []int64{smallBody + 1, -1} {
		if _, taken := fits(length); taken {
			t.Errorf("a request of length %d runs beside a large one", length)
		}
	}
	for i := range smallInFlight + 1 {
		if _, taken := fits(smallBody); taken != (i < smallInFlight) {
			t.Errorf("small request %d got a slot: %t", i, taken)
		}
	}
	release()
	if _, taken := fits(maxBody); !taken {
		t.Error("the slot was not released")
	}
}

func TestQuantitiesAreNotParsed(t *testing.T) {
	const absurd = `{"storage":"1e-999999999"}`
	_, claimErr := decodeClaim([]byte(`{"spec":{"resources":{"requests":` + absurd + `}},"status":{"capacity":` + absurd + `}}`))
	_, volumeErr := decodeVolume([]byte(`{"spec":{"capacity":` + absurd + `}}`))
	if err := errors.Join(claimErr, volumeErr); err != nil {
		t.Error(err)
	}
}

func removedBy(t *testing.T, patch []byte) (path string) {
	if patch == nil {
		return ""
	}
	var operations []jsonpatch.Operation
	if err := json.Unmarshal(patch, &operations); err != nil {
		t.Fatal(err)
	}
	for _, operation := range operations {
		if operation.Operation == "remove" {
			path += operation.Path
		}
	}
	return cmp.Or(path, "nothing")
}
