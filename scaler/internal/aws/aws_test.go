package aws

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/cloud/cloudtest"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

var zones = []string{"us-east-1a", "us-east-1b"}

func TestMain(m *testing.M) { cloudtest.Main(m) }

func start(t *testing.T) *cloudtest.Rig {
	t.Helper()
	return cloudtest.New(t, fakeaws.Start(nil), New)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestEveryLifecycleState(t *testing.T) {
	const unlisted = api.InstanceState("")
	want := map[string]api.InstanceState{}
	for state, names := range map[api.InstanceState]string{
		api.InstanceStarting:    "Pending Pending:Wait Pending:Proceed",
		api.InstanceRunning:     "InService ReplacingRootVolume ReplacingRootVolume:Wait ReplacingRootVolume:Proceed RootVolumeReplaced",
		api.InstanceTerminating: "Terminating Terminating:Wait Terminating:Proceed Terminating:Retained Terminated Quarantined NotInventedYet",
		unlisted: `Detaching Detached EnteringStandby Standby Warmed:Terminated Warmed:Stopped Warmed:Running Warmed:Hibernated
			Warmed:Pending Warmed:Pending:Wait Warmed:Pending:Proceed Warmed:Pending:Retained
			Warmed:Terminating Warmed:Terminating:Wait Warmed:Terminating:Proceed Warmed:Terminating:Retained`,
	} {
		for name := range strings.FieldsSeq(names) {
			want[name] = state
		}
	}
	for _, state := range types.LifecycleState("").Values() {
		if _, ok := want[string(state)]; !ok {
			t.Errorf("the SDK has a state %s that nobody has thought about", state)
		}
	}

	rig := start(t)
	id := rig.Add(fakecloud.Pool{Name: "p", Desired: 1, Max: 1}).Machines[0].ProviderID
	for name, state := range want {
		rig.Fake.Report(id, name)
		got := unlisted
		if machines := rig.Read("p").Machines; len(machines) > 0 {
			got = machines[0].State
		}
		equal(t, name, got, state)
	}
}

func TestGroupFeatures(t *testing.T) {
	rig := start(t)
	for name, test := range map[string]struct {
		options      fakecloud.AWSOptions
		skipped      string
		aims         bool
		unshrinkable bool
	}{
		"template":      {aims: true},
		"mixed":         {options: fakecloud.AWSOptions{MixedSizes: []fakecloud.Size{fakecloud.Large}}, aims: true},
		"attributes":    {options: fakecloud.AWSOptions{ByAttributes: true}, aims: true},
		"blend":         {options: fakecloud.AWSOptions{BlendsSpot: true}},
		"configuration": {options: fakecloud.AWSOptions{LaunchConfiguration: true}},
		"warm":          {options: fakecloud.AWSOptions{WarmPool: true}},
		"no-rebalance":  {options: fakecloud.AWSOptions{Suspended: []string{"AZRebalance"}}, aims: true},
		"no-terminate":  {options: fakecloud.AWSOptions{Suspended: []string{"Terminate"}}, aims: true, unshrinkable: true},
		"no-launch":     {options: fakecloud.AWSOptions{Suspended: []string{"Launch"}}, skipped: "Launch process is suspended"},
		"weighted":      {options: fakecloud.AWSOptions{Weighted: true}, skipped: "weighted capacity"},
		"operated":      {options: fakecloud.AWSOptions{Operator: "eks.amazonaws.com"}, skipped: "only eks.amazonaws.com"},
	} {
		rig.Fake.AddPool(fakecloud.Pool{Name: name, Max: 2, Spot: true, Zones: zones, AWS: test.options})
		rig.Fake.Adopt(name, 1)
		pool := rig.Read(name)
		if (pool.Skipped == "") != (test.skipped == "") || !strings.Contains(pool.Skipped, test.skipped) {
			t.Errorf("%s: skipped for %q, want %q", name, pool.Skipped, test.skipped)
		}
		equal(t, name+" aims at zones", pool.AimsAtZones, test.aims)
		equal(t, name+" machine is outdated", pool.Machines[0].Outdated, false)
		if test.skipped == "" {
			equal(t, name+" millicores", pool.Template.Allocatable.Cpu().MilliValue(), 3920)
			equal(t, name+" refuses removal", rig.Remove(t.Context(), pool, pool.Machines[0]) != nil, test.unshrinkable)
		}
	}
}

func TestSelectorsAndNamedLimits(t *testing.T) {
	rig := start(t)
	tags := func(last string) map[string]string {
		return map[string]string{"a": "1", "b": "", "c": "", "d": "", "e": "", "f": last}
	}
	rig.Fake.AddPool(fakecloud.Pool{Name: "match", Max: 5, Tags: tags("yes")})
	rig.Fake.AddPool(fakecloud.Pool{Name: "mismatch", Max: 5, Tags: tags("no")})
	rig.Fake.AddPool(fakecloud.Pool{Name: "narrowed", Min: 1, Desired: 1, Max: 5})
	rig.Fake.AddPool(fakecloud.Pool{Name: "outside", Max: 5})
	rig.Discover([]string{"asg:tag=a=1,b,c,d,e,f=yes", "asg:tag=f=yes"}, []string{"0:9:narrowed", "6:9:outside"})
	var got []string
	for _, pool := range rig.All() {
		got = append(got, fmt.Sprint(pool.Name, " ", pool.Min, pool.Max, " ", pool.Skipped))
	}
	equal(t, "pools", got, []string{"match 0 5 ", "narrowed 1 5 ", "outside 0 5 --nodes allows 6 to 9 machines, but the group allows 0 to 5"})
}

func TestLaunchInZoneLeavesTheSizeCoveringIt(t *testing.T) {
	for _, keepsDesired := range []bool{false, true} {
		for name, fault := range map[string]func(fakecloud.Cloud){
			"no fault":     func(fakecloud.Cloud) {},
			"lagging read": func(fake fakecloud.Cloud) { fake.LagReads(time.Hour) },
			"failing read": func(fake fakecloud.Cloud) {
				fake.Inject(fakecloud.Fault{Effect: fakecloud.ServerError, Kind: fakecloud.Read, Times: 2})
			},
			"lost reply": func(fake fakecloud.Cloud) {
				fake.Inject(fakecloud.Fault{Effect: fakecloud.LoseReply, Operation: "LaunchInstances", Times: 1})
			},
		} {
			t.Run(fmt.Sprint(name, "/keepsDesired=", keepsDesired), func(t *testing.T) {
				rig := start(t)
				rig.Fake.SetBehaviour(fakecloud.Behaviour{LaunchKeepsDesired: keepsDesired})
				pool := rig.Add(fakecloud.Pool{Name: "p", Desired: 1, Max: 9, Zones: zones})
				fault(rig.Fake)
				err := rig.Grow(t.Context(), pool, cloud.Growth{Add: 2, Zone: zones[0]})
				rig.Want(err, nil)
				equal(t, "size", rig.Fake.Desired("p"), 3)
				var got []string
				for _, machine := range rig.Fake.History("p") {
					got = append(got, machine.Zone+string(machine.EndedBy))
				}
				equal(t, "machines", got, slices.Repeat(zones[:1], 3))
			})
		}
	}
}

func TestLaunchIsChunkedAndRepeatable(t *testing.T) {
	rig := start(t)
	growth := cloud.Growth{Add: 150, Zone: zones[1], Token: strings.Repeat("long", 30)}
	pool := rig.Add(fakecloud.Pool{Name: "p", Max: 400, Zones: zones})
	equal(t, "calls", rig.Operations(func() { rig.Want(rig.Grow(t.Context(), pool, growth), nil) }),
		[]string{"LaunchInstances", "LaunchInstances", "DescribeAutoScalingGroups"})
	rig.Want(rig.Grow(t.Context(), rig.Read("p"), growth), nil)
	equal(t, "size", rig.Fake.Desired("p"), 150)
	equal(t, "machines", len(rig.Fake.History("p")), 150)
}

func TestLaunchFromALaggingReadIsRefused(t *testing.T) {
	rig := start(t)
	pool := rig.Add(fakecloud.Pool{Name: "p", Max: 20, Zones: zones})
	rig.Fake.LagReads(time.Hour)
	rig.Want(rig.Grow(t.Context(), pool, cloud.Growth{Add: 2, Zone: zones[0]}), nil)
	rig.Want(rig.Grow(t.Context(), rig.Read("p"), cloud.Growth{Add: 3, Zone: zones[1]}), cloud.ErrConflict)
	pool.Desired += 2
	rig.Want(rig.Grow(t.Context(), pool, cloud.Growth{Add: 3, Zone: zones[1]}), nil)
	equal(t, "size", rig.Fake.Desired("p"), 5)
}

func TestLaunchFailures(t *testing.T) {
	growth := cloud.Growth{Add: 1, Zone: zones[1]}
	t.Run("a short zone is told at once", func(t *testing.T) {
		rig := start(t)
		pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
		rig.Fake.SetTrouble("p", fakecloud.Trouble{Shortage: fakecloud.NoCapacity, ShortZone: zones[1]})
		rig.Want(rig.Grow(t.Context(), pool, growth), cloud.ErrNoCapacity)
		equal(t, "size", rig.Fake.Desired("p"), 0)
		equal(t, "aims", rig.Read("p").AimsAtZones, true)
	})
	t.Run("without the right, the group stops aiming", func(t *testing.T) {
		rig := start(t)
		pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
		rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Deny, Operation: "LaunchInstances"})
		rig.Want(rig.Grow(t.Context(), pool, growth), cloud.ErrConflict)
		equal(t, "aims", rig.Read("p").AimsAtZones, false)
	})
	t.Run("a refusal after the launch does not deny the launch", func(t *testing.T) {
		rig := start(t)
		rig.Fake.SetBehaviour(fakecloud.Behaviour{LaunchKeepsDesired: true})
		pool := rig.Add(fakecloud.Pool{Name: "p", Max: 9, Zones: zones})
		rig.Fake.Inject(fakecloud.Fault{Effect: fakecloud.Deny, Operation: "SetDesiredCapacity"})
		if err := rig.Grow(t.Context(), pool, growth); err == nil || cloud.HadNoEffect(err) {
			t.Errorf("got error %v, want one of unknown outcome", err)
		}
	})
	t.Run("a partial launch is a failure of the pool", func(t *testing.T) {
		rig := start(t)
		pool := rig.Add(fakecloud.Pool{Name: "p", Max: 200, Zones: zones})
		rig.Fake.EditPool("p", func(p *fakecloud.Pool) { p.Max = 100 })
		if err := rig.Grow(t.Context(), pool, cloud.Growth{Add: 150, Zone: zones[0]}); err == nil || cloud.HadNoEffect(err) {
			t.Errorf("got error %v, want one that is neither success nor refusal", err)
		}
		pool = rig.Read("p")
		equal(t, "size and failures", []int{int(pool.Desired), len(pool.Failures)}, []int{100, 1})
	})
}

