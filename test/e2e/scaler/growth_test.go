package scaler_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestAWaitingBatchGetsOneCallAndThenAnIdlePoolIsNotRewritten(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		pool := b.addPool("web", fakecloud.Pool{})
		var pods []*corev1.Pod
		for i := range 6 {
			pods = append(pods, b.pod("web", fmt.Sprint("web-", i), objects.OnePerNode("web")))
			shared.Create(b, pods[i])
		}
		huge := b.pod("web", "huge", objects.Requesting("64", "1Gi"))
		shared.Create(b, huge)
		proxy := shared.Proxy(b)
		unmoor := shared.Run(b, b.options(proxy))

		b.awaitRunning(pods...)
		b.awaitEvent(pods[0], "TriggeredScaleUp", pool)
		b.awaitEvent(huge, "NotTriggerScaleUp", "")
		b.check(expect("growth calls", len(b.calls(fakecloud.Grow, pool)), 1))
		b.check(expect("size", b.cloud.Desired(pool), 6))
		b.awaitMetric(unmoor, 6, "unmoor_machines_added_total", "pool="+pool)
		b.awaitMetric(unmoor, 6, "unmoor_pool_instances", "pool="+pool, "state=Running")

		writes := func() int {
			return len(slices.DeleteFunc(proxy.Requests(), func(r apiproxy.Request) bool { return r.Name != pool || !r.Writes() }))
		}
		lab.Eventually(b, "several scans pass without a write", func() error {
			before := writes()
			return lab.Hold(b.Context(), 3*time.Second, func() error { return expect("writes", writes(), before) })
		})
	})
}

func TestAPodGetsANodeInItsZone(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		zones := []string{b.cloud.Zone(1), b.cloud.Zone(2), b.cloud.Zone(3)}
		plain := b.addPool("plain", fakecloud.Pool{Zones: zones})
		// LaunchInstances does not serve a group with a launch configuration.
		balanced := b.addPool("balanced", fakecloud.Pool{Zones: zones, AWS: fakecloud.AWSOptions{LaunchConfiguration: true}})
		b.run()
		inZone := objects.Selecting(b.cloud.CSIZoneKey(), zones[2])
		pods := []*corev1.Pod{b.pod("plain", "plain", inZone), b.pod("balanced", "balanced", inZone)}
		shared.Create(b, pods[0], pods[1])

		b.awaitRunning(pods...)
		b.check(expect("size of the balanced pool", b.cloud.Desired(balanced), 3))
		b.check(expect("calls to the balanced pool", len(b.calls(fakecloud.Grow, balanced)), 1))
		if b.cloud.Name() == "aws" {
			b.check(expect("size of the pool that aims", b.cloud.Desired(plain), 1))
			b.check(expect("zone of the launch", b.calls(fakecloud.Grow, plain)[0].Zone, zones[2]))
		}
	})
}

func TestPodsMoveOnFromAPoolWithoutCapacity(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		// The smaller machine wastes less, so it is tried first.
		spot := b.addPool("work", fakecloud.Pool{Name: "spot", Spot: true, Size: fakecloud.Small})
		onDemand := b.addPool("work", fakecloud.Pool{Name: "on-demand"})
		b.cloud.SetTrouble(spot, fakecloud.Trouble{Shortage: fakecloud.NoCapacity})
		unmoor := b.run()
		pod := b.pod("work", "job", objects.Requesting("1", "1Gi"))
		shared.Create(b, pod)

		// The provision time is 15 minutes, so only reading the failure gets here in time.
		b.awaitRunning(pod)
		b.check(expect("calls to the spot pool", len(b.calls(fakecloud.Grow, spot)), 1))
		b.check(expect("size of the on-demand pool", b.cloud.Desired(onDemand), 1))
		b.awaitMetric(unmoor, 1, "unmoor_pool_backoff", "pool="+spot, "reason=NoCapacity")
		b.awaitEvent(record(spot), "FailedToScaleUpGroup", "NoCapacity")
	})
}

