package cloud_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/aws"
	"unmoor.io/unmoor/scaler/internal/azure"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/cloud/cloudtest"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

func TestMain(m *testing.M) { cloudtest.Main(m) }

// onBothClouds runs a part of the contract that every provider keeps.
func onBothClouds(t *testing.T, test func(*testing.T, *cloudtest.Rig)) {
	t.Helper()
	t.Run("aws", func(t *testing.T) { test(t, cloudtest.New(t, fakeaws.Start(nil), aws.New)) })
	t.Run("azure", func(t *testing.T) { test(t, cloudtest.New(t, fakeazure.Start(nil), azure.New)) })
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func summary(pools []cloud.Pool) []string {
	var lines []string
	for _, pool := range pools {
		lines = append(lines, fmt.Sprintf("%s %d<=%d<=%d machines=%d unread=%t", pool.Name, pool.Min, pool.Desired, pool.Max, len(pool.Machines), pool.Unread))
	}
	return lines
}

func TestDiscoveryFollowsPagesAndFlags(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		rig.Fake.SetBehaviour(fakecloud.Behaviour{PageSize: 2})
		rig.Fake.AddPool(fakecloud.Pool{Name: "c", Min: 1, Desired: 5, Max: 9})
		rig.Fake.AddPool(fakecloud.Pool{Name: "foreign", Desired: 1, Max: 9, Undiscoverable: true})
		rig.Fake.AddPool(fakecloud.Pool{Name: "b", Max: 2})
		rig.Fake.AddPool(fakecloud.Pool{Name: "a", Max: 3, Size: fakecloud.Arm})
		equal(t, "selected pools", summary(rig.All()), []string{
			"a 0<=0<=3 machines=0 unread=false", "b 0<=0<=2 machines=0 unread=false", "c 1<=5<=9 machines=5 unread=false",
		})
		for _, name := range []string{"foreign", "missing"} {
			_, err := rig.Pool(t.Context(), name)
			rig.Want(err, cloud.ErrNotFound)
		}

		rig.Discover(nil, []string{"1:4:foreign", "0:1:missing"})
		equal(t, "named pools", summary(rig.All()), []string{"foreign 1<=1<=4 machines=1 unread=false", "missing 0<=0<=0 machines=0 unread=true"})
	})
}

func TestMachinesMatchTheirNodes(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		zones := []string{rig.Fake.Zone(1), rig.Fake.Zone(3)}
		rig.Fake.AddPool(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
		nodes := rig.Fake.Adopt("p", 2)
		var want []cloud.Machine
		for i, machine := range rig.Fake.Machines("p") {
			want = append(want, cloud.Machine{ID: machine.ID, ProviderID: nodes[i].ProviderID, Zone: zones[i], State: api.InstanceRunning})
		}
		pool := rig.Read("p")
		equal(t, "machines", pool.Machines, want)
		equal(t, "zones", pool.Zones, zones)
	})
}

func TestTemplatePromisesWhatNodesDeliver(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		for _, size := range []fakecloud.Size{fakecloud.Small, fakecloud.Medium, fakecloud.Large, fakecloud.GPU, fakecloud.PartGPU, fakecloud.Arm} {
			for _, managed := range []bool{false, true} {
				name := fmt.Sprintf("size%d-%t", size, managed)
				template := rig.Add(fakecloud.Pool{
					Name: name, Max: 1, Size: size, Managed: managed, Spot: true, Zones: []string{rig.Fake.Zone(1)},
					Labels: map[string]string{"example.com/Team_name": "ci"},
					Taints: []corev1.Taint{{Key: "example.com/dedicated", Effect: corev1.TaintEffectNoExecute}},
				}).Template
				node := rig.Fake.Adopt(name, 1)[0]

				delete(node.Labels, corev1.LabelHostname)
				delete(node.Labels, corev1.LabelTopologyZone)
				equal(t, name+" labels", template.Labels, node.Labels)
				equal(t, name+" taints", template.Taints, node.Taints)
				equal(t, name+" attach limits", template.AttachLimits, map[string]int32{node.CSIDriver: node.AttachLimit})
				equal(t, name+" resources", slices.Sorted(maps.Keys(template.Allocatable)), slices.Sorted(maps.Keys(node.Allocatable)))
				for key, delivered := range node.Allocatable {
					promised := template.Allocatable[key]
					if share := promised.AsApproximateFloat64() / delivered.AsApproximateFloat64(); share > 1 || share < 0.95 {
						t.Errorf("%s: promised %s of %s, but the node has %s", name, &promised, key, &delivered)
					}
				}
			}
		}
	})
}

