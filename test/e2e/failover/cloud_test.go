package failover_test

import (
	"slices"
	"testing"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

func TestTheCloudIsAskedWithoutAScaler(t *testing.T) {
	for _, cloud := range []fakecloud.Cloud{fakeaws.Start(nil), fakeazure.Start(nil)} {
		t.Cleanup(cloud.Close)
		t.Run(cloud.Name(), func(t *testing.T) {
			cloud.AddPool(fakecloud.Pool{Name: "workers", Max: 2})
			machines, proxy := cloud.Adopt("workers", 2), shared.Proxy(t)
			shared.Run(t, lab.UnmoorOptions{Proxy: proxy, NoWebhook: true, Env: cloud.Env(), Flags: []string{"--leader-elect=false", "--cloud-provider=" + cloud.Name()}})
			t.Cleanup(func() {
				if calls := cloud.Calls(); slices.ContainsFunc(calls, func(call fakecloud.Call) bool { return call.Kind != fakecloud.Read }) {
					t.Errorf("not only reads reached the cloud: %+v", calls)
				}
			})
			start := func(t *testing.T, machine int) *workload {
				t.Helper()
				t.Parallel()
				w := newWorkload(t, proxy)
				w.old.ProviderID = machines[machine].ProviderID
				w.start(csi.ClassEBS).add(w.next)
				return w
			}

			t.Run("a stopped machine", func(t *testing.T) {
				w := start(t, 0)
				cloud.SwitchOff(w.old.ProviderID, fakecloud.Stopped)
				w.halt()
				w.awaitMoved()
				if outage := w.awaitOutage(api.NodeOff, "TaintOutOfService node/"+w.old.NodeName); outage.Status.Machine == "" {
					t.Errorf("the cloud's answer is not in %+v", outage.Status)
				}
				w.add(w.old)
				lab.Eventually(t, "the taint is lifted", w.taintIs(""))
			})
			t.Run("a machine that outlives its Node", func(t *testing.T) {
				w := start(t, 1)
				w.deleteNode()
				w.awaitEvent(pins.ReasonMachineRunning)
				w.awaitOutage(api.NodeAlive)
				lab.Must(t, w.untouched())
				cloud.SwitchOff(w.old.ProviderID, fakecloud.Stopped)
				w.awaitMoved()
			})
		})
	}
}