func TestAThrottledGrowthWaitsAsToldAndOneWithALostReplyIsNotRepeated(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		slow, other := b.addPool("slow", fakecloud.Pool{}), b.addPool("other", fakecloud.Pool{})
		const retryAfter = 6 * time.Second
		b.cloud.Inject(fakecloud.Fault{Effect: fakecloud.Throttle, Kind: fakecloud.Grow, Pool: slow, Times: 1, RetryAfter: retryAfter})
		b.cloud.Inject(fakecloud.Fault{Effect: fakecloud.LoseReply, Kind: fakecloud.Grow, Pool: other, Times: 1})
		pods := []*corev1.Pod{b.pod("slow", "slow"), b.pod("other", "other")}
		shared.Create(b, pods[0], pods[1])
		b.run()

		b.awaitRunning(pods...)
		slowCalls, otherCalls := b.calls(fakecloud.Grow, slow), b.calls(fakecloud.Grow, other)
		lab.Must(b, expect("calls to the throttled pool", len(slowCalls), 2))
		lab.Must(b, expect("calls whose reply was lost", len(otherCalls), 1))
		b.check(expect("Retry-After was honoured", slowCalls[1].Time.Sub(slowCalls[0].Time) >= retryAfter, true))
	})
}

func TestBuyingStopsForAPodThatNewNodesDoNotTake(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		pool := b.addPool("liar", fakecloud.Pool{UntaggedTaints: []corev1.Taint{{Key: "surprise", Effect: corev1.TaintEffectNoSchedule}}})
		b.run()
		pod := b.pod("liar", "app")
		shared.Create(b, pod)

		b.awaitEvent(pod, "NotTriggerScaleUp", "did not place it")
		lab.Consistently(b, 3*time.Second, "nothing more is bought", func() error { return expect("size", b.cloud.Desired(pool), 3) })
	})
}

func TestALearnedTemplateSurvivesARestartAtZeroButNotANewLaunchTemplate(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		pool := b.addPool("quiet", fakecloud.Pool{Desired: 1, UntaggedLabels: map[string]string{"disk": "fast"}})
		b.awaitNodes(pool)
		knows := func(want string, source api.TemplateSource) func() error {
			return func() error {
				status, err := b.status(pool)
				if err != nil {
					return err
				}
				return expect("template", fmt.Sprint(status.Template.Labels["disk"], status.TemplateSource), fmt.Sprint(want, source))
			}
		}
		first := b.run()
		lab.Eventually(b, "the label is learned", knows("fast", api.TemplateFromMembers))
		first.Kill()
		member := b.cloud.Machines(pool)[0]
		b.cloud.Resize(pool, 0)
		lab.Must(b, shared.Kubelets.RemoveNode(b.Context(), member.NodeName))

		b.run()
		pod := b.pod("quiet", "app", objects.Selecting("disk", "fast"))
		shared.Create(b, pod)
		b.awaitRunning(pod)

		b.cloud.EditPool(pool, func(pool *fakecloud.Pool) { pool.Image, pool.Size, pool.UntaggedLabels = 1, fakecloud.Large, nil })
		lab.Eventually(b, "the new size is promised", func() error {
			status, err := b.status(pool)
			return errors.Join(err, expect("cores", status.Template.Allocatable.Cpu().Value(), 16))
		})
		if b.cloud.Name() == "azure" {
			// A scale set does not show its labels, so they stay until a member of the new model tells them.
			b.check(knows("fast", api.TemplateFromMembers)())
		} else {
			b.check(knows("", api.TemplateFromCloud)())
		}
	})
}

func TestAPoolIsGrownToItsMinimum(t *testing.T) {
	b := newBed(t, fakeazure.Start(shared.Kubelets))
	pool := b.addPool("short", fakecloud.Pool{Min: 2, Desired: 2, Spot: true})
	b.cloud.Reclaim(b.awaitNodes(pool)[0].ProviderID)
	b.awaitSize(pool, 1)
	b.run("--enforce-node-group-min-size")

	b.awaitSize(pool, 2)
	b.awaitEvent(record(pool), "ScaledUpGroup", "from 1 to 2")
}
