package findings

import (
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
)

// copies returns a cluster in which the world happens many times over. The copies share zones, pools and classes,
// and every other object whose name is not a node's, a volume's or one of the given ones.
func copies(b *testing.B, w *world, count int, names []string) *cluster.View {
	view := cluster.NewView()
	for _, object := range w.objects() {
		encoded, err := json.Marshal(object)
		for i := 0; i < count && err == nil; i++ {
			renames := []string{"10.0.0.9", fmt.Sprintf("10.0.%d.%d", i/256, i%256), "10.1.0.2", fmt.Sprintf("10.1.%d.%d", i/256, i%256)}
			// These are also parts of other names, of addresses and of errors.
			for _, part := range []string{"n1", "n2", "nas", `pv"`, `pv\"`, "pv/"} {
				name := strings.TrimRight(part, `"\/`)
				renames = append(renames, part, fmt.Sprintf("%s-%d%s", name, i, part[len(name):]))
			}
			for _, name := range append([]string{"gone", "csi-1", "db", "claim-uid", "r"}, names...) {
				renames = append(renames, fmt.Sprintf("%q", name), fmt.Sprintf(`"%s-%d"`, name, i))
			}
			renamed := reflect.New(reflect.TypeOf(object).Elem()).Interface().(client.Object)
			err = json.Unmarshal([]byte(strings.NewReplacer(renames...).Replace(string(encoded))), renamed)
			view.Add(renamed)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	return view
}

// cpuTime is the process's, which other work on the machine does not lengthen.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// inApps names the objects of the workload's namespace, and their owners.
func inApps(w *world) []string {
	names := []string{w.claim.Name}
	for _, object := range w.objects() {
		if object.GetNamespace() == "apps" {
			names = append(names, object.GetName())
			for _, owner := range object.GetOwnerReferences() {
				names = append(names, owner.Name)
			}
		}
	}
	return names
}

// BenchmarkGrowth reports, for every kind of finding, how much longer ten times the cluster takes.
func BenchmarkGrowth(b *testing.B) {
	// The small cluster would otherwise be spared the collector, and the large one not.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for _, s := range slices.Concat(withNode, withDependencies, withManyPods, withoutNode, atFault, risks) {
		w := newWorld()
		s.change(w)
		b.Run("namespaces/"+s.reason+"/"+s.name, func(b *testing.B) { measureGrowth(b, w, []string{"apps"}) })
		b.Run("one namespace/"+s.reason+"/"+s.name, func(b *testing.B) { measureGrowth(b, w, inApps(w)) })
	}
}

func measureGrowth(b *testing.B, w *world, names []string) {
	views, took := []*cluster.View{copies(b, w, 100, names), copies(b, w, 1000, names)}, []time.Duration{time.Hour, time.Hour}
	for b.Loop() {
		for i, view := range views {
			runtime.GC()
			began := cpuTime()
			Diagnose(w.decide(view, now), w.options)
			Risks(w.decide(view, now))
			took[i] = min(took[i], cpuTime()-began)
		}
	}
	b.ReportMetric(float64(took[1])/float64(took[0]), "times")
	b.ReportMetric(float64(took[1].Milliseconds()), "large-ms")
	b.ReportMetric(0, "ns/op")
}
