package clouds

import (
	"regexp"

	"unmoor.io/unmoor/internal/terminal"
)

// The provider IDs of machines. Fargate tasks and Hetzner's bare-metal servers do not match.
var (
	ec2Instance     = regexp.MustCompile(`^aws://[^/]*/(?:([^/]*)/)?(i-[0-9a-f]+)$`)
	azureVM         = regexp.MustCompile(`(?i)^azure://(/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Compute/(virtualMachineScaleSets/[^/]+/)?virtualMachines/[^/]+)$`)
	gceInstance     = regexp.MustCompile(`^gce://([^/]+)/([^/]+)/([a-z][^/]*)$`)
	openStackServer = regexp.MustCompile(`^openstack://[^/]*/(\w[^/]*)$`)
	hetznerServer   = regexp.MustCompile(`^hcloud://(\d+)$`)
)

// ShutdownTaintIsProof reports whether the cloud's controller manager sets the shutdown taint only
// when a fresh read says that the machine is off.
func ShutdownTaintIsProof(providerID string) bool {
	return ec2Instance.MatchString(providerID) || openStackServer.MatchString(providerID) || hetznerServer.MatchString(providerID)
}

// NodeDeletionIsProof reports whether the cloud's controller manager deletes a Node only when a
// fresh, authoritative read says that the machine no longer exists.
func NodeDeletionIsProof(providerID string) bool {
	return ec2Instance.MatchString(providerID)
}

// PowerCommand returns the command that shows whether a machine is on, or "" if none is known.
func PowerCommand(providerID string) string {
	if m := ec2Instance.FindStringSubmatch(providerID); m != nil {
		return terminal.Command("aws", "ec2", "describe-instances", "--instance-ids", m[2], "--query", "Reservations[].Instances[].State.Name")
	}
	if m := azureVM.FindStringSubmatch(providerID); m != nil {
		return terminal.Command("az", "resource", "show", "--ids", m[1]+"/instanceView")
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
