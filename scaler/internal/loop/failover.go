package loop

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

// failOver marks the Node of a terminated machine out of service, so that its disks detach at once.
// It lifts the mark if a machine takes that Node up again.
func (l *Loop) failOver() {
	t := &l.tainter
	for _, name := range slices.Sorted(maps.Keys(t.doubtful)) {
		node, home := l.view.Nodes[name], l.pool(t.homes[name])
		switch {
		case node == nil || ledger.Ready(node) != hasTaint(node, outOfServiceTaint):
			delete(t.doubtful, name)
		case t.busy[name] || !l.due(t.doubtful[name]):
		case ledger.Ready(node):
			l.tend(name, func(ctx context.Context) error { return l.returnToService(ctx, name) })
		case home != nil && home.Usable():
			if machine, listed := findMachine(home.Read, node); !listed || machine.Dead {
				pool := home.Name
				l.tend(name, func(ctx context.Context) error { return l.takeOutOfService(ctx, pool, node) })
			}
		}
	}
}

func (l *Loop) tend(name string, call func(context.Context) error) {
	t := &l.tainter
	t.busy[name] = true
	l.start(func(ctx context.Context) func() {
		err := call(ctx)
		return func() {
			delete(t.busy, name)
			t.doubtful[name] = l.now().Add(pauseAfter(err, l.settings.ScanInterval))
			if err != nil && !apierrors.IsNotFound(err) {
				l.world.Log.Info("Left a node's out-of-service taint as it is", "node", name, "cause", err.Error())
			}
		}
	})
}

func findMachine(pool cloud.Pool, node *corev1.Node) (_ cloud.Machine, listed bool) {
	for _, machine := range pool.Machines {
		if strings.EqualFold(machine.ProviderID, node.Spec.ProviderID) {
			return machine, true
		}
	}
	return cloud.Machine{}, false
}

// takeOutOfService needs the cloud's word: a disk torn from a running machine can be corrupted, and
// a machine that its pool does not list may only have been detached.
func (l *Loop) takeOutOfService(ctx context.Context, pool string, node *corev1.Node) error {
	read, err := l.world.Cloud.Pool(ctx, pool)
	if err != nil {
		return err
	}
	machine, listed := findMachine(read, node)
	if !listed {
		if machine.Dead, err = l.world.Cloud.ConfirmDead(ctx, node.Spec.ProviderID); err != nil {
			return err
		}
	}
	if !machine.Dead || l.halted() {
		return nil
	}
	err = l.changeTaints(ctx, node.Name, func(live *corev1.Node) ([]corev1.Taint, error) {
		if live.UID != node.UID || ledger.Ready(live) {
			return nil, errors.New("the node is back")
		}
		return withTaint(live, outOfServiceTaint), nil
	})
	if err == nil {
		l.world.Log.Info("Marked a node out of service", "node", node.Name)
		l.world.Events.Normal(node, "OutOfService", "The cloud confirms that the machine is off for good, so its pods and disks are released")
	}
	return err
}

func (l *Loop) returnToService(ctx context.Context, name string) error {
	return l.changeTaints(ctx, name, func(live *corev1.Node) ([]corev1.Taint, error) {
		if !ledger.Ready(live) {
			return live.Spec.Taints, nil
		}
		return withoutTaint(live, outOfServiceTaint), nil
	})
}
