package fix

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/events"

	"unmoor.io/unmoor/internal/guarded"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/terminal"
	"unmoor.io/unmoor/internal/viewcache"
)

const (
	pollInterval = 250 * time.Millisecond
	// showWaitAfter keeps quiet about the waits of a healthy repair.
	showWaitAfter = 2 * time.Second
	// successorWait is how long an owner gets to make a pod again. A bare pod has none.
	successorWait = 15 * time.Second
)

// follower makes the changes that are the person's own, which are the annotations and the detach,
// and prints the controller's progress until the pod runs.
type follower struct {
	client   client.Client
	cache    *viewcache.Cache
	recorder *events.Recorder
	steps    *terminal.Steps

	pod     *cluster.Pod
	policy  pins.Policy
	consent Consent
	agreed  plan

	decisions *decisions

	// reported is what was last printed of each VolumeRepair.
	reported     map[types.UID]string
	waitingFor   string
	waitingSince time.Time
	waitPrinted  bool
}

// follow calls check on each round, and ends on its error.
func (f *follower) follow(ctx context.Context, check func(context.Context) error) error {
	for {
		done, err := f.round(ctx)
		if err == nil && !done {
			err = check(ctx)
		}
		if done || err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w. %s Run the same command again to finish", context.Cause(ctx), f.waitingFor)
		case <-time.After(pollInterval):
		}
	}
}

func (f *follower) round(ctx context.Context) (done bool, err error) {
	journalKnown := !f.agreed.needsJournal() || f.cache.ResourceFresh(cluster.Repairs)
	view, fresh := f.cache.View()
	if !fresh || !journalKnown {
		f.wait("The cluster is still being read.")
		return false, nil
	}
	f.reportRepairs(view)
	left := makePlan(view, f.policy, f.pod, f.consent)
	if len(f.agreed.obstacles) > 0 && len(left.open) == 0 {
		return true, errObstacles
	}
	if f.policy.Paused(view) {
		f.wait("Unmoor is paused.")
		return false, nil
	}
	if err := f.act(ctx, view, left); err != nil {
		if !guarded.Outdated(err) {
			return false, err
		}
		f.wait(fmt.Sprintf("Could not %v.", err))
		return false, nil
	}

	pod := awaitedPod(view, f.pod)
	switch {
	case len(left.open) > 0:
		f.wait(describeRepair(left.open[0]))
	case len(left.obstacles) > 0:
		f.wait(left.obstacles[0])
	case pod != nil && !runs(view, pod):
		f.wait(describeWait(view, pod))
	case left.hasWork():
		f.wait("A repair has not begun yet.")
	case pod != nil:
		f.steps.Printf("Pod %s is running on node %s.", pod.Name, pod.NodeName)
		return true, nil
	case instanceReplaced(view, f.pod) || f.wait("No unfinished pod mounts the claims.") > successorWait:
		f.steps.Printf("The repairs are done, and pod %s is gone.", f.pod.Name)
		return true, nil
	}
	return false, nil
}

// wait prints a wait that lasts, and returns for how long it has.
func (f *follower) wait(reason string) time.Duration {
	if reason != f.waitingFor {
		f.waitingFor, f.waitingSince, f.waitPrinted = reason, time.Now(), false
	}
	waited := time.Since(f.waitingSince)
	if waited > showWaitAfter && !f.waitPrinted {
		f.waitPrinted = true
		f.steps.Printf("Waiting: %s", reason)
	}
	return waited
}

// act makes only the changes that were agreed to and are still called for.
func (f *follower) act(ctx context.Context, view *cluster.View, left plan) error {
	if len(f.agreed.obstacles) > 0 {
		return nil
	}
	if err := f.rememberPod(ctx, view); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(left.annotations)) {
		value := left.annotations[name]
		if f.agreed.annotations[name] != value {
			return fmt.Errorf("volume %s needs a decision that you were not shown. Run the command again", name)
		}
		if err := f.decisions.make(ctx, view.Volumes[name], value); err != nil {
			return err
		}
	}
	return nil
}

// rememberPod marks the volumes of a pod that is about to be deleted, by this command or by Kubernetes.
func (f *follower) rememberPod(ctx context.Context, view *cluster.View) error {
	if pod := view.Pods.Get(f.pod.Key); pod == nil || !onGoneNode(view, pod) {
		return nil
	}
	for _, key := range f.pod.ClaimKeys() {
		claim := view.Claims[key]
		if claim == nil || !pins.Considers(view, claim, f.policy) {
			continue
		}
		if volume := view.Volumes[claim.Spec.VolumeName]; volume != nil && volume.Annotations[formerPod] != f.pod.Name {
			if err := annotate(ctx, f.client, volume, formerPod, f.pod.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func annotate(ctx context.Context, writer client.Writer, volume *corev1.PersistentVolume, key, value string) error {
	err := guarded.Patch(ctx, writer, volume, func(volume *corev1.PersistentVolume) { metav1.SetMetaDataAnnotation(&volume.ObjectMeta, key, value) })
	if err != nil {
		return fmt.Errorf("annotate volume %s: %w", volume.Name, err)
	}
	return nil
}

// reportRepairs prints each change of state. A finished repair's message has the advice about its manifest.
func (f *follower) reportRepairs(view *cluster.View) {
	claims := f.pod.ClaimKeys()
	for _, name := range slices.Sorted(maps.Keys(view.Repairs)) {
		record := view.Repairs[name]
		if state := string(record.Status.State); slices.Contains(claims, record.Spec.Claim.Key()) && f.reported[record.UID] != state {
			f.reported[record.UID] = state
			f.steps.Printf("VolumeRepair %s is %s.%s", name, state, outcomeOf(record))
		}
	}
}

func describeRepair(record *api.VolumeRepair) string {
	if record.Status.Reason != "" {
		return record.Status.Message
	}
	return "VolumeRepair " + record.Name + " is under way."
}

func outcomeOf(record *api.VolumeRepair) string {
	if record.Open() {
		return ""
	}
	return " " + record.Status.Message
}

// reportedRepairs leaves the repairs of earlier days out of the output.
func reportedRepairs(view *cluster.View) map[types.UID]string {
	reported := map[types.UID]string{}
	for _, record := range view.Repairs {
		reported[record.UID] = string(record.Status.State)
	}
	return reported
}
