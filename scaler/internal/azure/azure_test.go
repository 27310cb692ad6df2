package azure

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/google/go-cmp/cmp"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/cloud/cloudtest"
	"unmoor.io/unmoor/test/lab/fakeazure"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

func TestMain(m *testing.M) { cloudtest.Main(m) }

func start(t *testing.T) *cloudtest.Rig {
	t.Helper()
	return cloudtest.New(t, fakeazure.Start(nil), New)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestMachineStates(t *testing.T) {
	rig := start(t)
	for _, flexible := range []bool{false, true} {
		name := fmt.Sprint("flexible-", flexible)
		id := rig.Add(fakecloud.Pool{Name: name, Desired: 1, Max: 1, Azure: fakecloud.AzureOptions{Flexible: flexible}}).Machines[0].ProviderID
		for reported, want := range map[string]cloud.Machine{
			"Creating":              {State: api.InstanceStarting},
			"Creating/starting":     {State: api.InstanceStarting},
			"Succeeded/running":     {State: api.InstanceRunning},
			"Succeeded/stopped":     {State: api.InstanceRunning},
			"Succeeded/deallocated": {State: api.InstanceRunning, Dead: true},
			"Updating/deallocated":  {State: api.InstanceRunning},
			"Updating/deallocating": {State: api.InstanceRunning},
			"Failed/running":        {State: api.InstanceRunning},
			"Failed/unknown":        {State: api.InstanceRunning},
			"Failed":                {State: api.InstanceRunning},
			"Failed/":               {State: api.InstanceFailed},
			"Failed/stopped":        {State: api.InstanceFailed},
			"Deleting/running":      {State: api.InstanceTerminating},
			"Deleting/deallocated":  {State: api.InstanceTerminating, Dead: true},
		} {
			rig.Fake.Report(id, reported)
			got := rig.Read(name).Machines[0]
			want.ID, want.ProviderID = got.ID, id
			equal(t, name+" "+reported, got, want)
		}
	}
}

func TestEvictionUnderDeallocate(t *testing.T) {
	rig := start(t)
	pool := rig.Add(fakecloud.Pool{Name: "p", Desired: 1, Max: 1, Spot: true, Azure: fakecloud.AzureOptions{Deallocate: true}})
	rig.Fake.Reclaim(pool.Machines[0].ProviderID)
	pool = rig.Read("p")
	if machine := pool.Machines[0]; machine.State != api.InstanceFailed || !machine.Dead || pool.Desired != 1 || len(pool.Failures) > 0 {
		t.Errorf("got %+v, want a dead Failed machine that fills the capacity, and no failed launch", pool)
	}
	rig.Want(rig.Remove(t.Context(), pool, pool.Machines[0]), nil)
	rig.Want(rig.Grow(t.Context(), rig.Read("p"), cloud.Growth{Add: 1}), nil)
}

func TestGrowAfterAnUnseenChange(t *testing.T) {
	evict := func(rig *cloudtest.Rig) { rig.Fake.Reclaim(rig.Fake.Machines("p")[0].ProviderID) }
	resize := func(rig *cloudtest.Rig) { rig.Fake.Resize("p", 3) }
	for name, test := range map[string]struct {
		behaviour fakecloud.Behaviour
		change    func(*cloudtest.Rig)
		err       error
		size      int32
	}{
		"resize":                   {change: resize, err: cloud.ErrConflict, size: 3},
		"resize, If-Match ignored": {behaviour: fakecloud.Behaviour{IgnoresIfMatch: true}, change: resize, size: 4},
		"eviction":                 {change: evict, err: cloud.ErrConflict, size: 1},
		"eviction, same ETag":      {behaviour: fakecloud.Behaviour{EvictionKeepsETag: true}, change: evict, size: 4},
	} {
		t.Run(name, func(t *testing.T) {
			rig := start(t)
			rig.Fake.SetBehaviour(test.behaviour)
			pool := rig.Add(fakecloud.Pool{Name: "p", Desired: 2, Max: 9, Spot: true})
			test.change(rig)
			rig.Want(rig.Grow(t.Context(), pool, cloud.Growth{Add: 2}), test.err)
			equal(t, "size", rig.Fake.Desired("p"), test.size)
		})
	}
}

func TestRemoveSparesTheHeirOfAnInstanceID(t *testing.T) {
	rig := start(t)
	rig.Fake.SetBehaviour(fakecloud.Behaviour{ReusesInstanceIDs: true, AcceptsMissing: true})
	stale := rig.Add(fakecloud.Pool{Name: "p", Desired: 1, Max: 9, Spot: true})
	rig.Fake.Reclaim(stale.Machines[0].ProviderID)
	rig.Await("the machine to go", func(pool cloud.Pool) bool { return len(pool.Machines) == 0 })
	rig.Want(rig.Remove(t.Context(), stale, stale.Machines[0]), cloud.ErrNotFound)

	rig.Fake.Resize("p", 1)
	fresh := rig.Read("p")
	equal(t, "provider ID", fresh.Machines[0].ProviderID, stale.Machines[0].ProviderID)
	rig.Want(rig.Remove(t.Context(), stale, stale.Machines[0]), cloud.ErrNotFound)
	rig.Want(rig.Remove(t.Context(), fresh, stale.Machines[0]), cloud.ErrNotFound)
	equal(t, "deletions", len(rig.Fake.Calls(fakecloud.Remove)), 0)
}

func TestLateDecrementKeepsTheMinimum(t *testing.T) {
	rig := start(t)
	rig.Fake.SetBehaviour(fakecloud.Behaviour{DecrementsLate: true})
	pool := rig.Add(fakecloud.Pool{Name: "p", Min: 1, Desired: 2, Max: 9})
	rig.Fake.SetTrouble("p", fakecloud.Trouble{HoldTerminations: true})
	rig.Want(rig.Remove(t.Context(), pool, pool.Machines[0]), nil)
	pool = rig.Read("p")
	equal(t, "capacity", pool.Desired, 2)
	rig.Want(rig.Remove(t.Context(), pool, pool.Machines[1]), cloud.ErrRejected)
}

func TestEachFormOfFailedScaleUp(t *testing.T) {
	for name, behaviour := range map[string]fakecloud.Behaviour{
		"machines left": {}, "rolled back": {RollsBack: true}, "refused": {RefusesAtOnce: true},
	} {
		for shortage, want := range map[fakecloud.Shortage]error{fakecloud.NoCapacity: cloud.ErrNoCapacity, fakecloud.NoQuota: cloud.ErrQuota} {
			t.Run(name+"/"+string(shortage), func(t *testing.T) {
				rig := start(t)
				rig.Fake.SetBehaviour(behaviour)
				pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9})
				rig.Fake.SetTrouble("p", fakecloud.Trouble{Shortage: shortage})
				err := rig.Grow(t.Context(), pool, cloud.Growth{Add: 3})
				if !behaviour.RefusesAtOnce {
					rig.Want(err, nil)
					failures := settle(rig).Failures
					if len(failures) != 1 {
						t.Fatalf("got failures %v, want one", failures)
					}
					err = failures[0].Err
				}
				rig.Want(err, want)
			})
		}
	}
}

