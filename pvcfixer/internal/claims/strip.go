// Package claims holds the controllers whose work is one write to a claim, and so needs no journal.
package claims

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/absence"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/pvcfixer/internal/report"
)

// confirmationLasts is how long the claims of one node share an uncached read of it.
const confirmationLasts = time.Second

// Stripper carries StripSelectedNode out.
type Stripper struct {
	Client   client.Client
	Clock    clock.PassiveClock
	Absence  *absence.Shared
	Outcomes *report.Outcomes
}

// Work queues the claims that a pod may wait for before those that are only tidied.
func (s *Stripper) Work(d *recovery.Decisions, queue func(cluster.Key, string)) {
	for _, tidying := range []bool{false, true} {
		for _, decision := range d.All {
			if decision.Action == pins.StripSelectedNode && decision.Due() && decision.Tidying == tidying {
				queue(decision.Claim, d.View.Claims[decision.Claim].ResourceVersion)
			}
		}
	}
}

// Reconcile strips one claim.
func (s *Stripper) Reconcile(ctx context.Context, d *recovery.Decisions, key cluster.Key) (time.Duration, error) {
	decision, found := d.Strip(key)
	if !found || !decision.Due() {
		return 0, nil
	}
	claim := d.View.Claims[decision.Claim]
	if s.Clock.Since(decision.LostAt) < provisioningGrace {
		inFlight, err := provisioningInFlight(ctx, s.Client, claim)
		if err != nil {
			return 0, s.Outcomes.Failed(claim, decision.Action, err)
		}
		if inFlight {
			s.Outcomes.Normal(claim, eventProvisioning, provisioningMessage)
			return provisioningPoll, nil
		}
	}
	return 0, s.Outcomes.Failed(claim, decision.Action, s.strip(ctx, d, decision))
}

func (s *Stripper) strip(ctx context.Context, d *recovery.Decisions, decision recovery.Decision) error {
	if gone, err := s.Absence.Confirm(ctx, decision, confirmationLasts); err != nil || !gone {
		return err
	}
	claim := d.View.Claims[decision.Claim]
	if err := guarded.Patch(ctx, s.Client, claim, func(claim *corev1.PersistentVolumeClaim) { pins.Strip(claim, s.Clock.Now()) }); err != nil {
		return err
	}
	s.Outcomes.Succeeded(claim, decision.Action, decision.Reason, "Removed the annotation. "+decision.Message, decision.LostAt)
	s.Outcomes.Stepped(decision.Claim, "remove the selected-node annotation")
	if !decision.Tidying {
		s.Outcomes.Record(decision, decision.Object())
	}
	if !decision.Tidying && len(d.WaitingPods(decision.Claim)) > 0 {
		s.Outcomes.Unblocked(decision.Action, decision.Claim)
	}
	return nil
}
