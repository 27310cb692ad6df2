package loop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/events"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

const (
	drainPoll = time.Second
	// drainRest keeps a node whose drain failed out of scale-down.
	drainRest = 5 * time.Minute
	// detachTimeout bounds the wait, once the pods have left, for disks and for the pool.
	detachTimeout = 5 * time.Minute
)

type drainStage int

const (
	tainting drainStage = iota
	evicting
	detaching
)

// drain takes one node from unneeded to terminated: taint, evict, wait for its disks, confirm, terminate.
type drain struct {
	// These never change, so tasks may read them.
	pool     *pool
	node     *corev1.Node
	instance api.Instance
	// pods are the ones that the planner found other nodes for. No other is evicted.
	pods []*cluster.Pod

	stage       drainStage
	since, next time.Time
	busy        bool
}

func newDrain(p *pool, candidate decide.Candidate, now time.Time) *drain {
	return &drain{pool: p, node: candidate.Node, instance: candidate.Instance, pods: candidate.Pods, since: now}
}

func (l *Loop) advance(d *drain) {
	switch {
	case d.busy || !l.due(d.next):
	case !d.pool.Usable():
		l.abandon(d, errors.New(d.pool.Skipped))
	case d.stage == tainting:
		l.taintForRemoval(d)
	case d.stage == evicting:
		l.evict(d)
	default:
		l.terminate(d)
	}
}

// abandon ends a drain, and has its taint lifted unless the machine may be on its way out.
func (l *Loop) abandon(d *drain, cause error) {
	delete(l.shrinker.drains, d.node.Name)
	l.shrinker.lookSoon = true
	if !d.pool.Doomed(d.instance.ID) {
		l.tainter.leftover[d.node.Name] = time.Time{}
	}
	l.world.Log.Info("Keeping a node", "node", d.node.Name, "cause", cause.Error())
	l.world.Events.Warning(d.node, "ScaleDownFailed", "The node is not removed: "+cause.Error())
}

// fail also rests the node, since the cause lies with it.
func (l *Loop) fail(d *drain, cause error) {
	l.shrinker.restUntil[d.node.UID] = l.now().Add(drainRest)
	l.abandon(d, cause)
}

// halt ends the drains and forgets which nodes were unneeded, since it is no longer known.
func (l *Loop) halt() {
	l.shrinker.unneededSince = nil
	for _, name := range slices.Sorted(maps.Keys(l.shrinker.drains)) {
		if d := l.shrinker.drains[name]; !d.busy {
			l.abandon(d, errHalted)
		}
	}
}

func (l *Loop) taintForRemoval(d *drain) {
	d.busy = true
	l.start(func(ctx context.Context) func() {
		err := l.checkBudgets(ctx, d.pods)
		if err == nil {
			err = l.changeTaints(ctx, d.node.Name, func(node *corev1.Node) ([]corev1.Taint, error) {
				return withTaint(node, removalTaint), d.check(node)
			})
		}
		return func() {
			if d.busy = false; err != nil {
				l.fail(d, err)
				return
			}
			// The scheduler may be binding a pod that it placed before it saw the taint.
			d.stage, d.since, d.next = evicting, l.now(), l.now().Add(l.settings.DelayAfterTaint)
			l.world.Log.Info("Tainted a node for removal", "node", d.node.Name, "pods", len(d.pods))
		}
	})
}

func (l *Loop) checkBudgets(ctx context.Context, pods []*cluster.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	budgets, err := l.world.API.Budgets(ctx)
	if err != nil {
		return fmt.Errorf("list PodDisruptionBudgets: %w", err)
	}
	return because(l.drainRules().Unbudgeted(pods, budgets))
}

// check compares the live Node with the one that was chosen.
func (d *drain) check(node *corev1.Node) error {
	if node.UID != d.node.UID || node.Spec.ProviderID != d.node.Spec.ProviderID {
		return errors.New("another machine has taken its name")
	}
	return because(decide.Protected(node))
}

// inspect asks the API server for the node and the pods that must still leave it.
func (l *Loop) inspect(ctx context.Context, d *drain) (*corev1.Node, []*cluster.Pod, error) {
	node, err := l.world.API.Node(ctx, d.node.Name)
	if err != nil {
		return nil, nil, err
	}
	if !hasTaint(node, removalTaint) {
		return nil, nil, errors.New("its taint was lifted")
	}
	if err := d.check(node); err != nil {
		return nil, nil, err
	}
	pods, err := l.world.API.PodsOn(ctx, node.Name)
	if err != nil {
		return nil, nil, err
	}
	pods = slices.DeleteFunc(pods, (*cluster.Pod).GoesWithNode)
	for _, pod := range pods {
		if !slices.ContainsFunc(d.pods, func(chosen *cluster.Pod) bool { return chosen.UID == pod.UID }) {
			l.resyncIfUnseen(pod)
			return nil, nil, fmt.Errorf("pod %s has come to it", pod.Key)
		}
	}
	return node, pods, because(l.drainRules().Unmovable(pods))
}

