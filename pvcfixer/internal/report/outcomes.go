package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/internal/report/metrics"
)

// EventFailed is the reason of the Warning about a request that will be tried again.
const EventFailed = "RepairFailed" // A request failed, and is tried again.

// Outcomes tells of what was done or failed, for every action alike: in Events, the log, the metrics and the NodeOutages.
type Outcomes struct {
	*events.Recorder
	freed
	log  logr.Logger
	note func(outage string, change func(*api.NodeOutage))
	// tell takes a sentence about each write and each failure.
	tell func(string)
}

// NewOutcomes starts every action's series at zero. tell may be nil.
func NewOutcomes(recorder *events.Recorder, log logr.Logger, clock clock.PassiveClock, note func(string, func(*api.NodeOutage)), tell func(string)) *Outcomes {
	metrics.Controller.Declare(pins.Actions...)
	for _, action := range pins.Actions {
		repairDelay.WithLabelValues(string(action))
		podsFreed.WithLabelValues(string(action))
		downtime.WithLabelValues(string(action))
		podsInDryRun.WithLabelValues(string(action))
	}
	if tell == nil {
		tell = func(sentence string) { log.V(1).Info(sentence) }
	}
	return &Outcomes{Recorder: recorder, freed: freed{clock: clock, pending: map[cluster.Key]acted{}}, log: log, note: note, tell: tell}
}

// Succeeded takes a zero lostAt for a repair that no lost node caused.
func (o *Outcomes) Succeeded(claim *corev1.PersistentVolumeClaim, action pins.Action, reason, message string, lostAt time.Time) {
	o.count(action, lostAt)
	o.log.Info("Repaired", "action", action, "claim", claim.Namespace+"/"+claim.Name, "detail", message)
	o.Normal(claim, reason, message)
}

func (o *Outcomes) count(action pins.Action, lostAt time.Time) {
	metrics.Controller.Count(action, metrics.Success)
	if !lostAt.IsZero() {
		repairDelay.WithLabelValues(string(action)).Observe(o.clock.Since(lostAt).Seconds())
	}
}

// FailedOver tells of one write of an action on a node. Each disk and each taint counts as a repair, and a pod does not.
func (o *Outcomes) FailedOver(d *recovery.Decisions, decision recovery.Decision, object string, claims []cluster.Key, message string) {
	o.log.Info("Acted", "action", decision.Action, "node", decision.Node, "detail", message)
	o.tell(message)
	done := api.OutageAction{Object: object, Requested: d.MachineIsOff}
	if strings.HasPrefix(object, "volumeattachment/") {
		done.Claim = claims[0].String()
	}
	o.record(decision, done)
	if !strings.HasPrefix(object, "pod/") {
		o.count(decision.Action, decision.LostAt)
	}
	for _, claim := range claims {
		o.Normal(Claim(d, claim), string(decision.Action), message)
		o.Unblocked(decision.Action, claim)
	}
}

// Record adds an action on one claim to the outages that it answers.
func (o *Outcomes) Record(decision recovery.Decision, object string) {
	o.record(decision, api.OutageAction{Object: object, Claim: decision.Claim.String(), Volume: decision.Volume, Requested: decision.Decided})
}

func (o *Outcomes) record(decision recovery.Decision, done api.OutageAction) {
	done.Action, done.Time = string(decision.Action), metav1.NewMicroTime(o.clock.Now().Truncate(time.Microsecond))
	for _, outage := range decision.Outages {
		o.note(outage.Name, func(outage *api.NodeOutage) {
			actions := &outage.Status.Actions
			if len(*actions) < recovery.MostEntries && !slices.ContainsFunc(*actions, func(known api.OutageAction) bool { return known.Object == done.Object && known.Time.Equal(&done.Time) }) {
				*actions = append(*actions, done)
			}
		})
	}
}

// Stepped tells of one write of a repair.
func (o *Outcomes) Stepped(claim cluster.Key, what string) {
	o.tell(fmt.Sprintf("Claim %s: %s.", claim, what))
}

// StepFailed tells of a failure that the repair's own status shows.
func (o *Outcomes) StepFailed(claim cluster.Key, action pins.Action, err error) {
	metrics.Controller.Count(action, metrics.Error)
	o.log.Error(err, "A repair's step failed; it will be tried again", "claim", claim.String())
	o.tell(fmt.Sprintf("Claim %s: could not %v. It will be tried again.", claim, err))
}

// Failed passes a reconciler's error on, after telling of it. It drops the error of a write that was
// only outdated, since the change that outdated it wakes the reconciler again.
func (o *Outcomes) Failed(about client.Object, action pins.Action, err error) error {
	if err == nil || guarded.Outdated(err) {
		return nil
	}
	metrics.Controller.Count(action, metrics.Error)
	message := fmt.Sprintf("%s failed and will be tried again: %v", action, err)
	o.tell(message)
	o.Warning(about, EventFailed, message)
	return fmt.Errorf("%s: %w", action, err)
}

// Claim is enough of a claim for an Event, even if a pod names one that does not exist.
func Claim(d *recovery.Decisions, key cluster.Key) *corev1.PersistentVolumeClaim {
	if claim := d.View.Claims[key]; claim != nil {
		return claim
	}
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}
