package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/liveness"
	"unmoor.io/unmoor/internal/decide/nodestate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/terminal"
)

// row judges one pod with claims.
func (s *story) row(c *casualty) Row {
	row := Row{Workload: workloadOf(c.Pod), Loss: s.name, Outcome: NeedsPerson}
	pods, hit := s.workloads[row.Workload], 0
	for _, other := range s.casualties {
		if len(other.Claims) > 0 && other.Namespace == c.Namespace && workloadOf(other.Pod) == row.Workload {
			hit++
		}
	}
	var remarks []string
	answer, blocked := s.blocked[c.Key]
	switch row.Message, row.Command = s.obstacle(c); {
	case row.Message != "":
		row.stuck = c
	case c.GoesWithNode() && hit < len(pods):
		row.Outcome, row.Message = Recovers, fmt.Sprintf("Pod %s goes with its node, and those on other nodes run on.", c.Name)
	case c.GoesWithNode():
		row.Outcome, row.Message = NeedsNode, fmt.Sprintf("Pod %s goes with its node, and no other node has one.", c.Name)
	case blocked && wantsNode(answer):
		row.Outcome, row.Message, row.needs = NeedsNode, s.shortage(c, answer), answer
	// A class that binds at once provisions the new claim by itself.
	case blocked && (answer.Reason != plan.ReasonClaimUnbound || s.emptied(c) == ""):
		row.Message = fmt.Sprintf("Pod %s can run on no other node. %s", c.Name, answer.Message)
	default:
		remarks = s.comeBack(c, &row)
	}
	if hit > 1 && 2*hit >= len(pods) {
		remarks = append(remarks, fmt.Sprintf("%d of its %d pods share %s, and would be down together: give them anti-affinity.", hit, len(pods), s.words()))
	}
	if s.unmoorBack > 0 && s.acts() {
		remarks = append(remarks, "Unmoor is lost with it, and does nothing until it runs again.")
	}
	if claim := s.excluded(c); claim != "" {
		remarks = append(remarks, fmt.Sprintf("Unmoor leaves claim %s alone, because of %s or --repair-namespace-selector.", claim, pins.OnNodeLoss))
	}
	row.Healthy = row.Outcome == Recovers && len(remarks) == 0
	row.Message = strings.Join(append([]string{row.Message}, remarks...), " ")
	return row
}

func (s *story) shortage(c *casualty, answer plan.PodPlan) string {
	for name, node := range s.View.Nodes {
		if answer.Verdict != plan.Blocked || slices.Contains(answer.Zones, nodestate.Zone(node)) && !slices.Contains(s.nodes, name) {
			answer.Zones = nil
		}
	}
	if len(answer.Zones) > 0 {
		return fmt.Sprintf("Pod %s can run only in zone %s, which would have no node left.", c.Name, strings.Join(answer.Zones, " or "))
	}
	return fmt.Sprintf("Pod %s fits no node that is left. %s", c.Name, answer.Message)
}

// obstacle says what keeps the pod from getting a successor with its volumes, wherever that might run. It may return "".
func (s *story) obstacle(c *casualty) (message, command string) {
	if undone := s.undone(c); undone != nil {
		// A report's own command would take effect now, on a volume that is well. These do nothing until the pod is down.
		switch {
		case undone.Action != pins.Report:
			return undone.Cause + " " + s.whyNot(*undone), ""
		case undone.Reason == pins.ReasonPinIsOnlyFence:
			return undone.Message, liveness.MachineIsOffCommand(c.NodeName)
		case undone.Decision != "" && !c.overlaps():
			return undone.Message, terminal.Command("unmoor", "fix", c.Name, "-n", c.Namespace, "--give-up-data")
		}
		return undone.Message, terminal.Command("unmoor", "explain", "-n", c.Namespace)
	}
	held := slices.IndexFunc(c.lasting(), func(key cluster.Key) bool { return s.freed(c, key) >= never })
	stays := fmt.Sprintf("Node %s would stay in the cluster, with no proof that its machine is off, so ", c.NodeName)
	switch local := slices.IndexFunc(c.lasting(), s.local); {
	case c.Owner == nil:
		return fmt.Sprintf("Pod %s has no owner, so nothing makes it again. Run it from a StatefulSet or a Deployment.", c.Name), ""
	case c.GoesWithNode():
		return "", ""
	case c.stays && local >= 0 && s.View.VolumeOf(c.lasting()[local]).Spec.NodeAffinity != nil:
		message = fmt.Sprintf("%spod %s waits for it. The data of claim %s is on that node. If it is lost for good, confirm that the machine is off, and add --give-up-data to start empty.", stays, c.Name, c.lasting()[local].Name)
	case c.replaced() >= never:
		message = fmt.Sprintf("%spod %s is not replaced.", stays, c.Name)
	case held >= 0:
		message = fmt.Sprintf("%sclaim %s stays attached to it.", stays, c.lasting()[held].Name)
	case c.removed >= never && c.InlineDisks != nil:
		message = fmt.Sprintf("%sdisk %s stays attached to it.", stays, c.InlineDisks[0].Name)
	case c.stays && c.toleration(corev1.TaintEffectNoSchedule) != nil:
		return fmt.Sprintf("Pod %s tolerates the taint of an unreachable node, so its successor may be put on %s again. Narrow its tolerations.", c.Name, c.NodeName), ""
	default:
		return cmp.Or(s.unmovable(c), s.awaitsSibling(c)), ""
	}
	if undone := s.notDetached(c); undone != nil {
		message += " " + s.whyNot(*undone)
	}
	return message, liveness.MachineIsOffCommand(c.NodeName)
}