func templateTag(rig *cloudtest.Rig, rest string) string {
	key := "k8s.io/cluster-autoscaler/node-template/" + rest
	if rig.Fake.Name() == clouds.Azure {
		return strings.ReplaceAll(key, "/", "_")
	}
	return key
}

func TestResourceAndOptionTags(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		plain := rig.Add(fakecloud.Pool{Name: "plain", Max: 1})
		pool := rig.Add(fakecloud.Pool{Name: "p", Max: 1, Tags: map[string]string{
			templateTag(rig, "resources/example.com/dongle"):              "2",
			templateTag(rig, "resources/pods"):                            "10",
			templateTag(rig, "autoscaling-options/scaledownunneededtime"): "1m",
			templateTag(rig, "storage/lvm"):                               "1Ti",
			templateTag(rig, "storage/nvme"):                              "2x900Gi",
		}})
		equal(t, "storage", pool.Template.LocalStorage, []api.LocalStorage{
			{Class: "lvm", Count: 1, Size: resource.MustParse("1Ti")}, {Class: "nvme", Count: 2, Size: resource.MustParse("900Gi")},
		})
		equal(t, "dongles", pool.Template.Allocatable["example.com/dongle"], resource.MustParse("2"))
		equal(t, "pods", pool.Template.Allocatable.Pods().Value(), 10)
		equal(t, "options", pool.Options, map[string]string{"scaledownunneededtime": "1m"})
		// EKS reserves by the pods that the interfaces allow, and AKS by the kubelet's limit.
		equal(t, "memory against the untagged pool's", pool.Template.Allocatable.Memory().Cmp(*plain.Template.Allocatable.Memory()),
			map[string]int{clouds.AWS: 0, clouds.Azure: 1}[rig.Fake.Name()])
	})
}

func TestMalformedTagSkipsThePool(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		for i, tag := range []string{templateTag(rig, "taint/gpu"), templateTag(rig, "resources/memory"), templateTag(rig, "storage/nvme")} {
			pool := rig.Add(fakecloud.Pool{Name: fmt.Sprint("p", i), Desired: 1, Max: 2, Tags: map[string]string{tag: "true:Never"}})
			if !strings.Contains(pool.Skipped, tag) {
				t.Errorf("skipped for %q, want the tag %s named", pool.Skipped, tag)
			}
			rig.Want(rig.Grow(t.Context(), pool, cloud.Growth{Add: 1}), cloud.ErrRejected)
			rig.Want(rig.Remove(t.Context(), pool, pool.Machines[0]), cloud.ErrRejected)
		}
		equal(t, "writes", len(rig.Fake.Calls(fakecloud.Grow, fakecloud.Remove)), 0)
	})
}

func TestTaintTagSpellings(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		for i, test := range []struct {
			tag, value string
			effect     corev1.TaintEffect
			warnings   int
		}{
			{"true", "true", corev1.TaintEffectNoSchedule, 1},
			{"", "", corev1.TaintEffectNoSchedule, 1},
			{"true:NO_EXECUTE", "true", corev1.TaintEffectNoExecute, 0},
			{":PREFER_NO_SCHEDULE", "", corev1.TaintEffectPreferNoSchedule, 0},
		} {
			pool := rig.Add(fakecloud.Pool{Name: fmt.Sprint("p", i), Max: 1, Tags: map[string]string{templateTag(rig, "taint/gpu"): test.tag}})
			equal(t, test.tag+" taints", pool.Template.Taints, []corev1.Taint{{Key: "gpu", Value: test.value, Effect: test.effect}})
			equal(t, test.tag+" warnings", len(pool.Warnings), test.warnings)
		}
	})
}

