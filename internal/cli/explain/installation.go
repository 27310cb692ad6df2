package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/leader"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// The reasons of notices, beside the holds.
const (
	reasonNotInstalled  = "NotInstalled"  // No pod or Lease of Unmoor is seen.
	reasonNotRunning    = "NotRunning"    // No replica is ready or leads.
	reasonDryRun        = "DryRun"        // The leader runs with --dry-run.
	reasonLeftoverPools = "LeftoverPools" // ScalingPools are ignored, since no scaler runs.
	reasonSettings      = "Settings"      // The leader's settings are not the defaults.
)

// installation is what a view shows of Unmoor itself.
type installation struct {
	namespace string
	// lease is nil if there is none, and pods counts Unmoor's own.
	lease    *coordinationv1.Lease
	pods     int
	running  bool
	settings recovery.Settings
}

func findInstallation(view *cluster.View, now time.Time) installation {
	controller := leader.Of(view)
	found := installation{namespace: controller.Namespace, lease: controller.Lease, running: controller.Running(now), settings: controller.Settings()}
	for pod := range view.Pods.All() {
		if pod.Namespace == found.namespace && pod.Labels[leader.NameLabel] == "unmoor" {
			found.pods++
			found.running = found.running || pod.Ready
		}
	}
	if !found.running {
		found.settings = recovery.Defaults(found.namespace)
	}
	return found
}

func (i installation) seen() bool { return i.lease != nil || i.pods > 0 }

// believed leaves out what nobody keeps current: the ScalingPools, which it names, and the cloud's answers. A file that holds only
// part of a cluster may just lack Unmoor's pods, so absence counts only beside a namespace that every real cluster has.
func (i installation) believed(view *cluster.View, now time.Time) (_ *cluster.View, leftovers []string) {
	uninstalled := !i.seen() && view.Namespaces[corev1.NamespaceNodeLease] != nil && view.Namespaces[i.namespace] == nil
	stopped, believed := uninstalled || i.seen() && !i.running, *view
	if stopped {
		believed = *liveness.WithoutCloud(view)
	}
	believed.Pools = maps.Clone(view.Pools)
	for _, name := range slices.Sorted(maps.Keys(view.Pools)) {
		if stopped || i.lease != nil && i.lease.Labels[leader.ScalerLabel] == "false" || view.Pools[name].Abandoned(i.lease, now) {
			leftovers = append(leftovers, name)
			delete(believed.Pools, name)
		}
	}
	return &believed, leftovers
}

// notices takes decisions on the view without its leftovers.
func (i installation) notices(d *recovery.Decisions, leftovers []string) (notices []findings.Finding) {
	add := func(reason, message, command string) {
		notices = append(notices, findings.Finding{Reason: reason, Message: message, Command: command})
	}
	switch {
	case d.Paused:
		add(pins.HoldPaused, fmt.Sprintf("Unmoor is paused by the annotation %s on namespace %s, and begins no repair until you remove it.", pins.PausedAnnotation, i.namespace), pins.ResumeCommand(i.namespace))
	case i.running && d.DryRun:
		add(reasonDryRun, "Unmoor runs with --dry-run, so it repairs nothing.", "")
	case i.running:
	case i.pods > 0:
		add(reasonNotRunning, fmt.Sprintf("Unmoor is not running: none of its pods in %s is ready. Nothing is repaired until you run a command.", i.namespace),
			terminal.Command("kubectl", "describe", "pods", "-n", i.namespace, "-l", leader.NameLabel+"=unmoor"))
	case i.seen():
		add(reasonNotRunning, fmt.Sprintf("Unmoor has stopped or was removed: nothing renews its Lease in %s. Nothing is repaired until you run a command.", i.namespace), "")
	case len(d.View.Pools) == 0:
		add(reasonNotInstalled, "Unmoor is not installed, as far as can be seen. Nothing is repaired until you run a command.", "")
	}
	if flags := changedFlags(d.Settings); flags != nil {
		add(reasonSettings, fmt.Sprintf("This answer goes by the settings of %s, which holds Unmoor's lease in %s: %s.", *i.lease.Spec.HolderIdentity, i.namespace, strings.Join(flags, " ")), "")
	}
	if losses := d.Losses; losses.Most() {
		add(pins.HoldMostNodesGone, fmt.Sprintf("%d of %d nodes stopped answering or disappeared, and their machines may still run. Unmoor moves no disk and replaces no volume "+
			"until they return or are replaced. For each machine that you know is off, run `unmoor fix node/NAME --machine-is-off`.", losses.Lost, losses.Lost+losses.Ready),
			terminal.Command("kubectl", "get", "nodeoutages", "-o", "wide"))
	}
	if leftovers != nil {
		add(reasonLeftoverPools, fmt.Sprintf("ScalingPools of a scaler that no longer runs are ignored: %s.", terminal.Abridge(leftovers)), "")
	}
	return notices
}

// changedFlags spells out what differs from the defaults, but for a dry run.
func changedFlags(settings recovery.Settings) (flags []string) {
	defaults := recovery.Defaults(settings.OwnNamespace)
	for _, action := range settings.Disabled {
		flags = append(flags, action.Off())
	}
	if selector := settings.Namespaces; selector != nil && !selector.Empty() {
		flags = append(flags, "--repair-namespace-selector="+selector.String())
	}
	flags = slices.Concat(flags,
		ifChanged("node-gone-grace", settings.NodeGoneGrace, defaults.NodeGoneGrace), ifChanged("release-grace", settings.ReleaseGrace, defaults.ReleaseGrace),
		ifChanged("max-concurrent-repairs", settings.Concurrent, defaults.Concurrent), ifChanged("max-repairs-per-hour", settings.PerHour, defaults.PerHour))
	return slices.Compact(slices.Sorted(slices.Values(flags)))
}

func ifChanged[T comparable](flag string, value, usual T) []string {
	if value == usual {
		return nil
	}
	return []string{fmt.Sprintf("--%s=%v", flag, value)}
}
