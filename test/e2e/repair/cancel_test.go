package repair_test

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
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

// killAfterEachWrite kills the process once the first workload's repair has made one write, the second's two,
// and so on for each group of that size. Then two replicas take over at once.
func (r *rig) killAfterEachWrite(workloads []*workload, groupSize int, start func() *lab.Unmoor) {
	r.Helper()
	var traps []*trap
	for i, w := range workloads {
		traps = append(traps, w.freezeAfter(i%groupSize+1))
	}
	process := start()
	for i, w := range workloads {
		r.eventually(w.name+" is stopped or over", func() error {
			if traps[i].hasSprung() {
				return nil
			}
			return w.settled()
		})
	}
	process.Kill()
	for i, trap := range traps {
		if trap.lift(); (i+1)%groupSize == 0 && trap.hasSprung() {
			r.Errorf("%s made %d writes or more, so its last may be untested", workloads[i].name, groupSize)
		}
	}
	for range 2 {
		r.lab.Launch(r, r.options())
	}
}

// Two kinds of repair are stopped just before their delete, and their nodes return. A third is stopped
// while its volume is missing, and its claim is deleted.
func TestEveryWriteOfACancellationAndOfKeepingAVolume(t *testing.T) {
	const mostWrites = 6
	r := newRigOn(t, parallelLab(t))
	r.forceReplacement()
	each := func(at moment, class string) []point {
		return slices.Repeat([]point{{moment: at, class: class}}, mostWrites)
	}
	workloads, _, _ := r.runAndKill(slices.Concat(each(beforeDelete, csi.ClassPinnedEBS), each(claimsDelete, classReleasable), each(inTheGap, csi.ClassPinnedEBS)))
	undone, kept := workloads[:2*mostWrites], workloads[2*mostWrites:]
	r.each(undone, nodeReturns.happen)
	r.each(kept, claimDeleted.happen)

	r.killAfterEachWrite(workloads, mostWrites, func() *lab.Unmoor { return r.run("--strip-selected-node=false") })
	for _, w := range undone {
		r.eventually(w.name+" is undone", func() error {
			return errors.Join(w.inState(api.RepairCancelled, ""), w.running(), w.settled(), w.spared())
		})
	}
	for _, w := range kept {
		r.eventually(w.name+" is kept", w.replacedAndKept)
	}
}
