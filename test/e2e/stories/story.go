// Package stories holds the failures that Unmoor exists for, each staged as it happens in a cluster.
// The end-to-end tests and the demo both play them.
package stories

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
)

// label keeps each story's pods on its own pools.
const label = "story"

// Story is one way for pods to get stuck.
type Story struct {
	// Name is also its namespace, and begins the names of its pools.
	Name string
	// Problem says in one line what is staged.
	Problem string

	// stuck is how many pods the staging leaves unable to start.
	stuck int
	stage func(context.Context, *Scene) error
	// operate, if set, is what a person does once Unmoor runs. It returns the kubectl command for that.
	operate func(context.Context, *Scene) (string, error)
	// outcome checks how the pods came to run, and says so from what it finds.
	outcome func(context.Context, *Scene) (string, error)
}

// Scene is a story being played in a cluster.
type Scene struct {
	Story
	*Cluster
	// Stuck are the pods as they were when Kubernetes had given up on them.
	Stuck []corev1.Pod

	// lost is the machine that went away, and volume the one that it left behind.
	lost   fakecloud.Machine
	volume *corev1.PersistentVolume
	// stopAutoscaler is set if the story runs the stand-in for Cluster Autoscaler.
	stopAutoscaler context.CancelFunc
}

// bringAbout stages the story, and returns once Kubernetes has said that its pods cannot start.
func (s *Scene) bringAbout(ctx context.Context) error {
	if err := s.Lab.CreateAll(ctx, objects.Namespace(s.Name)); err != nil {
		return err
	}
	if err := s.stage(ctx, s); err != nil {
		return fmt.Errorf("stage %s: %w", s.Name, err)
	}
	return lab.Await(ctx, lab.Patience, func() error {
		pods, err := s.Pods(ctx)
		s.Stuck = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !s.isStuck(ctx, &pod) })
		if err == nil && len(s.Stuck) != s.stuck {
			err = fmt.Errorf("%s has %d stuck pods, want %d", s.Name, len(s.Stuck), s.stuck)
		}
		return err
	})
}

// isStuck is true of a pod that has no node, waits for its disk, or cannot end on the lost machine.
func (s *Scene) isStuck(ctx context.Context, pod *corev1.Pod) bool {
	switch {
	case lab.Unschedulable(pod) != "":
		return true
	case pod.Status.Phase != corev1.PodPending:
		return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp != nil && pod.Spec.NodeName == s.lost.NodeName
	}
	failures, _ := s.Lab.Events(ctx, pod, "FailedAttachVolume") // The caller asks again.
	return len(failures) > 0
}

// StaysStuck returns an error if a stuck pod gets a node, or starts on the one it has, within the duration.
func (s *Scene) StaysStuck(ctx context.Context, duration time.Duration) error {
	return lab.Hold(ctx, duration, func() error {
		for _, stuck := range s.Stuck {
			pod := objects.Pod(s.Name, stuck.Name)
			if err := s.Lab.Refresh(ctx, pod); err != nil {
				return err
			}
			if pod.Spec.NodeName != stuck.Spec.NodeName || pod.Status.Phase != stuck.Status.Phase {
				return fmt.Errorf("pod %s/%s is %s on node %s without Unmoor", s.Name, pod.Name, pod.Status.Phase, pod.Spec.NodeName)
			}
		}
		return nil
	})
}

// Operate plays the person's part, if the story has one, and returns the command that does the same.
func (s *Scene) Operate(ctx context.Context) (string, error) {
	if s.operate == nil {
		return "", nil
	}
	return s.operate(ctx, s)
}

// AwaitRunning returns once every stuck pod runs.
func (s *Scene) AwaitRunning(ctx context.Context) error {
	return lab.Await(ctx, lab.Patience, func() error { return s.running(ctx) })
}

func (s *Scene) running(ctx context.Context) error {
	for _, pod := range s.Stuck {
		now := objects.Pod(s.Name, pod.Name)
		if err := s.Lab.Refresh(ctx, now); err != nil || now.Status.Phase != corev1.PodRunning || now.DeletionTimestamp != nil {
			return errors.Join(err, fmt.Errorf("pod %s/%s has not started on node %q: %s", s.Name, pod.Name, now.Spec.NodeName, lab.Unschedulable(now)))
		}
	}
	return nil
}

// Outcome says how the pods came to run, or returns an error if one does not, or if something was lost or wasted.
func (s *Scene) Outcome(ctx context.Context) (string, error) {
	if destroyed := s.Lab.Storage.Destroyed(); len(destroyed) > 0 {
		return "", fmt.Errorf("disks were destroyed: %v", destroyed)
	}
	if err := s.running(ctx); err != nil {
		return "", err
	}
	return s.outcome(ctx, s)
}