func TestMixedPoolPromisesItsLeast(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		others := []fakecloud.Size{fakecloud.Small, fakecloud.Large}
		small := rig.Add(fakecloud.Pool{Name: "small", Max: 1, Size: fakecloud.Small}).Template
		mixed := rig.Add(fakecloud.Pool{
			Name: "mixed", Max: 1, Size: fakecloud.GPU,
			AWS: fakecloud.AWSOptions{MixedSizes: others}, Azure: fakecloud.AzureOptions{MixedSizes: others},
		}).Template
		delete(small.Labels, corev1.LabelInstanceTypeStable)
		equal(t, "labels", mixed.Labels, small.Labels)
		equal(t, "allocatable", mixed.Allocatable, small.Allocatable)
	})
}

func TestRevisionFollowsWhatShapesMachines(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		before := rig.Add(fakecloud.Pool{Name: "p", Desired: 1, Max: 5})
		for _, step := range []struct {
			name             string
			edit             func(*fakecloud.Pool)
			changes, outdate bool
		}{
			{"limits", func(p *fakecloud.Pool) { p.Max = 7 }, false, false},
			{"option", func(p *fakecloud.Pool) { p.Tags = map[string]string{templateTag(rig, "autoscaling-options/x"): "1"} }, false, false},
			{"load balancer", func(p *fakecloud.Pool) { p.Azure.ModelEdits++ }, false, false},
			{"label", func(p *fakecloud.Pool) { p.Labels = map[string]string{"a": "b"} }, true, false},
			{"image", func(p *fakecloud.Pool) { p.Image++ }, true, true},
			{"size", func(p *fakecloud.Pool) { p.Size = fakecloud.Large }, true, true},
		} {
			rig.Fake.EditPool("p", step.edit)
			rig.Restart()
			after := rig.Read("p")
			equal(t, step.name+" changes the revision", after.Revision != before.Revision, step.changes)
			equal(t, step.name+" outdates the machine", after.Machines[0].Outdated, step.outdate)
			before = after
		}
	})
}

func TestGrowIsOneWriteAfterAQuickRead(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		rig.Add(fakecloud.Pool{Name: "p", Desired: 1, Max: 11, Managed: true})
		operations := rig.Operations(func() { rig.Want(rig.Grow(t.Context(), rig.Read("p"), cloud.Growth{Add: 10}), nil) })
		equal(t, "calls", operations, map[string][]string{
			clouds.AWS:   {"DescribeAutoScalingGroups", "SetDesiredCapacity"},
			clouds.Azure: {"GetScaleSet", "ListScaleSetVMs", "UpdateScaleSet"},
		}[rig.Fake.Name()])
		pool := rig.Await("eleven running machines", func(pool cloud.Pool) bool {
			return len(pool.Machines) == 11 && !slices.ContainsFunc(pool.Machines, func(m cloud.Machine) bool { return m.State != api.InstanceRunning })
		})
		equal(t, "desired", pool.Desired, 11)
		equal(t, "failures", len(pool.Failures), 0)
	})
}

func TestBadWritesNeverReachTheCloud(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		pool := rig.Add(fakecloud.Pool{Name: "p", Min: 2, Desired: 2, Max: 3})
		other := rig.Add(fakecloud.Pool{Name: "other", Desired: 1, Max: 3})
		for _, growth := range []cloud.Growth{{Add: 0}, {Add: -1}, {Add: 2}, {Add: 1<<31 - 1}, {Add: 1, Zone: rig.Fake.Zone(2)}} {
			rig.Want(rig.Grow(t.Context(), pool, growth), cloud.ErrRejected)
		}
		rig.Want(rig.Remove(t.Context(), pool, pool.Machines[0]), cloud.ErrRejected)
		rig.Want(rig.Remove(t.Context(), other, pool.Machines[0]), cloud.ErrNotFound)
		equal(t, "writes", len(rig.Fake.Calls(fakecloud.Grow, fakecloud.Remove)), 0)
	})
}