// settle reads the pool until its operations have ended.
func settle(rig *cloudtest.Rig) cloud.Pool {
	return rig.Await("the operations to end", func(pool cloud.Pool) bool {
		p, ok := rig.Provider.(*provider)
		return ok && len(p.writesTo(pool.Name).launches.operations.pending)+len(p.writesTo(pool.Name).deletions.operations.pending) == 0
	})
}

func TestPreemptedScaleUpIsNoFailure(t *testing.T) {
	rig := start(t)
	pool := rig.Add(fakecloud.Pool{Name: "p", Desired: 1, Max: 9})
	rig.Want(rig.Grow(t.Context(), pool, cloud.Growth{Add: 1}), nil)
	rig.Want(rig.Remove(t.Context(), pool, pool.Machines[0]), nil)
	equal(t, "failures", len(settle(rig).Failures), 0)
}

func TestEachSetKeepsToItsRateLimits(t *testing.T) {
	rig := start(t)
	rig.Add(fakecloud.Pool{Name: "p", Max: 99})
	other := rig.Add(fakecloud.Pool{Name: "other", Max: 99})
	var err error
	for range 20 {
		err = rig.Grow(t.Context(), rig.Read("p"), cloud.Growth{Add: 1})
	}
	if _, throttled := errors.AsType[*cloud.ThrottledError](err); !throttled {
		t.Errorf("got error %v, want to be throttled", err)
	}
	// A slow machine earns a few more while the test runs.
	if writes := len(rig.Fake.Calls(fakecloud.Grow)); writes < 12 || writes > 14 {
		t.Errorf("sent %d writes, want the bucket's 12", writes)
	}
	rig.Want(rig.Grow(t.Context(), other, cloud.Growth{Add: 1}), nil)

	reads := rig.Operations(func() {
		for range 30 {
			rig.Read("p")
		}
	})
	equal(t, "reads turn to the list", slices.Contains(reads, "ListScaleSets"), true)
}

