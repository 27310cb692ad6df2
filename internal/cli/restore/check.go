package restore

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
	"unmoor.io/unmoor/internal/terminal"
)

var errNoNode = errors.New("no Ready node matches the volume's affinity. Bring its node back first")

// check returns a node that the volumes can be used on, or why the restore must not go on to its deletes.
func check(ctx context.Context, live client.Client, r replica) (node string, err error) {
	view, err := paging.View(ctx, live, cluster.Namespaces, cluster.Nodes)
	if err != nil {
		return "", err
	}
	if err := paging.List(ctx, live, cluster.Bindings, view.Add); err != nil && !apierrors.IsForbidden(err) {
		return "", err
	}
	if err := leader.Of(view).CheckPause(view); err != nil {
		return "", err
	}
	var volumes []*corev1.PersistentVolume
	for _, s := range r {
		volumes = append(volumes, s.kept)
		if s.pastDelete() {
			continue
		}
		if err := s.refusal(view.Nodes); err != nil {
			return "", refused(s.kept.Name, err)
		}
		// The name is checked last, so "already exists" means that all else was accepted.
		if err := live.Create(ctx, s.newClaim(), client.DryRunAll); err != nil && !apierrors.IsAlreadyExists(err) && !guarded.FitsQuotaAlone(err) {
			return "", fmt.Errorf("the API server would refuse the new claim %s: %w", s.key, err)
		}
	}
	if node, err = usableNode(view.Nodes, volumes...); err == nil {
		err = checkEvictions(ctx, live, r.evicted())
	}
	if err != nil {
		return "", refused(r[0].kept.Name, err)
	}
	return node, nil
}

func refused(volume string, why error) error {
	return fmt.Errorf("volume %s cannot be restored: %w", volume, why)
}

// refusal says why the restore of this claim must not begin, or returns nil.
func (s state) refusal(nodes map[string]*corev1.Node) error {
	reference := s.kept.Spec.ClaimRef
	switch {
	case s.kept.DeletionTimestamp != nil:
		return errors.New("the volume is being deleted")
	case s.kept.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain:
		return errors.New("the volume is no longer Retain, so its disk may be destroyed at any moment")
	case reference != nil && (reference.Namespace != s.key.Namespace || reference.Name != s.key.Name):
		return fmt.Errorf("the volume now belongs to claim %s/%s", reference.Namespace, reference.Name)
	case !s.claimLives():
		return fmt.Errorf("claim %s does not exist or is being deleted. Create it, or start the workload that does", s.key)
	case pins.ReplacesInstances(s.claim) != "":
		return fmt.Errorf("claim %s now belongs to a new instance that %s has copied from a peer, and old data under it would break that instance. "+
			"To read the old data, bind the volume to a claim of another name", s.key, pins.ReplacesInstances(s.claim))
	case s.claim.Spec.Resources.Requests.Storage().Cmp(*s.kept.Spec.Capacity.Storage()) > 0:
		return fmt.Errorf("claim %s asks for %s, and the volume has only %s", s.key, s.claim.Spec.Resources.Requests.Storage(), s.kept.Spec.Capacity.Storage())
	case storagehelpers.CheckVolumeModeMismatches(&s.claim.Spec, &s.kept.Spec) || !storagehelpers.CheckAccessModes(s.claim, s.kept):
		return fmt.Errorf("claim %s asks for a volume mode or an access mode that the volume lacks", s.key)
	case pins.Ephemeral(s.claim):
		return fmt.Errorf("claim %s is an ephemeral volume, which would go with its pod", s.key)
	case s.newer != nil && s.newer.DeletionTimestamp != nil:
		return fmt.Errorf("the claim's volume %s is being deleted, so it could not be kept", s.newer.Name)
	case s.newer != nil && pins.RevertsToDelete(s.newer, nil):
		return fmt.Errorf("the claim's volume %s could not be kept, since the tool that deploys it would set it back from Retain. "+
			"Set persistentVolumeReclaimPolicy to Retain in its manifest, and apply that first", s.newer.Name)
	case !s.replacesClaim():
		return nil
	}
	for _, pod := range s.users() {
		if node := nodes[pod.Spec.NodeName]; node != nil && !nodestate.Ready(node) {
			return fmt.Errorf("pod %s could not stop, since its node %s is not Ready", pod.Name, node.Name)
		}
		if metav1.GetControllerOf(pod) == nil && active(pod) {
			return fmt.Errorf("pod %s has no owner, so nothing would start it again. Save its manifest, run `%s`, and create it again after the restore",
				pod.Name, terminal.Command("kubectl", "delete", "pod", pod.Name, "-n", pod.Namespace))
		}
	}
	if finalizer := pins.ForeignClaimFinalizer(s.claim); finalizer != "" {
		return fmt.Errorf("claim %s has the finalizer %s, which could block its deletion for ever", s.key, finalizer)
	}
	return nil
}

// checkEvictions asks while the claims still exist, since a deleted one waits for its pods.
func checkEvictions(ctx context.Context, live client.Client, pods []*corev1.Pod) error {
	for _, pod := range pods {
		if err := guarded.Evict(ctx, live, client.ObjectKeyFromObject(pod), pod.UID, metav1.DryRunAll); err != nil && !guarded.Outdated(err) {
			return fmt.Errorf("pod %s may not be evicted now: %s Try again once it may", pod.Name, evictionRefusal(err))
		}
	}
	if len(pods) < 2 {
		return nil
	}
	// No pod starts again until all have stopped, so a budget must spare them all at once.
	var budgets policyv1.PodDisruptionBudgetList
	if err := live.List(ctx, &budgets, client.InNamespace(pods[0].Namespace)); err != nil {
		return fmt.Errorf("list PodDisruptionBudgets: %w", err)
	}
	for _, budget := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		var covered int32
		for _, pod := range pods {
			if err == nil && ready(pod) && selector.Matches(labels.Set(pod.Labels)) {
				covered++
			}
		}
		if covered > budget.Status.DisruptionsAllowed {
			return fmt.Errorf("%d pods must stop at once, and PodDisruptionBudget %s allows %d", covered, budget.Name, budget.Status.DisruptionsAllowed)
		}
	}
	return nil
}

// evictionRefusal prefers the cause, which names the budget.
func evictionRefusal(err error) string {
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return sentence(cause.Message)
	}
	return sentence(err.Error())
}
