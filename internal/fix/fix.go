// Package fix carries out one pod's repairs from a workstation. It decides with the controller's
// rules, and acts through the controller: the one in the cluster if it runs, or else one of its own.
package fix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/leader"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/internal/terminal"
)

var errObstacles = errors.New("the pod cannot be repaired with these flags")

// Options say what to fix, and where.
type Options struct {
	Config *rest.Config
	// Client is uncached.
	Client client.WithWatch
	// View is the cluster as just read. Run may change it.
	View *cluster.View

	Pod     cluster.Key
	Consent Consent
	// Timeout starts once the person has agreed.
	Timeout time.Duration

	Out io.Writer
	// Confirm returns nil if the person agrees to what has been printed.
	Confirm func() error
}

// Run shows the changes, asks, makes them and waits for the pod. It keeps no state outside the
// cluster, so another run finishes what one has left.
func Run(ctx context.Context, options Options) error {
	view, out := options.View, options.Out
	pod, err := findPod(ctx, options.Client, view, options.Pod)
	if err != nil {
		return err
	}
	controller, now := leader.Of(view), time.Now()
	if err := controller.CheckPause(view); err != nil {
		return err
	}
	// Pools that no scaler keeps current are not believed. A held Lease counts as live, whatever this machine's clock says.
	if !controller.Held || controller.Says(leader.ScalerLabel, "false", now) {
		clear(view.Pools)
	}
	policy := pins.Policy{OwnNamespace: controller.Namespace}
	agreed := makePlan(view, policy, pod, options.Consent)
	terminal.List(out, "In the way:", agreed.obstacles)
	terminal.List(out, "Note:", agreed.notes)
	switch awaited := awaitedPod(view, pod); {
	case agreed.hasWork():
	case len(agreed.obstacles) > 0:
		return fmt.Errorf("nothing was changed: %w", errObstacles)
	case awaited != nil && runs(view, awaited):
		fmt.Fprintf(out, "Pod %s is running, and there is nothing to repair.\n", terminal.Line(awaited.String()))
		return nil
	}

	if controller.Says(leader.DryRunLabel, "true", now) {
		if agreed.needsJournal() {
			return fmt.Errorf("nothing was changed: the controller in namespace %s runs with --dry-run, and would cancel the repair. Turn that off, or scale it to zero", controller.Namespace)
		}
		controller.Held = false
	}
	installCRD := false
	if agreed.needsJournal() {
		if installCRD, err = journalMissing(ctx, options.Config); err != nil {
			return err
		}
	}
	terminal.List(out, fmt.Sprintf("For pod %s:", pod.Key), preview(agreed, pod, controller, installCRD))
	terminal.List(out, "Your decision overrides:", agreed.overrides)
	if err := options.Confirm(); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, options.Timeout, fmt.Errorf("not done after %s", options.Timeout))
	defer cancel()
	steps := terminal.NewSteps(out)
	if installCRD {
		if err := installJournal(ctx, options.Config, options.Client); err != nil {
			return err
		}
		steps.Printf("Installed the CustomResourceDefinition %s.", journalName)
	}
	decided := &decisions{client: options.Client, steps: steps, made: map[string]decision{}}
	err = carryOut(ctx, options, &follower{
		client: options.Client, steps: steps, pod: pod, policy: policy, consent: options.Consent, agreed: agreed, decisions: decided, reported: reportedRepairs(view),
	}, controller)
	return errors.Join(err, decided.takeBack(ctx, err != nil))
}

func preview(p plan, pod *cluster.Pod, controller leader.Leader, installCRD bool) (lines []string) {
	if installCRD {
		lines = append(lines, fmt.Sprintf("Install the CustomResourceDefinition %s, the journal that lets an interrupted repair be finished.", journalName))
	}
	lines = append(lines, p.changes()...)
	switch {
	case !p.hasWork():
		lines = append(lines, fmt.Sprintf("Nothing is left to repair, so only wait for the pod. `%s` says why it waits.", terminal.Command("unmoor", "explain", pod.Name, "-n", pod.Namespace)))
	case controller.Held:
		lines = append(lines, fmt.Sprintf("The controller in namespace %s makes the repairs, under its own graces and limits. This command watches.", controller.Namespace))
	}
	return lines
}
