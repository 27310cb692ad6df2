// Package cases checks `unmoor explain` against small clusters whose right answer is known.
// Each testdata/NAME.yaml is described in its first line, and NAME.want.json holds the answer.
package cases

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/explain"
	"unmoor.io/unmoor/internal/plan"
	"unmoor.io/unmoor/internal/snapshot"
	"unmoor.io/unmoor/test/lab"
)

// outcome is the form of a want.json.
type outcome struct {
	Repairs  map[string]string
	Affinity map[string]*corev1.NodeSelector
	Add      map[string]int
	Zones    map[string]map[string]int
	Blocked  []string
}

func TestCases(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			stored, err := os.ReadFile(strings.TrimSuffix(path, ".yaml") + ".want.json")
			lab.Must(t, err)
			var want outcome
			lab.Must(t, json.Unmarshal(stored, &want))

			state, err := snapshot.ReadFiles([]string{path}, nil)
			lab.Must(t, err)
			var printed bytes.Buffer
			lab.Must(t, explain.Decide(state.View(), plan.DefaultOptions(), state.Time).WriteJSON(&printed))
			if diff := cmp.Diff(want, outcomeOf(t, printed.Bytes()), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got)\n%s\n%s", diff, &printed)
			}
		})
	}
}

func outcomeOf(t *testing.T, printed []byte) outcome {
	var answer struct {
		Repairs []struct {
			Object, Action, Message string
			NodeAffinity            corev1.VolumeNodeAffinity
		}
		ScaleUps []struct {
			Pool, Zone string
			Add        int
		}
		Pods []struct{ Pod, Verdict, Message string }
	}
	lab.Must(t, json.Unmarshal(printed, &answer))
	got := outcome{Repairs: map[string]string{}, Affinity: map[string]*corev1.NodeSelector{}, Add: map[string]int{}, Zones: map[string]map[string]int{}}
	for _, repair := range answer.Repairs {
		got.Repairs[repair.Object] = repair.Action
		if repair.Action == "RewriteAffinity" {
			got.Affinity[repair.Object] = repair.NodeAffinity.Required
		}
		if repair.Message == "" {
			t.Errorf("%s has no message", repair.Object)
		}
	}
	for _, growth := range answer.ScaleUps {
		got.Add[growth.Pool] += growth.Add
		if growth.Zone != "" {
			if got.Zones[growth.Pool] == nil {
				got.Zones[growth.Pool] = map[string]int{}
			}
			got.Zones[growth.Pool][growth.Zone] += growth.Add
		}
	}
	for _, pod := range answer.Pods {
		if pod.Verdict == "Blocked" {
			got.Blocked = append(got.Blocked, pod.Pod)
		}
		if pod.Message == "" {
			t.Errorf("%s has no message", pod.Pod)
		}
	}
	return got
}
