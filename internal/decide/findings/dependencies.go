package findings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/dependencies"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/nodepools"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/terminal"
)

// lead is what lies behind a finding, or what to do next. The zero lead adds nothing.
type lead struct{ message, command string }

func (f *Finding) with(next lead) *Finding {
	f.Message, f.Command = sentences(f.Message, next.message), cmp.Or(next.command, f.Command)
	return f
}

// beside words a second cause, whose command must not be taken for that of the first.
func (l lead) beside(command string) string {
	switch state, onLostNode := strings.CutSuffix(l.message, bringBack); {
	case onLostNode && l.command == command:
		return state + "The same command lets that pod start on another node."
	case onLostNode:
		return fmt.Sprintf("%sOnce you have checked that its machine is off, `%s` lets that pod start on another node.", state, l.command)
	case l.command == "":
		return l.message
	}
	return fmt.Sprintf("%s To see why, run `%s`.", l.message, l.command)
}

const bringBack = "Bring that node back, or check that its machine is off and then run the command, which lets that pod start on another node."

// of names the component in what down says.
func (l lead) of(component string) lead {
	if l != (lead{}) {
		l.message = component + " is down: " + l.message
	}
	return l
}

// down says why none of a component's pods works. It returns nothing if one does, or if there are none.
func (f *facts) down(pods []*cluster.Pod) lead { return f.downWith(pods, false) }

// downWith advises no move of a server that keeps files on its node, since it would serve an empty folder in their place.
func (f *facts) downWith(pods []*cluster.Pod, servers bool) lead {
	if len(pods) == 0 || slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return pod.Ready && !pod.Deleting && !f.lost(pod.NodeName) }) {
		return lead{}
	}
	var states []string
	var next lead
	for _, pod := range pods {
		state, step := f.stateOf(pod, servers && (len(pod.LocalVolumes) > 0 && len(pod.Claims) == 0 || slices.ContainsFunc(f.view.VolumesOf(pod), pins.NodeLocal)))
		// A successor's trouble matters more than that of the pod which it replaces.
		if states = append(states, fmt.Sprintf("pod %s %s", pod.Key, state)); next == (lead{}) || !pod.Deleting {
			next = step
		}
	}
	return lead{sentences(terminal.Abridge(states)+".", next.message), next.command}
}

func (f *facts) stateOf(pod *cluster.Pod, keepsFiles bool) (state string, next lead) {
	state, describe := "is on node "+pod.NodeName, terminal.Command("kubectl", "describe", "pod", pod.Name, "-n", pod.Namespace)
	if pod.Deleting {
		state = "is Terminating on node " + pod.NodeName
	}
	switch {
	case pod.NodeName == "":
		return "has no node", lead{command: describe}
	case f.view.Nodes[pod.NodeName] == nil:
		return state + ", which was deleted", lead{command: describe}
	case f.lost(pod.NodeName) && keepsFiles:
		return state + ", which is unreachable", lead{message: "That pod may keep its data on that node, so bring the node back."}
	case f.lost(pod.NodeName):
		command := liveness.MachineIsOffCommand(pod.NodeName)
		// That command taints only a node that has a pod with a claim.
		if !slices.ContainsFunc(f.view.Pods.On(pod.NodeName), func(resident cluster.Resident) bool { return resident.Mounts }) {
			command = terminal.Command("kubectl", "delete", "pod", pod.Name, "-n", pod.Namespace, "--force")
		}
		return state + ", which is unreachable", lead{bringBack, command}
	case pod.Deleting:
		return state, lead{command: describe}
	case !pod.Running:
		return "has not started on node " + pod.NodeName, lead{command: describe}
	}
	return "is not ready on node " + pod.NodeName, lead{command: logsOf(pod)}
}

// logsOf takes several pods by the labels that they share, since any of them may be the leader.
func logsOf(pods ...*cluster.Pod) string {
	which, shared := []string{pods[0].Name}, maps.Clone(pods[0].Labels)
	for _, pod := range pods {
		maps.DeleteFunc(shared, func(key, value string) bool { return pod.Labels[key] != value })
	}
	if app := shared["app"]; app != "" {
		shared = labels.Set{"app": app}
	}
	if len(pods) > 1 && len(shared) > 0 {
		which = terminal.Option("-l", labels.Set(shared).String())
	}
	return terminal.Command(slices.Concat([]string{"kubectl", "logs"}, which, []string{"-n", pods[0].Namespace, "--all-containers", "--prefix", "--tail=100"})...)
}

// controllerOf says that the driver's pods with the sidecar are down, or else gives their log.
func (f *facts) controllerOf(driver string, sidecar cluster.Sidecars) lead {
	return once(f.controllers, role{driver, sidecar}, func() lead {
		return cmp.Or(f.downOrLog("The controller of driver "+driver, "the driver's controller", f.driverPods()[driver][sidecar]),
			lead{message: "No pod of the driver's controller was found. Check that it is installed; if your cloud runs it, its log is with the control plane's."})
	})
}