func TestLimitsAndReasonsToSkip(t *testing.T) {
	rig := start(t)
	for name, test := range map[string]struct {
		selector string
		pool     fakecloud.Pool
		want     string
	}{
		"tags-win":      {",min=1,max=2", fakecloud.Pool{Tags: map[string]string{"MIN": "3", "Max": "4"}}, "3 4 "},
		"from-flag":     {",min=1,max=2", fakecloud.Pool{}, "1 2 "},
		"no-max":        {",min=1", fakecloud.Pool{}, "has no tag max"},
		"bad-max":       {",min=1", fakecloud.Pool{Tags: map[string]string{"max": "many"}}, `tag max, not "many"`},
		"crossed":       {",min=3", fakecloud.Pool{Tags: map[string]string{"max": "2"}}, "min of 3 is above its max of 2"},
		"overprovision": {",min=0,max=1", fakecloud.Pool{Azure: fakecloud.AzureOptions{Overprovision: true}}, "overprovisions"},
		"placement":     {",min=0,max=1", fakecloud.Pool{Azure: fakecloud.AzureOptions{PlacesZones: true}}, "automatic placement"},
		"restricted":    {",min=0,max=1", fakecloud.Pool{Size: fakecloud.GPU, Azure: fakecloud.AzureOptions{Restricted: true}}, "may not use the machine size"},
	} {
		test.pool.Name, test.pool.Undiscoverable = name, true
		if test.pool.Tags == nil {
			test.pool.Tags = map[string]string{}
		}
		test.pool.Tags["Case"] = name
		rig.Discover([]string{"label:cASE=" + name + test.selector}, nil)
		pool := rig.Add(test.pool)
		if got := fmt.Sprint(pool.Min, pool.Max, " ", pool.Skipped); !strings.Contains(got, test.want) || (pool.Skipped == "") != (got == test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAnyLetterCase(t *testing.T) {
	rig := start(t)
	rig.Discover(nil, []string{"0:3:SPOT"})
	rig.Fake.AddPool(fakecloud.Pool{Name: "Spot", Desired: 1, Tags: map[string]string{"K8S.IO_cluster-autoscaler_node-template_Label_Team": "ci"}})
	pool := rig.All()[0]
	equal(t, "name", pool.Name, "Spot")
	equal(t, "label", pool.Template.Labels["Team"], "ci")
	machine := &pool.Machines[0]
	id := machine.ProviderID
	machine.ProviderID = strings.Replace(id, "mc_lab", "elsewhere", 1)
	rig.Want(rig.Remove(t.Context(), pool, *machine), cloud.ErrRejected)
	machine.ProviderID = strings.ToUpper(id)
	rig.Want(rig.Remove(t.Context(), pool, *machine), nil)
}

func TestNonZonalSetHasAnEmptyDiskZone(t *testing.T) {
	rig := start(t)
	pool := rig.Add(fakecloud.Pool{Name: "p", Max: 1})
	if zone, ok := pool.Template.Labels[rig.Fake.CSIZoneKey()]; !ok || zone != "" || len(pool.Zones) > 0 {
		t.Errorf("got zones %v and labels %v", pool.Zones, pool.Template.Labels)
	}
}

func TestHardware(t *testing.T) {
	for cores, want := range map[int64]int64{1: 60, 2: 100, 4: 140, 8: 180, 16: 260, 32: 420, 64: 740} {
		equal(t, fmt.Sprint("reserved of ", cores, " cores"), reservedMilliCPU(cores), want)
	}
	for addresses, want := range map[int]int64{1: 110, 2: 110, 31: 30} {
		network := &armcompute.VirtualMachineScaleSetNetworkConfiguration{Properties: &armcompute.VirtualMachineScaleSetNetworkConfigurationProperties{
			IPConfigurations: make([]*armcompute.VirtualMachineScaleSetIPConfiguration, addresses),
		}}
		profile := armcompute.VirtualMachineScaleSetVMProfile{NetworkProfile: &armcompute.VirtualMachineScaleSetNetworkProfile{
			NetworkInterfaceConfigurations: []*armcompute.VirtualMachineScaleSetNetworkConfiguration{network},
		}}
		equal(t, fmt.Sprint("pods for ", addresses, " addresses"), podsOf(&scaleSet{Properties: &armcompute.VirtualMachineScaleSetProperties{VirtualMachineProfile: &profile}}), want)
	}
}

func TestCredentials(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("projected"), 0o600); err != nil {
		t.Fatal(err)
	}
	federated := "AZURE_FEDERATED_TOKEN_FILE=" + token
	for name, test := range map[string]struct {
		env  []string
		want string
	}{
		"secret":            {[]string{federated}, fakeazure.ServicePrincipalToken},
		"workload":          {[]string{federated, "ARM_USE_WORKLOAD_IDENTITY_EXTENSION=true"}, fakeazure.WorkloadIdentityToken},
		"injected workload": {[]string{federated, "ARM_CLIENT_SECRET=", "AZURE_CLIENT_SECRET="}, fakeazure.WorkloadIdentityToken},
		"system-assigned":   {[]string{"ARM_USE_MANAGED_IDENTITY_EXTENSION=true"}, fakeazure.ManagedIdentityToken},
		"user-assigned":     {[]string{"ARM_USE_MANAGED_IDENTITY_EXTENSION=true", "ARM_USER_ASSIGNED_IDENTITY_ID=42"}, fakeazure.ManagedIdentityToken + "42"},
	} {
		t.Run(name, func(t *testing.T) {
			fake := fakeazure.Start(nil)
			cloudtest.New(t, fake, New, append(fake.ManagedIdentityEnv(), test.env...)...).All()
			equal(t, "caller", fake.Calls()[0].Caller, test.want)
		})
	}
}

func TestWrongSecretIsDenied(t *testing.T) {
	rig := cloudtest.New(t, fakeazure.Start(nil), New, "ARM_CLIENT_SECRET=wrong")
	_, err := rig.Pools(t.Context())
	rig.Want(err, cloud.ErrDenied)
	if text := err.Error(); !strings.Contains(text, "Invalid client secret") || strings.Contains(text, "\n") {
		t.Errorf("got error %q, want the cause on one line", text)
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	for env, want := range map[string]string{
		"ARM_SUBSCRIPTION_ID= AZURE_SUBSCRIPTION_ID=":                                      "ARM_SUBSCRIPTION_ID",
		"ARM_RESOURCE_GROUP=":                                                              "ARM_RESOURCE_GROUP",
		"ARM_VM_TYPE=standard":                                                             "want vmss",
		"ARM_CLOUD=Mars":                                                                   "want AzurePublicCloud",
		"AZURE_RESOURCE_MANAGER_ENDPOINT=http://127.0.0.1":                                 "want an https URL",
		"ARM_USE_MANAGED_IDENTITY_EXTENSION=yes":                                           "want true or false",
		"ARM_TENANT_ID= AZURE_TENANT_ID=":                                                  "needs ARM_TENANT_ID",
		"ARM_USE_WORKLOAD_IDENTITY_EXTENSION=true AZURE_FEDERATED_TOKEN_FILE=":             "label the pod",
		"ARM_CLIENT_SECRET= AZURE_CLIENT_SECRET= AZURE_FEDERATED_TOKEN_FILE=":              "no Azure credentials",
		"ARM_USE_WORKLOAD_IDENTITY_EXTENSION=true ARM_USE_MANAGED_IDENTITY_EXTENSION=true": "both true",
	} {
		t.Run(want, func(t *testing.T) {
			start(t)
			cloudtest.Setenv(t, strings.Fields(env)...)
			if _, err := New(t.Context(), cloud.Config{}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got error %v", err)
			}
		})
	}
}
