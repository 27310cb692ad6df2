package fix

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/terminal"
	"unmoor.io/unmoor/internal/view/viewcache"
)

const (
	pollInterval = 250 * time.Millisecond
	// showWaitAfter keeps quiet about the waits of a healthy repair.
	showWaitAfter = 2 * time.Second
	// successorWait is how long an owner gets to make a pod again. A bare pod has none.
	successorWait = 15 * time.Second
)

// follower makes the changes that are the person's own, which are the annotations and the word,
// and prints the controller's progress until the pods run.
type follower struct {
	*job
	options   Options
	steps     *terminal.Steps
	agreed    plan
	decisions *decisions
	// replaced is the version of the NodeOutage that the word was added to. It is nil until then.
	replaced *api.NodeOutage

	// told has the lines about records and pods that have been printed, or are from before this run.
	told                 map[string]bool
	renewalSeen, checked time.Time
	waitingFor           string
	waitingSince         time.Time
}

func newFollower(j *job, options Options, steps *terminal.Steps, agreed plan) *follower {
	f := &follower{
		job: j, options: options, steps: steps, agreed: agreed, told: map[string]bool{}, renewalSeen: time.Now(),
		decisions: &decisions{client: options.Client, steps: steps, made: map[string]decision{}},
	}
	for _, line := range f.results(options.View) {
		f.told[line] = true
	}
	return f
}

func (f *follower) follow(ctx context.Context, cache *viewcache.Cache) error {
	for {
		done, err := false, f.checkController(ctx)
		switch view, fresh := cache.View(); {
		case err != nil:
		case !fresh || f.needsRecords(f.agreed) && (!cache.ResourceFresh(cluster.Repairs) || !cache.ResourceFresh(cluster.Outages)):
			f.wait("The cluster is still being read.")
		default:
			done, err = f.round(ctx, f.believed(view))
		}
		if guarded.Outdated(err) {
			f.wait(fmt.Sprintf("Could not %v.", err))
		} else if done || err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w. %s Run the same command again to finish", context.Cause(ctx), f.waitingFor)
		case <-time.After(pollInterval):
		}
	}
}

func (f *follower) round(ctx context.Context, view *cluster.View) (done bool, err error) {
	for _, line := range f.results(view) {
		f.tell(line)
	}
	switch {
	case f.node != "" && f.outage == nil:
		if done = lifted(view, f.node); done {
			f.tell(fmt.Sprintf("Node %s is back in service.", f.node))
		}
		f.wait("The Node still has its taint.")
		return done, nil
	case f.settings.Paused(view):
		f.wait("Unmoor is paused.")
		return false, nil
	case f.outage != nil:
		if given, err := f.giveWord(ctx, view); !given {
			return false, err
		}
	}
	left := f.plan(view)
	if f.blocked(f.agreed) && len(left.open) == 0 {
		return true, errObstacles
	}
	if err := f.act(ctx, view, left); err != nil {
		return false, err
	}
	return f.await(view, left)
}

// act makes only the changes that were agreed to and are still called for.
func (f *follower) act(ctx context.Context, view *cluster.View, left plan) error {
	if f.blocked(f.agreed) {
		return nil
	}
	for _, o := range left.obstacles {
		if o.Reason == pins.ReasonMachineRunning {
			return errors.New(strings.TrimSuffix(o.Message, "."))
		}
	}
	agreed := f.keptTo(f.agreed)
	for _, decision := range left.actions {
		if !f.controller.Held && !decision.Tidying && len(left.open) == 0 && !agreed.Allows(decision) {
			return fmt.Errorf("%s of %s is now called for, and you were not shown that. Run the command again", decision.Action, decision.Object())
		}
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

// await reports whether nothing is left to wait for.
func (f *follower) await(view *cluster.View, left plan) (done bool, _ error) {
	var waits, gone []string
	for _, record := range left.open {
		waits = append(waits, describeRepair(record))
	}
	for _, o := range left.obstacles {
		if !f.agreed.staysDown(o.pod) {
			waits = append(waits, o.Message)
		}
	}
	for _, decision := range left.actions {
		if decision.Wait != (recovery.Wait{}) && !decision.Tidying {
			waits = append(waits, fmt.Sprintf("%s of %s. %s", decision.Action, decision.Object(), decision.Wait.Message))
		}
	}
	for _, first := range f.pods {
		switch pod := awaitedPod(view, first); {
		case f.agreed.staysDown(first):
		case pod == nil && !instanceReplaced(view, first):
			gone = append(gone, first.String())
		case pod == nil:
		case runs(view, pod):
			f.tell(fmt.Sprintf("Pod %s is running on node %s, in namespace %s.", pod.Name, pod.NodeName, pod.Namespace))
		default:
			waits = append(waits, describeWait(view, pod))
		}
	}
	switch {
	case waits != nil:
		f.wait(waits[0])
	case left.hasWork():
		f.wait("A repair has not begun yet.")
	case gone == nil:
		return true, nil
	case f.wait("No unfinished pod mounts the claims.") < successorWait:
	case f.node != "":
		return true, fmt.Errorf("the node's claims are free, but nothing has made these pods again: %s", terminal.Abridge(gone))
	default:
		f.tell(fmt.Sprintf("The repairs are done, and pod %s is gone.", f.pods[0].Name))
		return true, nil
	}
	return false, nil
}

// wait prints a wait that lasts, and returns for how long it has.
func (f *follower) wait(reason string) time.Duration {
	if reason != f.waitingFor {
		f.waitingFor, f.waitingSince = reason, time.Now()
	}
	waited := time.Since(f.waitingSince)
	if waited > showWaitAfter {
		f.tell("Waiting: " + reason)
	}
	return waited
}

func (f *follower) tell(line string) {
	if !f.told[line] {
		f.told[line] = true
		f.steps.Printf("%s", line)
	}
}

// results words what the records say has been done. A finished repair's message has the advice about its manifest.
func (f *follower) results(view *cluster.View) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(view.Repairs)) {
		switch record := view.Repairs[name]; {
		case !f.settings.Selects(record.Spec.Claim.Key()):
		case record.Open():
			lines = append(lines, fmt.Sprintf("VolumeRepair %s is %s.", name, record.Status.State))
		default:
			lines = append(lines, fmt.Sprintf("VolumeRepair %s is %s. %s", name, record.Status.State, record.Status.Message))
		}
	}
	// This command's own controller tells of each write itself.
	for step := range f.keptTo(f.agreed).Agreed {
		if outage := view.Outages[step.Node]; outage != nil && step.Action == "" && f.controlled && !f.beside {
			for _, done := range outage.Status.Actions {
				if pins.Action(done.Action).FailsOver() {
					lines = append(lines, fmt.Sprintf("The controller has done %s on %s.", done.Action, done.Object))
				}
			}
		}
	}
	return lines
}

func describeRepair(record *api.VolumeRepair) string {
	if record.Status.Reason != "" {
		return record.Status.Message
	}
	return "VolumeRepair " + record.Name + " is under way."
}
