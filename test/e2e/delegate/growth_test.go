package delegate

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/test/lab"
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
	// from is the size at first, and to the size at the end.
	from, to int32
}

type situation struct {
	name     string
	groups   []group
	key      string
	diskZone int
	options  []objects.PodOption

	tries int
	// ending is "runs", "given up" or "left".
	ending string
}

var situations = []situation{
	{name: "unknown-key", groups: []group{{[]int{1}, 1, 1}, {[]int{2}, 0, 1}}, key: unknownKey, diskZone: 2, tries: 1, ending: "runs"},
	{name: "three-zones", groups: []group{{[]int{1, 2, 3}, 1, 2}}, key: csi.EBSZoneKey, diskZone: 2, tries: 2, ending: "runs"},
	{name: "last-of-three-zones", groups: []group{{[]int{1, 2, 3}, 1, 3}}, key: csi.EBSZoneKey, diskZone: 3, tries: 3, ending: "runs"},
	{name: "at-zero", groups: []group{{[]int{1, 2, 3}, 0, 2}}, key: csi.EBSZoneKey, diskZone: 2, tries: 3, ending: "runs"},
	{name: "no-group-in-zone", groups: []group{{[]int{1}, 1, 2}}, key: csi.EBSZoneKey, diskZone: 2, tries: 2, ending: "given up"},
	{name: "pod-wants-another-zone", groups: []group{{[]int{1, 2, 3}, 1, 1}}, key: csi.EBSZoneKey, diskZone: 2, ending: "left",
		options: []objects.PodOption{objects.Selecting(corev1.LabelTopologyZone, "us-east-1c")}},
}

func (s situation) pools(cloud fakecloud.Cloud) (pools []fakecloud.Pool) {
	for i, group := range s.groups {
		pool := fakecloud.Pool{Name: fmt.Sprint(s.name, "-", i), Max: 10, Desired: group.from, Labels: map[string]string{testLabel: s.name}}
		for _, zone := range group.zones {
			pool.Zones = append(pool.Zones, cloud.Zone(zone))
		}
		if s.key == unknownKey {
			pool.UntaggedLabels = map[string]string{unknownKey: pool.Zones[0]}
		}
		pools = append(pools, pool)
	}
	return pools
}

func (s situation) checkSizes(cloud fakecloud.Cloud, size func(group) int32) error {
	for i, pool := range s.pools(cloud) {
		if got, want := cloud.Desired(pool.Name), size(s.groups[i]); got != want {
			return fmt.Errorf("group %s has size %d, want %d", pool.Name, got, want)
		}
	}
	return nil
}

func TestPodsThatTheAutoscalerRefusesGetTheirNode(t *testing.T) {
	ctx, cloud := t.Context(), fakeaws.Start(shared.Kubelets)
	t.Cleanup(cloud.Close)
	var pools []fakecloud.Pool
	for _, s := range situations {
		pools = append(pools, s.pools(cloud)...)
	}
	startAutoscaler(t, cloud, pools)
	pods := map[string]*corev1.Pod{}
	for _, s := range situations {
		shared.Create(t, objects.Namespace(s.name))
		pods[s.name] = createStuckPod(t, s.name, s.key, cloud.Zone(s.diskZone), s.options...)
	}
	for _, s := range situations {
		refusal := awaitEvents(t, pods[s.name], "NotTriggerScaleUp", 1)[0]
		t.Logf("%s, without Unmoor: %s", s.name, refusal.Message)
		lab.Must(t, s.checkSizes(cloud, func(g group) int32 { return g.from }))
	}

	unmoor := runUnmoor(t)
	began := time.Now()
	for _, s := range situations {
		pod := pods[s.name]
		switch s.ending {
		case "runs":
			lab.Eventually(t, s.name+" runs", func() error { return shared.PodRunning(ctx, pod.Namespace, pod.Name) })
			lab.Must(t, shared.Refresh(ctx, pod))
			t.Logf("%s runs %s after Unmoor is ready", s.name, pod.Status.StartTime.Sub(began).Round(time.Second))
		case "given up":
			awaitEvents(t, pod, string(delegate.GiveUp), 1)
			checkExplained(t, pod, "try 1 asked the autoscaler for a node in zone us-east-1b: the autoscaler refused", "where the pool already had one", "given up")
		}
		awaitPlaceholders(t, pod, 0)
		if tries := awaitEvents(t, pod, string(delegate.Ask), s.tries); len(tries) != s.tries {
			t.Errorf("%s had %d tries, want %d", s.name, len(tries), s.tries)
		}
	}
	lab.Eventually(t, "the freed pods are counted", func() error {
		metrics, err := unmoor.Metrics(ctx)
		if freed := metrics.Sum("unmoor_pods_freed_total", "action=RequestNode"); err == nil && freed != 4 {
			err = fmt.Errorf("the count is %g", freed)
		}
		return err
	})
	// With no placeholder left, nothing more can be bought.
	for _, s := range situations {
		lab.Must(t, s.checkSizes(cloud, func(g group) int32 { return g.to }))
	}
}

// One node has room for all three placeholders, and can run only one of the replicas.
func TestAntiAffineReplicasThatTheAutoscalerRefusesGetANodeEach(t *testing.T) {
	cloud, namespace := fakeaws.Start(shared.Kubelets), shared.NewNamespace(t)
	t.Cleanup(cloud.Close)
	zone := cloud.Zone(2)
	startAutoscaler(t, cloud, []fakecloud.Pool{{
		Name: "replicas", Max: 10, Zones: []string{zone}, Labels: map[string]string{testLabel: namespace}, UntaggedLabels: map[string]string{unknownKey: zone},
	}})
	var replicas []*corev1.Pod
	for i := range 3 {
		replicas = append(replicas, createStuckReplica(t, namespace, fmt.Sprint("db-", i), unknownKey, zone, objects.Requesting("500m", "1Gi"), objects.OnePerNode("db"),
			func(pod *corev1.Pod) {
				pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Database", Name: "db", UID: "db", Controller: new(true)}}
			}))
	}
	for _, pod := range replicas {
		awaitEvents(t, pod, "NotTriggerScaleUp", 1)
	}

	runUnmoor(t)
	for _, pod := range replicas {
		lab.Eventually(t, pod.Name+" runs", func() error { return shared.PodRunning(t.Context(), namespace, pod.Name) })
		awaitPlaceholders(t, pod, 0)
	}
	if size := cloud.Desired("replicas"); size != 3 {
		t.Errorf("the group has size %d, want 3", size)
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
