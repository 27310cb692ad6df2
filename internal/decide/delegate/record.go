package delegate

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/cluster"
)

// Annotation, on a claim, lists the tries for its pods as JSON. Each is written before its placeholder is
// created, so the bounds hold across restarts, and a snapshot shows the tries.
const Annotation = "unmoor.io/placeholders"

// Try is one placeholder's request, and what came of it.
type Try struct {
	Pod     types.UID   `json:"pod"`
	Started metav1.Time `json:"started"`
	// Zones are where a node would place the pod.
	Zones []string `json:"zones"`
	// Fresh is set if the try asks for a new node in any zone. Pool is then a label selector for the node.
	Fresh bool   `json:"fresh,omitempty"`
	Pool  string `json:"pool,omitempty"`

	// Outcome is empty while the try is open.
	Outcome  Outcome     `json:"outcome,omitempty"`
	Ended    metav1.Time `json:"ended,omitzero"`
	Node     string      `json:"node,omitempty"`
	NodeZone string      `json:"nodeZone,omitempty"`
	NodePool string      `json:"nodePool,omitempty"`
	// Firm is set on a refusal by Karpenter, which knows its pools' zones, or by the cloud.
	Firm bool `json:"firm,omitempty"`
	// GaveUp is set on a pod's last try.
	GaveUp bool `json:"gaveUp,omitempty"`

	namespace string
}

func (t Try) open() bool                    { return t.Outcome == "" }
func (t Try) missed() bool                  { return t.Outcome == OtherZone || t.Outcome == KnownZone }
func (t Try) nodePool() string              { return cmp.Or(t.NodePool, t.Pool) }
func (t Try) inLastHour(now time.Time) bool { return now.Sub(t.Started.Time).Abs() < time.Hour }

// Outcome is how a try ended.
type Outcome string

// The outcomes. A node in the wrong zone is KnownZone if its pool already had one there, and none in the right zone.
const (
	NodeCame  Outcome = "NodeCame"
	OtherZone Outcome = "OtherZone"
	KnownZone Outcome = "KnownZone"
	Refused   Outcome = "Refused"
	TimedOut  Outcome = "TimedOut"
	TakenOn   Outcome = "TakenOn"
	Withdrawn Outcome = "Withdrawn"
)

// Outcomes lists them all.
var Outcomes = []Outcome{NodeCame, OtherZone, KnownZone, Refused, TimedOut, TakenOn, Withdrawn}

// read returns no tries with an error, which only a decision to write needs.
func read(claim *corev1.PersistentVolumeClaim) (tries []Try, _ error) {
	if claim == nil || claim.Annotations[Annotation] == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(claim.Annotations[Annotation]), &tries); err != nil {
		return nil, err
	}
	for i := range tries {
		tries[i].namespace = claim.Namespace
	}
	return tries, nil
}

// triesOf returns the pod's tries, oldest first, and the claim that holds them.
func triesOf(view *cluster.View, pod *cluster.Pod) (cluster.Key, []Try) {
	for _, claim := range pod.ClaimKeys() {
		all, _ := read(view.Claims[claim])
		if tries := cluster.Filter(all, func(try Try) bool { return try.Pod == pod.UID }); len(tries) > 0 {
			return claim, tries
		}
	}
	return cluster.Key{}, nil
}

// record returns a step that replaces one pod's tries on the claim.
func (d *decider) record(step Step, claim cluster.Key, tries []Try, message string) Decision {
	all, _ := read(d.view.Claims[claim])
	others := cluster.Filter(all, func(try Try) bool { return try.Pod != tries[0].Pod && d.counts(try) })
	return Decision{Step: step, Message: message, Claim: claim, Record: encode(append(others, tries...)), Try: tries[len(tries)-1]}
}

// counts reports whether a try still counts: against a waiting pod's bounds, or against the hour's.
func (d *decider) counts(try Try) bool { return d.waiting[try.Pod] != nil || try.inLastHour(d.now) }

func encode(tries []Try) string {
	if len(tries) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(tries) // A Try holds nothing that can fail.
	return string(encoded)
}