// LostNode names the node that the story takes away.
func (s *Scene) LostNode() string { return s.lost.NodeName }

// Pods lists the story's pods.
func (s *Scene) Pods(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := s.Lab.Client.List(ctx, &list, client.InNamespace(s.Name))
	return list.Items, err
}

// StuckPodsNow reads the stuck pods again.
func (s *Scene) StuckPodsNow(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := s.Pods(ctx)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(s.Stuck, func(stuck corev1.Pod) bool { return stuck.Name == pod.Name })
	}), err
}

func (s *Scene) addPool(pool fakecloud.Pool) {
	pool.Max, pool.Zones, pool.Labels = 20, []string{s.Cloud.Zone(1)}, map[string]string{label: s.Name}
	s.Cloud.AddPool(pool)
}

func (s *Scene) pod(name string, options ...objects.PodOption) *corev1.Pod {
	return objects.Pod(s.Name, name, append(options, objects.Selecting(label, s.Name))...)
}

// await polls a fresh copy of an object until it is as wanted.
func (s *Scene) await(ctx context.Context, object client.Object, what string, done func() bool) error {
	return lab.Await(ctx, lab.Patience, func() error {
		if err := s.Lab.Refresh(ctx, object); err != nil || done() {
			return err
		}
		return fmt.Errorf("%s is not %s", object.GetName(), what)
	})
}

// awaitNode waits until a machine has registered, with its CSI drivers.
func (s *Scene) awaitNode(ctx context.Context, name string) error {
	plugins := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return s.await(ctx, plugins, "registered", func() bool { return len(plugins.Spec.Drivers) > 0 })
}

// awaitPod returns a pod once it runs.
func (s *Scene) awaitPod(ctx context.Context, name string) (*corev1.Pod, error) {
	pod := objects.Pod(s.Name, name)
	return pod, s.await(ctx, pod, "running", func() bool { return pod.Status.Phase == corev1.PodRunning })
}

// loseNodeOf has the cloud take back the machine under a pod.
func (s *Scene) loseNodeOf(ctx context.Context, name, claim string) error {
	if err := s.chooseMachineOf(ctx, name, claim); err != nil {
		return err
	}
	return s.lose(ctx, s.lost, s.Cloud.Reclaim)
}

// chooseMachineOf notes the machine under a pod as the one to be lost, and the volume of the pod's claim.
func (s *Scene) chooseMachineOf(ctx context.Context, name, claim string) error {
	pod, err := s.awaitPod(ctx, name)
	if err != nil {
		return err
	}
	if s.volume, err = s.Lab.BoundVolume(ctx, s.Name, claim); err != nil {
		return err
	}
	machines := s.Cloud.Machines(s.Name)
	at := slices.IndexFunc(machines, func(machine fakecloud.Machine) bool { return machine.NodeName == pod.Spec.NodeName })
	s.lost = machines[at]
	return nil
}

// lose waits for a machine to register, has end take it away, and waits until its Node is gone.
func (s *Scene) lose(ctx context.Context, machine fakecloud.Machine, end func(providerID string)) error {
	s.lost = machine
	if err := s.awaitNode(ctx, machine.NodeName); err != nil {
		return err
	}
	end(s.lost.ProviderID)
	return lab.Await(ctx, lab.Patience, func() error {
		if err := s.Lab.Client.Get(ctx, client.ObjectKey{Name: machine.NodeName}, &corev1.Node{}); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("the lost machine's Node is still there")
	})
}

// grewOnce checks that one call took the pool from one size to another, and that it is still that size.
func (s *Scene) grewOnce(pool string, from, to int32) (string, error) {
	calls := s.calls(pool, fakecloud.Grow)
	if len(calls) != 1 || calls[0].From != from || calls[0].To != to || s.Cloud.Desired(pool) != to {
		return "", fmt.Errorf("pool %s has size %d after calls %+v; want one call from %d to %d", pool, s.Cloud.Desired(pool), calls, from, to)
	}
	return fmt.Sprintf("pool %d -> %d in %d call", calls[0].From, calls[0].To, len(calls)), nil
}

func (s *Scene) calls(pool string, kind fakecloud.CallKind) []fakecloud.Call {
	return slices.DeleteFunc(s.Cloud.Calls(kind), func(call fakecloud.Call) bool { return call.Pool != pool })
}
