package scaledown

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/decide"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/scaler/internal/poolstate"
	"unmoor.io/unmoor/scaler/internal/removal"
	"unmoor.io/unmoor/scaler/internal/step"
)

const (
	drainPoll = time.Second
	// failureCooldown keeps a node whose drain failed out of scale-down.
	failureCooldown = 5 * time.Minute
	// detachTimeout bounds the wait, once the pods have left, for the disks to detach and the pool to allow the removal.
	detachTimeout = 5 * time.Minute
)

// drainer takes each chosen node through its stages: taint, evict, wait for its disks, terminate.
type drainer struct {
	env step.Env
	// drains is by Node name.
	drains map[string]*drain
	// ended is set when a drain ends, and so leaves room for another.
	ended bool
	// failedAt is by Node UID.
	failedAt  map[types.UID]time.Time
	leftovers leftoverTaints
}

type stage int

const (
	tainting stage = iota
	evicting
	detaching
)

// drain is the progress of one node.
type drain struct {
	target
	pool *pools.Pool

	stage stage
	// since is when the stage began, and next when it is due to be advanced.
	since, next time.Time
	busy        bool
}

func newDrainer(env step.Env) *drainer {
	return &drainer{env: env, drains: map[string]*drain{}, failedAt: map[types.UID]time.Time{}, leftovers: leftoverTaints{}}
}

func (r *drainer) nodeNames() []string { return slices.Sorted(maps.Keys(r.drains)) }

// machinesIn returns the pool's machines that are being drained and have no removal on record yet.
func (r *drainer) machinesIn(p *pools.Pool) (instances []api.Instance) {
	for _, d := range r.drains {
		if d.pool == p && !p.RemovalIssued(d.Instance.ID) {
			instances = append(instances, d.Instance)
		}
	}
	return instances
}

func (r *drainer) expireFailures(now time.Time) {
	maps.DeleteFunc(r.failedAt, func(_ types.UID, at time.Time) bool { return now.Sub(at) >= failureCooldown })
}

// accepts reports whether the node is neither being drained nor cooling down after a failed drain.
func (r *drainer) accepts(node *corev1.Node) bool {
	_, failed := r.failedAt[node.UID]
	return !failed && r.drains[node.Name] == nil
}

// hasRoomFor reports whether the candidate's drain can start now.
func (r *drainer) hasRoomFor(candidate decide.Candidate) bool {
	withPods := 0
	for _, d := range r.drains {
		if len(d.Pods) > 0 {
			withPods++
		}
	}
	return len(r.drains) < r.env.Settings.MaxRemovals && (len(candidate.Pods) == 0 || withPods < r.env.Settings.MaxDrains) &&
		!r.leftovers.lifting(candidate.Node.Name)
}

func (r *drainer) start(p *pools.Pool, candidate decide.Candidate, now time.Time) {
	r.drains[candidate.Node.Name] = &drain{target: target{Candidate: candidate, rules: r.env.Settings.DrainRules}, pool: p, since: now}
	delete(r.leftovers, candidate.Node.Name)
}

func (r *drainer) step(in step.Input, demand decide.Demand) (result step.Result) {
	for _, name := range r.nodeNames() {
		d := r.drains[name]
		switch hold := d.Hold(in.Holds); {
		case d.busy:
		case d.pool.RemovalIssued(d.Instance.ID):
			// The machine failed meanwhile, and clean-up has taken it.
			r.end(d)
		case hold != "":
			r.abandon(d, errors.New(decide.ExplainHold(hold)))
		case in.Now.Before(d.next):
			result.WakeAt(d.next)
		case !d.pool.Usable():
			r.abandon(d, errors.New(d.pool.Skipped))
		case d.stage == tainting:
			d.busy = true
			result.Start(step.NewTask(d.taint, func(err error, now time.Time) { r.finishTaint(d, err, now) }))
		case d.stage == evicting:
			d.busy = true
			result.Start(step.NewTask(d.evict, func(outcome evictOutcome, now time.Time) { r.finishEvict(d, outcome, now) }))
		case demand.Growing.Has(d.pool.Name):
			r.abandon(d, errors.New("pods are waiting for its pool to grow"))
		default:
			result.Add(r.terminate(d, in))
		}
	}
	return result
}

func (r *drainer) finishTaint(d *drain, err error, now time.Time) {
	if d.busy = false; err != nil {
		r.fail(d, err, now)
		return
	}
	// The scheduler may be binding a pod that it placed before it saw the taint.
	d.stage, d.since, d.next = evicting, now, now.Add(r.env.Settings.DelayAfterTaint)
	r.env.Log.Info("Tainted a node for removal", "node", d.Node.Name, "pods", len(d.Pods))
}

func (r *drainer) finishEvict(d *drain, outcome evictOutcome, now time.Time) {
	settings := r.env.Settings
	d.busy, d.next = false, now.Add(drainPoll)
	switch waited := now.Sub(d.since) - settings.DelayAfterTaint; {
	case outcome.err != nil:
		r.fail(d, outcome.err, now)
	case len(outcome.remaining) == 0:
		d.stage, d.since, d.next, d.emptySince = detaching, now, now, now
	case outcome.refusal != nil && waited >= settings.MaxEvictionTime:
		r.fail(d, outcome.refusal, now)
	case waited >= settings.MaxEvictionTime+settings.MaxTerminationTime:
		r.fail(d, fmt.Errorf("pod %s has not stopped in time", outcome.remaining[0].Key), now)
	}
}

func (r *drainer) terminate(d *drain, in step.Input) (result step.Result) {
	obstacle, reason := decide.StorageInUse(in.View, d.Node.Name), poolstate.Unneeded
	if obstacle != "" {
		// The view may show the storage gone only at the next poll.
		d.emptySince = in.Now.Add(drainPoll)
	}
	if d.Unready {
		// A silent kubelet unmounts nothing, so the disks detach only once the machine is gone.
		obstacle, reason = "", poolstate.Unready
	}
	if obstacle == "" && !removal.Allowed(d.pool, &d.Instance, in.Now) {
		obstacle = "the pool cannot spare it now"
	}
	switch {
	case obstacle != "" && in.Now.Sub(d.since) >= detachTimeout:
		r.fail(d, errors.New(obstacle), in.Now)
	case obstacle != "":
		result.WakeAt(in.Now.Add(drainPoll))
	default:
		d.busy = true
		request := removal.Request{Instance: d.Instance, Reason: reason, Confirm: d.confirmEmpty}
		removal.Start(r.env.Log, d.pool, request, in.Now, func(err error) {
			if err != nil {
				r.abandon(d, err)
				return
			}
			r.end(d)
			r.env.Events.Normal(d.Node, "ScaleDown", "Removed the node's machine "+d.Instance.ID)
		})
	}
	return result
}

func (r *drainer) end(d *drain) {
	delete(r.drains, d.Node.Name)
	r.ended = true
}

// abandon ends a drain, and has its taint lifted unless the machine may be terminating.
func (r *drainer) abandon(d *drain, cause error) {
	r.end(d)
	if !d.pool.RemovalIssued(d.Instance.ID) {
		r.leftovers.add(d.Node.Name)
	}
	r.env.Log.Info("Keeping a node", "node", d.Node.Name, "cause", cause.Error())
	r.env.Events.Warning(d.Node, "ScaleDownFailed", "The node is not removed: "+cause.Error())
}

// fail abandons a drain and, if the cause lies with the node, starts its cooldown.
func (r *drainer) fail(d *drain, cause error, now time.Time) {
	if !step.Interrupted(cause) {
		r.failedAt[d.Node.UID] = now
	}
	r.abandon(d, cause)
}
