//go:build nodes

package nodes_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/fakeaws"
	"unmoor.io/unmoor/test/lab/fakecloud"
	"unmoor.io/unmoor/test/lab/objects"
	"unmoor.io/unmoor/test/nodes"
)

const (
	failoverAfter = time.Minute
	unmoorsTaint  = "unmoor"
)

// way is how Unmoor comes to know enough about a silent Node.
type way struct {
	name string
	// tell gets a scenario for each of the node's writers.
	tell func(...*scenario)
	// taint is the value of the out-of-service taint that the Node then has, if any.
	taint string
	// beforehand is set if a writer had unmoor.io/failover-after before its node was lost.
	beforehand bool
}

var (
	byShutdownTaint = way{name: "shutdown-taint", tell: func(all ...*scenario) { all[0].taint(lab.ShutdownTaint) }, taint: unmoorsTaint}
	byAdminsTaint   = way{name: "admins-taint", tell: func(all ...*scenario) { all[0].taint(lab.AdminsTaint) }, taint: lab.AdminsTaint.Value}
	byFailoverAfter = way{name: "failover-after", tell: func(all ...*scenario) {
		for _, s := range all {
			s.must(s.writer.FailOverAfter(s.t.Context(), failoverAfter))
		}
	}}
	byWord = way{name: "word", tell: func(all ...*scenario) {
		output, err := all[0].giveWord()
		all[0].must(err)
		all[0].note("fix says:\n%s", output)
	}, taint: unmoorsTaint}
)

// fate is what befalls a machine, and how that ends.
type fate struct {
	name string
	runs bool
}

var off, cutOff = fate{"off", false}, fate{"cut-off", true}

// Of a machine that is only cut off, the taints and the word are wrong. Then the fence must stop the old writers.
func TestANodeStays(t *testing.T) {
	t.Parallel()
	for _, way := range []way{byShutdownTaint, byAdminsTaint, byFailoverAfter, byWord} {
		for _, fate := range []fate{off, cutOff} {
			name := way.name + "-" + fate.name
			t.Run(name, func(t *testing.T) {
				home := nodes.Machine{Name: name + "-home", Zone: zoneA, Group: name}
				// Off a cloud, check too expects the Node to stay.
				foreseen := fate == off && (way.name == byWord.name || way.name == byFailoverAfter.name)
				if !foreseen {
					home = home.OnEC2()
				}
				s, way := beginWith(t, home, nodes.Fenced), way
				if way.name == byWord.name {
					s.wordIsRefused("answers")
				}
				if foreseen {
					way = s.foresee(way)
				}
				failOver(way, fate, s, s.tolerant())
			})
		}
	}
}

func TestANodeStaysWithADiskThatIsNotFenced(t *testing.T) {
	s := beginWith(t, nodes.Machine{Name: "no-fence-home", Zone: zoneA, Group: "no-fence"}.OnEC2(), nodes.Unfenced)
	s.lose(cutOff)
	byFailoverAfter.tell(s)
	s.awaitEvent("DetachIsNoFence")
	byShutdownTaint.tell(s)
	s.awaitEvent("ShutdownUnproven")
	s.isLeftAlone()
	s.end()
}

func TestANodeStaysAndTheCloudIsAsked(t *testing.T) {
	cluster, cloud := bareCluster(t, "cloud", zoneA, zoneA), fakeaws.Start(nil)
	t.Cleanup(cloud.Close)
	values, relay, err := cluster.Reach(cloud)
	lab.Must(t, err)
	t.Cleanup(func() { lab.Must(t, relay.Close()) })
	lab.Must(t, cluster.Install(t.Context(), values...))
	cloud.AddPool(fakecloud.Pool{Name: "workers", Max: 1})
	instance := cloud.Adopt("workers", 1)[0].ProviderID
	added, err := cluster.AddNodes(t.Context(), nodes.Machine{Name: "home", Zone: zoneA, Group: "asked", ProviderID: instance})
	lab.Must(t, err)
	s := beginOn(t, cluster, "asked", nodes.Fenced, added[0])
	tolerant := s.tolerant()

	s.lose(cutOff)
	s.awaitOutage("the cloud says that the machine runs", func(outage *api.NodeOutage) bool { return outage.Status.Machine == api.PowerRunning })
	s.wordIsRefused("is not off")
	s.isLeftAlone()

	failOver(way{name: "cloud", tell: func(...*scenario) { cloud.SwitchOff(instance, fakecloud.Stopped) }, taint: unmoorsTaint}, off, s, tolerant)
	if calls := cloud.Calls(); slices.ContainsFunc(calls, func(call fakecloud.Call) bool { return call.Operation != "DescribeInstances" }) {
		t.Errorf("the cloud was asked for more than its machines' states: %+v", calls)
	}
}

// The writer and the attacher have the same two nodes, so they move together: away under Unmoor's taint, and back without one.
func TestANodeStaysThatRanTheDriversController(t *testing.T) {
	cluster := ownCluster(t, "driver", zoneB)
	added, err := cluster.AddNodes(t.Context(),
		nodes.Machine{Name: "first", Zone: zoneA, Group: "driver"}.OnEC2(), nodes.Machine{Name: "second", Zone: zoneA, Group: "driver"})
	lab.Must(t, err)
	s := beginOn(t, cluster, "driver", nodes.Fenced, added[0])
	s.must(cluster.MoveAttacher(t.Context(), s.home))
	failOver(byShutdownTaint, off, s)

	s.home, s.began = added[1], time.Now()
	s.must(cluster.AwaitAttacher(t.Context(), s.home))
	failOver(byFailoverAfter, cutOff, s)
	s.must(cluster.AwaitAttacher(t.Context(), added[0]))
}

