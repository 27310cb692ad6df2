package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/poolstate"
	"unmoor.io/unmoor/scaler/internal/step"
)

// confirmation repeats the checks of one clean-up with Nodes and volumes straight from the API server.
type confirmation struct {
	instance api.Instance
	reason   string
	// The view's pools, and the machine's own, are copies.
	view *cluster.View
	pool *poolstate.State
}

func (c confirmation) confirm(ctx context.Context, clients *step.Clients, machine cloud.Machine) error {
	registered := c.instance.NodeName != ""
	switch {
	case registered && !machine.Dead:
		return errors.New("the machine is running again")
	case c.reason == poolstate.Failed && machine.State != api.InstanceFailed:
		return errors.New("the machine has recovered")
	}
	resources := []cluster.Resource{cluster.Volumes, cluster.Attachments, cluster.Nodes}
	if c.instance.Ordered && !registered {
		// It was watched from its launch and had no Node, so no volume can be on it.
		resources = resources[1:]
	}
	live, err := clients.Reread(ctx, c.view, resources...)
	if err != nil {
		return err
	}
	nodes := nodestate.NewIndex(live.Nodes)
	if hold := decide.HoldsOnNodes(live, clients.Clock.Now()).OnRemoval(&c.instance); hold != "" {
		return errors.New(decide.ExplainHold(hold))
	}
	if registered {
		return c.checkDead(live, nodes.Of(&c.instance))
	}
	return cmp.Or(c.checkNoNode(live, clients.Cache), step.Refusal(decide.NewEvidence(live, nodes).Doubt(c.pool, &c.instance)))
}

// checkNoNode also has the Nodes listed again if the view lacks one that may be the machine.
func (c confirmation) checkNoNode(live *cluster.View, cache step.Cache) error {
	var doubts []string
	for _, node := range live.Nodes {
		if why := decide.MayBeMachine(node, &c.instance); why != "" {
			doubts = append(doubts, why)
			if seen := c.view.Nodes[node.Name]; seen == nil || seen.Spec.ProviderID != node.Spec.ProviderID {
				cache.Resync(cluster.Nodes)
			}
		}
	}
	if len(doubts) > 0 {
		return errors.New(slices.Min(doubts))
	}
	return nil
}

// checkDead is for a machine that had a Node, which may be nil by now. Nothing runs on it, but its
// disks may hold data.
func (c confirmation) checkDead(live *cluster.View, node *corev1.Node) error {
	local := decide.FindLocalData(live)
	volume := local.OnDeletedNode(c.instance.NodeName, c.instance.Hostname)
	if node != nil {
		if nodestate.Ready(node) {
			return fmt.Errorf("node %s is Ready", node.Name)
		}
		if why := decide.Protected(node); why != "" {
			return errors.New(why)
		}
		volume = local.On(node)
	}
	if volume != "" {
		return fmt.Errorf("it holds the node-local volume %s", volume)
	}
	return nil
}
