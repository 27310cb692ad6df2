// Package cases checks `unmoor explain` against small clusters whose right answer is known.
// Each testdata/NAME.yaml is described in its first line, and NAME.want.json holds the answer,
// which is model-labelled.
package cases

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cli/explain"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/view/snapshot"
)

// want is the form of a want.json. A key that is absent is left open.
type want struct {
	// Repairs is the action for each object. Further Reports may appear, unless Blocked is empty.
	Repairs map[string]string
	// Affinity is what rewritten volumes get.
	Affinity map[string]*corev1.NodeSelector
	// Plans and Never list actions that must, and must not, be planned.
	Plans, Never []string
	// Add and Zones count the nodes to add, by pool and by zone.
	Add   map[string]int
	Zones map[string]map[string]int
	// Blocked lists the pods with that verdict.
	Blocked []string
	// Mentions and Avoids are what the text, and with AlsoInJSON the JSON, must and must not contain.
	Mentions, Avoids []string
	AlsoInJSON       bool
	MostLines        int
}

// answer is the part of explain's JSON that is checked.
type answer struct {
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

func TestCases(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			stored, err := os.ReadFile(strings.TrimSuffix(path, ".yaml") + ".want.json")
			must(t, err)
			var want want
			decoder := json.NewDecoder(bytes.NewReader(stored))
			decoder.DisallowUnknownFields()
			must(t, decoder.Decode(&want))

			state, err := snapshot.ReadFiles([]string{path}, nil)
			must(t, err)
			decided := explain.Decide(state.View(), explain.Cloud{}, plan.DefaultOptions(), state.Time)
			var data, text bytes.Buffer
			must(t, decided.WriteJSON(&data))
			must(t, decided.WriteText(&text))
			var got answer
			must(t, json.Unmarshal(data.Bytes(), &got))

			want.checkRepairs(t, got)
			want.checkPlan(t, got)
			want.checkWords(t, "text", text.String())
			if want.AlsoInJSON {
				want.checkWords(t, "JSON", data.String())
			}
			if lines := strings.Count(text.String(), "\n"); want.MostLines > 0 && lines > want.MostLines {
				t.Errorf("the text has %d lines, want at most %d", lines, want.MostLines)
			}
			if t.Failed() {
				t.Logf("\n%s\n%s", &text, &data)
			}
		})
	}
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w want) checkRepairs(t *testing.T, got answer) {
	actions, affinities := map[string]string{}, map[string]*corev1.NodeSelector{}
	noneBlocked := w.Blocked != nil && len(w.Blocked) == 0
	var planned []string
	for _, repair := range got.Repairs {
		planned = append(planned, repair.Action)
		if repair.Action != "Report" || w.Repairs[repair.Object] != "" || noneBlocked {
			actions[repair.Object] = repair.Action
		}
		affinities[repair.Object] = repair.NodeAffinity.Required
		if slices.Contains(w.Never, repair.Action) {
			t.Errorf("plans %s on %s", repair.Action, repair.Object)
		}
		if repair.Message == "" {
			t.Errorf("%s has no message", repair.Object)
		}
	}
	for _, action := range w.Plans {
		if !slices.Contains(planned, action) {
			t.Errorf("plans no %s", action)
		}
	}
	if w.Repairs != nil {
		same(t, "repairs", w.Repairs, actions)
	}
	for object, affinity := range w.Affinity {
		same(t, "the affinity of "+object, affinity, affinities[object])
	}
}

func (w want) checkPlan(t *testing.T, got answer) {
	added, zones := map[string]int{}, map[string]map[string]int{}
	for _, growth := range got.ScaleUps {
		added[growth.Pool] += growth.Add
		if zones[growth.Pool] == nil {
			zones[growth.Pool] = map[string]int{}
		}
		zones[growth.Pool][growth.Zone] += growth.Add
	}
	if w.Add != nil {
		same(t, "nodes to add", w.Add, added)
	}
	for pool, wanted := range w.Zones {
		same(t, "the zones of "+pool, wanted, zones[pool])
	}
	var blocked []string
	for _, pod := range got.Pods {
		if pod.Verdict == "Blocked" {
			blocked = append(blocked, pod.Pod)
		}
		if pod.Message == "" {
			t.Errorf("%s has no message", pod.Pod)
		}
	}
	if w.Blocked != nil {
		same(t, "blocked pods", w.Blocked, blocked)
	}
}

// checkWords ignores letter case and line breaks.
func (w want) checkWords(t *testing.T, form, output string) {
	flowed := strings.ToLower(strings.Join(strings.Fields(output), " "))
	for _, words := range w.Mentions {
		if !strings.Contains(flowed, strings.ToLower(words)) {
			t.Errorf("the %s lacks %q", form, words)
		}
	}
	for _, words := range w.Avoids {
		if strings.Contains(flowed, strings.ToLower(words)) {
			t.Errorf("the %s has %q", form, words)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
