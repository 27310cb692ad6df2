package cloud_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler"
	"unmoor.io/unmoor/scaler/internal/azure"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/cloud/cloudtest"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

type powers = map[string]api.Power

// powerReader connects without the settings that only the scaler needs.
func powerReader(t *testing.T, rig *cloudtest.Rig) cloud.PowerReader {
	t.Helper()
	cloudtest.Setenv(t, "ARM_RESOURCE_GROUP=", "ARM_VM_TYPE=standard")
	read, err := scaler.NewPowerReader(t.Context(), rig.Fake.Name())
	rig.Want(err, nil)
	return read
}

// wantPowers asks about the machines wanted, and about others that must be left out.
func wantPowers(t *testing.T, rig *cloudtest.Rig, want powers, others ...string) (operations []string) {
	t.Helper()
	return rig.Operations(func() {
		got, err := powerReader(t, rig)(t.Context(), slices.AppendSeq(others, maps.Keys(want)))
		rig.Want(err, nil)
		equal(t, "powers", got, want)
	})
}

// foreignMachines are in no pool that the scaler would find. On Azure, flexible ones have the IDs of plain VMs.
func foreignMachines(rig *cloudtest.Rig, pool string, count int, flexible bool) (providerIDs []string) {
	rig.Fake.AddPool(fakecloud.Pool{Name: pool, Max: 999, Undiscoverable: true, Azure: fakecloud.AzureOptions{Flexible: flexible}})
	for _, machine := range rig.Fake.Adopt(pool, count) {
		providerIDs = append(providerIDs, machine.ProviderID)
	}
	return providerIDs
}

func reclaim(rig *cloudtest.Rig, pool, providerID string) {
	rig.Fake.Reclaim(providerID)
	rig.Discover(nil, []string{"0:999:" + pool})
	rig.Await("the machine to go", func(pool cloud.Pool) bool {
		return !slices.ContainsFunc(pool.Machines, func(machine cloud.Machine) bool { return machine.ProviderID == providerID })
	})
}

func TestPowerOfMachinesInEachState(t *testing.T) {
	for name, flexible := range map[string]bool{"uniform": false, "flexible": true} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
				ids := foreignMachines(rig, "p", 7, flexible)
				reclaim(rig, "p", ids[6])
				rig.Fake.SetTrouble("p", fakecloud.Trouble{HoldTerminations: true})
				rig.Fake.Resize("p", rig.Fake.Desired("p")-1) // The oldest begins to terminate.
				for i, how := range []fakecloud.Stop{fakecloud.Stopping, fakecloud.ShutDown, fakecloud.Hibernated, fakecloud.Stopped} {
					rig.Fake.SwitchOff(ids[2+i], how)
				}
				want := powers{
					ids[0]: api.PowerRunning, ids[1]: api.PowerRunning, ids[2]: api.PowerRunning,
					ids[3]: api.PowerStopped, ids[4]: api.PowerStopped,
					ids[5]: api.PowerTerminated, ids[6]: api.PowerTerminated,
				}
				for id, power := range want {
					wantPowers(t, rig, powers{id: power})
				}
				rig.Fake.SetBehaviour(fakecloud.Behaviour{PageSize: 2})
				wantPowers(t, rig, want)
			})
		})
	}
}

func TestPowerOfManyMachinesTakesOneCall(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		want := powers{}
		for _, id := range foreignMachines(rig, "p", 50, false) {
			want[id] = api.PowerRunning
		}
		equal(t, "calls", len(wantPowers(t, rig, want)), 1)
	})
}

func TestPowerOfOthersMachinesIsNotAsked(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		id := foreignMachines(rig, "p", 1, false)[0]
		wantPowers(t, rig, powers{},
			"", "kind://docker/kind/worker", "aws:///us-east-1a/0a1/fargate-ip-10-0-0-1.ec2.internal", id+"/", id+"x", "x"+id,
			strings.NewReplacer("us-east-1", "eu-west-1", "cafe", "f00d").Replace(id))
		equal(t, "calls", len(rig.Fake.Calls()), 0)
		wantPowers(t, rig, powers{id: api.PowerRunning}, "aws:///us-east-1a/i-0123456789abcdef0")
	})
}

