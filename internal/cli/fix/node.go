package fix

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
)

var errOver = errors.New("the node was deleted, and no pod, volume or attachment is tied to it any more")

// aimAtNode returns the view as it will be with the person's word.
func (j *job) aimAtNode(view *cluster.View, name string) (_ *cluster.View, err error) {
	j.node, j.settings.Claims = name, []cluster.Key{}
	if slices.Contains(recovery.Decide(view, recovery.Settings{}, time.Now()).Returned(), name) {
		j.beside, j.settings.Disabled = true, nil
		return view, nil
	}
	if j.outage, err = outageOf(view, name); err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	switch off := j.settings.Disabled; {
	case !j.consent.MachineIsOff:
		return nil, fmt.Errorf("nothing was changed: a node's pods are moved only once you confirm that its machine is off. If it is, run: %s", liveness.MachineIsOffCommand(name))
	case j.dryRun:
		return nil, fmt.Errorf("nothing was changed: the controller in namespace %s runs with --dry-run, and would free no pod. Turn that off, or scale it to zero", j.controller.Namespace)
	case slices.Contains(off, pins.DetachVolume) && slices.Contains(off, pins.TaintOutOfService):
		return nil, fmt.Errorf("nothing was changed: the controller in namespace %s runs with %s and %s, and would free no pod. Turn one on, or scale it to zero",
			j.controller.Namespace, pins.DetachVolume.Off(), pins.TaintOutOfService.Off())
	}
	supposed := *view
	supposed.Outages = maps.Clone(view.Outages)
	supposed.Outages[j.outage.Name] = withWord(j.outage, "")
	j.findPods(recovery.Decide(&supposed, recovery.Settings{}, time.Now()))
	return &supposed, nil
}

// outageOf returns the node's outage, brought up to date, unless a word that its machine is off would be wrong.
func outageOf(view *cluster.View, name string) (*api.NodeOutage, error) {
	outage := recovery.Decide(view, recovery.Settings{}, time.Now()).View.Outages[liveness.ObjectName(name)]
	if outage == nil && view.Nodes[name] == nil && len(view.Pods.On(name)) > 0 {
		outage = liveness.Assess(view, time.Now()).Missing("", name)
	}
	switch {
	case (outage == nil || !outage.Open()) && view.Nodes[name] != nil:
		return nil, fmt.Errorf("the kubelet of node %s answers, or did until a moment ago. If its machine has just been turned off, try again once the Node is NotReady, which takes about a minute", name)
	case outage == nil:
		return nil, fmt.Errorf("there is no node %s, and no pod, volume or attachment refers to one. `kubectl get nodes` and `unmoor explain` show the names", name)
	case !outage.Open():
		return nil, errOver
	case outage.Status.State == api.NodeAlive || outage.Status.Machine == api.PowerRunning:
		return nil, fmt.Errorf("the machine of node %s is not off. %s Turn it off first, or restart its kubelet", name, outage.Status.Evidence)
	case outage.DecodeError != "":
		return nil, fmt.Errorf("NodeOutage %s cannot be read: %s. Delete it, and try again", outage.Name, outage.DecodeError)
	}
	return outage, nil
}

func withWord(outage *api.NodeOutage, by string) *api.NodeOutage {
	outage = outage.DeepCopy()
	outage.Spec.MachineIsOff, outage.Status.Witnessed = &api.Word{By: by, Time: metav1.Now()}, true
	return outage
}

// findPods takes the pods on the node, those that wait for what it holds, and those that an earlier run has deleted.
func (j *job) findPods(d *recovery.Decisions) {
	add := func(pod *cluster.Pod) {
		known := slices.ContainsFunc(j.pods, func(other *cluster.Pod) bool {
			return other.Key == pod.Key || pod.NodeName != j.node && mountsAny(other, pod.ClaimKeys()...)
		})
		if j.settings.Claims = append(j.settings.Claims, pod.ClaimKeys()...); !known && len(pod.Claims) > 0 && !pod.GoesWithNode() && !runs(d.View, pod) {
			j.pods = append(j.pods, pod)
		}
	}
	for _, resident := range d.View.Pods.On(j.node) {
		add(resident.Pod)
	}
	outage := d.View.Outages[j.outage.Name]
	for _, decision := range d.All {
		if slices.Contains(decision.Outages, outage) {
			j.settings.Claims = append(j.settings.Claims, decision.Claims...)
			for _, claim := range decision.Claims {
				for _, pod := range d.Pods(claim) {
					add(pod)
				}
			}
		}
	}
	for _, hit := range outage.Status.Pods {
		if hit.RanAgain.IsZero() && hit.Owner != "" && !strings.HasPrefix(hit.Owner, "DaemonSet/") {
			add(standIn(cluster.Key{Namespace: hit.Namespace, Name: hit.Name}, hit.Claims))
		}
	}
	slices.SortFunc(j.pods, cluster.ComparePods)
}

// giveWord reports whether the view has the word. It fails if the kubelet has been heard since the person was asked.
func (f *follower) giveWord(ctx context.Context, view *cluster.View) (given bool, _ error) {
	stored := view.Outages[f.outage.Name]
	lapsed := fmt.Errorf("node %s has shown a sign of life, so it no longer counts as off. Run the command again to see where it stands", f.node)
	switch {
	case f.replaced == nil:
	case stored == nil || stored.ResourceVersion == f.replaced.ResourceVersion:
		return false, nil
	case stored.Spec.MachineIsOff == nil || stored.Status.Machine == api.PowerRunning:
		return false, lapsed
	default:
		return true, nil
	}
	outage, err := outageOf(view, f.node)
	switch {
	case err != nil:
		return false, err
	case outage.Spec.NodeUID != f.outage.Spec.NodeUID || outage.Status.LastHeartbeat.After(f.outage.Status.LastHeartbeat.Time):
		return false, lapsed
	case outage.Spec.MachineIsOff != nil:
		f.replaced = &api.NodeOutage{}
		return true, nil
	}
	// Kubernetes before 1.28 cannot say who the person is.
	var self authenticationv1.SelfSubjectReview
	_ = f.options.Client.Create(ctx, &self)
	worded := withWord(outage, self.Status.UserInfo.Username)
	if stored == nil {
		err = f.options.Client.Create(ctx, worded)
	} else {
		err = guarded.Patch(ctx, f.options.Client, stored, func(o *api.NodeOutage) { o.Spec, o.Status = worded.Spec, worded.Status })
	}
	if err != nil {
		return false, fmt.Errorf("record in NodeOutage %s that the machine is off: %w", outage.Name, err)
	}
	f.replaced = outage
	f.steps.Printf("Recorded in NodeOutage %s that the machine is off.", outage.Name)
	return false, nil
}

// lifted reports whether a node that is back has lost its taint, and its record the word.
func lifted(view *cluster.View, name string) bool {
	node, record := view.Nodes[name], view.Outages[name]
	if node == nil {
		return true
	}
	_, own := liveness.OutOfService(node)
	return !own && (record == nil || !record.Open())
}

func liftAdvice(node string) string {
	return "When the node is back, no controller will remove that taint, so then run: " + liveness.BackInServiceCommand(node)
}
