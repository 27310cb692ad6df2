package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/objects"
)

// leaseDuration is a real kubelet's, shortened as Unmoor's graces are.
const leaseDuration = 8 * time.Second

// round puts new workloads on one of a lane's two machines, inflicts an outage on it, and brings it back.
type round struct {
	*soak
	outage
	lane     string
	number   int
	machines [2]fleet.Machine
	classes  []string
	// lasts is the outage's least length.
	lasts   time.Duration
	volumes map[string]*corev1.PersistentVolume
}

// draw makes all the round's choices, so that a seed gives each lane the same rounds whatever the timing.
func (r *round) draw(random *rand.Rand) {
	r.outage, r.classes = outages[random.IntN(len(outages))], []string{disk, eager, local}
	// A share keeps the taint off a machine that may be hibernated.
	if random.IntN(2) == 0 {
		r.classes = append(r.classes, share)
	}
	if random.IntN(2) == 0 {
		slices.Reverse(r.machines[:])
	}
	if r.lasts = time.Duration(random.Int64N(int64(2 * leaseDuration))); !r.brief {
		r.lasts = 2*leaseDuration + r.lasts/4
	}
}

func (r *round) victim() fleet.Machine { return r.machines[0] }

func (r *round) set(class string) *appsv1.StatefulSet {
	return objects.StatefulSet(objects.Pod(namespace, fmt.Sprintf("%s-%d-%s", r.lane, r.number, class), objects.Selecting("lane", r.lane)), 1, class)
}

func (r *round) play(ctx context.Context) error {
	if err := r.stage(ctx); err != nil {
		return err
	}
	if err := r.inflict(ctx); err != nil {
		return err
	}
	if err := r.watch(ctx); err != nil {
		return err
	}
	return r.bringBack(ctx)
}

func (r *round) stage(ctx context.Context) error {
	cordon := func(on bool) error {
		return r.lab.Client.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.machines[1].NodeName}},
			client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)))
	}
	err := cordon(true)
	for _, class := range r.classes {
		err = errors.Join(err, r.lab.CreateAll(ctx, r.set(class)))
	}
	if err := errors.Join(err, lab.Await(ctx, lab.Patience, func() error { return r.allRun(ctx) }), cordon(false)); err != nil {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.volumes = map[string]*corev1.PersistentVolume{}
	for _, class := range r.classes {
		volume, err := r.lab.BoundVolume(ctx, namespace, "data-"+r.set(class).Name+"-0")
		if err != nil {
			return err
		}
		r.volumes[class], r.disks[volume.Spec.ClaimRef.UID] = volume, csi.Disk(volume)
	}
	return nil
}

func (r *round) inflict(ctx context.Context) (err error) {
	node := r.victim().NodeName
	if !r.answers {
		err = r.lab.Kubelets.HaltNode(ctx, node)
	}
	if r.taint != nil {
		err = errors.Join(err, r.lab.Taint(ctx, node, *r.taint))
	}
	if r.nodeDeleted {
		err = errors.Join(err, r.lab.Client.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}))
	}
	return err
}

// watch returns once the outage has lasted its time and all is freed that has to be.
func (r *round) watch(ctx context.Context) error {
	for began := time.Now(); ; {
		var waiting []string
		for _, class := range r.classes {
			node, err := r.runningOn(ctx, class)
			moved, freed := node != "" && node != r.victim().NodeName, slices.Contains(r.freed, class)
			attached := slices.Contains(r.lab.Storage.AttachedTo(r.volumes[class]), r.victim().NodeName)
			switch {
			case err != nil:
				return err
			case moved && class == local:
				return fmt.Errorf("%w: the pod with local data runs on %s", errLostData, node)
			case moved && (!freed || attached):
				return fmt.Errorf("%w: the pod of class %s runs on %s", errSecondWriter, class, node)
			case !freed && !attached && (class == disk || class == eager):
				return fmt.Errorf("%w: the disk of class %s was taken from a machine that may write to it", errLostData, class)
			case freed && !moved && !r.brief:
				waiting = append(waiting, class)
			}
		}
		switch lasted := time.Since(began); {
		case waiting == nil && lasted >= r.lasts:
			return nil
		case lasted > lab.Patience:
			return fmt.Errorf("%w: the pods of %v, after %s", errStuck, waiting, lab.Patience)
		}
		if err := lab.Sleep(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

func (r *round) bringBack(ctx context.Context) error {
	node := r.victim().NodeName
	err := r.lab.Kubelets.AddNode(ctx, r.victim())
	if r.taint != nil {
		err = errors.Join(err, r.lab.Untaint(ctx, node, *r.taint))
	}
	if err != nil {
		return err
	}
	err = lab.Await(ctx, lab.Patience, func() error {
		taint, err := r.lab.OutOfServiceTaint(ctx, node)
		if taint == nodestate.OutOfService.Value {
			return errTaintLeft
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := lab.Await(ctx, lab.Patience, func() error { return r.allRun(ctx) }); err != nil {
		return fmt.Errorf("%w once the machine was back: %w", errStuck, err)
	}
	// The claims stay, for the verdict.
	for _, class := range r.classes {
		err = errors.Join(err, r.lab.Client.Delete(ctx, r.set(class)))
	}
	return err
}

func (r *round) allRun(ctx context.Context) error {
	for _, class := range r.classes {
		if node, err := r.runningOn(ctx, class); node == "" {
			return errors.Join(err, fmt.Errorf("the pod of class %s does not run", class))
		}
	}
	return nil
}

// runningOn returns the node on which the pod of a class runs, or "".
func (r *round) runningOn(ctx context.Context, class string) (string, error) {
	pod := objects.Pod(namespace, r.set(class).Name+"-0")
	if err := r.lab.Refresh(ctx, pod); err != nil || pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
		return "", client.IgnoreNotFound(err)
	}
	return pod.Spec.NodeName, nil
}