func TestVanishedInstanceMayBeDenied(t *testing.T) {
	rig := start(t)
	rig.Fake.SetBehaviour(fakecloud.Behaviour{DeniesMissing: true, TerminatingCounts: true})
	pool := rig.Add(fakecloud.Pool{Name: "p", Desired: 1, Max: 9})
	rig.Fake.Reclaim(pool.Machines[0].ProviderID)
	rig.Await("the replacement", func(now cloud.Pool) bool { return now.Machines[0].ID != pool.Machines[0].ID })
	rig.Want(rig.Remove(t.Context(), pool, pool.Machines[0]), cloud.ErrDenied)
	equal(t, "size", rig.Fake.Desired("p"), 1)
}

func TestHardware(t *testing.T) {
	for cores, want := range map[int64]int64{1: 60, 2: 70, 4: 80, 8: 90, 96: 310} {
		equal(t, fmt.Sprint("reserved of ", cores, " cores"), reservedMilliCPU(cores), want)
	}
	crowded := launchSpec{launchSource: launchSource{disks: []disk{{"/dev/xvda", 20}, {"/dev/xvdf", 50}}, networks: 3}}
	for name, test := range map[string]struct {
		info ec2types.InstanceTypeInfo
		want int32
	}{
		"shared": {ec2types.InstanceTypeInfo{}, 23},
		"xen":    {ec2types.InstanceTypeInfo{Hypervisor: "xen"}, 37},
		"dedicated": {ec2types.InstanceTypeInfo{
			EbsInfo: &ec2types.EbsInfo{MaximumEbsAttachments: new(int32(32)), AttachmentLimitType: "dedicated"},
		}, 30},
	} {
		equal(t, name+" attach limit", crowded.hardware(instanceTypeOf(test.info), "", &cloud.Hints{}).AttachLimit, test.want)
	}
}