// unmovable finds a volume that works where it is, but that the attacher or the repair would not move.
func (s *story) unmovable(c *casualty) string {
	const finalizer = "%s %s has the finalizer %s, so Unmoor would not replace it. Have its owner remove it."
	for _, key := range c.lasting() {
		switch volume, action := s.View.VolumeOf(key), s.repaired[key].Action; {
		case volume == nil:
		case action.GivesUpData():
			if foreign := pins.ForeignClaimFinalizer(s.View.Claims[key]); foreign != "" {
				return fmt.Sprintf(finalizer, "Claim", key.Name, foreign)
			}
		case action == pins.RewriteAffinity && pins.ForeignVolumeFinalizer(volume) != "":
			return fmt.Sprintf(finalizer, "Volume", volume.Name, pins.ForeignVolumeFinalizer(volume))
		case volume.DeletionTimestamp != nil && s.attachment(key, c.NodeName) != nil:
			return fmt.Sprintf("Someone has deleted volume %s, so its driver attaches it to no other node. "+
				"To keep the data, set its reclaim policy to Retain and create a new PersistentVolume for it.", volume.Name)
		}
	}
	return ""
}

// awaitsSibling finds a pod that is not Ready now, and that an ordered StatefulSet would wait for.
func (s *story) awaitsSibling(c *casualty) string {
	set := s.View.StatefulSets[cluster.Key{Namespace: c.Namespace, Name: c.Owner.Name}]
	if !c.OwnedBy("StatefulSet") || set == nil || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement || !c.Ready {
		return ""
	}
	for _, pod := range s.workloads[workloadOf(c.Pod)] {
		if !pod.Ready && cmp.Or(len(pod.Name)-len(c.Name), strings.Compare(pod.Name, c.Name)) < 0 {
			return fmt.Sprintf("Pod %s is not Ready now, and until it is, StatefulSet %s would not make %s again.", pod.Name, set.Name, c.Name)
		}
	}
	return ""
}

// undone returns a decision about one of the pod's volumes that is never carried out, or nil.
func (s *story) undone(c *casualty) *recovery.Decision {
	return s.leftOf(c, func(key cluster.Key, decision recovery.Decision) bool {
		return decision.Node == "" && !decision.Tidying && s.repaired[key].at == 0
	})
}

// notDetached is undone for the pod's node.
func (s *story) notDetached(c *casualty) *recovery.Decision {
	return s.leftOf(c, func(_ cluster.Key, decision recovery.Decision) bool { return decision.Node == c.NodeName })
}

func (s *story) leftOf(c *casualty, matches func(cluster.Key, recovery.Decision) bool) *recovery.Decision {
	for _, key := range c.lasting() {
		for i, decision := range s.left[key] {
			if matches(key, decision) {
				return &s.left[key][i]
			}
		}
	}
	return nil
}

func (s *story) whyNot(decision recovery.Decision) string {
	switch {
	case s.Absent:
		return "Unmoor is not running."
	case decision.Wait.Reason == pins.HoldPaused:
		return "Unmoor is paused."
	case decision.Action == pins.Report:
		return strings.TrimSpace(strings.TrimPrefix(decision.Message, decision.Cause))
	}
	return cmp.Or(decision.Wait.Message, "Unmoor has no node to run on.")
}

