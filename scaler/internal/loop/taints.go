package loop

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

// The value tells Unmoor's taints from anyone else's, which it never lifts.
var (
	// removalTaint has Cluster Autoscaler's key because load balancers know to stop sending to such a node.
	removalTaint      = corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "unmoor", Effect: corev1.TaintEffectNoSchedule}
	outOfServiceTaint = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "unmoor", Effect: corev1.TaintEffectNoExecute}
)

// tainter tracks, by name, the Nodes whose taints need attention outside a drain.
type tainter struct {
	busy map[string]bool
	// leftover holds Nodes with a removal taint that no drain stands behind, and when to try lifting it.
	leftover map[string]time.Time
	// homes remembers each member's pool after the pool has stopped listing it.
	homes map[string]string
	// doubtful holds Nodes whose out-of-service taint may be wrong or missing, and when to look.
	doubtful map[string]time.Time
}

func newTainter() tainter {
	return tainter{busy: map[string]bool{}, leftover: map[string]time.Time{}, homes: map[string]string{}, doubtful: map[string]time.Time{}}
}

func hasTaint(node *corev1.Node, wanted corev1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, isTaint(wanted))
}

func isTaint(wanted corev1.Taint) func(corev1.Taint) bool {
	return func(taint corev1.Taint) bool { return taint.MatchTaint(&wanted) && taint.Value == wanted.Value }
}

// withTaint leaves someone else's taint of the same key and effect as it is.
func withTaint(node *corev1.Node, added corev1.Taint) []corev1.Taint {
	if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&added) }) {
		return node.Spec.Taints
	}
	return append(slices.Clone(node.Spec.Taints), added)
}

func withoutTaint(node *corev1.Node, lifted corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), isTaint(lifted))
}

// changeTaints adds or lifts a taint by the live Node, and decides again if that changes meanwhile.
func (l *Loop) changeTaints(ctx context.Context, name string, change func(*corev1.Node) ([]corev1.Taint, error)) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		node, err := l.world.API.Node(ctx, name)
		if err != nil {
			return err
		}
		taints, err := change(node)
		if err != nil || len(taints) == len(node.Spec.Taints) {
			return err
		}
		if err := l.world.API.SetTaints(ctx, node, taints); !apierrors.IsConflict(err) || attempt == attempts {
			return err
		}
	}
}

// surveyNodes finds the Nodes and machines that need a closer look.
func (l *Loop) surveyNodes() {
	t := &l.tainter
	l.scanner.unrest = false
	listed := make(map[string]bool, len(l.view.Nodes))
	for _, p := range l.pools {
		p.suspect = false
		for i := range p.Instances {
			instance := &p.Instances[i]
			node := l.nodes.Of(instance)
			if instance.State != api.InstanceTerminating && (node == nil || !ledger.Ready(node)) {
				p.suspect, l.scanner.unrest = true, true
			}
			if node != nil {
				listed[node.Name], t.homes[node.Name] = true, p.Name
				l.surveyNode(node, p.Doomed(instance.ID))
			}
		}
	}
	maps.DeleteFunc(t.homes, func(name, _ string) bool { return l.view.Nodes[name] == nil })
	for name, node := range l.view.Nodes {
		if !listed[name] {
			if strings.HasPrefix(node.Spec.ProviderID, l.world.Provider+":") {
				l.surveyNode(node, hasTaint(node, removalTaint) && l.removed(node))
			}
			// It may be a member that the last scan was too early for.
			l.scanner.unrest = l.scanner.unrest || node.CreationTimestamp.After(l.scanner.last)
		}
	}
}

func (l *Loop) surveyNode(node *corev1.Node, doomed bool) {
	t := &l.tainter
	if l.settings.DryRun {
		return
	}
	if _, known := t.leftover[node.Name]; !known && l.settings.Standalone && hasTaint(node, removalTaint) && !doomed && l.shrinker.drains[node.Name] == nil {
		t.leftover[node.Name] = time.Time{}
	}
	if _, known := t.doubtful[node.Name]; !known && l.settings.TaintOutOfService && ledger.Ready(node) == hasTaint(node, outOfServiceTaint) {
		t.doubtful[node.Name] = time.Time{}
	}
}

// removed reports whether a Node's machine, no longer listed, was or may have been terminated by Unmoor.
func (l *Loop) removed(node *corev1.Node) bool {
	return slices.ContainsFunc(l.pools, func(p *pool) bool {
		return slices.ContainsFunc(p.Removals, func(removal api.Removal) bool {
			return p.Doomed(removal.ID) && strings.EqualFold(removal.ProviderID, node.Spec.ProviderID)
		})
	})
}

// liftTaints needs no fresh view, so it goes on while the scaler is halted or stopping.
func (l *Loop) liftTaints() {
	t := &l.tainter
	for _, name := range slices.Sorted(maps.Keys(t.leftover)) {
		if t.busy[name] || !l.due(t.leftover[name]) {
			continue
		}
		t.busy[name] = true
		l.start(func(ctx context.Context) func() {
			err := l.changeTaints(ctx, name, func(node *corev1.Node) ([]corev1.Taint, error) { return withoutTaint(node, removalTaint), nil })
			return func() {
				delete(t.busy, name)
				delete(t.leftover, name)
				if err != nil && !apierrors.IsNotFound(err) {
					l.world.Log.Error(err, "Could not lift a taint; trying again", "node", name)
					t.leftover[name] = l.now().Add(retryPause)
				}
			}
		})
	}
}
