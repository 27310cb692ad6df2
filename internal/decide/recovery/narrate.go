package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
)

const (
	// MostNotes bounds an outage's changes, and its waits. Later ones are left out, so a node that flaps causes no writes for ever.
	MostNotes = 50
	// mostWaitingClaims are named in one wait.
	mostWaitingClaims = 10
)

// Narrate adds to each outage what only its timeline needs. While the evidence and the reasons to wait stay the same, it
// changes nothing. Call it before the decisions are shared.
func (d *Decisions) Narrate() {
	waits, now := map[*api.NodeOutage][]api.OutageWait{}, metav1.NewMicroTime(d.Time)
	for _, decision := range d.All {
		if wait := d.entryFor(decision); wait.Reason != "" && wait.Reason != WaitConsent && !decision.Tidying {
			for _, outage := range decision.Outages {
				if outage.Open() {
					waits[outage] = append(waits[outage], wait)
				}
			}
		}
	}
	for _, outage := range d.View.Outages {
		status := &outage.Status
		if count := len(status.Changes); count == 0 && outage.Open() || count > 0 && count < MostNotes && status.Changes[count-1].Evidence != status.Evidence {
			status.Changes = append(status.Changes, api.OutageChange{Time: now, State: status.State, Evidence: status.Evidence})
		}
		noteWaits(status, waits[outage], now)
		sumPodsUp(status)
	}
}

// entryFor has no reason if the action is under way.
func (d *Decisions) entryFor(decision Decision) api.OutageWait {
	why := d.WaitOf(decision)
	wait := api.OutageWait{Action: string(decision.Action), Reason: why.Reason, Message: why.Message, Began: metav1.NewMicroTime(d.Time)}
	if decision.Action == pins.Report {
		wait.Action, wait.Reason, wait.Message = string(decision.Held), decision.Reason, decision.Message
	}
	wait.Message = fmt.Sprintf("%.1000s", wait.Message)
	for _, claim := range decision.Claims {
		wait.Claims = append(wait.Claims, claim.String())
	}
	return wait
}

// noteWaits keeps one open entry for each action and reason, whatever the number of claims.
func noteWaits(status *api.NodeOutageStatus, current []api.OutageWait, now metav1.MicroTime) {
	like := func(wait api.OutageWait) func(api.OutageWait) bool {
		return func(other api.OutageWait) bool {
			return other.Ended.IsZero() && other.Action == wait.Action && other.Reason == wait.Reason
		}
	}
	for i, wait := range status.Waits {
		if wait.Ended.IsZero() && !slices.ContainsFunc(current, like(wait)) {
			status.Waits[i].Ended = now
		}
	}
	for _, wait := range current {
		claims, at := wait.Claims, slices.IndexFunc(status.Waits, like(wait))
		if at < 0 && len(status.Waits) >= MostNotes {
			continue
		}
		if wait.Claims = nil; at < 0 {
			at, status.Waits = len(status.Waits), append(status.Waits, wait)
		}
		for _, claim := range claims {
			if known := &status.Waits[at].Claims; len(*known) < mostWaitingClaims && !slices.Contains(*known, claim) {
				*known = append(*known, claim)
			}
		}
	}
}

// sumPodsUp fills kubectl's columns.
func sumPodsUp(status *api.NodeOutageStatus) {
	down, longest := 0, time.Duration(0)
	for _, hit := range status.Pods {
		if hit.RanAgain.IsZero() {
			down++
		} else {
			longest = max(longest, time.Duration(hit.RanAgain.Unix()-cmp.Or(hit.Stopped, status.Began).Unix())*time.Second)
		}
	}
	status.PodsDown, status.Downtime = fmt.Sprintf("%d of %d", down, len(status.Pods)), ""
	if down < len(status.Pods) {
		status.Downtime = longest.String()
	}
}