// excluded names a claim of the pod that Unmoor must leave alone, or returns "".
func (s *story) excluded(c *casualty) string {
	for _, key := range c.lasting() {
		if pins.Excluded(s.View, key, s.Settings.Policy) {
			return key.Name
		}
	}
	return ""
}

func (s *story) local(key cluster.Key) bool { return pins.GuardOf(s.View, key) == pins.Local }

// freed is when another node can have the claim.
func (s *story) freed(c *casualty, key cluster.Key) time.Duration {
	done := s.repaired[key]
	switch detached, byUnmoor := s.detached[key]; {
	case done.Action.GivesUpData() || !s.exclusive(key, c.NodeName):
		return done.at
	case byUnmoor:
		return max(done.at, min(detached+detachSeen, c.removed+forcedDetach))
	}
	return max(done.at, c.removed+forcedDetach)
}

// emptied says why the successor would lack the data, or returns "".
func (s *story) emptied(c *casualty) string {
	for _, key := range c.lasting() {
		if s.repaired[key].Action.GivesUpData() {
			return fmt.Sprintf("The data of claim %s is on that node. As %s allows, Unmoor starts pod %s on a new, empty volume, and keeps the old one.", key.Name, pins.OnNodeLoss, c.Name)
		} else if s.local(key) {
			return fmt.Sprintf("Volume %s keeps its data on the node, but lets pod %s start on another, without that data.", s.View.VolumeOf(key).Name, c.Name)
		}
	}
	if len(c.lasting()) == 0 {
		return fmt.Sprintf("Pod %s has only ephemeral volumes, which its successor gets anew.", c.Name)
	}
	return ""
}

// comeBack fills the row of a pod whose successor has a node, and returns what more there is to say.
func (s *story) comeBack(c *casualty, row *Row) (remarks []string) {
	row.Outcome, row.Down, row.Message = Recovers, c.replaced(), fmt.Sprintf("Pod %s starts again on another node, with its data.", c.Name)
	if why := s.emptied(c); why != "" {
		row.Outcome, row.Message = StartsEmpty, why
	}
	for _, key := range c.lasting() {
		volume := s.View.VolumeOf(key)
		if volume == nil {
			continue
		}
		row.Down = max(row.Down, s.freed(c, key))
		if late := s.repaired[key].late; late != "" {
			remarks = append(remarks, late)
		}
		driver := pins.DriverName(volume)
		if lost := s.stopped[driver]; lost != nil && s.attachment(key, c.NodeName) != nil {
			row.Down = max(row.Down, s.back(lost))
			remarks = append(remarks, fmt.Sprintf("The controller of CSI driver %s is lost with it, and no disk moves until that runs again.", driver))
		}
		if row.Outcome == Recovers && !pins.OutlivesNode(volume) {
			remarks = append(remarks, fmt.Sprintf("That holds only if driver %s has the data on another machine, which Unmoor cannot see.", driver))
		}
	}
	if lost := s.lostOperator(c); lost != nil {
		row.Down = max(row.Down, s.back(lost))
		remarks = append(remarks, fmt.Sprintf("Its operator, %s, is lost with it, and makes no pod until it runs again.", workloadOf(lost[0].Pod)))
	}
	if row.Down += starting; row.Down >= never {
		row.Outcome, row.Down, row.Message = NeedsNode, 0, fmt.Sprintf("Pod %s waits for a controller that would run on no other node.", c.Name)
	}
	if undone := s.notDetached(c); undone != nil && s.acts() && row.Down > forcedDetach {
		remarks, row.Command = append(remarks, "Its disk waits for Kubernetes' own six minutes. "+s.whyNot(*undone)), undone.Fix
	}
	if c.OwnedBy("Job") {
		remarks = append(remarks, "The Job begins that pod's work again, if its backoffLimit and podFailurePolicy allow.")
	} else if !c.OwnedBy("ReplicaSet") && !c.OwnedBy("StatefulSet") && !pins.KnownOwner(c.Owner) {
		remarks = append(remarks, fmt.Sprintf("That holds only if %s %s makes the pod again.", c.Owner.Kind, c.Owner.Name))
	}
	return slices.Compact(remarks)
}
