//go:build mutants

package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// mutant takes one guard out, in a copy that only `go test -overlay` sees.
type mutant struct {
	name  string
	edits []edit
}

type edit struct{ file, guard, without string }

// Where two guards back each other up, a mutant takes out both.
var mutants = []mutant{
	{"fresh view", []edit{
		{"loop/loop.go", "case !fresh:", "case !fresh && false:"},
		{"step/clients.go", "|| !fresh:", "|| !fresh && false:"},
	}},
	{"fresh view at the write", []edit{{"step/clients.go", "|| !fresh:", "|| !fresh && false:"}}},
	{"size read afresh", []edit{
		{"scaleup/request.go", "read, err := clients.Cloud.Pool(ctx, r.pool)", "read, err := r.read, error(nil)"},
		{"scaleup/request.go", "type growRequest struct {", "type growRequest struct {\nread cloud.Pool"},
		{"scaleup/grower.go", "growRequest{", "growRequest{read: p.Read, "},
	}},
	{"no growth from a lagging read", []edit{
		{"scaleup/grower.go", "p.ReadPredatesGrowth() || ", ""},
		{"scaleup/request.go", "read.Desired != r.plannedOn || ", ""},
	}},
	{"last write remembered", []edit{{"poolstate/state.go", "s.Resize != nil && s.settled(s.Resize.Time)", "s.Resize != nil"}}},
	{"last write survives a restart", []edit{{"poolstate/state.go", "if theirs.Resize != nil && ", "if false && "}}},
	{"capacity on its way", []edit{{"poolstate/orders.go", "\t\ts.Orders = append(s.Orders, order)\n", "\t\ts.Unfilled += order.Count\n"}}},
	{"lost reply may have grown", []edit{{"scaleup/request.go", "(err == nil || !cloud.HadNoEffect(err))", "err == nil"}}},
	{"intent recorded first", []edit{{"pools/pool.go", "p.record.afterSave(call, func(err error, now time.Time) {",
		"func(func(error, time.Time)) { p.record.released = append(p.record.released, call) }(func(err error, now time.Time) {"}}},
	{"removals survive a restart", []edit{{"poolstate/state.go", "s.Removals = append(s.Removals, removal)", ""}}},
	{"lost reply may have removed", []edit{{"removal/removal.go", "case result.sent && !cloud.HadNoEffect(err):", "case false:"}}},
	{"reads settle first", []edit{{"poolstate/removals.go", "api.RemovalUnknown || !s.settled(removal.Time) {", "api.RemovalUnknown {"}}},
	{"success is final", []edit{{"poolstate/removals.go", "removal.Outcome != api.RemovalUnknown || !s.settled", "!s.settled"}}},
	{"terminating is no target", []edit{
		{"poolstate/removals.go", "return found && machine.State != api.InstanceTerminating", `return found && machine.ID != ""`},
		{"decide/cleanup.go", "case instance.State == api.InstanceTerminating:", "case false:"},
		{"removal/removal.go", " || read.Machines[i].State == api.InstanceTerminating", ""},
	}},
	{"node without a provider ID", []edit{{"decide/cleanup.go", `case node.Spec.ProviderID == "":`, "case false:"}}},
	{"uncached confirmation", []edit{{"scaledown/target.go", "_ cloud.Machine) error {", "_ cloud.Machine) error {\nreturn nil"}}},
	{"pods listed uncached", []edit{{"scaledown/target.go", "pods, err := clients.API.PodsOn(ctx, node.Name)",
		"view, _ := clients.Cache.View()\npods := slices.DeleteFunc(slices.Collect(view.Pods.All()), func(p *cluster.Pod) bool { return p.NodeName != node.Name })"}}},
	{"taint", []edit{
		{"scaledown/target.go", "return addTaint(ctx, clients, t.Node.Name, t.check)", "return nil"},
		{"scaledown/target.go", "if !tainted(node) {", "if !tainted(node) && false {"},
	}},
	{"delay after the taint", []edit{{"scaledown/drainer.go", "now.Add(r.env.Settings.DelayAfterTaint)", "now"}}},
	{"taint stays after a termination", []edit{{"scaledown/drainer.go", "if !d.pool.RemovalIssued(d.Instance.ID) {", "if true {"}}},
	{"taint lifted after a crash", []edit{{"loop/loop.go", "l.scaleDown.FindLeftoverTaints(view)", ""}}},
	{"unmovable pods", []edit{{"decide/pods.go", `if why := r.unmovable(pod); why != "" {`, "if why := r.unmovable(pod); false {"}}},
	{"local volumes", []edit{{"decide/volumes.go", "matches || err != nil {", "matches && err != nil {"}}},
	{"disks detach first", []edit{
		{"decide/volumes.go", "attachment.Spec.NodeName == node", `attachment.Spec.NodeName == ""`},
		{"scaledown/target.go", "case len(node.Status.VolumesAttached) > 0 && !t.Unready:", "case false:"},
	}},
	{"pool minimum", []edit{
		{"poolstate/removals.go", "spare := s.Read.Desired - s.Min", "spare := s.Read.Desired"},
		{"scaledown/scaledown.go", "registered-p.Min", "registered"},
		{"removal/removal.go", "case read.Desired <= read.Min:", "case false:"},
	}},
	{"a pool of this cluster", []edit{{"decide/cleanup.go", "case members.ready == 0 && ", "case false && "}}},
	{"one lost machine alone", []edit{{"decide/cleanup.go", "members.unexplained > 1:", "false:"}}},
	{"pods still bound", []edit{{"decide/cleanup.go", `case running && e.orphanedPod() != "":`, "case false:"}}},
	{"paused", []edit{
		{"loop/loop.go", "in.Holds.Paused = l.settings.Repairs.Paused(view)", ""},
		{"step/clients.go", "case c.Policy.Paused(view):", "case view == nil:"},
	}},
	{"paused at the write", []edit{{"step/clients.go", "case c.Policy.Paused(view):", "case view == nil:"}}},
	{"backoff ends", []edit{{"poolstate/orders.go", "Until: metav1.NewTime(now.Add(pause))", "Until: metav1.NewTime(now.Add(10000 * pause))"}}},
}

