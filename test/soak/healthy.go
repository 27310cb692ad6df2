package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/report/events"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

// control is a namespace with one pod that is really stuck. Its Warning shows that the silence elsewhere means something.
const control = "control"

// maintenance is what happens to a healthy cluster beside the changes in its work.
func (s *soak) maintenance() []habit {
	return []habit{
		{"pod restarts", 10 * time.Second, s.duration, s.restartPod},
		{"node replacements", time.Minute, s.duration, s.replaceNode},
	}
}

func controlObjects() []client.Object {
	return []client.Object{objects.Namespace(control), objects.Claim(control, "data", "no-such-class"), objects.Pod(control, "stuck", objects.Mounting("data"))}
}

func (s *soak) restartPod(ctx context.Context, random *rand.Rand) error {
	var pods corev1.PodList
	if err := s.lab.Client.List(ctx, &pods, client.InNamespace(namespace), client.HasLabels{"statefulset.kubernetes.io/pod-name"}); err != nil {
		return err
	}
	if len(pods.Items) == 0 {
		return errors.New("no StatefulSet has a pod")
	}
	return s.lab.Client.Delete(ctx, &pods.Items[random.IntN(len(pods.Items))])
}

// replaceNode drains a spot node and ends its machine, as an upgrade does.
func (s *soak) replaceNode(ctx context.Context, random *rand.Rand) error {
	pool := spotPools[random.IntN(len(spotPools))]
	running := slices.DeleteFunc(s.cloud.Machines(pool), func(machine fakecloud.Machine) bool { return machine.Phase != fakecloud.Running })
	if len(running) == 0 {
		return errors.New("the pool has no running machine")
	}
	machine, size := running[random.IntN(len(running))], s.cloud.Desired(pool)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: machine.NodeName}}
	if err := s.lab.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`))); err != nil {
		return err
	}
	// A drain that has begun is finished, even after the soak's time is up.
	ctx = context.WithoutCancel(ctx)
	err := lab.Await(ctx, lab.Patience, func() error {
		err := s.lab.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(namespace), client.MatchingFields{"spec.nodeName": node.Name})
		if err := errors.Join(err, s.lab.Refresh(ctx, node)); err != nil {
			return client.IgnoreNotFound(err)
		}
		if len(s.lab.Kubelets.PodsOn(node.Name)) > 0 || len(node.Status.VolumesAttached) > 0 {
			return errors.New("the node is not drained")
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.cloud.Reclaim(machine.ProviderID)
	if !s.scaler {
		s.cloud.Resize(pool, size)
	}
	return nil
}

// warnings describes Unmoor's Warning Events, about the control and about all else.
func (s *soak) warnings(ctx context.Context) (wanted, unwanted []error, err error) {
	var list corev1.EventList
	err = s.lab.Client.List(ctx, &list, client.MatchingFields{"source": events.Component, "type": corev1.EventTypeWarning})
	for _, event := range list.Items {
		warning := fmt.Errorf("%s %s: %s: %s", event.InvolvedObject.Kind, event.InvolvedObject.Name, event.Reason, event.Message)
		if event.InvolvedObject.Namespace == control {
			wanted = append(wanted, warning)
		} else {
			unwanted = append(unwanted, warning)
		}
	}
	return wanted, unwanted, err
}

func (s *soak) controlWarned(ctx context.Context) error {
	return lab.Await(ctx, lab.Patience, func() error {
		wanted, _, err := s.warnings(ctx)
		if err == nil && len(wanted) == 0 {
			err = errors.New("a pod whose claim can never bind has no Warning")
		}
		return err
	})
}

func (s *soak) noOtherWarning(ctx context.Context) error {
	_, unwanted, err := s.warnings(ctx)
	return errors.Join(append(unwanted, err)...)
}

func onlyControlCounted(history []replica) error {
	var most float64
	for _, replica := range history {
		most = max(most, replica.mostStuck)
	}
	if most != 1 {
		return fmt.Errorf("unmoor_stuck_pods rose to %g", most)
	}
	return nil
}
