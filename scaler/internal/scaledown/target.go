package scaledown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/step"
)

// target is a node to drain, as it was when it was chosen. Its methods are the drain's tasks.
type target struct {
	// Candidate's Pods are the ones that the planner found other nodes for. No other is evicted.
	decide.Candidate
	rules decide.DrainRules
	// emptySince is when the node was last seen with a pod, a disk or a volume in the making.
	emptySince time.Time
}

// taint keeps new pods off the node, unless a PodDisruptionBudget would stop the drain half way.
func (t target) taint(ctx context.Context, clients *step.Clients) error {
	if len(t.Pods) > 0 {
		budgets, err := clients.API.Budgets(ctx)
		if err != nil {
			return fmt.Errorf("list PodDisruptionBudgets: %w", err)
		}
		if why := t.rules.BlockedByBudget(t.Pods, budgets); why != "" {
			return errors.New(why)
		}
	}
	return addTaint(ctx, clients, t.Node.Name, t.check)
}

// check compares the live Node with the one that was chosen.
func (t target) check(node *corev1.Node) error {
	if node.UID != t.Node.UID || node.Spec.ProviderID != t.Node.Spec.ProviderID {
		return errors.New("another machine has taken its name")
	}
	if t.Unready && nodestate.Ready(node) {
		return errors.New("it is Ready again")
	}
	return step.Refusal(decide.Protected(node))
}

// inspect asks the API server for the node and the pods that must still leave it.
func (t target) inspect(ctx context.Context, clients *step.Clients) (*corev1.Node, []*cluster.Pod, error) {
	node, err := clients.API.Node(ctx, t.Node.Name)
	if err != nil {
		return nil, nil, err
	}
	if !tainted(node) {
		return nil, nil, errors.New("its taint was lifted")
	}
	if err := t.check(node); err != nil {
		return nil, nil, err
	}
	pods, err := clients.API.PodsOn(ctx, node.Name)
	if err != nil {
		return nil, nil, err
	}
	pods = slices.DeleteFunc(pods, func(pod *cluster.Pod) bool {
		return pod.GoesWithNode() || t.Unready && decide.StuckTerminating(pod, clients.Clock.Now())
	})
	for _, pod := range pods {
		if !slices.ContainsFunc(t.Pods, func(chosen *cluster.Pod) bool { return chosen.UID == pod.UID }) {
			resyncIfUnseen(clients.Cache, pod)
			return nil, nil, fmt.Errorf("pod %s has come to it", pod.Key)
		}
	}
	return node, pods, step.Refusal(t.rules.Unmovable(pods))
}

func resyncIfUnseen(cache step.Cache, pod *cluster.Pod) {
	view, _ := cache.View()
	if seen := view.Pods.Get(pod.Key); seen == nil || seen.NodeName != pod.NodeName {
		cache.Resync(cluster.Pods)
	}
}

type evictOutcome struct {
	// remaining are the pods that were still on the node, those just evicted included.
	remaining []*cluster.Pod
	// refusal is the last eviction that failed. A budget may allow it once another pod is ready elsewhere.
	refusal error
	// err ends the drain.
	err error
}

func (t target) evict(ctx context.Context, clients *step.Clients) (outcome evictOutcome) {
	if _, outcome.remaining, outcome.err = t.inspect(ctx, clients); outcome.err != nil {
		return outcome
	}
	for _, pod := range outcome.remaining {
		if pod.Deleting {
			continue
		}
		if outcome.err = clients.CheckWrite(); outcome.err != nil {
			break
		}
		if err := clients.API.Evict(ctx, pod); err == nil {
			clients.Events.Normal(events.Pod(pod), "ScaleDown", "Evicted so that node "+pod.NodeName+" can be removed")
		} else if !apierrors.IsNotFound(err) {
			outcome.refusal = fmt.Errorf("evict pod %s: %w", pod.Key, err)
		}
	}
	return outcome
}

// confirmEmpty is the last check before the termination. It reads the pods last, since they change the fastest.
func (t target) confirmEmpty(ctx context.Context, clients *step.Clients, _ cloud.Machine) error {
	view, _ := clients.Cache.View()
	live, err := clients.RereadVolumes(ctx, view, t.emptySince)
	if err == nil && t.Unready {
		live, err = clients.Reread(ctx, live, cluster.Nodes)
	}
	if err != nil {
		return err
	}
	if t.Unready && decide.HoldsOnNodes(live, clients.Clock.Now()).MostNodesUnready {
		return errors.New(decide.ExplainHold(pins.HoldMostNodesGone))
	}
	local := decide.FindLocalData(live)
	node, pods, err := t.inspect(ctx, clients)
	switch {
	case err != nil:
		return err
	case len(pods) > 0:
		return fmt.Errorf("pod %s is still on it", pods[0].Key)
	case len(node.Status.VolumesAttached) > 0 && !t.Unready:
		return errors.New("a disk is still attached")
	}
	if volume := local.On(node); volume != "" {
		if view.Volumes[volume] == nil {
			clients.Cache.Resync(cluster.Volumes)
		}
		return fmt.Errorf("it holds the node-local volume %s", volume)
	}
	return nil
}
