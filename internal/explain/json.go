package explain

import (
	"encoding/json"
	"io"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/plan"
	"unmoor.io/unmoor/internal/terminal"
)

// These types are the promised JSON form. Fields may be added, but none changed or removed.
type (
	jsonAnswer struct {
		Repairs  []jsonRepair  `json:"repairs"`
		ScaleUps []jsonScaleUp `json:"scaleUps"`
		Pods     []jsonPod     `json:"pods"`
	}
	jsonRepair struct {
		Object       string                     `json:"object"`
		Action       pins.Action                `json:"action"`
		Reason       string                     `json:"reason"`
		Message      string                     `json:"message"`
		NodeAffinity *corev1.VolumeNodeAffinity `json:"nodeAffinity,omitempty"`
	}
	jsonScaleUp struct {
		Pool string `json:"pool"`
		Add  int32  `json:"add"`
		Zone string `json:"zone,omitempty"`
	}
	jsonPod struct {
		Pod     string       `json:"pod"`
		Verdict plan.Verdict `json:"verdict"`
		Reason  string       `json:"reason"`
		Message string       `json:"message"`
	}
)

// WriteJSON writes the answer for a program.
func (a Answer) WriteJSON(out io.Writer) error {
	answer := jsonAnswer{Repairs: []jsonRepair{}, ScaleUps: []jsonScaleUp{}, Pods: []jsonPod{}}
	for _, repair := range a.Repairs {
		answer.Repairs = append(answer.Repairs, jsonRepair{
			Object: repair.Object(), Action: repair.Action, Reason: repair.Reason, Message: repair.Message, NodeAffinity: repair.NodeAffinity,
		})
	}
	for _, growth := range a.ScaleUps {
		answer.ScaleUps = append(answer.ScaleUps, jsonScaleUp{Pool: growth.Pool, Add: growth.Add, Zone: growth.Zone})
	}
	for _, pod := range a.Pods {
		answer.Pods = append(answer.Pods, jsonPod{Pod: pod.Pod.String(), Verdict: pod.Verdict, Reason: pod.Reason, Message: pod.Message})
	}
	encoded, err := json.MarshalIndent(answer, "", "  ")
	if err != nil {
		return err
	}
	_, err = out.Write(append(terminal.JSON(encoded), '\n'))
	return err
}
