// Package restore puts a replica's kept volumes back under their claims, and keeps the newer ones in turn.
//
// Each step is a function of the live objects, so another run finishes what one has left.
package restore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/kube/guarded"
	"unmoor.io/unmoor/internal/terminal"
)

const (
	pollInterval   = 500 * time.Millisecond
	wayBackTimeout = 10 * time.Second
)

// Options say what to restore, and where.
type Options struct {
	// Client is uncached.
	Client client.Client
	// View is the cluster as just read.
	View   *cluster.View
	Volume string
	// Timeout starts once the person has agreed.
	Timeout time.Duration

	Out io.Writer
	// Confirm returns nil if the person agrees to what has been printed.
	Confirm func() error
}

// Run shows the changes, asks, makes them and waits for the pod.
func Run(ctx context.Context, options Options) error {
	r, note, err := choose(ctx, options.Client, options.View, options.Volume)
	if err != nil {
		return err
	}
	if changes := r.changes(); len(changes) > 0 {
		terminal.List(options.Out, "Note:", note)
		terminal.List(options.Out, fmt.Sprintf("For volume %s:", options.Volume), changes)
		if err := options.Confirm(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, options.Timeout, fmt.Errorf("not done after %s", options.Timeout))
	defer cancel()
	steps := terminal.NewSteps(options.Out)
	if err := carryOut(ctx, options.Client, r, steps); err != nil {
		return fmt.Errorf("%w. Run the same command again to finish", cmp.Or(context.Cause(ctx), err))
	}
	for _, s := range r {
		steps.Printf("Claim %s is Bound to volume %s.", s.key, s.kept.Name)
	}
	return awaitPod(ctx, options.Client, r, steps)
}

// choose returns what goes back with the volume, or why nothing may.
func choose(ctx context.Context, live client.Client, view *cluster.View, volume string) (_ replica, note []string, err error) {
	if volumes := begunWith(view, volume); volumes != nil {
		if r, err := read(ctx, live, volumes); err == nil && r.mustFinish() {
			return r, nil, nil
		}
	}
	alone, err := read(ctx, live, []string{volume})
	if err != nil {
		return nil, nil, err
	}
	if alone[0].restored() {
		r, err := read(ctx, live, awaitingWith(view, alone[0]))
		return r, nil, err
	}
	r, node, err := whole(ctx, live, view, alone[0])
	switch {
	case err == nil:
		return r, []string{fmt.Sprintf("The volume can be used on node %s. If that is a new machine under an old name, it does not have the data.", node)}, nil
	case alone.mustFinish():
		// Its journal names no other volume, and its claim must come back in any case.
		return alone, []string{fmt.Sprintf("Only the restore of this claim, which has begun, is finished. Otherwise %v.", err)}, nil
	}
	return nil, nil, err
}

func whole(ctx context.Context, live client.Client, view *cluster.View, s state) (r replica, node string, err error) {
	// What is wrong with the volume itself is said first.
	if _, err := check(ctx, live, replica{s}); err != nil {
		return nil, "", err
	}
	view.Add(s.kept)
	volumes, err := replicaVolumes(view, s.kept)
	if err != nil {
		return nil, "", refused(s.kept.Name, err)
	}
	if r, err = read(ctx, live, volumes); err != nil {
		return nil, "", err
	}
	if node, err = check(ctx, live, r); err != nil {
		return nil, "", err
	}
	if err := unschedulable(view, r, time.Now()); err != nil {
		return nil, "", refused(s.kept.Name, err)
	}
	return r, node, nil
}

// carryOut replaces only the claims that the person has been shown.
func carryOut(ctx context.Context, live client.Client, shown replica, steps *terminal.Steps) error {
	agreed := sets.New[types.UID]()
	for _, s := range shown {
		if s.replacesClaim() {
			agreed.Insert(s.claim.UID)
		}
	}
	for {
		r, err := read(ctx, live, shown.volumes())
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(r, func(s state) bool { return s.replacesClaim() && !agreed.Has(s.claim.UID) }); at >= 0 {
			return fmt.Errorf("claim %s has been bound to volume %s meanwhile", r[at].key, r[at].claim.Spec.VolumeName)
		}
		if !r.mustFinish() {
			if _, err := check(ctx, live, r); err != nil {
				return err
			}
		}
		next := r.next(time.Now())
		if next.stage == finished {
			return nil
		}
		if next.write == nil {
			steps.Printf("Waiting for %s.", next.what)
		} else if err := next.write(ctx, live); err == nil {
			steps.Printf("Done: %s.", next.what)
			continue
		} else if apierrors.IsTooManyRequests(err) {
			steps.Printf("Waiting to %s: %s", next.what, evictionRefusal(err))
		} else if !guarded.Outdated(err) {
			return fmt.Errorf("%s: %w", next.what, err)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollInterval):
		return nil
	}
}
