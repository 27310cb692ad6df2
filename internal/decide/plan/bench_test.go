package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
)

var benchZones = []string{"a", "b", "c"}

// busyCluster has a pool of 8-core nodes in each zone. Its pods leave no node more than half a core, and
// share no shape with those of a cluster of another name.
func busyCluster(name string, nodes, podsPerNode int) *cluster.View {
	view := viewOf(aDaemonSet("agent", "100m"))
	members := make([][]func(*poolStatus), len(benchZones))
	for i := range nodes {
		node, zone := fmt.Sprint("node-", i), i%len(benchZones)
		members[zone] = append(members[zone], member(node))
		add(view, aNode(node, benchZones[zone], func(n *corev1.Node) { n.Status.Allocatable = size("8") }), aCSINode(node, 25, ebsZoneKey))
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
		add(view, pods(fmt.Sprint(name, "-running-", app), replicas, fmt.Sprint(7500/podsPerNode, "m"), changes...))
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

// helmRelease is five anti-affine replicas. All releases have the label that sorts first in common.
func helmRelease(name string) objects {
	return pods(name, 5, "500m", oneGi, apart(hostKey), func(p *corev1.Pod) {
		p.Labels = map[string]string{"app.kubernetes.io/component": "server", "app.kubernetes.io/instance": name}
		p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels = p.Labels
	})
}

func allDifferent(app string, count int) (made objects) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range count {
		made = append(made, pods(fmt.Sprint(app, "-", i), 1, fmt.Sprint(100+random.IntN(2000), "m"),
			requesting(corev1.ResourceMemory, fmt.Sprint(100+random.IntN(4000), "Mi")))...)
	}
	return made
}

// withDaemonRollout makes half of the pods those of a DaemonSet, one for each node.
func withDaemonRollout(app string, count int) objects {
	made := allDifferent(app, count/2)
	for i := range count / 2 {
		made = append(made, pods(fmt.Sprint(app, "-agent-", i), 1, "10m", ownedBy("DaemonSet", "agent"), func(p *corev1.Pod) {
			p.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{in("metadata.name", fmt.Sprint("node-", i))}}},
			}}
		})...)
	}
	return made
}

var workloads = []struct {
	name string
	make func(app string, count int) objects
}{
	{"plain", func(app string, count int) objects { return pods(app, count, "500m", oneGi) }},
	{"anti-affine", func(app string, count int) objects { return pods(app, count, "500m", oneGi, apart(hostKey)) }},
	{"zone-spread", func(app string, count int) objects { return pods(app, count, "500m", oneGi, spreadOver(zoneKey)) }},
	{"volumes", func(app string, count int) objects {
		made := pods(app, count, "500m", oneGi, ownLabel, mounting(""))
		for i := range count {
			made = append(made, aDisk(fmt.Sprint(app, "-", i), in(ebsZoneKey, benchZones[i%len(benchZones)]))...)
		}
		return made
	}},
	{"all-different", allDifferent},
	{"helm-releases", func(app string, count int) (made objects) {
		for i := range count / 5 {
			made = append(made, helmRelease(fmt.Sprint(app, "-", i))...)
		}
		return made
	}},
	{"daemon-rollout", withDaemonRollout},
}

// withPending returns a copy of the cluster with two pending pods a node.
func withPending(busy *cluster.View, app string, workload func(app string, count int) objects) *cluster.View {
	view := *busy
	view.Pods, view.Claims, view.Volumes = busy.Pods.Clone(), maps.Clone(busy.Claims), maps.Clone(busy.Volumes)
	add(&view, workload(app, 2*len(view.Nodes)))
	return &view
}

const smallNodes, largeNodes, runningPerNode = 500, 5000, 30

// BenchmarkScaling times, in each round, one large cluster and ten small ones. So both sizes have the
// same heap and the same share of the processor's cache, and a machine whose speed varies slows both alike.
func BenchmarkScaling(b *testing.B) {
	busy := []*cluster.View{busyCluster("large", largeNodes, runningPerNode)}
	for i := range largeNodes / smallNodes {
		busy = append(busy, busyCluster(fmt.Sprint("small", i), smallNodes, runningPerNode))
	}
	for _, workload := range workloads {
		b.Run(workload.name, func(b *testing.B) {
			views := make([]*cluster.View, len(busy))
			for i := range views {
				views[i] = withPending(busy[i], fmt.Sprint("pending", i), workload.make)
				checkPlan(b, Make(views[i], nil, DefaultOptions(), now))
			}
			compareSizes(b, views, func(view *cluster.View) { Make(view, nil, DefaultOptions(), now) })
		})
	}
	b.Run("control", func(b *testing.B) { compareSizes(b, busy, readOnce) })
}

// compareSizes takes the large cluster first. It collects garbage between rounds only, since a collection of all
// these clusters would be charged to whichever size happened to set it off.
func compareSizes(b *testing.B, views []*cluster.View, run func(*cluster.View)) {
	meanTime := func(views []*cluster.View) time.Duration {
		start := cpuTime(b)
		for _, view := range views {
			run(view)
		}
		return (cpuTime(b) - start) / time.Duration(len(views))
	}
	var large, small time.Duration
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for round := 0; b.Loop(); round++ {
		if round%10 == 0 {
			runtime.GC()
		}
		large += meanTime(views[:1])
		small += meanTime(views[1:])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(large.Seconds()*1000/float64(b.N), "large-ms")
	b.ReportMetric(small.Seconds()*1000/float64(b.N), "small-ms")
	b.ReportMetric(float64(large)/float64(small), "large/small")
}

// readOnce is the control. Its work is exactly linear, so any ratio above ten comes from the machine.
func readOnce(view *cluster.View) {
	var sum int64
	for name, node := range view.Nodes {
		sum += node.Status.Allocatable.Cpu().MilliValue() + int64(len(node.Labels[zoneKey]))
		for _, resident := range view.Pods.On(name) {
			sum += int64(resident.Shape.Priority)
		}
	}
	runtime.KeepAlive(sum)
}

func BenchmarkEveryday(b *testing.B) {
	empty := aPool("pool", "4", atMost(10_000))
	b.Run("1000 anti-affine pods", func(b *testing.B) { benchmarkMake(b, viewOf(empty, workloads[1].make("web", 1000))) })
	b.Run("5000 plain pods", func(b *testing.B) { benchmarkMake(b, viewOf(empty, workloads[0].make("web", 5000))) })
	view := busyCluster("large", 2000, 13)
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
	checkPlan(b, made)
	b.ReportMetric(float64(nodesAdded(made)), "nodes-added")
}

func checkPlan(b *testing.B, made Plan) {
	if i := slices.IndexFunc(made.Pods, func(p PodPlan) bool { return p.Verdict == Blocked }); i >= 0 {
		b.Fatalf("pod %s is blocked: %s", made.Pods[i].Pod.Name, made.Pods[i].Message)
	}
}

// cpuTime is the process's, the collector's included. A busy machine disturbs it less than the clock.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measureCPU(b *testing.B, run func()) {
	runtime.GC()
	before := cpuTime(b)
	for b.Loop() {
		run()
	}
	b.ReportMetric((cpuTime(b)-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

func nodesAdded(made Plan) (count int32) {
	for _, step := range made.ScaleUps {
		count += step.Add
	}
	return count
}
