package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
)

var benchZones = []string{"a", "b", "c"}

// busyCluster has a pool of 8-core nodes in each zone. Its pods leave no node more than half a core.
func busyCluster(nodes, podsPerNode int) *cluster.View {
	view := viewOf(aDaemonSet("agent", "100m"))
	members := make([][]func(*poolStatus), len(benchZones))
	for i := range nodes {
		name, zone := fmt.Sprint("node-", i), i%len(benchZones)
		members[zone] = append(members[zone], member(name))
		add(view, aNode(name, benchZones[zone], func(n *corev1.Node) { n.Status.Allocatable = size("8") }), aCSINode(name, 25, ebsZoneKey))
	}
	for i, zone := range benchZones {
		add(view, aPool("pool-"+zone, "8", append(members[i], zones(zone), atMost(100_000), func(p *poolStatus) { p.Template.AttachLimits = map[string]int32{ebs: 25} })...))
	}
	const replicas = 25
	placed := 0
	for app := range nodes * podsPerNode / replicas {
		changes := []func(*corev1.Pod){requesting(corev1.ResourceMemory, "256Mi"), func(p *corev1.Pod) {
			p.Spec.NodeName = fmt.Sprint("node-", placed%nodes)
			placed++
		}}
		if app%10 == 0 {
			changes = append(changes, apart(hostKey))
		}
		add(view, pods(fmt.Sprint("running-", app), replicas, fmt.Sprint(7500/podsPerNode, "m"), changes...))
	}
	return view
}

func add(view *cluster.View, parts ...objects) {
	for _, object := range slices.Concat(parts...) {
		view.Add(object)
	}
}

// ownLabel gives each replica a shape of its own, as a StatefulSet does.
func ownLabel(p *corev1.Pod) { p.Labels[appsv1.StatefulSetPodNameLabel] = p.Name }

var oneGi = requesting(corev1.ResourceMemory, "1Gi")

var workloads = []struct {
	name string
	make func(count int) objects
}{
	{"plain", func(count int) objects { return pods("web", count, "500m", oneGi) }},
	{"anti-affine", func(count int) objects { return pods("web", count, "500m", oneGi, apart(hostKey)) }},
	{"zone-spread", func(count int) objects { return pods("web", count, "500m", oneGi, spreadOver(zoneKey)) }},
	{"volumes", func(count int) objects {
		made := pods("db", count, "500m", oneGi, ownLabel, mounting(""))
		for i := range count {
			made = append(made, aDisk(fmt.Sprint("db-", i), in(ebsZoneKey, benchZones[i%len(benchZones)]))...)
		}
		return made
	}},
	{"all-different", func(count int) (made objects) {
		random := rand.New(rand.NewPCG(1, 1))
		for i := range count {
			made = append(made, pods(fmt.Sprint("job-", i), 1, fmt.Sprint(100+random.IntN(2000), "m"),
				requesting(corev1.ResourceMemory, fmt.Sprint(100+random.IntN(4000), "Mi")))...)
		}
		return made
	}},
}

// BenchmarkScaling plans for two pending pods a node, among 30 running ones a node.
func BenchmarkScaling(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		busy := busyCluster(nodes, 30)
		for _, workload := range workloads {
			b.Run(fmt.Sprintf("%s/nodes=%d", workload.name, nodes), func(b *testing.B) {
				view := *busy
				view.Pods, view.Claims, view.Volumes = busy.Pods.Clone(), maps.Clone(busy.Claims), maps.Clone(busy.Volumes)
				add(&view, workload.make(2*nodes))
				benchmarkMake(b, &view)
			})
		}
	}
}

func BenchmarkEveryday(b *testing.B) {
	empty := aPool("pool", "4", atMost(10_000))
	b.Run("1000 anti-affine pods", func(b *testing.B) { benchmarkMake(b, viewOf(empty, workloads[1].make(1000))) })
	b.Run("5000 plain pods", func(b *testing.B) { benchmarkMake(b, viewOf(empty, workloads[0].make(5000))) })
	view := busyCluster(2000, 13)
	b.Run("2000 nodes, none pending", func(b *testing.B) { benchmarkMake(b, view) })
	b.Run("2000 nodes, drain each", func(b *testing.B) {
		measureCPU(b, func() {
			drain := NewDrain(view, DefaultOptions(), now)
			for name := range view.Nodes {
				drain.Remove(name)
			}
		})
	})
	add(view, pods("web", 1, "2"))
	b.Run("2000 nodes, one pending", func(b *testing.B) { benchmarkMake(b, view) })
}

func benchmarkMake(b *testing.B, view *cluster.View) {
	var made Plan
	measureCPU(b, func() { made = Make(view, nil, DefaultOptions(), now) })
	if i := slices.IndexFunc(made.Pods, func(p PodPlan) bool { return p.Verdict == Blocked }); i >= 0 {
		b.Fatalf("pod %s is blocked: %s", made.Pods[i].Pod.Name, made.Pods[i].Message)
	}
	b.ReportMetric(float64(nodesAdded(made)), "nodes-added")
}

// measureCPU reports the process's CPU time, the collector's included. A busy machine disturbs it less than the clock.
func measureCPU(b *testing.B, run func()) {
	used := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	before := used()
	for b.Loop() {
		run()
	}
	b.ReportMetric((used()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

func nodesAdded(made Plan) (count int32) {
	for _, step := range made.ScaleUps {
		count += step.Add
	}
	return count
}