var violation = regexp.MustCompile(`seed \d+: VIOLATION: .*`)

// TestMutants builds the scaler without each guard in turn, and expects the simulation to fail.
func TestMutants(t *testing.T) {
	for _, mutant := range mutants {
		t.Run(mutant.name, func(t *testing.T) {
			overlay := writeOverlay(t, mutant.edits)
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-run=^TestSimulation", ".", "-seeds=60").CombinedOutput()
			if found := violation.Find(output); found != nil {
				t.Logf("%s", found)
			} else {
				t.Errorf("the simulation does not miss this guard:\n%s", output)
			}
		})
	}
}

func writeOverlay(t *testing.T, edits []edit) (path string) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	directory, replace := t.TempDir(), map[string]string{}
	for _, edit := range edits {
		original, err := filepath.Abs(filepath.Join("..", edit.file))
		must(err)
		from := original
		if edited, found := replace[original]; found {
			from = edited
		}
		source, err := os.ReadFile(from)
		must(err)
		if count := strings.Count(string(source), edit.guard); count != 1 {
			t.Fatalf("%s holds %q %d times, want once", edit.file, edit.guard, count)
		}
		replace[original] = filepath.Join(directory, strings.ReplaceAll(edit.file, "/", "-"))
		must(os.WriteFile(replace[original], []byte(strings.Replace(string(source), edit.guard, edit.without, 1)), 0o600))
	}
	encoded, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	must(err)
	path = filepath.Join(directory, "overlay.json")
	must(os.WriteFile(path, encoded, 0o600))
	return path
}
