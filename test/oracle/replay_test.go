package oracle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/test/oracle/scenario"
)

var (
	errPlacementRefused = errors.New("the scheduler refuses a planned placement")
	errBlockedAccepted  = errors.New("the scheduler accepts a blocked pod")
)

// replay carries out one plan under the real scheduler.
type replay struct {
	*scheduler
	scenario *scenario.Scenario
	// counts is how many verdicts the scheduler has confirmed, by reason.
	counts map[string]int

	// coming has the node of each of the scenario's Coming, until a machine of the plan claims it.
	coming   []string
	machines map[int]string
	bought   []string
	// excused are nodes that may accept a blocked pod: the plan cannot count on them, or the replay made more room.
	excused []string
	// undecided is set once the cloud has picked a zone.
	undecided bool
	placed    map[string][]*corev1.Pod
	leftovers []client.Object
	// unbound are the placed pods that wait for their volumes, with their nodes.
	unbound map[*corev1.Pod]string
}

func (s *scheduler) check(ctx context.Context, sc *scenario.Scenario, made plan.Plan) (counts map[string]int, err error) {
	r := &replay{
		scheduler: s, scenario: sc, counts: map[string]int{}, machines: map[int]string{},
		placed: map[string][]*corev1.Pod{}, unbound: map[*corev1.Pod]string{},
	}
	defer func() { err = errors.Join(err, s.remove(ctx, r.leftovers...)) }()
	if err := r.setUp(ctx); err != nil {
		return nil, err
	}
	pods := slices.Clone(made.Pods)
	slices.SortStableFunc(pods, func(a, b plan.PodPlan) int { return cmp.Compare(a.Step, b.Step) })
	var blocked []plan.PodPlan
	for _, pod := range pods {
		if pod.Verdict == plan.Blocked {
			blocked = append(blocked, pod)
		} else if err := r.place(ctx, pod); err != nil {
			return nil, err
		}
	}
	return r.counts, r.confirmBlocked(ctx, blocked)
}

