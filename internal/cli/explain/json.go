package explain

import (
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/terminal"
)

// These types are the promised JSON form. Fields may be added, but none changed or removed.
type (
	jsonAnswer struct {
		Repairs   []jsonRepair    `json:"repairs"`
		ScaleUps  []jsonScaleUp   `json:"scaleUps"`
		Pods      []jsonPod       `json:"pods"`
		Findings  []jsonFinding   `json:"findings"`
		Balancing []jsonBalancing `json:"balancing,omitempty"`
		Notices   []jsonFinding   `json:"notices,omitempty"`
	}
	jsonRepair struct {
		Object       string                     `json:"object"`
		Action       pins.Action                `json:"action"`
		Reason       string                     `json:"reason"`
		Message      string                     `json:"message"`
		Command      string                     `json:"command,omitempty"`
		Tidying      bool                       `json:"tidying,omitempty"`
		NodeAffinity *corev1.VolumeNodeAffinity `json:"nodeAffinity,omitempty"`
		Claims       []string                   `json:"claims"`
		Held         pins.Action                `json:"held,omitempty"`
		Wait         jsonWait                   `json:"wait,omitzero"`
	}
	jsonWait struct {
		Reason  string    `json:"reason"`
		Message string    `json:"message"`
		Until   time.Time `json:"until,omitzero"`
	}
	jsonScaleUp struct {
		Pool string `json:"pool"`
		Add  int32  `json:"add"`
		Zone string `json:"zone,omitempty"`
	}
	jsonBalancing struct {
		Pool     string `json:"pool"`
		Needed   int32  `json:"needed"`
		Machines int32  `json:"machines"`
	}
	jsonPod struct {
		Pod     string       `json:"pod"`
		Verdict plan.Verdict `json:"verdict"`
		Reason  string       `json:"reason"`
		Message string       `json:"message"`
		Command string       `json:"command,omitempty"`
		Pools   []jsonPool   `json:"pools,omitempty"`
	}
	jsonPool struct {
		Pool  string `json:"pool"`
		Zone  string `json:"zone,omitempty"`
		Helps bool   `json:"helps"`
		Why   string `json:"message"`
	}
	jsonFinding struct {
		Object  string    `json:"object,omitempty"`
		Reason  string    `json:"reason"`
		Message string    `json:"message"`
		Command string    `json:"command,omitempty"`
		Since   time.Time `json:"since,omitzero"`
	}
)

// WriteJSON writes the answer for a program.
func (a Answer) WriteJSON(out io.Writer) error {
	answer := jsonAnswer{Repairs: []jsonRepair{}, ScaleUps: []jsonScaleUp{}, Pods: []jsonPod{}, Findings: jsonFindings(slices.Concat(a.Stuck, a.risks)), Notices: jsonFindings(a.notices)}
	for _, repair := range a.Repairs {
		entry := jsonRepair{
			Object: repair.Object(), Action: repair.Action, Reason: repair.Reason, Message: repair.Message,
			Command: repair.Fix, Tidying: repair.Tidying, NodeAffinity: repair.NodeAffinity, Held: repair.Held,
			Wait: jsonWait{Reason: repair.Wait.Reason, Message: repair.Wait.Message, Until: repair.Wait.Until.UTC().Truncate(time.Second)},
		}
		for _, claim := range repair.Claims {
			entry.Claims = append(entry.Claims, claim.String())
		}
		answer.Repairs = append(answer.Repairs, entry)
	}
	for _, growth := range a.ScaleUps {
		answer.ScaleUps = append(answer.ScaleUps, jsonScaleUp{Pool: growth.Pool, Add: growth.Add, Zone: growth.Zone})
	}
	for _, balancing := range a.Balancing {
		answer.Balancing = append(answer.Balancing, jsonBalancing{Pool: balancing.Pool, Needed: balancing.Needed, Machines: balancing.Machines})
	}
	for _, pod := range a.Pods {
		entry := jsonPod{Pod: pod.Pod.String(), Verdict: pod.Verdict, Reason: pod.Reason, Message: pod.Message, Command: pod.Fix}
		for _, pool := range pod.Pools {
			entry.Pools = append(entry.Pools, jsonPool{Pool: pool.Pool, Zone: pool.Zone, Helps: pool.Helps, Why: pool.Why})
		}
		answer.Pods = append(answer.Pods, entry)
	}
	return terminal.WriteJSON(out, answer)
}

func jsonFindings(all []findings.Finding) []jsonFinding {
	entries := make([]jsonFinding, len(all))
	for i, finding := range all {
		entries[i] = jsonFinding{Object: finding.Object, Reason: finding.Reason, Message: finding.Message, Command: finding.Command, Since: finding.Since.UTC()}
	}
	return entries
}
