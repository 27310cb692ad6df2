package fix_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/apiproxy"
)

// survivesKills runs a command again and again. Each run is killed at its first write, in turn just
// before and just after it, until one has none left to make. The wanted writes must be among them.
func (r *rig) survivesKills(arguments []string, wanted ...string) {
	r.Helper()
	var made, stamps []string
	for run := range 80 {
		trap := &trap{after: run%2 == 1, passes: stamps, sprung: make(chan struct{})}
		remove := r.proxy.Add(apiproxy.Hook{Before: trap.before, After: trap.afterwards})
		process := r.start(arguments...)
		for deadline := time.Now().Add(lab.Patience); !trap.hasSprung() && !process.Exited() && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		if !trap.hasSprung() {
			remove()
			r.Logf("killed before and after each of %q", made)
			r.ends(process, true)
			if missed := slices.DeleteFunc(wanted, func(write string) bool { return slices.Contains(made, write) }); len(missed) > 0 {
				r.Fatalf("it never made the writes %q", missed)
			}
			return
		}
		process.Kill()
		remove()
		if trap.after {
			made, stamps = append(made, trap.write.Verb+" "+trap.write.Resource), append(stamps, stampOf(trap.write))
		}
	}
	r.Fatalf("it has not finished after %q", made)
}

// trap cuts a process off at its first write.
type trap struct {
	after bool
	// passes are the stamps that an earlier run was killed at. Each new process writes them afresh.
	passes []string

	// inFlight lets one write through at a time, so that no second one passes unseen.
	inFlight sync.Mutex
	write    apiproxy.Request
	sprung   chan struct{}
}

var digits = regexp.MustCompile(`\d+`)

// stampOf names a patch that puts a time on a claim, whatever the time. It is empty for other requests.
// A NodeOutage's updates count as one such.
func stampOf(request apiproxy.Request) string {
	if request.Verb == "patch" && request.Resource == "nodeoutages" {
		return request.Resource
	}
	if body := string(request.Body); request.Verb == "patch" && (strings.Contains(body, pins.NudgedAt) || strings.Contains(body, pins.RepairedAt)) {
		return digits.ReplaceAllString(body, "")
	}
	return ""
}

func (t *trap) watches(request apiproxy.Request) bool {
	stamp := stampOf(request)
	return isChange(request) && (stamp == "" || !slices.Contains(t.passes, stamp))
}

func (t *trap) before(request apiproxy.Request) apiproxy.Fault {
	if !t.watches(request) {
		return apiproxy.Fault{Drop: t.hasSprung()}
	}
	t.inFlight.Lock()
	if t.after && !t.hasSprung() {
		return apiproxy.Fault{}
	}
	defer t.inFlight.Unlock()
	return t.spring(request)
}

func (t *trap) afterwards(request apiproxy.Request, status int) apiproxy.Fault {
	if !t.watches(request) {
		return apiproxy.Fault{}
	}
	defer t.inFlight.Unlock()
	if status >= http.StatusMultipleChoices {
		return apiproxy.Fault{}
	}
	return t.spring(request)
}

func (t *trap) spring(request apiproxy.Request) apiproxy.Fault {
	if !t.hasSprung() {
		t.write = request
		close(t.sprung)
	}
	return apiproxy.Fault{Drop: true}
}

func (t *trap) hasSprung() bool {
	select {
	case <-t.sprung:
		return true
	default:
		return false
	}
}