// foresee holds check to its word: the writer stays down until a person acts, unless the command that it offers is run.
func (s *scenario) foresee(way way) way {
	s.t.Helper()
	command := s.predicts("NeedsPerson")
	if way.name == byFailoverAfter.name {
		s.run(command[0], command[1:]...)
		s.predicts("Recovers")
		way.beforehand, way.tell = true, func(all ...*scenario) { byFailoverAfter.tell(all[1:]...) }
		return way
	}
	way.tell = func(all ...*scenario) {
		s.staysTrue("the disk stays attached", s.attachedAtHome)
		byWord.tell(all...)
	}
	return way
}

// tolerant starts a second writer at home, which the out-of-service taint does not evict.
func (s *scenario) tolerant() *scenario {
	s.t.Helper()
	other := beginOn(s.t, s.Cluster, s.writer.Namespace+"-tolerant", nodes.Fenced, s.home, objects.Tolerating(corev1.TaintNodeOutOfService))
	other.began = s.began
	return other
}

// failOver loses the home that the scenarios share, has their writers move, and brings it back.
func failOver(way way, fate fate, all ...*scenario) {
	s := all[0]
	s.t.Helper()
	s.lose(fate)
	heard, err := s.home.LastHeartbeat(s.t.Context())
	s.must(err)
	// Kubernetes may take as long as failoverAfter to mark the Node, and the detach is then due at once.
	if err := s.attachedAtHome(); !way.beforehand || time.Since(heard) < failoverAfter {
		s.must(err)
	}
	way.tell(all...)
	for _, each := range all {
		if silence := each.awaitMove().Time().Sub(heard); way.name == byFailoverAfter.name && silence < failoverAfter {
			s.t.Errorf("the writer moved after only %s of silence", silence)
		}
		each.awaitFreshWrite()
	}
	if running := len(s.home.Processes(s.writer.Pod())); fate.runs && running < len(all) {
		s.t.Fatalf("only %d old writers run, so the fence was not put to the test", running)
	}
	s.must(s.taintIs(way.taint))

	s.bringBack(fate)
	if way.taint == lab.AdminsTaint.Value {
		s.must(errors.Join(s.taintIs(way.taint), s.Untaint(s.t.Context(), s.home.Name, lab.AdminsTaint)))
	}
	s.eventually("no out-of-service taint is left", func() error { return s.taintIs("") })
	s.eventually("no old writer runs", func() error {
		if left := s.home.Processes(s.writer.Pod()); len(left) > 0 {
			return fmt.Errorf("there are %v", left)
		}
		return nil
	})
	for _, each := range all {
		each.end()
	}
}

func (s *scenario) lose(fate fate) {
	s.t.Helper()
	if fate.runs {
		s.must(s.home.CutOff())
	} else {
		s.must(s.home.PowerOff())
	}
	s.must(s.home.AwaitSilent(s.t.Context()))
	s.note("Node %s is %s, and silent", s.home.Name, fate.name)
}

// bringBack also takes the shutdown taint off, as the cloud's controller does.
func (s *scenario) bringBack(fate fate) {
	s.t.Helper()
	if fate.runs {
		s.must(s.home.Reconnect())
	} else {
		s.must(s.home.PowerOn(s.t.Context()))
	}
	s.awaitOutage("the outage is over, and any word has lapsed", func(outage *api.NodeOutage) bool { return !outage.Open() && outage.Spec.MachineIsOff == nil })
	s.must(errors.Join(s.home.AwaitReady(s.t.Context()), s.Untaint(s.t.Context(), s.home.Name, lab.ShutdownTaint)))
}

// isLeftAlone is for a machine that is cut off. It brings that back.
func (s *scenario) isLeftAlone() {
	s.t.Helper()
	s.staysTrue("the disk stays attached, and the Node in service", func() error { return errors.Join(s.attachedAtHome(), s.taintIs("")) })
	s.writesAtHome()
	s.bringBack(cutOff)
	s.writesAtHome()
}

func (s *scenario) awaitOutage(what string, wanted func(*api.NodeOutage) bool) {
	s.t.Helper()
	s.eventually(what, func() error {
		outage := &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: s.home.Name}}
		if err := s.Refresh(s.t.Context(), outage); err != nil || wanted(outage) {
			return err
		}
		return fmt.Errorf("the NodeOutage has %+v and %+v", outage.Spec, outage.Status)
	})
}

func (s *scenario) taint(taint corev1.Taint) {
	s.t.Helper()
	s.must(s.Taint(s.t.Context(), s.home.Name, taint))
}

func (s *scenario) taintIs(want string) error {
	value, err := s.OutOfServiceTaint(s.t.Context(), s.home.Name)
	if err == nil && value != want {
		err = fmt.Errorf("the out-of-service taint has the value %q, want %q", value, want)
	}
	return err
}

func (s *scenario) giveWord() (string, error) {
	return s.Run(s.t.Context(), "unmoor", "fix", "node/"+s.home.Name, "--machine-is-off", "--yes", "--timeout="+patience.String())
}

func (s *scenario) wordIsRefused(because string) {
	s.t.Helper()
	if output, err := s.giveWord(); err == nil || !strings.Contains(output, because) {
		s.t.Fatalf("fix must refuse, and say %q; it ends with %v:\n%s", because, err, output)
	}
}
