package sim

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
)

var (
	errNotFound = apierrors.NewNotFound(schema.GroupResource{}, "object")
	errConflict = apierrors.NewConflict(schema.GroupResource{}, "object", errTransport)
)

// apiServer answers from the truth, but loses requests and replies.
type apiServer struct{ *process }

func (s apiServer) leg() error {
	err := s.travel(crashAtRead)
	if err == nil && s.under(flakyAPI) && s.chance(0.2) {
		return errTransport
	}
	return err
}

func (s apiServer) Read(_ context.Context, resource cluster.Resource) (*cluster.View, error) {
	if err := s.leg(); err != nil {
		return nil, err
	}
	view := cluster.NewView()
	s.copyInto(view, resource)
	return view, s.leg()
}

func (s apiServer) Pool(_ context.Context, name string) (*api.ScalingPool, error) {
	if err := s.leg(); err != nil {
		return nil, err
	}
	if s.records[name] == nil {
		return nil, errNotFound
	}
	return s.records[name].DeepCopy(), nil
}

func (s apiServer) SavePool(_ context.Context, pool *api.ScalingPool) error {
	if err := s.leg(); err != nil {
		return err
	}
	if stored := s.records[pool.Name]; stored != nil && stored.ResourceVersion != pool.ResourceVersion {
		return errConflict
	} else if stored == nil && pool.ResourceVersion != "" {
		return errNotFound
	}
	s.storeRecord(pool.DeepCopy())
	pool.ResourceVersion = s.records[pool.Name].ResourceVersion
	for _, instance := range pool.Status.Instances {
		if instance.NodeName != "" {
			m := s.machineOf[instance.NodeName]
			m.linked, m.forgotten = true, false
		}
	}
	s.haunt(pool)
	return s.leg()
}

// haunt has the cloud list a machine as running long after its termination is known to have succeeded.
func (s apiServer) haunt(pool *api.ScalingPool) {
	for _, m := range s.group(pool.Name).machines {
		accepted := slices.ContainsFunc(pool.Status.Removals, func(r api.Removal) bool { return r.ID == m.id && r.Outcome == api.RemovalAccepted })
		if accepted && m.ghostUntil.IsZero() && s.chance(0.05) {
			m.ghostUntil = s.now().Add(3 * time.Minute)
			s.group(pool.Name).troubledAt = m.ghostUntil
		}
	}
}

func (s apiServer) DeletePool(_ context.Context, name string) error {
	s.violate("deleted the record of %s, which exists", name)
	return nil
}

func (s apiServer) Node(_ context.Context, name string) (*corev1.Node, error) {
	if err := s.leg(); err != nil {
		return nil, err
	}
	node := s.nodes[name]
	if node == nil {
		return nil, errNotFound
	}
	return node, s.leg()
}

func (s apiServer) SetTaints(_ context.Context, node *corev1.Node, taints []corev1.Taint) error {
	if err := s.leg(); err != nil {
		return err
	}
	if live := s.nodes[node.Name]; live == nil || live.ResourceVersion != node.ResourceVersion {
		return errConflict
	}
	s.note("taints", "%d on %s", len(taints), node.Name)
	if len(node.Spec.Taints) == 0 {
		s.taintedAt[node.Name] = s.now()
	}
	s.changeNode(node.Name, func(node *corev1.Node) { node.Spec.Taints = taints })
	if err := s.travel(crashAtWrite); err != nil {
		return err
	}
	return s.leg()
}

func (s apiServer) PodsOn(_ context.Context, node string) (pods []*cluster.Pod, _ error) {
	if err := s.leg(); err != nil {
		return nil, err
	}
	for _, pod := range s.podsOn(node) {
		pods = append(pods, new(pod.Pod))
	}
	s.task.listedPodsAt = s.serial
	return pods, s.leg()
}

func (s apiServer) Evict(_ context.Context, target *cluster.Pod) error {
	s.checkFresh("evicted a pod")
	if err := s.leg(); err != nil {
		return err
	}
	i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.UID == target.UID })
	if i < 0 {
		return errNotFound
	}
	evicted := s.pods[i]
	if evicted.bare || evicted.pinned {
		s.violate("evicted %s, which may not be moved", evicted.Name)
	}
	if evicted.guarded && s.under(tightBudget) {
		return apierrors.NewTooManyRequests("the disruption budget is used up", 1)
	}
	s.note("evict", "%s", evicted.Name)
	s.stopPod(evicted)
	return s.leg()
}

func (s apiServer) Budgets(context.Context) ([]policyv1.PodDisruptionBudget, error) {
	budget := policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "guarded"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"guarded": "true"}}},
	}
	if !s.under(tightBudget) {
		budget.Status.DisruptionsAllowed = 1
	}
	return []policyv1.PodDisruptionBudget{budget}, s.leg()
}

func (s apiServer) PodEvents(context.Context, string) ([]corev1.Event, error) { return nil, s.leg() }

func (s apiServer) ConfigMap(context.Context, cluster.Key) (*corev1.ConfigMap, error) {
	return nil, s.leg()
}
