// Package restore puts a kept volume back under its claim, and keeps the claim's newer volume in turn.
//
// Each step is a function of the live objects, so another run finishes what one has left.
package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/guarded"
	"unmoor.io/unmoor/internal/leader"
	"unmoor.io/unmoor/internal/terminal"
)

const pollInterval = 500 * time.Millisecond

// Options say what to restore, and where.
type Options struct {
	// Client is uncached.
	Client client.Client
	Volume string
	// Timeout starts once the person has agreed.
	Timeout time.Duration

	Out io.Writer
	// Confirm returns nil if the person agrees to what has been printed.
	Confirm func() error
}

// Run shows the changes, asks, and makes them.
func Run(ctx context.Context, options Options) error {
	s, err := read(ctx, options.Client, options.Volume)
	switch reference := s.kept.Spec.ClaimRef; {
	case err != nil:
		return err
	case s.key.Name == "" && s.kept.Status.Phase == corev1.VolumeBound && reference != nil:
		fmt.Fprintf(options.Out, "Volume %s is Bound to claim %s, so there is nothing to restore.\n", s.kept.Name, terminal.Line(reference.Namespace+"/"+reference.Name))
		return nil
	case s.key.Name == "":
		return fmt.Errorf("volume %s is not one that Unmoor kept. `unmoor restore` lists those", s.kept.Name)
	}
	if !s.mustFinish() {
		node, err := check(ctx, options.Client, s)
		if err != nil {
			return err
		}
		terminal.List(options.Out, "Note:", []string{fmt.Sprintf(
			"The volume can be used on node %s. If that is a new machine under an old name, it does not have the data.", node)})
	}
	terminal.List(options.Out, fmt.Sprintf("For volume %s:", s.kept.Name), s.changes())
	if err := options.Confirm(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, options.Timeout, fmt.Errorf("not done after %s", options.Timeout))
	defer cancel()
	var agreed types.UID
	if s.replacesClaim() {
		agreed = s.claim.UID
	}
	err = carryOut(ctx, options.Client, s.kept.Name, agreed, terminal.NewSteps(options.Out))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w. Run the same command again to finish", err)
	}
	return nil
}

// check returns a node that the volume can be used on, or why the restore must not go on to its delete.
func check(ctx context.Context, live client.Client, s state) (node string, err error) {
	view, err := readView(ctx, live, cluster.Namespaces, cluster.Bindings, cluster.Nodes)
	if err != nil {
		return "", err
	}
	if err := leader.Of(view).CheckPause(view); err != nil {
		return "", err
	}
	if err := s.refusal(view.Nodes); err != nil {
		return "", fmt.Errorf("volume %s cannot be restored: %w", s.kept.Name, err)
	}
	// The name is checked last, so "already exists" means that all else was accepted.
	if err := live.Create(ctx, s.newClaim(), client.DryRunAll); err != nil && !apierrors.IsAlreadyExists(err) && !guarded.FitsQuotaAlone(err) {
		return "", fmt.Errorf("the API server would refuse the new claim: %w", err)
	}
	return s.usableNode(view.Nodes), nil
}

// carryOut replaces only the claim that the person has been shown.
func carryOut(ctx context.Context, live client.Client, volume string, agreed types.UID, steps *terminal.Steps) error {
	for {
		s, err := read(ctx, live, volume)
		switch {
		case err != nil:
		case s.key.Name == "":
			err = errors.New("someone has removed the volume's label meanwhile")
		case s.replacesClaim() && s.claim.UID != agreed:
			err = fmt.Errorf("claim %s has been bound to volume %s meanwhile", s.key, s.claim.Spec.VolumeName)
		case !s.mustFinish():
			_, err = check(ctx, live, s)
		}
		if err != nil {
			return err
		}
		next := s.next(time.Now())
		if next.write == nil {
			steps.Printf("Waiting for %s.", next.what)
		} else if err := next.write(ctx, live); err == nil {
			steps.Printf("Done: %s.", next.what)
			if next.last {
				steps.Printf("Claim %s is Bound to volume %s again.", s.key, volume)
				return nil
			}
			continue
		} else if !guarded.Outdated(err) {
			return fmt.Errorf("%s: %w", next.what, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}
