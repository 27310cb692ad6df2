package claims

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/paging"
)

// A provisioner stops retrying CreateVolume once a claim has no selected node. If the driver has made
// the disk by then, no volume will ever name it. So a strip waits for the answer, for a bounded time.
const (
	provisioningGrace = 2 * time.Minute
	provisioningPoll  = 5 * time.Second

	eventProvisioning   = "ProvisioningInFlight" // The selected node stays while a disk is being made.
	provisioningMessage = "The selected node is gone, but a disk is being made for this claim. " +
		"The selected-node annotation stays until the driver answers, or for two minutes, so that the disk is not left behind."
)

// noAnswer matches the gRPC codes after which external-provisioner takes the call to be still running.
var noAnswer = regexp.MustCompile(`rpc error: code = (DeadlineExceeded|Unavailable|Canceled|Aborted)\b`)

func provisioningInFlight(ctx context.Context, reader client.Reader, claim *corev1.PersistentVolumeClaim) (bool, error) {
	if !pins.WithProvisioner(claim) {
		return false, nil
	}
	var events []*corev1.Event
	err := paging.Each(ctx, reader, &corev1.EventList{}, func(event *corev1.Event) { events = append(events, event) },
		client.InNamespace(claim.Namespace), client.MatchingFields{"involvedObject.uid": string(claim.UID)})
	// A role that predates this check must not stop strips.
	if err != nil && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("list the claim's Events: %w", err)
	}
	return lastCallUnanswered(events), nil
}

// lastCallUnanswered reads a provisioner's Events: it gives Provisioning before each call, and
// ProvisioningFailed after one that failed or timed out.
func lastCallUnanswered(events []*corev1.Event) bool {
	var called, refused time.Time
	for _, event := range events {
		switch at := event.LastTimestamp.Time; {
		case event.Reason == "ProvisioningFailed" && !noAnswer.MatchString(event.Message):
			refused = slices.MaxFunc([]time.Time{refused, at}, time.Time.Compare)
		case event.Reason == "Provisioning" || event.Reason == "ProvisioningFailed":
			called = slices.MaxFunc([]time.Time{called, at}, time.Time.Compare)
		}
	}
	return called.After(refused)
}
