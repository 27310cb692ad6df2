package state

import (
	"slices"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
)

// missingOnNew returns the capabilities that pods need and a new node of the pool would lack.
func (c *Cluster) missingOnNew(p *Pool, view *cluster.View) (missing []nodematch.Capability) {
	for _, needed := range c.selectors.Capabilities() {
		if needed.Driver != "" && p.LacksDriver(view, needed.Driver) || needed.Feature != "" && p.LacksFeature(needed.Feature) {
			missing = append(missing, needed)
		}
	}
	return missing
}

// missingOn is missingOnNew for a node that exists. A young member that has yet to register a driver is starting.
func (c *Cluster) missingOn(n *Node, in Input) (missing []nodematch.Capability) {
	for _, needed := range c.selectors.Capabilities() {
		switch {
		case needed.NewNodesOnly:
		case needed.Feature != "":
			if !slices.Contains(n.Object.Status.DeclaredFeatures, needed.Feature) {
				missing = append(missing, needed)
			}
		case volumes.HasDriver(in.View.CSINodes[n.Object.Name], needed.Driver), n.starting && n.Pool == nil:
		case n.Pool != nil && !n.leaving && in.IsYoung(n.Object) && n.Pool.Templates[0].Class.Has(needed):
			n.starting = true
		default:
			missing = append(missing, needed)
		}
	}
	return missing
}
