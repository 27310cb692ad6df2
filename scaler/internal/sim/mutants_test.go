package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "build the scaler without each guard in turn, and expect the simulation to fail")

// mutant takes one guard out, in a copy that only `go test -overlay` sees.
type mutant struct {
	name  string
	edits []edit
}

type edit struct{ file, guard, without string }

// Where two guards back each other up, a mutant takes out both.
var mutants = []mutant{
	{"fresh view", []edit{
		{"loop/loop.go", "fresh && !l.stopping.Load()", "fresh || true"},
		{"loop/loop.go", "|| !l.world.Cache.Fresh()", ""},
	}},
	{"fresh view at the write", []edit{{"loop/loop.go", "|| !l.world.Cache.Fresh()", ""}}},
	{"size read afresh", []edit{{"loop/grow.go", "read, err := l.world.Cloud.Pool(ctx, name)", "read, err := l.pool(name).Read, error(nil)"}}},
	{"no growth from a lagging read", []edit{
		{"loop/grow.go", "p.Behind() || ", ""},
		{"loop/grow.go", "read.Desired != planned || ", ""},
	}},
	{"last write remembered", []edit{{"ledger/ledger.go", "l.Resize != nil && l.settled(l.Resize.Time)", "l.Resize != nil"}}},
	{"last write survives a restart", []edit{{"ledger/ledger.go", "if theirs.Resize != nil && ", "if false && "}}},
	{"capacity on its way", []edit{{"ledger/orders.go", "\t\tl.Orders = append(l.Orders, order)\n", "\t\tl.Unfilled += order.Count\n"}}},
	{"lost reply may have grown", []edit{{"loop/grow.go", "(err == nil || !cloud.HadNoEffect(err))", "err == nil"}}},
	{"intent recorded first", []edit{{"loop/remove.go", "p.record(func(err error) {", "func(then func(error)) { then(nil) }(func(err error) {"}}},
	{"removals survive a restart", []edit{{"ledger/ledger.go", "l.Removals = append(l.Removals, removal)", ""}}},
	{"lost reply may have removed", []edit{{"loop/remove.go", "case sent && !cloud.HadNoEffect(err):", "case false:"}}},
	{"reads settle first", []edit{
		{"ledger/removals.go", "api.RemovalUnknown || !l.settled(removal.Time) {", "api.RemovalUnknown {"},
	}},
	{"success is final", []edit{{"ledger/removals.go", "removal.Outcome != api.RemovalUnknown || !l.settled", "!l.settled"}}},
	{"terminating is no target", []edit{
		{"ledger/removals.go", "return found && machine.State != api.InstanceTerminating", `return found && machine.ID != ""`},
		{"decide/cleanup.go", "case instance.State == api.InstanceTerminating:", "case false:"},
		{"loop/remove.go", " || read.Machines[i].State == api.InstanceTerminating", ""},
	}},
	{"node without a provider ID", []edit{{"decide/cleanup.go", `case node.Spec.ProviderID == "":`, "case false:"}}},
	{"uncached confirmation", []edit{{"loop/drain.go", "confirm: l.confirmEmpty(d)", "confirm: func(context.Context, cloud.Machine) error { return nil }"}}},
	{"pods listed uncached", []edit{{"loop/drain.go", "pods, err := l.world.API.PodsOn(ctx, node.Name)",
		"view, _ := l.world.Cache.View()\npods := slices.DeleteFunc(slices.Collect(view.Pods.All()), func(p *cluster.Pod) bool { return p.NodeName != node.Name })"}}},
	{"taint", []edit{
		{"loop/drain.go", "return withTaint(node, removalTaint), ", "return node.Spec.Taints, "},
		{"loop/drain.go", "if !hasTaint(node, removalTaint) {", "if false {"},
	}},
	{"delay after the taint", []edit{{"loop/drain.go", "l.now().Add(l.settings.DelayAfterTaint)", "l.now()"}}},
	{"taint stays on a doomed node", []edit{{"loop/drain.go", "if !d.pool.Doomed(d.instance.ID) {", "if true {"}}},
	{"taint lifted after a crash", []edit{{"loop/taints.go", "!known && l.settings.Standalone", "false && known"}}},
	{"unmovable pods", []edit{{"decide/pods.go", `if why := r.unmovable(pod); why != "" {`, "if why := r.unmovable(pod); false {"}}},
	{"local volumes", []edit{{"decide/volumes.go", "matches || err != nil {", "matches && err != nil {"}}},
	{"disks detach first", []edit{
		{"decide/volumes.go", "attachment.Spec.NodeName == node", `attachment.Spec.NodeName == ""`},
		{"loop/drain.go", "case len(node.Status.VolumesAttached) > 0:", "case false:"},
	}},
	{"pool minimum", []edit{
		{"ledger/removals.go", "spare := l.Read.Desired - l.Min", "spare := l.Read.Desired"},
		{"loop/scaledown.go", "registered-p.Min", "registered"},
		{"loop/remove.go", "case read.Desired <= read.Min:", "case false:"},
	}},
	{"cloud confirms death", []edit{{"loop/failover.go", "if !machine.Dead || l.halted() {", "if l.halted() {"}}},
	{"backoff ends", []edit{{"ledger/orders.go", "Until: metav1.NewTime(now.Add(pause))", "Until: metav1.NewTime(now.Add(10000 * pause))"}}},
}

var violation = regexp.MustCompile(`seed \d+: VIOLATION: .*`)

// TestMutants always checks that the edits still apply. With -mutants it runs them too.
func TestMutants(t *testing.T) {
	for _, mutant := range mutants {
		t.Run(mutant.name, func(t *testing.T) {
			overlay := writeOverlay(t, mutant.edits)
			if !*runMutants {
				return
			}
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run=^TestSimulation$", ".", "-seeds=60").CombinedOutput()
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
