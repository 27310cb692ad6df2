package delegate

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/autoscaler"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

// unknownKey is a driver's zone label that the autoscaler's templates lack.
const unknownKey = "topology.disk.example.com/zone"

type group struct {
	zones []int
	// from is the size at first, and launched the machines that it has had by the end.
	from, launched int32
	size           fakecloud.Size
}

type situation struct {
	name     string
	groups   []group
	key      string
	diskZone int
	// managed gives the nodes a label that names their group.
	managed bool
	// shrinks has the autoscaler remove an unneeded node at once. The groups may then launch fewer machines.
	shrinks  bool
	replicas int
	options  []objects.PodOption

	// tries are each pod's. They are not counted where there are replicas.
	tries int
	// ending is "runs", "given up", "stops" or "left".
	ending string
}

func in(zones ...int) []int { return zones }

var situations = []situation{
	{name: "unknown-key", groups: []group{{zones: in(1), from: 1, launched: 1}, {zones: in(2), launched: 1}}, key: unknownKey, diskZone: 2, tries: 1, ending: "runs"},
	{name: "three-zones", groups: []group{{zones: in(1, 2, 3), from: 1, launched: 2}}, diskZone: 2, tries: 2, ending: "runs"},
	{name: "last-of-three-zones", groups: []group{{zones: in(1, 2, 3), from: 1, launched: 3}}, diskZone: 3, tries: 3, ending: "runs"},
	{name: "at-zero", groups: []group{{zones: in(1, 2, 3), launched: 2}}, diskZone: 2, tries: 3, ending: "runs"},
	{name: "other-pool-first", groups: []group{{zones: in(1), from: 1, launched: 2}, {zones: in(1, 2, 3), from: 1, launched: 2}}, managed: true, diskZone: 2, tries: 3, ending: "runs"},
	// The autoscaler prefers the smaller machines.
	{name: "other-pool-first-at-zero", groups: []group{{zones: in(1), launched: 2}, {zones: in(1, 2, 3), launched: 2, size: fakecloud.Large}}, diskZone: 2, tries: 5, ending: "runs"},
	{name: "no-group-in-zone", groups: []group{{zones: in(1), from: 1, launched: 2}}, diskZone: 2, tries: 3, ending: "given up"},
	{name: "quick-scale-down", groups: []group{{zones: in(1), launched: 3}}, shrinks: true, diskZone: 2, replicas: 5, ending: "stops"},
	{name: "pod-wants-another-zone", groups: []group{{zones: in(1, 2, 3), from: 1, launched: 1}}, diskZone: 2, ending: "left",
		options: []objects.PodOption{objects.Selecting(corev1.LabelTopologyZone, "us-east-1c")}},
	// One node has room for all three placeholders, and can run only one of the replicas.
	{name: "anti-affine", groups: []group{{zones: in(2), launched: 3}}, key: unknownKey, diskZone: 2, replicas: 3, ending: "runs",
		options: []objects.PodOption{objects.Requesting("500m", "1Gi"), objects.OnePerNode("db"), func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Database", Name: "db", UID: "db", Controller: new(true)}}
		}}},
}

func (s situation) pools(cloud fakecloud.Cloud) (pools []fakecloud.Pool) {
	for i, group := range s.groups {
		pool := fakecloud.Pool{
			Name: fmt.Sprint(s.name, "-", i), Max: 10, Desired: group.from, Size: group.size, Managed: s.managed, Labels: map[string]string{testLabel: s.name},
		}
		for _, zone := range group.zones {
			pool.Zones = append(pool.Zones, cloud.Zone(zone))
		}
		if s.key == unknownKey {
			pool.UntaggedLabels = map[string]string{unknownKey: pool.Zones[0]}
		}
		if s.shrinks {
			pool.Tags = map[string]string{autoscaler.UnneededTimeTag: "1s"}
		}
		pools = append(pools, pool)
	}
	return pools
}

func (s situation) checkLaunched(t *testing.T, cloud fakecloud.Cloud, wanted func(group) int32) {
	t.Helper()
	for i, pool := range s.pools(cloud) {
		if got, want := int32(len(cloud.History(pool.Name))), wanted(s.groups[i]); got > want || got < want && !s.shrinks {
			t.Errorf("group %s has launched %d machines, want %d", pool.Name, got, want)
		}
	}
}

