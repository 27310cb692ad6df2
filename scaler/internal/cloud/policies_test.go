package cloud_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/cloud/cloudtest"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

// policy is an IAM policy or an Azure role.
type policy struct {
	Statement []struct {
		Effect    string
		Action    []string
		Resource  string
		Condition map[string]map[string]string
	}
	Actions []string
}

func loadPolicy(t *testing.T, name string) policy {
	t.Helper()
	text, err := os.ReadFile("../../../manifests/policies/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	var loaded policy
	if err := json.Unmarshal(text, &loaded); err != nil {
		t.Fatal(err)
	}
	return loaded
}

func (p policy) granted() []string {
	actions := p.Actions
	for _, statement := range p.Statement {
		if statement.Effect == "Allow" {
			actions = append(actions, statement.Action...)
		}
	}
	return slices.Sorted(slices.Values(actions))
}

func permissionsUsed(fake fakecloud.Cloud) []string {
	var used []string
	for _, call := range fake.Calls() {
		used = append(used, call.Permissions...)
	}
	slices.Sort(used)
	return slices.Compact(used)
}

func TestPoliciesGrantExactlyWhatIsCalled(t *testing.T) {
	onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
		zones := []string{rig.Fake.Zone(1), rig.Fake.Zone(2)}
		rig.Fake.AddPool(fakecloud.Pool{Name: "a", Max: 9})
		rig.Fake.AddPool(fakecloud.Pool{Name: "b", Desired: 2, Max: 9, Managed: true, Zones: zones})
		rig.Fake.AddPool(fakecloud.Pool{
			Name: "c", Desired: 2, Max: 9,
			AWS: fakecloud.AWSOptions{LaunchConfiguration: true}, Azure: fakecloud.AzureOptions{Flexible: true},
		})
		rig.Fake.SetBehaviour(fakecloud.Behaviour{RollsBack: true})
		rig.Fake.SetTrouble("a", fakecloud.Trouble{Shortage: fakecloud.NoCapacity})

		for _, pool := range rig.All() {
			growth := cloud.Growth{Add: 1}
			if pool.AimsAtZones {
				growth.Zone = zones[0]
			}
			rig.Want(rig.Grow(t.Context(), pool, growth), nil)
			if len(pool.Machines) > 0 {
				rig.Want(rig.Remove(t.Context(), rig.Read(pool.Name), pool.Machines[0]), nil)
				_, err := powerReader(t, rig)(t.Context(), []string{pool.Machines[0].ProviderID})
				rig.Want(err, nil)
			}
		}
		rig.Await("a failure", func(pool cloud.Pool) bool { return len(pool.Failures) > 0 })
		equal(t, "permissions granted, against those used", loadPolicy(t, rig.Fake.Name()).granted(), permissionsUsed(rig.Fake))
	})
}

func TestIAMPolicyChangesOnlyTaggedGroups(t *testing.T) {
	for _, statement := range loadPolicy(t, clouds.AWS).Statement {
		for _, action := range statement.Action {
			if strings.HasPrefix(action, "autoscaling:") && !strings.HasPrefix(action, "autoscaling:Describe") &&
				statement.Condition["StringEquals"]["aws:ResourceTag/k8s.io/cluster-autoscaler/CLUSTER_NAME"] == "" {
				t.Errorf("%s is allowed on groups without the cluster's tag", action)
			}
		}
	}
}

func TestIAMPolicySuitsEveryPartition(t *testing.T) {
	for _, statement := range loadPolicy(t, clouds.AWS).Statement {
		if statement.Resource != "*" && !strings.HasPrefix(statement.Resource, "arn:*:") {
			t.Errorf("GovCloud and China refuse the resource %s", statement.Resource)
		}
	}
}