func TestOtherLaunchFailuresAreNoShortage(t *testing.T) {
	err := launchError("The key pair 'ci' does not exist. Launching EC2 instance failed.")
	if errors.Is(err, cloud.ErrNoCapacity) || errors.Is(err, cloud.ErrQuota) || !strings.Contains(err.Error(), "key pair") {
		t.Errorf("got error %v", err)
	}
}

func TestCredentials(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("projected"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{fakeaws.WebIdentityKey, fakeaws.PodIdentityKey} {
		t.Run(want, func(t *testing.T) {
			fake := fakeaws.Start(nil)
			env := []string{"AWS_WEB_IDENTITY_TOKEN_FILE=" + token, "AWS_ROLE_ARN=arn:aws:iam::111122223333:role/unmoor"}
			if want == fakeaws.PodIdentityKey {
				env = []string{
					"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=",
					"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + fake.PodIdentityURL(), "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + token,
				}
			}
			cloudtest.New(t, fake, New, append(env, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=")...).All()
			equal(t, "caller", fake.Calls()[0].Caller, want)
		})
	}
}

func TestMissingRegion(t *testing.T) {
	start(t)
	cloudtest.Setenv(t, "AWS_REGION=", "AWS_DEFAULT_REGION=")
	if _, err := New(t.Context(), cloud.Config{}); err == nil || !strings.Contains(err.Error(), "AWS_REGION") {
		t.Errorf("got error %v, want AWS_REGION named", err)
	}
}