func TestPodsThatTheAutoscalerRefusesGetTheirNode(t *testing.T) {
	ctx, cloud := t.Context(), fakeaws.Start(shared.Kubelets)
	t.Cleanup(cloud.Close)
	var pools []fakecloud.Pool
	for _, s := range situations {
		pools = append(pools, s.pools(cloud)...)
	}
	startAutoscaler(t, cloud, pools)
	pods, toFree := map[string][]*corev1.Pod{}, 0
	for _, s := range situations {
		shared.Create(t, objects.Namespace(s.name))
		for i := range max(1, s.replicas) {
			createDisk(t, s.name, fmt.Sprint("db-", i), cmp.Or(s.key, csi.EBSZoneKey), cloud.Zone(s.diskZone))
		}
	}
	for _, s := range situations {
		for i := range max(1, s.replicas) {
			pods[s.name] = append(pods[s.name], createPod(t, s.name, fmt.Sprint("db-", i), s.options...))
		}
	}
	for _, s := range situations {
		for _, pod := range pods[s.name] {
			awaitEvents(t, pod, "NotTriggerScaleUp", 1)
		}
		s.checkLaunched(t, cloud, func(g group) int32 { return g.from })
	}

	unmoor := runUnmoor(t)
	began := time.Now()
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) {
			for _, pod := range pods[s.name] {
				s.awaitEnding(t, pod, began)
			}
			// With no placeholder left, nothing more can be bought.
			for _, pod := range pods[s.name] {
				awaitPlaceholders(t, pod, 0)
			}
			s.checkLaunched(t, cloud, func(g group) int32 { return g.launched })
			for _, pool := range s.pools(cloud) {
				t.Logf("group %s: %d machines launched, %d left", pool.Name, len(cloud.History(pool.Name)), cloud.Desired(pool.Name))
			}
			if s.ending == "runs" {
				toFree += len(pods[s.name])
			}
		})
	}
	lab.Eventually(t, "the freed pods are counted", func() error {
		metrics, err := unmoor.Metrics(ctx)
		if freed := metrics.Sum("unmoor_pods_freed_total", "action=RequestNode"); err == nil && freed != float64(toFree) {
			err = fmt.Errorf("the count is %g, want %d", freed, toFree)
		}
		return err
	})
}

func (s situation) awaitEnding(t *testing.T, pod *corev1.Pod, began time.Time) {
	t.Helper()
	var tries []delegate.Try
	lab.Must(t, lab.Await(t.Context(), patience(), func() error {
		tries = triesOf(t, pod)
		switch last := len(tries) - 1; {
		case s.ending == "left", last >= 0 && tries[last].GaveUp:
			return nil
		case s.ending == "runs":
			return shared.PodRunning(t.Context(), pod.Namespace, pod.Name)
		case s.ending == "stops" && last >= 0 && tries[last].Fresh && tries[last].Outcome == delegate.Refused:
			return nil
		}
		return fmt.Errorf("the tries of %s go on: %+v", pod.Name, tries)
	}))
	tries = triesOf(t, pod)
	for i, try := range tries {
		t.Logf("%s, try %d, at %s: fresh=%t %s: %s %s", pod.Name, i+1, try.Started.Sub(began).Round(time.Second), try.Fresh, try.Pool, try.Outcome, try.NodeZone)
	}
	switch s.ending {
	case "runs":
		lab.Must(t, errors.Join(shared.PodRunning(t.Context(), pod.Namespace, pod.Name), shared.Refresh(t.Context(), pod)))
		t.Logf("%s runs %s after Unmoor is ready", pod.Name, pod.Status.StartTime.Sub(began).Round(time.Second))
	case "given up":
		awaitEvents(t, pod, string(delegate.GiveUp), 1)
		checkExplained(t, pod, "try 1 asked the autoscaler for a node in zone us-east-1b: the autoscaler refused", "where the pool already had one", "given up")
	}
	if s.replicas == 0 && (len(tries) != s.tries || len(awaitEvents(t, pod, string(delegate.Ask), len(tries))) != s.tries) {
		t.Errorf("it had %d tries, want %d with an Event each", len(tries), s.tries)
	}
}

func checkExplained(t *testing.T, pod *corev1.Pod, wanted ...string) {
	t.Helper()
	program, err := binaries.Unmoor()
	lab.Must(t, err)
	output, _ := exec.CommandContext(t.Context(), program, "explain", "--kubeconfig="+shared.Kubeconfig, "-n", pod.Namespace, pod.Name).CombinedOutput()
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(string(output)), " "), want) {
			t.Errorf("explain does not say %q:\n%s", want, output)
		}
	}
	t.Logf("explain:\n%s", output)
}
