package scaler_test

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

func TestAnInstanceHeldByItsHookIsNeitherCapacityNorATarget(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		// The harder case: the group does not replace the instance while the hook holds it.
		b.cloud.SetBehaviour(fakecloud.Behaviour{TerminatingCounts: true, DecrementsLate: true})
		pool := b.addPool("spot", fakecloud.Pool{Desired: 1, Spot: true})
		held := b.awaitNodes(pool)[0]
		b.cloud.SetTrouble(pool, fakecloud.Trouble{HoldTerminations: true})
		b.run()
		b.cloud.Reclaim(held.ProviderID)
		lab.Must(b, shared.Kubelets.RemoveNode(b.Context(), held.NodeName))
		first, second := b.pod("spot", "first", objects.OnePerNode("job")), b.pod("spot", "second", objects.OnePerNode("job"))
		shared.Create(b, first, second)

		b.awaitRunning(first, second)
		lab.Consistently(b, 4*time.Second, "the held instance is left alone", b.noCalls(fakecloud.Remove))
		b.check(expect("the held instance", b.cloud.Machines(pool)[0].Phase, fakecloud.Terminating))
		b.check(expect("machines ever launched", len(b.cloud.History(pool)), 3))
	})
}

func TestAnUnregisteredInstanceIsRemovedOnce(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		b.cloud.SetBehaviour(fakecloud.Behaviour{RepeatsDecrement: true, DeniesMissing: true, AcceptsMissing: true})
		pool := b.addPool("sick", fakecloud.Pool{Desired: 2})
		b.awaitNodes(pool)
		b.cloud.SetTrouble(pool, fakecloud.Trouble{NeverRegister: true, HoldTerminations: true})
		b.cloud.Resize(pool, 3)
		sick := b.cloud.Machines(pool)[2]

		// The first call is denied. The second works, but its reply is lost, reads lag and the scaler is killed.
		b.cloud.Inject(fakecloud.Fault{Effect: fakecloud.Deny, Kind: fakecloud.Remove, Times: 1})
		b.cloud.Inject(fakecloud.Fault{Effect: fakecloud.LoseReply, Kind: fakecloud.Remove, Times: 1})
		b.cloud.LagReads(4 * time.Second)
		flags := []string{"--max-node-provision-time=2s", "--cloud-read-lag=6s"}
		first := b.run(flags...)
		b.awaitSize(pool, 2)
		first.Kill()
		b.run(flags...)

		lab.Eventually(b, "reads show that the call took effect", func() error {
			status, err := b.status(pool)
			if err != nil {
				return err
			}
			return expect("an accepted removal", slices.ContainsFunc(status.Removals, func(removal api.Removal) bool {
				return removal.ID == sick.ID && removal.Outcome == api.RemovalAccepted
			}), true)
		})
		b.check(expect("calls", len(b.cloud.Calls(fakecloud.Remove)), 2))
		b.check(expect("terminations", b.cloud.History(pool)[2].Terminations, 1))
		b.check(expect("size", b.cloud.Desired(pool), 2))
	})
}

func TestNoNodeLooksEmptyWhilePodListsFail(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		pool := b.addPool("busy", fakecloud.Pool{Desired: 2})
		busy := b.awaitNodes(pool)[0]
		shared.Create(b, b.pod("busy", "database", objects.OnNode(busy.NodeName)))
		proxy := shared.Proxy(b)
		var lists atomic.Int32
		heal := proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) (fault apiproxy.Fault) {
			if request.Resource == "pods" && request.Verb == "list" {
				fault.Status = []int{http.StatusTooManyRequests, http.StatusGatewayTimeout}[lists.Add(1)%2]
			}
			return fault
		}})
		unmoor := shared.Launch(b, b.options(proxy, "--scale-down-unneeded-time=0s"))

		lab.Eventually(b, "several lists have failed", func() error { return expect("enough", lists.Load() >= 5, true) })
		b.check(b.noCalls()())
		b.check(expect("ready", unmoor.Ready(b.Context()) == nil, false))
		heal()
		b.awaitSize(pool, 1)
		b.check(expect("the busy machine", b.cloud.History(pool)[0].Phase, fakecloud.Running))
	})
}

func TestAStalledPodWatchCostsNoBusyNode(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		pool := b.addPool("busy", fakecloud.Pool{Desired: 1})
		name := b.awaitNodes(pool)[0].NodeName
		proxy := shared.Proxy(b)
		// The pod arrives, unseen, between the choice of the node and its taint.
		var arrived atomic.Bool
		proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
			if request.Verb == "patch" && request.Name == name && !arrived.Swap(true) {
				proxy.StallOpenWatches("pods")
				b.check(shared.CreateAll(b.Context(), b.pod("busy", "database", objects.OnNode(name), objects.Annotated(safeToEvict, "false"))))
			}
			return apiproxy.Fault{}
		}})
		unmoor := shared.Run(b, b.options(proxy, "--scale-down-unneeded-time=1s"))

		b.awaitEvent(named(name), "ScaleDownFailed", "database has come to it")
		lab.Eventually(b, "the taint is lifted", b.tainted(name, removalTaint, false))
		lab.Eventually(b, "the pods are listed again", func() error {
			return expect("a second full list", len(slices.DeleteFunc(proxy.Requests(), func(r apiproxy.Request) bool {
				return r.Resource != "pods" || r.Verb != "list" || !r.Query.Has("limit")
			})) > 1, true)
		})
		b.awaitMetric(unmoor, 1, "unmoor_view_fresh")

		// With nothing to contradict it, a stall shows by its silence.
		resume := proxy.StallWatches("pods")
		b.awaitMetric(unmoor, 0, "unmoor_view_fresh")
		resume()
		b.awaitMetric(unmoor, 1, "unmoor_view_fresh")
		b.check(b.noCalls(fakecloud.Remove)())
	})
}