func TestPowerIsUnknownWhenTheCloudFails(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		ids := foreignMachines(rig, "p", 2, false)
		for _, effect := range []fakecloud.Effect{fakecloud.Deny, fakecloud.Throttle, fakecloud.ServerError, fakecloud.LoseReply} {
			rig.Fake.Inject(fakecloud.Fault{Effect: effect})
			if got, err := powerReader(t, rig)(t.Context(), ids); len(got) > 0 || err == nil {
				t.Errorf("%s: got %v and error %v, want only an error", effect, got, err)
			}
			rig.Fake.ClearFaults()
		}
	})
}

func TestPartialPowerComesWithTheError(t *testing.T) {
	rig := cloudtest.New(t, fakeazure.Start(nil), azure.New)
	uniform, plain := foreignMachines(rig, "a", 2, false), foreignMachines(rig, "b", 1, true)
	rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.ServerError, Operation: "ListScaleSetVMs"})
	rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Deny, Operation: "GetVM"})
	got, err := powerReader(t, rig)(t.Context(), slices.Concat(plain, uniform))
	rig.Want(err, cloud.ErrDenied)
	equal(t, "powers", got, powers{uniform[0]: api.PowerRunning, uniform[1]: api.PowerRunning})

	// A 404 that is not about the machine proves nothing.
	if got, err := powerReader(t, rig)(t.Context(), []string{strings.Replace(plain[0], "mc_lab", "elsewhere", 1)}); len(got) > 0 || err == nil {
		t.Errorf("in a missing resource group: got %v and error %v, want only an error", got, err)
	}
}

func TestAzurePowerGoesByThePowerStateAlone(t *testing.T) {
	rig := cloudtest.New(t, fakeazure.Start(nil), azure.New)
	ids := foreignMachines(rig, "p", 6, false)
	for i, state := range []string{"Failed/running", "Updating/stopped", "Deleting/stopping", "Succeeded/unknown", "Failed/", "Deleting"} {
		rig.Fake.Report(ids[i], state)
	}
	wantPowers(t, rig, powers{strings.ToUpper(ids[0]): api.PowerRunning, strings.ToLower(ids[1]): api.PowerStopped, ids[2]: api.PowerRunning}, ids[3:]...)
}

func TestAzurePowerIsOfTheMachineThatHasTheIDNow(t *testing.T) {
	rig := cloudtest.New(t, fakeazure.Start(nil), azure.New)
	rig.Fake.SetBehaviour(fakecloud.Behaviour{ReusesInstanceIDs: true})
	ids := foreignMachines(rig, "p", 1, false)
	reclaim(rig, "p", ids[0])
	read := powerReader(t, rig)
	for _, want := range []api.Power{api.PowerTerminated, api.PowerRunning} {
		got, err := read(t.Context(), ids)
		rig.Want(err, nil)
		equal(t, "powers", got, powers{ids[0]: want})
		rig.Fake.Adopt("p", 1)
	}
}

func TestReadOnlyPoliciesGrantExactlyWhatIsCalled(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		ids := slices.Concat(foreignMachines(rig, "a", 2, false), foreignMachines(rig, "b", 1, false), foreignMachines(rig, "c", 1, true))
		_, err := powerReader(t, rig)(t.Context(), ids)
		rig.Want(err, nil)
		used := permissionsUsed(rig.Fake)
		equal(t, "permissions granted, against those used", loadPolicy(t, rig.Fake.Name()+"-read-only").granted(), used)
		for _, permission := range used {
			if !slices.Contains(loadPolicy(t, rig.Fake.Name()).granted(), permission) {
				t.Errorf("the scaler's policy lacks %s", permission)
			}
		}
	})
}

func TestPowerReaderNamesWhatIsMissing(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		cloudtest.Setenv(t, "AWS_REGION=", "AWS_DEFAULT_REGION=", "ARM_SUBSCRIPTION_ID=", "AZURE_SUBSCRIPTION_ID=")
		missing := map[string]string{clouds.AWS: "AWS_REGION", clouds.Azure: "ARM_SUBSCRIPTION_ID"}[rig.Fake.Name()]
		for provider, want := range map[string]string{rig.Fake.Name(): missing, "gce": "want aws or azure"} {
			if read, err := scaler.NewPowerReader(t.Context(), provider); read != nil || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got error %v, want one with %q", provider, err, want)
			}
		}
	})
}
