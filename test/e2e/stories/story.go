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

	// stuck is how many pods the staging leaves without a node.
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
	// Stuck are the pods as they were when the scheduler had given up on them.
	Stuck []corev1.Pod

	// lost is the machine that went away, and volume the one that it left behind.
	lost   fakecloud.Machine
	volume *corev1.PersistentVolume
}

// Stage brings the story about, and returns once the scheduler has found no node for its pods.
func (s *Scene) Stage(ctx context.Context) error {
	if err := s.Lab.CreateAll(ctx, objects.Namespace(s.Name)); err != nil {
		return err
	}
	if err := s.stage(ctx, s); err != nil {
		return fmt.Errorf("stage %s: %w", s.Name, err)
	}
	return lab.Await(ctx, lab.Patience, func() error {
		pods, err := s.Pods(ctx)
		s.Stuck = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return lab.Unschedulable(&pod) == "" })
		if err == nil && len(s.Stuck) != s.stuck {
			err = fmt.Errorf("%s has %d unschedulable pods, want %d", s.Name, len(s.Stuck), s.stuck)
		}
		return err
	})
}

// StaysStuck returns an error if a stuck pod gets a node within the duration.
func (s *Scene) StaysStuck(ctx context.Context, duration time.Duration) error {
	return lab.Hold(ctx, duration, func() error {
		pods, err := s.StuckPodsNow(ctx)
		for _, pod := range pods {
			if pod.Spec.NodeName != "" {
				return fmt.Errorf("pod %s/%s got node %s without Unmoor", s.Name, pod.Name, pod.Spec.NodeName)
			}
		}
		return err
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
		if err := s.Lab.PodRunning(ctx, s.Name, pod.Name); err != nil {
			return err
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

// lose waits for the first machine of the story's pool, has end take it away, and waits until its Node is gone.
func (s *Scene) lose(ctx context.Context, end func(providerID string)) error {
	s.lost = s.Cloud.Machines(s.Name)[0]
	node := &corev1.Node{}
	node.Name = s.lost.NodeName
	if err := s.await(ctx, node, "registered", func() bool { return true }); err != nil {
		return err
	}
	end(s.lost.ProviderID)
	return lab.Await(ctx, lab.Patience, func() error {
		if err := s.Lab.Refresh(ctx, node); err != nil {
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