func (l *Loop) resyncIfUnseen(pod *cluster.Pod) {
	view, _ := l.world.Cache.View()
	if seen := view.Pods.Get(pod.Key); seen == nil || seen.NodeName != pod.NodeName {
		l.world.Cache.Resync(cluster.Pods)
	}
}

func (l *Loop) evict(d *drain) {
	d.busy = true
	l.start(func(ctx context.Context) func() {
		_, pods, err := l.inspect(ctx, d)
		var refusal error
		if err == nil {
			refusal = l.evictAll(ctx, pods)
		}
		return func() {
			d.busy, d.next = false, l.now().Add(drainPoll)
			waited := l.now().Sub(d.since) - l.settings.DelayAfterTaint
			switch {
			case err != nil:
				l.fail(d, err)
			case len(pods) == 0:
				d.stage, d.since, d.next = detaching, l.now(), l.now()
			case refusal != nil && waited >= l.settings.MaxEvictionTime:
				l.fail(d, refusal)
			case waited >= l.settings.MaxEvictionTime+l.settings.MaxTerminationTime:
				l.fail(d, fmt.Errorf("pod %s has not stopped in time", pods[0].Key))
			}
		}
	})
}

// evictAll returns the last refusal. A budget may allow it once another pod is ready elsewhere.
func (l *Loop) evictAll(ctx context.Context, pods []*cluster.Pod) (refusal error) {
	for _, pod := range pods {
		if pod.Deleting {
			continue
		}
		if l.halted() {
			return errHalted
		}
		if err := l.world.API.Evict(ctx, pod); err == nil {
			l.world.Events.Normal(events.Pod(pod), "ScaleDown", "Evicted so that node "+pod.NodeName+" can be removed")
		} else if !apierrors.IsNotFound(err) {
			refusal = fmt.Errorf("evict pod %s: %w", pod.Key, err)
		}
	}
	return refusal
}

func (l *Loop) terminate(d *drain) {
	p := d.pool
	obstacle := decide.Awaited(l.view, d.node.Name)
	if obstacle == "" && (!l.mayRemove(p, d.instance) || !l.due(p.removeAfter)) {
		obstacle = "the pool cannot spare it now"
	}
	switch {
	case p.wanted:
		l.abandon(d, errors.New("pods are waiting for its pool to grow"))
	case obstacle != "" && l.now().Sub(d.since) >= detachTimeout:
		l.fail(d, errors.New(obstacle))
	case obstacle != "":
		l.due(l.now().Add(drainPoll))
	default:
		d.busy = true
		l.remove(p, removal{instance: d.instance, reason: ledger.Unneeded, confirm: l.confirmEmpty(d), done: func(err error) {
			if err != nil {
				l.abandon(d, err)
				return
			}
			delete(l.shrinker.drains, d.node.Name)
			l.shrinker.lookSoon = true
			l.world.Events.Normal(d.node, "ScaleDown", "Removed the node's machine "+d.instance.ID)
		}})
	}
}

// confirmEmpty reads the pods last, since they change the fastest.
func (l *Loop) confirmEmpty(d *drain) func(context.Context, cloud.Machine) error {
	view := l.view
	return func(ctx context.Context, _ cloud.Machine) error {
		local, err := l.readLocalData(ctx, view)
		if err != nil {
			return err
		}
		node, pods, err := l.inspect(ctx, d)
		switch {
		case err != nil:
			return err
		case len(pods) > 0:
			return fmt.Errorf("pod %s is still on it", pods[0].Key)
		case len(node.Status.VolumesAttached) > 0:
			return errors.New("a disk is still attached")
		}
		if volume := local.On(node); volume != "" {
			if view.Volumes[volume] == nil {
				l.world.Cache.Resync(cluster.Volumes)
			}
			return fmt.Errorf("it holds the node-local volume %s", volume)
		}
		return nil
	}
}

// because turns a reason to refuse, if there is one, into an error.
func because(reason string) error {
	if reason == "" {
		return nil
	}
	return errors.New(reason)
}
