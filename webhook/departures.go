package webhook

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/pins"
)

// compareEvery trades little: a departure that is not noted yet counts as within its grace.
const compareEvery = time.Second

type nodeMap = map[string]*corev1.Node

// departures remembers the nodes that left within the grace. A node that this process never saw,
// such as one of the cluster that a backup came from, gets no grace.
type departures struct {
	cache viewSource
	grace time.Duration

	mutex  sync.Mutex
	nodes  nodeMap
	recent []departure
}

type departure struct {
	node *corev1.Node
	at   time.Time
}

func (d *departures) NeedLeaderElection() bool { return false }

func (d *departures) Start(ctx context.Context) error {
	// Until the first list arrives there is nothing to compare with, so look more often.
	const untilListed = 50 * time.Millisecond
	for pause := untilListed; ; {
		select {
		case <-ctx.Done():
			return nil
		case now := <-time.After(pause):
			if nodes, fresh := d.cache.Nodes(); fresh {
				d.note(nodes, now)
				pause = compareEvery
			}
		}
	}
}

func (d *departures) note(nodes nodeMap, now time.Time) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.recent = slices.DeleteFunc(d.recent, func(left departure) bool { return now.Sub(left.at) >= d.grace })
	for name, node := range d.nodes {
		if nodes[name] == nil {
			d.recent = append(d.recent, departure{node: node, at: now})
		}
	}
	d.nodes = nodes
}

// withinGrace takes nodes that the cache lacks.
func (d *departures) withinGrace(missing []pins.NodeRef, now time.Time) bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.grace > 0 && slices.ContainsFunc(missing, func(ref pins.NodeRef) bool {
		return d.lastSaw(ref) || slices.ContainsFunc(d.recent, func(left departure) bool {
			return ref.Matches(left.node) && now.Sub(left.at) < d.grace
		})
	})
}

func (d *departures) lastSaw(ref pins.NodeRef) bool {
	if ref.Label == "" {
		return d.nodes[ref.Value] != nil
	}
	for _, node := range d.nodes {
		if ref.Matches(node) {
			return true
		}
	}
	return false
}
