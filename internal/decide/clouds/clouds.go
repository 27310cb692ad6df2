// Package clouds lists what differs between the clouds for decisions that have only a Node or a
// stored ScalingPool to go by. They ask for a capability, and never compare a provider's name.
package clouds

import "strings"

// The clouds, as --cloud-provider, a ScalingPool and the scheme of a provider ID name them.
const (
	AWS   = "aws"
	Azure = "azure"
)

// Capabilities hold for every pool of a cloud. An unknown cloud has the zero value.
type Capabilities struct {
	// DiskZoneLabel is the topology key under which the cloud's disk driver repeats a node's zone.
	DiskZoneLabel string
	// FaultDomains is set if a node outside zones has the number of its fault domain as its zone label,
	// and an empty DiskZoneLabel.
	FaultDomains bool
	// RetriesLaunches is set if a pool keeps trying to reach its size after a failed launch. Otherwise
	// it tries again only when its size is written.
	RetriesLaunches bool
	// CostlyScans is set if each pool's machines take a call of their own, from a quota that others share.
	CostlyScans bool
}

var capabilities = map[string]Capabilities{
	AWS: {
		DiskZoneLabel:   "topology.ebs.csi.aws.com/zone",
		RetriesLaunches: true,
	},
	Azure: {
		DiskZoneLabel: "topology.disk.csi.azure.com/zone",
		FaultDomains:  true,
		CostlyScans:   true,
	},
}

// Of returns the capabilities of the named cloud.
func Of(provider string) Capabilities { return capabilities[provider] }

// ProviderOf returns the name of the cloud in a Node's provider ID.
func ProviderOf(providerID string) string {
	provider, _, _ := strings.Cut(providerID, "://")
	return provider
}
