package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
)

// decideAsAPerson gives up the scratch volumes of which too many were lost at once for their class
// to do so. A request that fails is made again in the next round.
func (s *soak) decideAsAPerson(ctx context.Context) {
	var held corev1.EventList
	if s.lab.Client.List(ctx, &held, client.InNamespace(namespace),
		client.MatchingFields{"reason": pins.HoldAllReplicasLost, "involvedObject.kind": "PersistentVolumeClaim"}) != nil {
		return
	}
	decision := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, pins.OnNodeLoss, pins.Release))
	for i := range held.Items {
		claim := held.Items[i].InvolvedObject
		volume, err := s.lab.BoundVolume(ctx, namespace, claim.Name)
		if err == nil && volume.Spec.ClaimRef.UID == claim.UID && volume.Annotations[pins.OnNodeLoss] == "" && s.lab.Client.Patch(ctx, volume, decision) == nil {
			s.count("decisions by a person")
		}
	}
}
