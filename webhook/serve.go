package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// answerWithin is inside the API server's timeout, so a slow read costs a repair and no more.
const answerWithin = 1500 * time.Millisecond

var duration = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
	Name:    "unmoor_webhook_duration_seconds",
	Help:    "Time taken to answer an admission request.",
	Buckets: []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2},
}, []string{"resource"})

// admitFunc returns the patch for a request. Its only errors are for objects that it cannot read.
type admitFunc func(context.Context, *admissionv1.AdmissionRequest) ([]jsonpatch.Operation, error)

// serve answers a bad request with an HTTP error, which failurePolicy Ignore lets pass.
// controller-runtime's handler would answer with a denial, which no policy overrides.
func serve(resource string, admit admitFunc, slots *slots) http.Handler {
	observer := duration.WithLabelValues(resource)
	return http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		defer prometheus.NewTimer(observer).ObserveDuration()
		ctx, cancel := context.WithTimeout(request.Context(), answerWithin)
		defer cancel()
		release, err := slots.take(ctx, request.ContentLength)
		if err != nil {
			http.Error(writer, "too many admission requests are in flight", http.StatusServiceUnavailable)
			return
		}
		defer release()
		// A caller that stalls must not keep its slot. Only a test's writer has no deadlines.
		connection, deadline := http.NewResponseController(writer), time.Now().Add(maxTransferTime)
		_, _ = connection.SetReadDeadline(deadline), connection.SetWriteDeadline(deadline)

		review, status, err := readReview(writer, request, resource)
		if err != nil {
			http.Error(writer, err.Error(), status)
			return
		}
		operations, err := admit(ctx, review.Request)
		if err != nil {
			http.Error(writer, err.Error(), http.StatusBadRequest)
			return
		}
		writer.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(writer).Encode(allow(review, operations)) // A caller that has left needs no answer.
	})
}

func readReview(writer http.ResponseWriter, request *http.Request, resource string) (_ *admissionv1.AdmissionReview, status int, _ error) {
	if request.Method != http.MethodPost {
		return nil, http.StatusMethodNotAllowed, errors.New("want a POST of an AdmissionReview")
	}
	if mediaType, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type")); mediaType != "application/json" {
		return nil, http.StatusUnsupportedMediaType, errors.New("want Content-Type application/json")
	}
	body, err := io.ReadAll(http.MaxBytesReader(writer, request.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the request is larger than %d MiB", maxBody>>20)
	}
	if countValues(body) > maxValues {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the request holds more than %d JSON values", maxValues)
	}
	var review admissionv1.AdmissionReview
	if err == nil {
		err = json.Unmarshal(body, &review)
	}
	switch {
	case err != nil:
		return nil, http.StatusBadRequest, fmt.Errorf("the body is not an AdmissionReview: %w", err)
	case review.APIVersion != admissionv1.SchemeGroupVersion.String() || review.Request == nil:
		return nil, http.StatusBadRequest, errors.New("want an admission.k8s.io/v1 AdmissionReview with a request")
	case review.Request.Resource.Resource != resource:
		return nil, http.StatusBadRequest, fmt.Errorf("this path admits only %s", resource)
	}
	return &review, http.StatusOK, nil
}

func allow(review *admissionv1.AdmissionReview, operations []jsonpatch.Operation) admissionv1.AdmissionReview {
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if len(operations) > 0 {
		response.Patch, _ = json.Marshal(operations) // Annotations and affinities always encode.
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: review.APIVersion, Kind: "AdmissionReview"}, Response: response}
}
