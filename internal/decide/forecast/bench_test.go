//go:build unix

package forecast

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"unmoor.io/unmoor/test/lab/objects"
)

// large has 2,000 nodes in three zones and 25,000 pods. Every node has some of the 3,000 that have a claim.
func large(platform, class, request string) *world {
	var nodes []string
	for i := range 2000 {
		nodes = append(nodes, fmt.Sprintf("%c%d", 'a'+i%3, i))
	}
	w, ring := newWorld(platform, nodes...).releasing(), slices.Concat(nodes, nodes)
	for i := range 1000 {
		name := fmt.Sprint("db", i)
		w.run("StatefulSet/"+name, class, strings.Join(ring[3*i:3*i+3], " "), cpus(request), objects.OnePerNode(name))
	}
	for i := range 440 {
		w.run(fmt.Sprint("Deployment/web", i), "", strings.Join(ring[i%40*50:i%40*50+50], " "), cpus("100m"))
	}
	return w
}

func BenchmarkEveryNode(b *testing.B) {
	for _, test := range []struct {
		name, platform, class, request string
		want                           Outcome
	}{
		{"disks", eks, "disk", "500m", Recovers},
		{"local", eks, "local", "500m", StartsEmpty},
		{"metal", metal, "disk", "500m", NeedsPerson},
		{"full", eks, "disk", "1500m", NeedsNode},
	} {
		b.Run(test.name, func(b *testing.B) {
			w := large(test.platform, test.class, test.request)
			before := cpuTime(b)
			for b.Loop() {
				if rows := w.lose(b, "").Rows; len(rows) != 1000 || rows[0].Outcome != test.want || rows[999].Outcome != test.want {
					b.Fatalf("got %d rows, from %+v to %+v", len(rows), rows[0], rows[len(rows)-1])
				}
			}
			b.ReportMetric((cpuTime(b)-before).Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
