package scaler_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

// Every kubelet here but the healthy pool's is silent, so only the cloud tells the machines apart.
func TestWithoutAScalerTheCloudSaysWhichMachinesAreOff(t *testing.T) {
	onBothCloudsInTurn(t, func(b *bed) {
		machines, pods := map[string]fakecloud.Machine{}, map[string]*corev1.Pod{}
		b.addPool("healthy", fakecloud.Pool{Desired: 3})
		for _, group := range []string{"stopped", "terminated", "running", "outlived"} {
			pool := b.addPool(group, fakecloud.Pool{Desired: 1, Spot: group == "terminated", Undiscoverable: true, Zones: []string{b.cloud.Zone(1)}})
			b.cloud.SetTrouble(pool, fakecloud.Trouble{KeepNodes: true})
			machines[group], pods[group] = b.cloud.Machines(pool)[0], b.pod(group, group, objects.Mounting(group))
			shared.Create(b, objects.Claim(b.namespace, group, b.diskClass()), pods[group])
		}
		for _, pod := range pods {
			b.awaitRunning(pod)
		}
		shared.Run(b, lab.UnmoorOptions{Env: b.cloud.Env(), NoWebhook: true, Flags: []string{
			"--cloud-provider=" + b.cloud.Name(), "--leader-elect=false", "--node-gone-grace=3s", "--repair-namespace-selector=" + corev1.LabelMetadataName + "=" + b.namespace,
		}})
		outOfService := func(group string, want bool) func() error {
			return b.tainted(machines[group].NodeName, corev1.TaintNodeOutOfService, want)
		}

		lab.Must(b, shared.Kubelets.HaltNode(b.Context(), machines["running"].NodeName))
		b.cloud.SwitchOff(machines["stopped"].ProviderID, fakecloud.ShutDown)
		b.cloud.Reclaim(machines["terminated"].ProviderID)
		lab.Eventually(b, "the stopped machine's Node is tainted", outOfService("stopped", true))
		lab.Eventually(b, "the terminated machine's Node is tainted", outOfService("terminated", true))

		lab.Must(b, shared.Kubelets.RemoveNode(b.Context(), machines["outlived"].NodeName))
		claim := objects.Claim(b.namespace, "outlived", "")
		lab.Must(b, shared.Refresh(b.Context(), claim))
		b.awaitEvent(claim, pins.ReasonMachineRunning, machines["outlived"].ProviderID)
		lab.Consistently(b, 2*time.Second, "the running machine's Node is left alone", outOfService("running", false))
		b.check(b.noCalls(fakecloud.Grow, fakecloud.Remove)())
	})
}
