package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/kube/paging"
	"unmoor.io/unmoor/internal/terminal"
)

// awaitPod returns nil once the pods of the restored claims are Ready.
func awaitPod(ctx context.Context, live client.Client, r replica, steps *terminal.Steps) error {
	why := "The pod was not seen yet."
	for {
		now, err := read(ctx, live, r.volumes())
		if err == nil {
			r = now
			pod, done := r.awaited()
			if done {
				return r.conclude(ctx, live, pod, steps)
			}
			why = cmp.Or(r.describeWait(ctx, live, pod), why)
			steps.Printf("Waiting: %s", why)
			err = pause(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s. The claim has its volume, but the pod does not run. %s Run the same command again to wait longer%s",
				cmp.Or(context.Cause(ctx), err).Error(), why, r.wayBack(context.WithoutCancel(ctx), live))
		}
	}
}

// awaited returns a pod that is not Ready yet or, once done, one that is. It is nil if there is no pod.
func (r replica) awaited() (awaited *corev1.Pod, done bool) {
	expected := false
	for _, s := range r {
		expected = expected || s.kept.Annotations[storedPod] != ""
		for _, pod := range s.pods {
			switch {
			case active(pod) && !ready(pod):
				return pod, false
			// A Job's pod may be over before it has been seen to run.
			case active(pod), pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil:
				awaited = pod
			}
		}
	}
	return awaited, awaited != nil || !expected
}

func active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !cluster.Finished(pod)
}

// ready asks for more than Running, which is also the phase of a pod that crashes on its data.
func ready(pod *corev1.Pod) bool { return cluster.NewPod(pod).Ready }

func (r replica) conclude(ctx context.Context, live client.Client, pod *corev1.Pod, steps *terminal.Steps) error {
	// The next run would find the others by the first.
	for _, s := range slices.Backward(r) {
		if s.kept.Annotations[storedPod] == "" {
			continue
		}
		if err := guarded.Patch(ctx, live, s.kept, func(volume *corev1.PersistentVolume) { delete(volume.Annotations, storedPod) }); err != nil {
			return fmt.Errorf("remove %s from volume %s: %w. Run the same command again to finish", storedPod, s.kept.Name, err)
		}
	}
	if pod == nil {
		steps.Printf("No pod uses claim %s, so none has been seen to run on the data.", r[0].key)
	} else {
		steps.Printf("Pod %s runs on node %s.", pod.Name, pod.Spec.NodeName)
	}
	return nil
}

// describeWait returns "" if it was interrupted.
func (r replica) describeWait(ctx context.Context, live client.Reader, pod *corev1.Pod) string {
	switch {
	case pod == nil:
		return fmt.Sprintf("No new pod mounts claim %s. Check the Events of its owner.", r[0].key)
	case pod.Spec.NodeName == "":
		return sentence(fmt.Sprintf("Pod %s has no node. %s", pod.Name, cluster.NewPod(pod).SchedulerMessage))
	}
	why := fmt.Sprintf("Pod %s is %s on node %s, and not Ready.", pod.Name, pod.Status.Phase, pod.Spec.NodeName)
	// The kubelet tells of a failed mount or probe only in Events. Without them the rest is still true.
	var events corev1.EventList
	_ = live.List(ctx, &events, client.InNamespace(pod.Namespace), client.MatchingFields{"involvedObject.uid": string(pod.UID), "type": corev1.EventTypeWarning})
	events.Items = slices.DeleteFunc(events.Items, func(event corev1.Event) bool { return event.Reason == "FailedScheduling" })
	switch {
	case ctx.Err() != nil:
		return ""
	case len(events.Items) == 0:
		return why
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return sentence(fmt.Sprintf("%s %s: %s", why, last.Reason, last.Message))
}

// wayBack ends a sentence with the command that undoes the restore, if it has set a volume aside.
func (r replica) wayBack(ctx context.Context, live client.Reader) string {
	ctx, cancel := context.WithTimeout(ctx, wayBackTimeout)
	defer cancel()
	view, err := paging.View(ctx, live, cluster.Volumes)
	if err == nil {
		for _, name := range slices.Sorted(maps.Keys(view.Volumes)) {
			if slices.Contains(r.volumes(), view.Volumes[name].Annotations[pins.SetAsideFor]) {
				return ", or go back to the data from before with: " + terminal.Command("unmoor", "restore", name)
			}
		}
	}
	return ". `unmoor restore` lists the volumes that you can go back to"
}

func sentence(text string) string { return strings.TrimRight(text, ". ") + "." }
