package findings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
)

// outageOf returns nil for a node that is well, and for one that is only a name on a pod.
func (f *facts) outageOf(node string) *api.NodeOutage {
	if outage := f.view.Outages[liveness.ObjectName(node)]; outage != nil && outage.Open() {
		return outage
	}
	return nil
}

// lost reports whether the node was deleted or is silent.
func (f *facts) lost(node string) bool { return f.view.Nodes[node] == nil || f.outageOf(node) != nil }

func lostNodes(view *cluster.View) (lost []string) {
	for _, name := range slices.Sorted(maps.Keys(view.Outages)) {
		if outage := view.Outages[name]; outage.Open() {
			lost = append(lost, outage.Spec.Node)
		}
	}
	return lost
}

// wayOut says what frees a pod from a lost node that has its claims. byItself is what Kubernetes does about a deleted one.
func (f *facts) wayOut(pod *cluster.Pod, node, byItself string) (advice, command string) {
	outage, stays := f.outageOf(node), f.view.Nodes[node] != nil
	if stays {
		byItself, command = "", liveness.MachineIsOffCommand(node)
	}
	for _, claim := range pod.ClaimKeys() {
		switch decision := f.failovers[claimOnNode{claim, node}]; {
		case decision == nil:
		case decision.Action == pins.Report:
			return sentences(byItself, decision.Message), cmp.Or(decision.Fix, command)
		default:
			return sentences(decision.Message, f.progressOf(decision)), decision.Fix
		}
	}
	if outage != nil && outage.Status.State == api.NodeAlive {
		return fmt.Sprintf("%s Restart the kubelet on %s, which brings its Node back, or turn the machine off.", outage.Status.Evidence, node), ""
	}
	if !stays {
		return byItself, ""
	}
	return sentences(outage.Status.Evidence, f.ifOff(pod, node)), command
}

// ifOff says what a person's word about a Node that stays would do for the pod.
func (f *facts) ifOff(pod *cluster.Pod, node string) string {
	volumes := f.view.VolumesOf(pod)
	if local := slices.IndexFunc(volumes, pins.NodeLocal); local >= 0 {
		next := "`unmoor explain` then says how to start on a new, empty volume."
		// Any other pod on that node has a successor of another name.
		if pod.NodeName == "" || pod.OwnedBy("StatefulSet") {
			next = fmt.Sprintf("`%s` then starts the pod on a new, empty volume.", fixCommand(pod, giveUpData))
		}
		return fmt.Sprintf("Volume %s has its data on that node: bring the node back. If it is gone for good, check that its machine is off and then run the command; %s", volumes[local].Name, next)
	}
	advice := "Check that the machine is off, and only then run the command. The node then gets the out-of-service taint, and its pods with volumes are deleted even if they tolerate it."
	if pod.NodeName == node && !pod.Ended() && f.outageOf(node).Status.State == api.NodeUnreachable && f.decisions.FailoverObstacle(pod) == "" {
		advice += fmt.Sprintf(" With %s on its claim or class, such a pod would move by itself.", pins.FailoverAfter)
	}
	return advice
}
