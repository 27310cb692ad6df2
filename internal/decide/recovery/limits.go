package recovery

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"unmoor.io/unmoor/internal/decide/pins"
)

// stuckAfter is when a failover stops counting as under way, so that one that fails delays no other.
const stuckAfter = time.Minute

// nodeLimits counts nodes, not disks: a node that is half detached is no safer than one that is fully so.
// It goes by the NodeOutages, so it outlives a restart.
type nodeLimits struct {
	Limits
	inLastHour, underWay sets.Set[string]
}

func (d *Decisions) newNodeLimits() *nodeLimits {
	limits := &nodeLimits{Limits: d.Limits, inLastHour: sets.New[string](), underWay: sets.New[string]()}
	attached := sets.New[string]()
	if d.Concurrent > 0 {
		for _, attachment := range d.View.Attachments {
			attached.Insert(attachment.Spec.NodeName)
		}
	}
	for _, outage := range d.View.Outages {
		for _, done := range outage.Status.Actions {
			node, age := outage.Spec.Node, d.Time.Sub(done.Time.Time)
			if !pins.Action(done.Action).FailsOver() || age >= time.Hour {
				continue
			}
			if limits.inLastHour.Insert(node); age < stuckAfter && attached.Has(node) {
				limits.underWay.Insert(node)
			}
		}
	}
	return limits
}

// admit lets work on a node go on once it has begun.
func (l *nodeLimits) admit(node string) Wait {
	switch {
	case l.inLastHour.Has(node):
	case l.PerHour > 0 && len(l.inLastHour) >= l.PerHour:
		return Wait{Reason: WaitLimit, Message: fmt.Sprintf("The limit of %d nodes an hour is reached (--max-repairs-per-hour).", l.PerHour)}
	case l.Concurrent > 0 && len(l.underWay) >= l.Concurrent:
		return Wait{Reason: WaitLimit, Message: fmt.Sprintf("The limit of %d nodes at a time is reached (--max-concurrent-repairs).", l.Concurrent)}
	default:
		l.inLastHour.Insert(node)
		l.underWay.Insert(node)
	}
	return Wait{}
}