func TestLaggingReadCannotShrinkAPool(t *testing.T) {
	for _, reply := range []string{"received", "lost"} {
		t.Run(reply, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
				rig.Fake.SetBehaviour(fakecloud.Behaviour{IgnoresIfMatch: true})
				pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9})
				rig.Fake.LagReads(time.Hour)
				if reply == "lost" {
					rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.LoseReply, Kind: fakecloud.Grow, Times: 1})
				}
				equal(t, "first growth failed", rig.Grow(t.Context(), pool, cloud.Growth{Add: 5}) != nil, reply == "lost")
				stale := rig.Read("p")
				equal(t, "stale size", stale.Desired, 0)
				rig.Want(rig.Grow(t.Context(), stale, cloud.Growth{Add: 1}), cloud.ErrConflict)

				rig.Fake.ClearFaults()
				rig.Want(rig.Grow(t.Context(), rig.Read("p"), cloud.Growth{Add: 1}), nil)
				equal(t, "size", rig.Fake.Desired("p"), 6)
			})
		})
	}
}

func TestWritesAreNeverRetried(t *testing.T) {
	for effect, want := range map[fakecloud.Effect]struct {
		noEffect bool
		acts     int32
	}{
		fakecloud.LoseReply:   {false, 1},
		fakecloud.ServerError: {false, 0},
		fakecloud.Deny:        {true, 0},
		fakecloud.Throttle:    {true, 0},
	} {
		t.Run(string(effect), func(t *testing.T) {
			t.Setenv("AWS_MAX_ATTEMPTS", "5")
			onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
				up, down := rig.Add(fakecloud.Pool{Name: "up", Max: 9}), rig.Add(fakecloud.Pool{Name: "down", Desired: 3, Max: 9})
				rig.Fake.Inject(fakecloud.Fault{Effect: effect, Kind: fakecloud.Grow})
				rig.Fake.Inject(fakecloud.Fault{Effect: effect, Kind: fakecloud.Remove})
				for _, err := range []error{rig.Grow(t.Context(), up, cloud.Growth{Add: 1}), rig.Remove(t.Context(), down, down.Machines[0])} {
					if err == nil || cloud.HadNoEffect(err) != want.noEffect || errors.Is(err, cloud.ErrDenied) != (effect == fakecloud.Deny) {
						t.Errorf("got error %v, want one whose HadNoEffect is %t", err, want.noEffect)
					}
				}
				equal(t, "writes", len(rig.Fake.Calls(fakecloud.Grow, fakecloud.Remove)), 2)
				equal(t, "sizes", []int32{rig.Fake.Desired("up"), rig.Fake.Desired("down")}, []int32{want.acts, 3 - want.acts})
			})
		})
	}
}

func TestRetryAfterIsKeptAndSparesGrowth(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		pool := rig.Add(fakecloud.Pool{Name: "p", Desired: 2, Max: 9})
		rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Throttle, Kind: fakecloud.Remove, Times: 1, RetryAfter: time.Hour})
		for range 2 {
			err := rig.Remove(t.Context(), pool, pool.Machines[0])
			if throttled, ok := errors.AsType[*cloud.ThrottledError](err); !ok || throttled.RetryAfter < 50*time.Minute {
				t.Fatalf("got error %v, want to be throttled for an hour", err)
			}
		}
		equal(t, "removals sent", len(rig.Fake.Calls(fakecloud.Remove)), 1)
		rig.Want(rig.Grow(t.Context(), pool, cloud.Growth{Add: 1}), nil)
	})
}

func TestShortageSurfacesOnceAndStably(t *testing.T) {
	for shortage, want := range map[fakecloud.Shortage]error{fakecloud.NoCapacity: cloud.ErrNoCapacity, fakecloud.NoQuota: cloud.ErrQuota} {
		for _, spot := range []bool{false, true} {
			t.Run(fmt.Sprint(shortage, "/spot=", spot), func(t *testing.T) {
				onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
					pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Spot: spot})
					rig.Fake.SetTrouble("p", fakecloud.Trouble{Shortage: shortage})
					start := time.Now().Truncate(time.Second)
					rig.Want(rig.Grow(t.Context(), pool, cloud.Growth{Add: 3}), nil)

					first := rig.Await("a failure", func(pool cloud.Pool) bool { return len(pool.Failures) > 0 }).Failures[0]
					rig.Want(first.Err, want)
					equal(t, "failure precedes the growth", first.Time.Before(start), false)
					rig.Restart()
					again := rig.Read("p").Failures
					if len(again) != 1 || again[0].ID != first.ID {
						t.Errorf("after a restart the failures are %v, want only %v", again, first)
					}
				})
			})
		}
	}
}