func (r *replay) setUp(ctx context.Context) error {
	for _, object := range r.scenario.Storage {
		if err := r.createStorage(ctx, object.DeepCopyObject().(client.Object)); err != nil {
			return err
		}
	}
	for _, machine := range r.scenario.Machines {
		if machine.Terminating {
			r.excused = append(r.excused, machine.Node.Name)
		}
		if err := r.boot(ctx, machine); err != nil {
			return err
		}
	}
	for _, coming := range r.scenario.Coming {
		name, err := r.launch(ctx, coming.Pool, coming.Zone)
		if r.coming = append(r.coming, name); err != nil {
			return err
		}
	}
	for _, pod := range r.scenario.Running {
		r.placed[pod.Spec.NodeName] = append(r.placed[pod.Spec.NodeName], pod)
		if err := r.CreateAll(ctx, pod.DeepCopy()); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) createStorage(ctx context.Context, object client.Object) error {
	volume, ok := object.(*corev1.PersistentVolume)
	free := ok && volume.Status.Phase == corev1.VolumeAvailable
	if err := r.CreateAll(ctx, object); err != nil || !free {
		return err
	}
	volume.Status.Phase = corev1.VolumeAvailable
	return r.Client.Status().Update(ctx, volume)
}

func (r *replay) boot(ctx context.Context, machine *scenario.Machine) error {
	for _, object := range machine.Storage {
		object = object.DeepCopyObject().(client.Object)
		if err := r.createStorage(ctx, object); err != nil {
			return err
		}
		r.leftovers = append(r.leftovers, object)
	}
	var objects []client.Object
	if machine.CSINode != nil {
		objects = append(objects, machine.CSINode.DeepCopy())
	}
	objects = append(objects, machine.Node.DeepCopy())
	for _, pod := range machine.Daemons {
		objects = append(objects, pod.DeepCopy())
	}
	r.leftovers = append(r.leftovers, machine.Node)
	return r.CreateAll(ctx, objects...)
}

// launch plays the cloud, which picks any zone unless it is given one.
func (r *replay) launch(ctx context.Context, pool *api.ScalingPool, zone string) (string, error) {
	machine := r.scenario.Launch(pool, cmp.Or(zone, r.scenario.AnyZone(pool)))
	if zone == "" && len(pool.Status.Zones) > 1 {
		r.excused, r.undecided = append(r.excused, machine.Node.Name), true
	}
	return machine.Node.Name, r.boot(ctx, machine)
}

// nodeFor returns the pod's node. A new one comes up just before the first pod that is planned on it.
func (r *replay) nodeFor(ctx context.Context, pod plan.PodPlan) (name string, err error) {
	if name := cmp.Or(pod.Node, r.machines[pod.Machine]); name != "" {
		return name, nil
	}
	defer func() { r.machines[pod.Machine] = name }()
	pool := r.scenario.Pools[slices.IndexFunc(r.scenario.Pools, func(pool *api.ScalingPool) bool { return pool.Name == pod.Pool })]
	if pod.Verdict == plan.NeedsScaleUp {
		name, err = r.launch(ctx, pool, pod.Zone)
		r.bought = append(r.bought, name)
		return name, err
	}
	for i, coming := range r.scenario.Coming {
		if r.coming[i] != "" && coming.Pool == pool && (coming.Zone == pod.Zone || len(pool.Status.Zones) <= 1) {
			name, r.coming[i] = r.coming[i], ""
			return name, nil
		}
	}
	return "", fmt.Errorf("pod %s is planned on a machine that is not coming", pod.Pod.Name)
}

func (r *replay) manifest(pod plan.PodPlan) *corev1.Pod {
	return r.scenario.Pending[slices.IndexFunc(r.scenario.Pending, func(p *corev1.Pod) bool { return p.Name == pod.Pod.Name })]
}

func (r *replay) place(ctx context.Context, pod plan.PodPlan) error {
	node, err := r.nodeFor(ctx, pod)
	if err != nil {
		return err
	}
	if pod.Reason == plan.ReasonPreempts {
		if err := r.evictExpendable(ctx, node); err != nil {
			return err
		}
	}
	manifest, accepts := r.manifest(pod), func(a answer) bool { return slices.Contains(a.accepting, node) }
	a, err := r.insist(ctx, manifest, node, accepts)
	if err != nil {
		return err
	}
	if !accepts(a) {
		return fmt.Errorf("%w: pod %s on %s (%s), step %d; it accepts %v %s", errPlacementRefused, pod.Pod.Name, node, pod.Reason, pod.Step, a.accepting, a.message)
	}
	r.counts[pod.Reason]++
	r.placed[node] = append(r.placed[node], manifest)
	if len(pod.Pod.Claims) > 0 {
		// No volume is made here, so the scheduler would wait on this pod for good.
		r.leftovers = slices.Insert(r.leftovers, 0, client.Object(manifest))
		r.unbound[manifest] = node
	}
	return nil
}

func (r *replay) evictExpendable(ctx context.Context, node string) error {
	r.excused = append(r.excused, node)
	for _, pod := range r.placed[node] {
		if pod.Spec.Priority != nil && *pod.Spec.Priority == scenario.Expendable {
			if err := r.remove(ctx, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// limited are the reasons of pods that a new node would help.
var limited = []string{plan.ReasonPoolAtMaximum, plan.ReasonMaxNodesTotal, plan.ReasonExpendable}

// confirmBlocked checks that no node accepts a blocked pod and, unless a limit is all that blocks it,
// that no new node of any pool and zone would.
func (r *replay) confirmBlocked(ctx context.Context, pods []plan.PodPlan) error {
	var hopeless []plan.PodPlan
	seen := map[string]bool{}
	for _, pod := range pods {
		kind := pod.Pod.Labels["app"] + pod.Message
		repeated := seen[kind]
		switch seen[kind] = true; {
		case repeated:
			// One replica stands for the others that are blocked in the same words.
		case r.undecided && len(pod.Pod.Spread) > 0:
			// The plan must hold for the worst of the cloud's picks, and this replay has only one of them.
		case !slices.Contains(limited, pod.Reason):
			hopeless = append(hopeless, pod)
		default:
			if err := r.confirmRefused(ctx, pod); err != nil {
				return err
			}
			r.counts[pod.Reason]++
		}
	}
	if len(hopeless) == 0 {
		return nil
	}
	for _, pod := range hopeless {
		r.counts[pod.Reason]++
	}
	// New nodes are domains, and could refuse a spread pod for each other's sake, so each is tried alone.
	spread := slices.DeleteFunc(slices.Clone(hopeless), func(pod plan.PodPlan) bool { return len(pod.Pod.Spread) == 0 })
	for _, machine := range r.oneOfEach() {
		if err := r.tryOnNew(ctx, spread, machine); err != nil {
			return err
		}
	}
	return r.tryOnNew(ctx, slices.DeleteFunc(hopeless, func(pod plan.PodPlan) bool { return len(pod.Pod.Spread) > 0 }), r.oneOfEach()...)
}

// oneOfEach returns a new machine for every pool and zone.
func (r *replay) oneOfEach() (machines []*scenario.Machine) {
	for _, pool := range r.scenario.Pools {
		if len(pool.Status.Zones) == 0 {
			machines = append(machines, r.scenario.Launch(pool, ""))
		}
		for _, zone := range pool.Status.Zones {
			machines = append(machines, r.scenario.Launch(pool, zone))
		}
	}
	return machines
}

func (r *replay) tryOnNew(ctx context.Context, pods []plan.PodPlan, machines ...*scenario.Machine) error {
	if len(pods) == 0 {
		return nil
	}
	kept := len(r.leftovers)
	for _, machine := range machines {
		if err := r.boot(ctx, machine); err != nil {
			return err
		}
	}
	if err := r.awaitKnown(ctx, machines[len(machines)-1].Node.Name); err != nil {
		return err
	}
	for _, pod := range pods {
		if err := r.confirmRefused(ctx, pod); err != nil {
			return err
		}
	}
	tried := r.leftovers[kept:]
	r.leftovers = r.leftovers[:kept]
	return r.remove(ctx, tried...)
}

// awaitKnown returns once the scheduler has seen the node. Before that, a refusal would prove nothing.
func (r *replay) awaitKnown(ctx context.Context, node string) error {
	canary := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "red", Name: "canary-" + node},
		Spec: corev1.PodSpec{
			Containers:   []corev1.Container{{Name: "main", Image: "none"}},
			NodeSelector: map[string]string{scenario.Label: r.scenario.ID},
			Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
	}
	knows := func(a answer) bool { return slices.Contains(a.accepting, node) }
	if a, err := r.insist(ctx, canary, "", knows); err != nil || knows(a) {
		return err
	}
	return fmt.Errorf("the scheduler has not seen node %s", node)
}

func (r *replay) confirmRefused(ctx context.Context, pod plan.PodPlan) error {
	excused := r.excused
	if pod.Pod.Priority == scenario.Expendable {
		// Such a pod is not planned on nodes that are bought for others.
		excused = slices.Concat(excused, r.bought)
	}
	refused := func(a answer) bool {
		return !slices.ContainsFunc(a.accepting, func(node string) bool { return !slices.Contains(excused, node) })
	}
	var bindErr error
	a, err := r.insist(ctx, r.manifest(pod), "", func(a answer) bool {
		if !refused(a) {
			bindErr = errors.Join(bindErr, r.bindPods(ctx), r.bindClaims(ctx))
		}
		return refused(a)
	})
	if err = errors.Join(err, bindErr); err == nil && !refused(a) {
		return fmt.Errorf("%w: pod %s on %v, against %q", errBlockedAccepted, pod.Pod.Name, a.accepting, pod.Message)
	}
	return err
}

// bindPods keeps the scheduler from forgetting a pod whose write to a shared claim met a conflict.
func (r *replay) bindPods(ctx context.Context) error {
	for pod, node := range r.unbound {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: node}}
		if err := r.Client.SubResource("binding").Create(ctx, pod.DeepCopy(), binding); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	clear(r.unbound)
	return nil
}

// bindClaims plays the volume controller for the free volumes that the scheduler has picked. Until a claim
// is bound, the scheduler would offer to provision it again for another pod that mounts it.
func (r *replay) bindClaims(ctx context.Context) error {
	for _, object := range r.scenario.Storage {
		volume, isVolume := object.DeepCopyObject().(*corev1.PersistentVolume)
		if !isVolume || volume.Status.Phase != corev1.VolumeAvailable {
			continue
		}
		if err := r.Refresh(ctx, volume); err != nil {
			return err
		}
		if ref := volume.Spec.ClaimRef; ref != nil {
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
			bound := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"yes"}},"spec":{"volumeName":%q}}`, volumehelpers.AnnBindCompleted, volume.Name)
			if err := r.Client.Patch(ctx, claim, client.RawPatch(types.MergePatchType, bound)); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
