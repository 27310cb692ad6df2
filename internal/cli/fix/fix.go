// Package fix frees one pod, or those of one node, from a workstation. It asks package recovery what to do,
// and acts through the controller: the one in the cluster if it runs, or else one of its own.
package fix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/leader"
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

	Pod cluster.Key
	// Node, if set, takes the place of Pod.
	Node    string
	Consent Consent
	// Timeout starts once the person has agreed.
	Timeout time.Duration

	Out io.Writer
	// Confirm returns nil if the person agrees to what has been printed.
	Confirm func() error
}

// Run shows the changes, asks, makes them and waits for the pods. It keeps no state outside the
// cluster, so another run finishes what one has left.
func Run(ctx context.Context, options Options) (err error) {
	view, out := options.View, options.Out
	controller := leader.Of(view)
	if err := controller.CheckPause(view); err != nil {
		return err
	}
	// Pools that no scaler keeps current are not believed. A held Lease counts as live, whatever this machine's clock says.
	if !controller.Held || controller.Says(leader.ScalerLabel, "false", time.Now()) {
		clear(view.Pools)
	}
	j := newJob(controller, options.Consent)
	view = j.believed(view)
	supposed := view
	if options.Node != "" {
		supposed, err = j.aimAtNode(view, options.Node)
	} else {
		err = j.aimAtPod(ctx, options.Client, view, options.Pod)
	}
	if errors.Is(err, errOver) {
		fmt.Fprintf(out, "There is nothing to do: %v.\n", errOver)
		return nil
	} else if err != nil {
		return err
	}
	agreed := j.plan(supposed)
	if j.node == "" {
		if needed, err := j.introduce(out, view, agreed); !needed {
			return err
		}
	}

	crds, err := crdClient(options.Config)
	var missing []*crd
	if err == nil && j.needsRecords(agreed) {
		missing, err = missingCRDs(ctx, crds)
	}
	if err != nil {
		return err
	}
	j.preview(out, supposed, agreed, missing)
	terminal.List(out, "Unmoor would not do this by itself. You are overriding:", j.overridden(view, supposed, agreed))
	if err := options.Confirm(); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, options.Timeout, fmt.Errorf("not done after %s", options.Timeout))
	defer cancel()
	steps := terminal.NewSteps(out)
	for _, definition := range missing {
		if err := install(ctx, crds, options.Client, definition); err != nil {
			return err
		}
		steps.Printf("Installed the CustomResourceDefinition %s.", definition.Name)
	}
	f := newFollower(j, options, steps, agreed)
	err = f.carryOut(ctx)
	err = errors.Join(err, f.decisions.takeBack(ctx, err != nil))
	if err == nil && len(agreed.obstacles) > 0 {
		fmt.Fprintln(out)
		terminal.List(out, "Still down:", j.describeObstacles(supposed, agreed))
		return fmt.Errorf("not every pod of node %s runs", j.node)
	}
	return err
}

// introduce says what stands in one pod's way, and reports whether there is anything to do or to wait for.
func (j *job) introduce(out io.Writer, view *cluster.View, p plan) (needed bool, _ error) {
	pod := awaitedPod(view, j.pods[0])
	terminal.List(out, "In the way:", j.describeObstacles(view, p))
	terminal.List(out, "Note:", j.notes(view, p))
	switch {
	case p.hasWork():
	case len(p.obstacles) > 0:
		return false, fmt.Errorf("nothing was changed: %w", errObstacles)
	case pod != nil && runs(view, pod):
		fmt.Fprintf(out, "Pod %s is running, and there is nothing to repair.\n", terminal.Line(pod.String()))
		return false, nil
	// The flags of a run that was interrupted after its last change are no mistake.
	case pod != nil && j.consent != Consent{} && stuckOtherwise(p.decisions, pod) && !justRepaired(view, pod):
		return false, fmt.Errorf("nothing was changed: no flag of this command helps pod %s, since none of its volumes is tied to a lost node, "+
			"or to a zone whose Nodes are all deleted or known to be off. To see why it waits, run: %s",
			pod.Key, explainCommand(pod))
	}
	return true, nil
}

// needsRecords is false for a strip, which needs no CRD.
func (j *job) needsRecords(p plan) bool {
	return j.outage != nil || len(p.open) > 0 || slices.ContainsFunc(p.actions, leavesRecord)
}
