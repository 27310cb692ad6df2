package clouds_test

import (
	"testing"

	"unmoor.io/unmoor/internal/decide/clouds"
)

func TestWhatEachCloudProves(t *testing.T) {
	const (
		ec2     = "aws ec2 describe-instances --instance-ids i-0a1 --query 'Reservations[].Instances[].State.Name'"
		compute = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/"
		uniform = compute + "virtualMachineScaleSets/p/virtualMachines/"
		plain   = compute + "virtualMachines/"
	)
	for providerID, want := range map[string]struct {
		taint, deletion bool
		command         string
	}{
		"aws:///us-east-1a/i-0a1":       {true, true, ec2 + " --region us-east-1"},
		"aws://us-east-1a/i-0a1":        {true, true, ec2},
		"aws:////i-0a1":                 {true, true, ec2},
		"azure://" + uniform + "3":      {false, false, "az vmss get-instance-view --ids " + uniform + "3 --query 'statuses[].code'"},
		"azure://" + plain + "vm;id":    {false, false, "az vm get-instance-view --ids '" + plain + "vm;id' --query 'instanceView.statuses[].code'"},
		"gce://shop/europe-west1-b/vm":  {false, true, "gcloud compute instances describe vm --project=shop --zone=europe-west1-b '--format=value(status)'"},
		"openstack:///7f3a-01":          {true, false, "openstack server show 7f3a-01 -c status"},
		"openstack://RegionOne/7f3a-01": {true, false, "openstack server show 7f3a-01 -c status"},
		"hcloud://42":                   {true, false, "hcloud server describe 42"},

		"aws:///us-east-1a/0a1-2b/fargate-ip-10-0-0-1.ec2.internal": {},
		"azure://" + uniform + "p_3":                                {},
		"gce://shop/europe-west1-b/--help":                          {},
		"openstack:///--help":                                       {},
		"hcloud://bm-42":                                            {},
		"hrobot://42":                                               {},
		"vsphere://4237-aa":                                         {},
		"kind://docker/kind/i-0a1":                                  {},
		"":                                                          {},
	} {
		if got := clouds.ShutdownTaintIsProof(providerID); got != want.taint {
			t.Errorf("%s: the shutdown taint is proof: got %t", providerID, got)
		}
		if got := clouds.NodeDeletionIsProof(providerID); got != want.deletion {
			t.Errorf("%s: the Node's deletion is proof: got %t", providerID, got)
		}
		if got := clouds.PowerCommand(providerID); got != want.command {
			t.Errorf("%s: got the command %q, want %q", providerID, got, want.command)
		}
	}
}
