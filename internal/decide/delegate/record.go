package delegate

import (
	"encoding/json"
	"slices"
	"time"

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
	// GaveUp is set on a pod's last try.
	GaveUp bool `json:"gaveUp,omitempty"`
}

func (t Try) open() bool { return t.Outcome == "" }

func (t Try) inLastHour(now time.Time) bool { return now.Sub(t.Started.Time).Abs() < time.Hour }

// Outcome is how a try ended.
type Outcome string

// The outcomes. A fresh node in the wrong zone is KnownZone if its pool already had a node there, and else OtherZone.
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

// records are the tries on all claims.
type records struct {
	byClaim     map[cluster.Key][]Try
	byNamespace map[string][]Try
	unreadable  map[cluster.Key]error
	// waiting has the pods with a claim that still want a node.
	waiting map[types.UID]*cluster.Pod
}

func readRecords(view *cluster.View) records {
	r := records{byClaim: map[cluster.Key][]Try{}, byNamespace: map[string][]Try{}, unreadable: map[cluster.Key]error{}, waiting: map[types.UID]*cluster.Pod{}}
	for key := range view.Claims {
		r.read(view, key)
		r.byNamespace[key.Namespace] = append(r.byNamespace[key.Namespace], r.byClaim[key]...)
	}
	for _, pod := range view.Pods.Pending() {
		if len(pod.Claims) > 0 && !pod.Deleting {
			r.waiting[pod.UID] = pod
		}
	}
	return r
}

func (r records) read(view *cluster.View, key cluster.Key) {
	claim := view.Claims[key]
	if claim == nil || claim.Annotations[Annotation] == "" {
		return
	}
	var tries []Try
	if err := json.Unmarshal([]byte(claim.Annotations[Annotation]), &tries); err != nil {
		r.unreadable[key] = err
		return
	}
	r.byClaim[key] = tries
}

// of returns a copy of the pod's tries, oldest first, and the claim that holds them.
func (r records) of(pod *cluster.Pod) (cluster.Key, []Try) {
	for _, claim := range pod.ClaimKeys() {
		if tries := slices.DeleteFunc(slices.Clone(r.byClaim[claim]), func(try Try) bool { return try.Pod != pod.UID }); len(tries) > 0 {
			return claim, tries
		}
	}
	return cluster.Key{}, nil
}

// with returns the claim's Annotation with one pod's tries replaced.
func (r records) with(claim cluster.Key, tries []Try, now time.Time) string {
	others := slices.DeleteFunc(r.current(claim, now), func(try Try) bool { return try.Pod == tries[0].Pod })
	return encode(append(others, tries...))
}

// current returns the tries that still count: against a waiting pod's bounds, or against the hour's.
func (r records) current(claim cluster.Key, now time.Time) []Try {
	return slices.DeleteFunc(slices.Clone(r.byClaim[claim]), func(try Try) bool { return r.waiting[try.Pod] == nil && !try.inLastHour(now) })
}

func (r records) pruned(now time.Time) map[cluster.Key]string {
	pruned := map[cluster.Key]string{}
	for claim, tries := range r.byClaim {
		if current := r.current(claim, now); len(current) < len(tries) {
			pruned[claim] = encode(current)
		}
	}
	return pruned
}

func encode(tries []Try) string {
	if len(tries) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(tries) // A Try holds nothing that can fail.
	return string(encoded)
}
