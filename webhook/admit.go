package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/absence"
	"unmoor.io/unmoor/internal/report/metrics"
)

func (h *handler) admitClaim(ctx context.Context, request *admissionv1.AdmissionRequest) ([]jsonpatch.Operation, error) {
	if request.Operation != admissionv1.Create && request.Operation != admissionv1.Update || request.SubResource != "" {
		return nil, nil
	}
	claim, err := decodeClaim(request.Object.Raw)
	if err != nil {
		return nil, fmt.Errorf("the object is not a claim: %w", err)
	}
	if ptr.Deref(request.DryRun, false) && claim.Annotations[probeAnnotation] == probeSent {
		return annotationPatch(map[string]string{probeAnnotation: probeSent}, map[string]string{probeAnnotation: probeAnswered}), nil
	}
	claim.Namespace = request.Namespace
	node, selected := claim.Annotations[pins.SelectedNode]
	if view, _ := h.cache.Only(cluster.Nodes); !selected || view.Nodes[node] != nil || ownWrite(request) {
		return nil, nil
	}
	if request.Operation == admissionv1.Update {
		var old metav1.PartialObjectMetadata
		if err := json.Unmarshal(request.OldObject.Raw, &old); err != nil {
			return nil, fmt.Errorf("the old object is not a claim: %w", err)
		}
		// Setting the annotation is the scheduler's work, on a node that may be newer than the cache.
		if before, had := old.Annotations[pins.SelectedNode]; !had || before != node {
			return nil, nil
		}
		// A strip would orphan a disk that is being made. The controller waits for it, for a bounded time.
		if pins.WithProvisioner(claim) {
			return nil, nil
		}
	}
	view, fresh := h.cache.View()
	if !fresh {
		return nil, nil
	}
	alone := *view
	alone.Claims = map[cluster.Key]*corev1.PersistentVolumeClaim{client.ObjectKeyFromObject(claim): claim}
	for _, repair := range pins.Decide(&alone) {
		if repair.Action == pins.StripSelectedNode && h.approve(ctx, request, view, claim, repair) {
			before := maps.Clone(claim.Annotations)
			pins.Strip(claim, time.Now())
			return annotationPatch(before, claim.Annotations), nil
		}
	}
	return nil, nil
}

// admitVolume acts only on a create: an update whose affinity is patched fails as a whole.
func (h *handler) admitVolume(ctx context.Context, request *admissionv1.AdmissionRequest) ([]jsonpatch.Operation, error) {
	if request.Operation != admissionv1.Create {
		return nil, nil
	}
	volume, err := decodeVolume(request.Object.Raw)
	if err != nil {
		return nil, fmt.Errorf("the object is not a volume: %w", err)
	}
	if volume.Spec.NodeAffinity == nil || ownWrite(request) {
		return nil, nil
	}
	view, fresh := h.cache.View()
	if !fresh {
		return nil, nil
	}
	repair, needed := pins.DecideArriving(view, volume)
	if !needed || repair.Action != pins.RewriteAffinity || !h.approve(ctx, request, view, volume, repair) {
		return nil, nil
	}
	before := maps.Clone(volume.Annotations)
	if repair.Reason == pins.ReasonNodeGone {
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, pins.RemovedAffinity, pins.EncodeAffinity(volume.Spec.NodeAffinity))
	}
	return append(annotationPatch(before, volume.Annotations), affinityPatch(repair.NodeAffinity)), nil
}

// ownWrite goes by the field manager. Anyone can claim that name, and only opts out by it.
func ownWrite(request *admissionv1.AdmissionRequest) bool {
	var options metav1.CreateOptions
	return json.Unmarshal(request.Options.Raw, &options) == nil && options.FieldManager == pins.FieldManager
}

// approve reports whether to patch, and accounts for the repair unless the request is a dry run.
func (h *handler) approve(ctx context.Context, request *admissionv1.AdmissionRequest, view *cluster.View, object client.Object, repair pins.Repair) bool {
	decision := recovery.Arriving(view, repair, h.settings, time.Now())
	if !decision.Due() && decision.Wait.Reason != recovery.WaitDryRun {
		return false
	}
	gone, err := absence.Confirm(ctx, h.uncached, decision)
	switch {
	case ptr.Deref(request.DryRun, false):
	case err != nil:
		metrics.Webhook.Count(repair.Action, metrics.Error)
		h.log.Error(err, "Leaving a repair to the controller", "object", repair.Object())
	case gone && h.settings.DryRun:
		metrics.Webhook.Count(repair.Action, metrics.DryRun)
		h.log.Info("Dry run: would repair", "action", repair.Action, "object", repair.Object(), "why", repair.Message)
	case gone:
		metrics.Webhook.Count(repair.Action, metrics.Success)
		h.log.Info("Repaired", "action", repair.Action, "object", repair.Object(), "detail", repair.Message)
		// An object with a generated name has none yet.
		if object.GetName() != "" {
			h.recorder.Normal(object, repair.Reason, fmt.Sprintf("Did %s on arrival. %s", repair.Action, repair.Message))
		}
	}
	return gone && !h.settings.DryRun
}
