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
// and the pods of controllers and operators that are not named after a node or in the workload's namespace.
func copies(b *testing.B, w *world, count int) *cluster.View {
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
			for _, name := range []string{"gone", "csi-1", "apps", "db", "claim-uid", "r"} {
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

// BenchmarkGrowth reports, for every kind of finding, how much longer ten times the cluster takes.
func BenchmarkGrowth(b *testing.B) {
	// The small cluster would otherwise be spared the collector, and the large one not.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for _, s := range slices.Concat(withNode, withDependencies, withManyPods, withoutNode, atFault, risks) {
		b.Run(s.reason+"/"+s.name, func(b *testing.B) {
			w := newWorld()
			s.change(w)
			views, took := []*cluster.View{copies(b, w, 100), copies(b, w, 1000)}, []time.Duration{time.Hour, time.Hour}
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
		})
	}
}