// downOrLog returns nothing if there are no pods.
func (f *facts) downOrLog(component, inShort string, pods []*cluster.Pod) lead {
	if down := f.down(pods).of(component); down != (lead{}) {
		return down
	}
	// Asking a lost node for a log would only hang.
	if pods = cluster.Filter(pods, func(pod *cluster.Pod) bool { return pod.Running && !f.lost(pod.NodeName) }); len(pods) == 0 {
		return lead{}
	}
	return lead{fmt.Sprintf("The log of %s, pod %s, says more.", inShort, pods[0].Key), logsOf(pods...)}
}

func (f *facts) pluginsOn(node, driver string) (plugins []*cluster.Pod) {
	for _, resident := range f.view.Pods.On(node) {
		if _, found := slices.BinarySearchFunc(f.driverPods()[driver][cluster.Registrar], resident.Pod, cluster.ComparePods); found {
			plugins = append(plugins, resident.Pod)
		}
	}
	slices.SortFunc(plugins, cluster.ComparePods)
	return plugins
}

// mounterLog leads to the log of what mounts the volume on the node.
func (f *facts) mounterLog(volume *corev1.PersistentVolume, node string) lead {
	if volume == nil || volume.Spec.CSI == nil {
		return kubeletLog(node)
	}
	if plugins := f.pluginsOn(node, volume.Spec.CSI.Driver); len(plugins) > 0 {
		return lead{fmt.Sprintf("The log of the driver's node plugin, pod %s, says more.", plugins[0].Key), logsOf(plugins[0])}
	}
	return lead{message: fmt.Sprintf("The logs of the kubelet and of the node plugin of %s on %s say more.", volume.Spec.CSI.Driver, node)}
}

func kubeletLog(node string) lead {
	return lead{message: fmt.Sprintf("The kubelet's log on %s (journalctl -u kubelet) says more.", node)}
}

func (f *facts) unregistered(driver, node string) bool {
	known := f.view.CSINodes[node]
	return known != nil && !slices.ContainsFunc(known.Spec.Drivers, func(listed storagev1.CSINodeDriver) bool { return listed.Name == driver })
}

// pluginFault says why the node cannot mount or unmount the volume, if that lies with its driver.
// With refused, the kubelet has said that it does not know the driver, whatever the CSINode lists.
func (f *facts) pluginFault(volume *corev1.PersistentVolume, node *corev1.Node, refused, leaving bool) lead {
	if volume.Spec.CSI == nil {
		return lead{}
	}
	driver := volume.Spec.CSI.Driver
	plugins, others := f.pluginsOn(node.Name, driver), f.driverPods()[driver][cluster.Registrar]
	if down := f.down(plugins).of("The node plugin of driver " + driver); down != (lead{}) {
		return down
	}
	// A CSINode keeps the entry of a plugin that was killed with no time to leave.
	state := "is not registered"
	if !refused && !f.unregistered(driver, node.Name) {
		if state = "has no node plugin"; len(plugins) > 0 || len(others) == 0 || !evicts(untolerated(node, others[0].Tolerations)) {
			return lead{}
		}
	}
	why := f.whyUnregistered(driver, node, leaving)
	return lead{sentences(fmt.Sprintf("Volume %s needs driver %s, which %s on node %s.", volume.Name, driver, state, node.Name), why.message), why.command}
}

func (f *facts) whyUnregistered(driver string, node *corev1.Node, leaving bool) lead {
	switch plugins, others := f.pluginsOn(node.Name, driver), f.driverPods()[driver][cluster.Registrar]; {
	case len(plugins) > 0:
		return cmp.Or(f.down(plugins).of("Its node plugin"), f.registerAgain(plugins[0], driver))
	case len(others) > 0:
		return keptOff(node, others[0], leaving)
	case !f.drivers()[driver] && !leaving:
		return lead{"No other node has it either: install it.", nodepools.InstallDriver(node, driver)}
	}
	return keptOff(node, nil, leaving)
}

// registerAgain restarts no plugin that serves other pods: the mounts of a FUSE driver die with it.
func (f *facts) registerAgain(plugin *cluster.Pod, driver string) lead {
	runs := fmt.Sprintf("Its node plugin, pod %s, runs there but has not registered.", plugin.Key)
	inUse := slices.ContainsFunc(f.view.Pods.On(plugin.NodeName), func(resident cluster.Resident) bool {
		return resident.Mounts && resident.Pod.Mounted && slices.ContainsFunc(f.view.VolumesOf(resident.Pod), func(volume *corev1.PersistentVolume) bool {
			return volume.Spec.CSI != nil && volume.Spec.CSI.Driver == driver
		})
	})
	if inUse || !plugin.OwnedBy("DaemonSet") {
		return lead{runs + " Its log says why. A restart registers it again, but can break the mounts that it serves.", logsOf(plugin)}
	}
	return lead{runs + " Restart it, so that it registers again. If it does not, check that it mounts the directory that this kubelet uses.",
		terminal.Command("kubectl", "delete", "pod", plugin.Name, "-n", plugin.Namespace)}
}

