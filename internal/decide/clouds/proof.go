package clouds

import (
	"regexp"
	"slices"

	"unmoor.io/unmoor/internal/terminal"
)

// The provider IDs of machines. Fargate tasks and Hetzner's bare-metal servers do not match.
var (
	ec2Instance     = regexp.MustCompile(`^aws://[^/]*/(?:([^/]*)/)?(i-[0-9a-f]+)$`)
	azureVM         = regexp.MustCompile(`(?i)^azure://(/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Compute/(?:(virtualMachineScaleSets)/\w[^/]*/virtualMachines/\d+|virtualMachines/\w[^/]*))$`)
	gceInstance     = regexp.MustCompile(`^gce://([^/]+)/([^/]+)/([a-z][^/]*)$`)
	openStackServer = regexp.MustCompile(`^openstack://[^/]*/(\w[^/]*)$`)
	hetznerServer   = regexp.MustCompile(`^hcloud://(\d+)$`)
)

// EC2Instance returns the parts of an EC2 instance's provider ID. The zone may be empty.
func EC2Instance(providerID string) (zone, id string, ok bool) {
	if m := ec2Instance.FindStringSubmatch(providerID); m != nil {
		return m[1], m[2], true
	}
	return "", "", false
}

// AzureVM returns the resource ID in the provider ID of an Azure machine.
func AzureVM(providerID string) (resourceID string, ok bool) {
	if m := azureVM.FindStringSubmatch(providerID); m != nil {
		return m[1], true
	}
	return "", false
}

// ShutdownTaintIsProof reports whether the cloud's controller manager sets the shutdown taint only
// when a fresh read says that the machine is off. Azure's reads a cache that can be ten minutes old,
// vSphere's counts a suspended machine, and a Fargate task is tainted while it runs.
func ShutdownTaintIsProof(providerID string) bool {
	return ec2Instance.MatchString(providerID) || openStackServer.MatchString(providerID) || hetznerServer.MatchString(providerID)
}

// NodeDeletionIsProof reports whether the cloud's controller manager deletes a Node only when a
// fresh, authoritative read says that the machine no longer exists.
//
//   - EC2: it asks for the instance by ID, uncached, and takes only "terminated" or "no such instance".
//   - GCE: it gets the instance, uncached, and takes only Google's 404.
//   - Not Fargate: it looks for a network interface, not for the task.
//   - Not Azure: a scale set's machine counts as gone once its deletion begins, while it still runs.
//   - Not OpenStack: any 404 counts, even from a proxy in front of an API that is down.
//   - Not Hetzner: absence from a paged list counts, and a deletion between two pages can hide a server.
func NodeDeletionIsProof(providerID string) bool {
	return ec2Instance.MatchString(providerID) || gceInstance.MatchString(providerID)
}

// DeletesDeadNodes reports whether the cloud's controller manager deletes the Node of a machine that no longer exists, be that proof or not.
func DeletesDeadNodes(providerID string) bool {
	return slices.Contains([]string{AWS, Azure, "gce", "openstack", "digitalocean", "linode"}, ProviderOf(providerID)) || hetznerServer.MatchString(providerID)
}

// PowerCommand returns the command that shows whether a machine is on, or "" if none is known.
func PowerCommand(providerID string) string {
	if zone, id, ok := EC2Instance(providerID); ok {
		return terminal.Command("aws", "ec2", "describe-instances", "--instance-ids", id, "--query", "Reservations[].Instances[].State.Name") + AWSRegion(zone)
	}
	if m := azureVM.FindStringSubmatch(providerID); m != nil {
		if m[2] != "" {
			return terminal.Command("az", "vmss", "get-instance-view", "--ids", m[1], "--query", "statuses[].code")
		}
		return terminal.Command("az", "vm", "get-instance-view", "--ids", m[1], "--query", "instanceView.statuses[].code")
	}
	if m := gceInstance.FindStringSubmatch(providerID); m != nil {
		return terminal.Command("gcloud", "compute", "instances", "describe", m[3], "--project="+m[1], "--zone="+m[2], "--format=value(status)")
	}
	if m := openStackServer.FindStringSubmatch(providerID); m != nil {
		return terminal.Command("openstack", "server", "show", m[1], "-c", "status")
	}
	if m := hetznerServer.FindStringSubmatch(providerID); m != nil {
		return terminal.Command("hcloud", "server", "describe", m[1])
	}
	return ""
}
