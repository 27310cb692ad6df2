package repair_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab/apiproxy"
)

var unavailable = apiproxy.Fault{Status: http.StatusServiceUnavailable}

// concerns reports whether a request is about this workload's claim, volume or VolumeRepair.
func (w *workload) concerns(request apiproxy.Request) bool {
	createsClaim := request.Resource == "persistentvolumeclaims" && bytes.Contains(request.Body, []byte(w.oldClaim.Name))
	return !tells(request) && (request.Name == w.oldClaim.Name || strings.HasPrefix(request.Name, w.original.Name) ||
		request.Verb == "create" && (bytes.Contains(request.Body, []byte(w.original.Name)) || createsClaim))
}

// particulars are the values in a patch, which differ from one volume to the next.
var particulars = regexp.MustCompile(`,?"resourceVersion":"\d+"|:"(\\.|[^"\\])*"|:\[[^\]]*\]`)

// kindOfWrite names a write by what it changes. It is empty for a read, and for a write that only
// shows a wait, since timing alone decides whether there is one.
func kindOfWrite(request apiproxy.Request) string {
	kind := request.Verb + " " + request.Resource
	var record api.VolumeRepair
	switch {
	case !request.Writes():
		return ""
	case request.Verb == "patch":
		return kind + " " + strings.ReplaceAll(particulars.ReplaceAllString(string(request.Body), ""), `"`, "")
	case request.Verb != "update" || json.Unmarshal(request.Body, &record) != nil:
		return kind
	case record.Status.Reason != "":
		return ""
	case record.Spec.NewClaim != nil:
		kind += " with newClaim"
	}
	return fmt.Sprintf("%s %s committed=%t", kind, record.Status.State, record.Status.Committed)
}

// write is the first or a later write of its kind in one repair.
type write struct {
	kind   string
	number int
}

func (w write) String() string { return fmt.Sprintf("%s #%d", w.kind, w.number) }

// trace follows the successful writes of one repair, from its VolumeRepair's creation to its end.
type trace struct {
	mutex  sync.Mutex
	writes []write
	ended  bool
}

// next names the request as the write that it would be. Repeats in a row count as one.
func (t *trace) next(request apiproxy.Request) (_ write, counts bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	next := write{kind: kindOfWrite(request), number: 1}
	if len(t.writes) == 0 {
		return next, next.kind == "create volumerepairs"
	}
	for _, earlier := range t.writes {
		if earlier.kind == next.kind {
			next.number++
		}
	}
	return next, next.kind != "" && !t.ended && t.writes[len(t.writes)-1].kind != next.kind
}

func (t *trace) add(done write) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.writes = append(t.writes, done)
	t.ended = strings.Contains(done.kind, string(api.RepairSucceeded))
}

func (t *trace) all() []write {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Clone(t.writes)
}

// moment is just before a write reaches the API server, or just after it has taken effect.
type moment struct {
	write
	after bool
}

func (m moment) String() string {
	if m.after {
		return "after " + m.write.String()
	}
	return "before " + m.write.String()
}

// follow traces the workload's repair, and asks at each of its moments for a fault.
func (w *workload) follow(at func(moment) apiproxy.Fault) *trace {
	t := &trace{}
	w.proxy.Add(apiproxy.Hook{
		Before: func(request apiproxy.Request) apiproxy.Fault {
			if !w.concerns(request) {
				return apiproxy.Fault{}
			}
			if next, counts := t.next(request); counts {
				return at(moment{write: next})
			}
			return apiproxy.Fault{}
		},
		After: func(request apiproxy.Request, status int) apiproxy.Fault {
			if !w.concerns(request) || status >= http.StatusMultipleChoices {
				return apiproxy.Fault{}
			}
			if done, counts := t.next(request); counts {
				t.add(done)
				return at(moment{write: done, after: true})
			}
			return apiproxy.Fault{}
		},
	})
	return t
}

// trap waits for one moment of a repair.
type trap struct {
	sprung chan struct{}
	lift   func()
}

func (t *trap) hasSprung() bool {
	select {
	case <-t.sprung:
		return true
	default:
		return false
	}
}

// interrupt calls do, once, at that moment.
func (w *workload) interrupt(when moment, do func() apiproxy.Fault) *trap {
	t := &trap{sprung: make(chan struct{})}
	var once sync.Once
	w.follow(func(now moment) (fault apiproxy.Fault) {
		if now == when {
			once.Do(func() {
				fault = do()
				close(t.sprung)
			})
		}
		return fault
	})
	return t
}

// freeze stops the repair at that moment as a kill would: none of its requests arrives from then
// on, until the trap is lifted. So one real kill can catch each of many repairs at its own moment.
func (w *workload) freeze(when moment) *trap {
	t := w.interrupt(when, func() apiproxy.Fault { return unavailable })
	t.lift = w.proxy.Add(apiproxy.Hook{Before: func(request apiproxy.Request) apiproxy.Fault {
		if t.hasSprung() && w.concerns(request) {
			return unavailable
		}
		return apiproxy.Fault{}
	}})
	return t
}

func (r *rig) awaitTrap(t *trap) {
	r.Helper()
	r.eventually("the repair reaches the chosen moment", func() error {
		if !t.hasSprung() {
			return fmt.Errorf("it has not")
		}
		return nil
	})
}

// The moments that single tests aim at.
var (
	beforeBeginning = moment{write: write{"update volumerepairs Running committed=false", 1}}
	afterBeginning  = moment{write: beforeBeginning.write, after: true}
	beforeDelete    = moment{write: write{"delete persistentvolumes", 1}}
	inTheGap        = moment{write: write{"create persistentvolumes", 1}}
	claimsDelete    = moment{write: write{"delete persistentvolumeclaims", 1}}
	claimsCreation  = moment{write: write{"create persistentvolumeclaims", 1}}
)

// runAndKillAt starts Unmoor and kills it at that moment. The trap is still set.
func (w *workload) runAndKillAt(at moment) *trap {
	w.Helper()
	trap := w.freeze(at)
	process := w.run()
	w.awaitTrap(trap)
	process.Kill()
	return trap
}