// keptOff says why a node has no plugin, going by that of another node if there is one.
func keptOff(node *corev1.Node, other *cluster.Pod, leaving bool) lead {
	set, verdict, shape := "The driver's DaemonSet", "may not tolerate", &cluster.Shape{}
	if other != nil && other.Owner != nil {
		set, verdict, shape = fmt.Sprintf("%s %s/%s", other.Owner.Kind, other.Namespace, other.Owner.Name), "does not tolerate", other.Shape
	}
	switch taint := untolerated(node, shape.Tolerations); {
	case leaving && evicts(taint) && !strings.Contains(taint.Key, "kubernetes.io/"):
		return lead{fmt.Sprintf("%s %s the node's taint %s, which evicts its pod, so nothing unmounts the volume. Lift the taint until the volume has moved, "+
			"and cordon the node first if it must stay empty.", set, verdict, taint.ToString()),
			terminal.Command("kubectl", "taint", "node", node.Name, taint.Key+":"+string(taint.Effect)+"-")}
	case taint != nil:
		return lead{message: fmt.Sprintf("%s %s the node's taint %s: give it that toleration.", set, verdict, taint.ToString())}
	case !labels.SelectorFromValidatedSet(shape.NodeSelector).Matches(labels.Set(node.Labels)):
		return lead{message: fmt.Sprintf("%s runs only on nodes with the labels %s, which this one lacks.", set, labels.Set(shape.NodeSelector))}
	case other == nil || !other.OwnedBy("DaemonSet") || terminal.LooksLikeFlag(other.Owner.Name):
		return lead{message: "Get the driver's DaemonSet to run there."}
	}
	return lead{set + " has no pod there.", terminal.Command("kubectl", "describe", "daemonset", other.Owner.Name, "-n", other.Namespace)}
}

func evicts(taint *corev1.Taint) bool {
	return taint != nil && taint.Effect == corev1.TaintEffectNoExecute
}

// untolerated prefers a taint that evicts, and leaves out those that every DaemonSet tolerates.
func untolerated(node *corev1.Node, tolerations []corev1.Toleration) (found *corev1.Taint) {
	for _, taint := range node.Spec.Taints {
		tolerated := slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
			return (t.Key == "" || t.Key == taint.Key) && (t.Effect == "" || t.Effect == taint.Effect) && (t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
		})
		if !tolerated && taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != corev1.TaintNodeUnschedulable && !strings.HasSuffix(taint.Key, "-pressure") &&
			(found == nil || evicts(&taint)) {
			found = &taint
		}
	}
	return found
}

// serverFault says that the share's server is down, if that is a Service or a node of this cluster.
func (f *facts) serverFault(volume *corev1.PersistentVolume) lead {
	service := f.services().Of(volume)
	if service == nil {
		if node := f.nodes.at(pins.ServerOf(volume)); node != nil && f.lost(node.Name) {
			return lead{message: fmt.Sprintf("Volume %s is served by node %s, which is unreachable: bring it back.", volume.Name, node.Name)}
		}
		return lead{}
	}
	return once(f.serversDown, service, func() lead {
		if pods := f.services().Servers(service); len(pods) > 0 {
			return f.downWith(pods, true)
		}
		return lead{fmt.Sprintf("no pod has its labels %s.", labels.Set(service.Spec.Selector)),
			terminal.Command("kubectl", "get", "deployments,statefulsets,pods", "-n", service.Namespace)}
	}).of(fmt.Sprintf("The server of volume %s, Service %s/%s,", volume.Name, service.Namespace, service.Name))
}

// unmountFault says why a node does not let go of the volumes.
func (f *facts) unmountFault(node *corev1.Node, volumes ...*corev1.PersistentVolume) lead {
	for _, volume := range volumes {
		if fault := cmp.Or(f.pluginFault(volume, node, false, true), f.serverFault(volume)); fault != (lead{}) {
			return fault
		}
	}
	if len(volumes) != 1 {
		return kubeletLog(node.Name)
	}
	return f.mounterLog(volumes[0], node.Name)
}

// operatorFault says that the pod's operator is down, beside a finding that has this command.
func (f *facts) operatorFault(pod *cluster.Pod, command string) string {
	owner := dependencies.CustomOwner(f.view, pod)
	if owner == nil {
		return ""
	}
	operator := dependencies.OperatorOf(pod, owner)
	down := once(f.operatorsDown, operator, func() lead { return f.down(f.operators().Of(f.view, operator)) })
	return down.of(fmt.Sprintf("The operator of %s %s, which would fail over or replace the pod,", owner.Kind, owner.Name)).beside(command)
}
