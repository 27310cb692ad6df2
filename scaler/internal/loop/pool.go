package loop

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/ledger"
)

// pool is a ledger and the calls under way for it.
type pool struct {
	*ledger.Ledger

	// stored is the ScalingPool as the API server last had it, or nil.
	stored *api.ScalingPool
	// touched is set when the ledger may differ from stored.
	touched   bool
	saving    bool
	saveAfter time.Time
	// onSaved waits for the next save to start and end.
	onSaved []func(error)

	// reread is set until a new read has been matched with the Nodes.
	reread  bool
	reading bool
	// followUp is the pause before the next read of a pool that has orders open.
	followUp     time.Duration
	followedUpAt time.Time
	missingSince time.Time
	// announced is the backoff that has had its Event.
	announced *api.Backoff

	growing   bool
	growAfter time.Time
	// strikes counts growths in a row that failed without a clear cause.
	strikes int
	// outOfReach lists the zones that balancing was last found not to get to, at outOfReachAt.
	outOfReach   []string
	outOfReachAt time.Time
	// wanted is set while the plan has pods waiting for this pool to grow.
	wanted bool
	// removing is the machine whose removal is under way.
	removing    string
	removeAfter time.Time
	// suspect is set while a machine lacks a Ready Node.
	suspect bool
}

func (p *pool) reference() *corev1.ObjectReference {
	reference := &corev1.ObjectReference{APIVersion: api.GroupVersion.String(), Kind: "ScalingPool", Name: ledger.ObjectName(p.Name)}
	if p.stored != nil {
		reference.UID = p.stored.UID
	}
	return reference
}

// record calls then once the ledger as it is now has been stored, or could not be. The write is
// conditional, so of two scalers that both think they lead, only one gets to make its call.
func (p *pool) record(then func(error)) {
	p.touched = true
	p.onSaved = append(p.onSaved, then)
}

// refresh matches the pool's machines with the Nodes.
func (l *Loop) refresh(p *pool) {
	p.reread, p.touched = false, true
	p.Link(l.nodes)
	if p.Usable() {
		p.Learn(l.nodes, l.view.CSINodes, l.settings.Plan.StartupTaints, l.now())
	}
	l.noteBackoff(p)
	publishPool(p, l.now())
}

func (l *Loop) noteBackoff(p *pool) {
	if p.Usable() && !p.growing {
		p.NoteOverdue(l.nodes, l.now())
	}
	if p.Backoff == nil || p.Backoff == p.announced {
		return
	}
	p.announced, p.touched = p.Backoff, true
	l.demand.failed(p.Name, p.Backoff.Reason)
	l.world.Log.Info("Backing a pool off", "pool", p.Name, "reason", p.Backoff.Reason, "cause", p.Backoff.Message, "until", p.Backoff.Until)
	l.world.Events.Warning(p.reference(), "FailedToScaleUpGroup",
		fmt.Sprintf("%s: %s. The pool is backed off until %s", p.Backoff.Reason, strings.TrimSuffix(p.Backoff.Message, "."), p.Backoff.Until.UTC().Format(time.RFC3339)))
}

// save stores a ledger that has changed, one write at a time.
func (l *Loop) save(p *pool) {
	if !p.touched || p.saving || !l.due(p.saveAfter) {
		return
	}
	p.touched = false
	if len(p.onSaved) == 0 && p.stored != nil && p.Equal(p.stored.Status) {
		return
	}
	object := p.Object().DeepCopy()
	if p.stored != nil {
		object.ObjectMeta = *p.stored.ObjectMeta.DeepCopy()
	}
	waiting := p.onSaved
	p.saving, p.onSaved = true, nil
	l.start(func(ctx context.Context) func() {
		err := l.world.API.SavePool(ctx, object)
		var theirs *api.ScalingPool
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			if current, err := l.world.API.Pool(ctx, object.Name); err == nil {
				theirs = current
			} else if apierrors.IsNotFound(err) {
				theirs = &api.ScalingPool{}
			}
		}
		return func() {
			p.saving = false
			if err != nil {
				l.saveFailed(p, append(waiting, p.onSaved...), theirs, err)
				return
			}
			p.stored = object
			for _, then := range waiting {
				then(nil)
			}
		}
	})
}

// saveFailed calls off everything that waits for a record, since another writer may have got there first.
func (l *Loop) saveFailed(p *pool, waiting []func(error), theirs *api.ScalingPool, err error) {
	l.world.Log.Info("Could not store a ScalingPool; trying again", "pool", p.Name, "cause", err.Error())
	p.touched, p.onSaved, p.saveAfter = true, nil, l.now().Add(retryPause)
	for _, then := range waiting {
		then(err)
	}
	switch {
	case apierrors.IsNotFound(err):
		p.stored = nil
	case theirs != nil && theirs.Name == "":
		p.stored = nil
	case theirs != nil:
		p.stored = theirs
		p.Merge(&theirs.Status, l.now())
	}
}