func TestRemoveEndsThatMachineOnce(t *testing.T) {
	for _, flexible := range []bool{false, true} {
		t.Run(fmt.Sprint("flexible=", flexible), func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
				rig.Fake.SetBehaviour(fakecloud.Behaviour{RepeatsDecrement: true})
				pool := rig.Add(fakecloud.Pool{Name: "p", Desired: 3, Max: 9, Azure: fakecloud.AzureOptions{Flexible: flexible}})
				rig.Fake.SetTrouble("p", fakecloud.Trouble{HoldTerminations: true})
				target := pool.Machines[1]
				rig.Want(rig.Remove(t.Context(), pool, target), nil)

				held := rig.All()[0]
				equal(t, "state", held.Machines[1].State, api.InstanceTerminating)
				equal(t, "dead while it still runs", held.Machines[1].Dead, false)
				rig.Want(rig.Remove(t.Context(), held, target), cloud.ErrConflict)

				rig.Fake.SetTrouble("p", fakecloud.Trouble{})
				gone := rig.Await("the machine to go", func(pool cloud.Pool) bool { return len(pool.Machines) == 2 })
				rig.Want(rig.Remove(t.Context(), pool, target), cloud.ErrNotFound)
				equal(t, "size", gone.Desired, 2)
				var terminations []int
				for _, machine := range rig.Fake.History("p") {
					terminations = append(terminations, machine.Terminations)
				}
				equal(t, "terminations", terminations, []int{0, 1, 0})
			})
		})
	}
}

func TestAReclaimedMachineIsNoCapacity(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		pool := rig.Add(fakecloud.Pool{Name: "p", Desired: 2, Max: 9, Spot: true})
		rig.Fake.SetTrouble("p", fakecloud.Trouble{HoldTerminations: true})
		rig.Fake.Reclaim(pool.Machines[0].ProviderID)
		for _, pool := range []cloud.Pool{rig.All()[0], rig.Read("p")} {
			equal(t, "terminating", []bool{pool.Machines[0].State == api.InstanceTerminating, pool.Machines[1].State == api.InstanceTerminating}, []bool{true, false})
		}
	})
}

func TestUnreadablePoolHoldsUpNoOther(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		rig.Fake.AddPool(fakecloud.Pool{Name: "bad", Desired: 1, Max: 2, AWS: fakecloud.AWSOptions{LaunchConfiguration: true}})
		rig.Fake.AddPool(fakecloud.Pool{Name: "good", Desired: 1, Max: 2, Managed: true})
		rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Deny, Pool: "bad"})
		rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Deny, Operation: "DescribeLaunchConfigurations"})
		pools := rig.All()
		equal(t, "pools", summary(pools), []string{"bad 0<=0<=0 machines=0 unread=true", "good 0<=1<=2 machines=1 unread=false"})
		if reason := pools[0].Skipped; !strings.Contains(reason, "access denied") || strings.Contains(reason, "\n") {
			t.Errorf("skipped for %q, want one line about access", reason)
		}

		rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Deny})
		_, err := rig.Pools(t.Context())
		rig.Want(err, cloud.ErrDenied)
	})
}

func TestConcurrentUse(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		names := []string{"a", "b", "c", "d"}
		for _, name := range names {
			rig.Fake.AddPool(fakecloud.Pool{Name: name, Desired: 1, Max: 9})
		}
		var running sync.WaitGroup
		for _, name := range names {
			running.Go(func() {
				_, listErr := rig.Pools(t.Context())
				pool, readErr := rig.Pool(t.Context(), name)
				if err := errors.Join(listErr, readErr, rig.Grow(t.Context(), pool, cloud.Growth{Add: 2})); err != nil {
					t.Error(err)
				}
			})
		}
		running.Wait()
		for _, name := range names {
			equal(t, name, rig.Fake.Desired(name), 3)
		}
	})
}

func TestLargePool(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		rig.Fake.AddPool(fakecloud.Pool{Name: "p", Max: 2000})
		rig.Fake.Adopt("p", 2000)
		ids := map[string]bool{}
		for _, machine := range rig.Read("p").Machines {
			ids[machine.ProviderID] = true
		}
		equal(t, "distinct machines", len(ids), 2000)
	})
}
