package csi

import (
	"sync"

	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/child"
)

// sidecars are the copies of one program, each beside one instance of a driver.
type sidecars struct {
	host          Host
	name, program string

	mutex   sync.Mutex
	flags   map[instance][]string
	running map[instance]*child.Process
	// stops counts the callers of stop that have not resumed.
	stops int
}

func newSidecars(host Host, name string) (*sidecars, error) {
	program, err := binaries.Find(name)
	return &sidecars{host: host, name: name, program: program, flags: map[instance][]string{}, running: map[instance]*child.Process{}}, err
}

func (s *sidecars) add(beside instance, flags ...string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.flags[beside] = flags
}

// sync restarts what has exited, as a kubelet does: the attacher gives up if its driver takes a second to answer.
func (s *sidecars) sync(hasHost func(instance) bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for beside, flags := range s.flags {
		process := s.running[beside]
		alive, wanted := process != nil && !process.Exited(), s.stops == 0 && hasHost(beside)
		switch {
		case alive && !wanted:
			process.Kill()
		case wanted && !alive:
			// A start that fails is tried again at the next sync.
			s.running[beside], _ = s.host.Spawn(s.name+"-"+beside.driver, []string{"NODE_NAME=" + beside.node}, s.program, flags...)
		}
	}
}

func (s *sidecars) stop() (resume func()) {
	s.countStop(1)
	s.sync(func(instance) bool { return false })
	return sync.OnceFunc(func() { s.countStop(-1) })
}

func (s *sidecars) countStop(change int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stops += change
}
