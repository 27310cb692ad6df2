package scaler_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/objects"
)

// shortProvisionTime makes a machine without a Node overdue at once.
const shortProvisionTime = "--max-node-provision-time=2s"

func (b *bed) register(machines ...fleet.Machine) {
	b.Helper()
	for _, machine := range machines {
		lab.Must(b, shared.Kubelets.AddNode(b.Context(), machine))
	}
}

func (b *bed) patch(object client.Object, patch string) {
	b.Helper()
	lab.Must(b, shared.Client.Patch(context.Background(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// The scaler starts as after a restore: machines run, and there is neither a Node nor a ScalingPool.
func TestAfterNodesAndScalingPoolAreLostOnlyAMachineThatAloneStaysLostIsRemoved(t *testing.T) {
	b := newBed(t, fakeaws.Start(shared.Kubelets))
	pool := b.addPool("restored", fakecloud.Pool{})
	machines := b.cloud.Adopt(pool, 5)
	unmoor := b.run(shortProvisionTime)

	b.awaitEvent(record(pool), pins.HoldMostNodesGone, "is not removed")
	b.awaitMetric(unmoor, 5, "unmoor_held_actions", "action=CleanUp", "hold="+pins.HoldMostNodesGone)
	b.register(machines[:3]...)
	b.awaitMetric(unmoor, 0, "unmoor_held_actions")
	b.awaitEvent(record(pool), "DeleteUnregisteredFailed", "other machines of its pool have no Node either")

	pod := b.pod("restored", "database", objects.OnNode(machines[4].NodeName))
	shared.Create(b, pod)
	b.awaitEvent(record(pool), "DeleteUnregisteredFailed", "database is bound to a Node that is gone")
	b.register(machines[3])
	lab.Consistently(b, 2*time.Second, "every machine stays", b.noCalls(fakecloud.Remove))

	lab.Must(b, shared.Client.Delete(b.Context(), pod, client.GracePeriodSeconds(0)))
	b.awaitSize(pool, 4)
	b.check(expect("calls", len(b.cloud.Calls(fakecloud.Remove)), 1))
	b.check(expect("what ended the lost machine", b.cloud.History(pool)[4].EndedBy, fakecloud.Removed))
}

func TestAnotherClustersGroupLosesNoMachineAndHoldsUpNoOther(t *testing.T) {
	onBothClouds(t, func(b *bed) {
		theirs, ours := b.addPool("theirs", fakecloud.Pool{}), b.addPool("ours", fakecloud.Pool{Min: 1, Desired: 2})
		b.cloud.Adopt(theirs, 6)
		b.awaitNodes(ours)
		b.run(shortProvisionTime, "--scale-down-unneeded-time=3s")

		b.awaitEvent(record(theirs), "DeleteUnregisteredFailed", "may be another cluster's")
		b.awaitSize(ours, 1)
		b.check(expect("removals from their group", len(b.calls(fakecloud.Remove, theirs)), 0))
	})
}

func TestAPausedScalerChangesNothingAndSaysWhatWaits(t *testing.T) {
	b := newBed(t, fakeaws.Start(shared.Kubelets))
	empty, idle := b.addPool("empty", fakecloud.Pool{}), b.addPool("idle", fakecloud.Pool{Desired: 1})
	node, pod := b.awaitNodes(idle)[0].NodeName, b.pod("empty", "app")
	annotate := func(value string) {
		b.patch(objects.Namespace(lab.Namespace), `{"metadata":{"annotations":{"`+pins.PausedAnnotation+`":`+value+`}}}`)
	}
	annotate(`"true"`)
	t.Cleanup(func() { annotate("null") })
	shared.Create(b, pod)
	unmoor := b.run("--scale-down-unneeded-time=0s")

	b.awaitEvent(record(empty), pins.HoldPaused, "not grown")
	b.awaitEvent(pod, "NotTriggerScaleUp", pins.PausedAnnotation)
	b.awaitEvent(named(node), pins.HoldPaused, "not removed")
	b.awaitMetric(unmoor, 2, "unmoor_held_actions", "hold="+pins.HoldPaused)
	b.check(b.noCalls(fakecloud.Grow, fakecloud.Remove)())
	b.check(b.tainted(node, removalTaint, false)())

	annotate("null")
	b.awaitRunning(pod)
	b.awaitSize(idle, 0)
	b.awaitMetric(unmoor, 0, "unmoor_held_actions")
}

func TestAnUndecodableScalingPoolStopsOnlyItsOwnPool(t *testing.T) {
	b := newBed(t, fakeaws.Start(shared.Kubelets))
	broken := b.addPool("broken", fakecloud.Pool{})
	b.addPool("sound", fakecloud.Pool{})
	setMemory := func(quantity string) {
		lab.Must(b, shared.Client.Status().Patch(b.Context(), record(broken), client.RawPatch(types.MergePatchType,
			[]byte(`{"status":{"provider":"aws","min":0,"max":1,"desired":0,"template":{"allocatable":{"memory":"`+quantity+`"}}}}`))))
	}
	shared.Create(b, record(broken))
	// The CRD's pattern accepts this, and the parser of quantities does not.
	setMemory("1e1.5")
	waiting, served := b.pod("broken", "waiting"), b.pod("sound", "served")
	shared.Create(b, waiting, served)
	unmoor := b.run()

	b.awaitRunning(served)
	b.awaitEvent(record(broken), "Undecodable", "kubectl edit")
	b.awaitMetric(unmoor, 1, "unmoor_undecodable_objects")
	b.check(expect("growths of its pool", len(b.calls(fakecloud.Grow, broken)), 0))

	setMemory("1Gi")
	b.awaitRunning(waiting)

	lab.Must(b, unmoor.Terminate(b.Context()))
	left := record(broken)
	lab.Must(b, shared.Refresh(b.Context(), left))
	b.check(expect("a stopped scaler's pool is abandoned", left.Abandoned(nil, time.Now()), true))
}

func TestAVMThatReusesADeadNodesProviderIDIsBoughtOnce(t *testing.T) {
	b := newBed(t, fakeazure.Start(shared.Kubelets))
	b.cloud.SetBehaviour(fakecloud.Behaviour{ReusesInstanceIDs: true})
	pool := b.addPool("spot", fakecloud.Pool{Desired: 1, Spot: true})
	evicted := b.awaitNodes(pool)[0]
	b.cloud.SetTrouble(pool, fakecloud.Trouble{KeepNodes: true, NeverRegister: true})
	b.cloud.Reclaim(evicted.ProviderID)
	lab.Must(b, shared.Kubelets.HaltNode(b.Context(), evicted.NodeName))
	lab.Eventually(b, "the VM is gone", func() error { return expect("VMs", len(b.cloud.Machines(pool)), 0) })
	b.run()
	// Times are stored in whole seconds, and the Node has to be older than the VM.
	node, err := b.node(evicted.NodeName)
	lab.Must(b, err)
	time.Sleep(time.Until(node.CreationTimestamp.Add(time.Second)))
	shared.Create(b, b.pod("spot", "app"))

	lab.Eventually(b, "the scaler sees a new VM with the same provider ID", func() error {
		status, err := b.status(pool)
		return errors.Join(err, expect("seen", slices.ContainsFunc(status.Instances, func(instance api.Instance) bool {
			return strings.EqualFold(instance.ProviderID, evicted.ProviderID) && instance.State == api.InstanceRunning
		}), true))
	})
	lab.Consistently(b, 4*time.Second, "the pod waits for that VM", func() error { return expect("size", b.cloud.Desired(pool), 1) })
}
