package nodematch

import "slices"

// Capability is something that a node must have and that its labels do not show. One of the names is set.
type Capability struct {
	// Driver is a CSI driver, and Feature a feature that the kubelet declares.
	Driver, Feature string
	// NewNodesOnly is set if the scheduler does not check it, though the pod could not start without.
	NewNodesOnly bool
}

// Require registers a capability that some pod needs.
func (r *Registry) Require(capability Capability) {
	if !slices.Contains(r.capabilities, capability) {
		r.capabilities = append(r.capabilities, capability)
	}
}

// Capabilities returns those that have been registered.
func (r *Registry) Capabilities() []Capability { return r.capabilities }

// Has reports whether the nodes of the class have a registered capability.
func (c *Class) Has(capability Capability) bool { return !slices.Contains(c.missing, capability) }
