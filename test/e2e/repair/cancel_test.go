package repair_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/pins"
	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/csi"
)

const marksDecision = "patch persistentvolumes {metadata:{annotations:{" + pins.SeenWhileWell + "}}}"

// freezeAfter lets a number of the repair's writes through, and then stops it as freeze does. Repeats
// count once, and the mark on a decision, which another controller may write at any time, not at all.
func (w *workload) freezeAfter(writes int) *trap {
	t := &trap{sprung: make(chan struct{})}
	var mutex sync.Mutex
	var done []string
	t.lift = w.proxy.Add(apiproxy.Hook{
		Before: func(request apiproxy.Request) apiproxy.Fault {
			if t.hasSprung() && w.concerns(request) {
				return unavailable
			}
			return apiproxy.Fault{}
		},
		After: func(request apiproxy.Request, status int) apiproxy.Fault {
			mutex.Lock()
			defer mutex.Unlock()
			kind := kindOfWrite(request)
			counts := kind != "" && kind != marksDecision && (len(done) == 0 || done[len(done)-1] != kind)
			if counts && w.concerns(request) && status < http.StatusMultipleChoices {
				if done = append(done, kind); len(done) == writes {
					close(t.sprung)
				}
			}
			return apiproxy.Fault{}
		},
	})
	return t
}

// Each repair is stopped just before its delete, and its node returns. The process that undoes them
// is killed too, and two replicas take over at once.
func TestEveryWriteOfACancellation(t *testing.T) {
	const mostWrites = 6
	r := newRig(t)
	r.forceReplacement()
	var points []point
	for range mostWrites {
		points = append(points, point{moment: beforeDelete, class: csi.ClassPinnedEBS}, point{moment: claimsDelete, class: classReleasable})
	}
	workloads, _, _ := r.runAndKill(points)
	r.each(workloads, func(w *workload) error { return w.addNode(w.node) })

	var traps []*trap
	for i, w := range workloads {
		traps = append(traps, w.freezeAfter(i/2+1))
	}
	second := r.run("--strip-selected-node=false")
	for i, w := range workloads {
		r.eventually(w.name+" is stopped or undone", func() error {
			if traps[i].hasSprung() {
				return nil
			}
			return w.inState(api.RepairCancelled, "")
		})
	}
	second.Kill()
	for i, trap := range traps {
		if trap.lift(); i/2+1 == mostWrites && trap.hasSprung() {
			t.Errorf("a cancellation has %d writes or more, so its last may be untested", mostWrites)
		}
	}

	for range 2 {
		r.lab.Launch(t, r.options())
	}
	for i, w := range workloads {
		r.eventually(fmt.Sprintf("%s is undone, killed after %d writes", w.name, i/2+1), func() error {
			return errors.Join(w.inState(api.RepairCancelled, ""), w.running(), w.settled(), w.spared())
		})
	}
}
