//go:build nodes

package nodes_test

import (
	"strings"
	"testing"

	"unmoor.io/unmoor/test/nodes"
)

func TestADeadMachinesDiskMoves(t *testing.T) {
	s := beginWith(t, nodes.Machine{Name: "dead-home", Zone: zoneA, Group: "dead"}.OnEC2(), nodes.Fenced)
	s.predicts("Recovers")
	s.must(s.home.PowerOff())
	s.deleteNode(s.home)
	s.awaitMove()
	s.awaitEvent("DetachVolume")
	s.must(s.home.PowerOn(t.Context()))
	s.end()
}

// Neither machine can answer, so each loses its disk as in a power cut. Its writer runs on, and must not be told of a write.
func TestACutOffMachineLosesItsFencedDisk(t *testing.T) {
	s := begin(t, "cut-off", nodes.Fenced)
	s.must(s.home.CutOff())
	s.loseDisk()
	s.must(s.home.Reconnect())
	s.end()
}

func TestAMachineWithoutAKubeletLosesItsFencedDisk(t *testing.T) {
	s := begin(t, "no-kubelet", nodes.Fenced)
	s.must(s.home.StopKubelet())
	s.loseDisk()
	s.must(s.home.RestartKubelet())
	s.end()
}

func (s *scenario) loseDisk() {
	s.t.Helper()
	s.writesAtHome()
	s.deleteNode(s.home)
	s.awaitMove()
	if len(s.home.Processes(s.writer.Pod())) == 0 {
		s.t.Fatal("the old writer has stopped, so the fence was not put to the test")
	}
	s.awaitFreshWrite()
}

func TestALiveMachineKeepsItsDisk(t *testing.T) {
	s := begin(t, "alive", nodes.Fenced)
	s.run("kubectl", "delete", "node", s.home.Name)
	s.staysTrue("the disk stays attached", s.attachedAtHome)
	if message := s.awaitEvent("MachineStillRunning"); !strings.Contains(strings.ToLower(message), "restart") || !strings.Contains(message, "kubelet") {
		t.Errorf("the owner is not told to restart the kubelet: %s", message)
	}
	s.must(s.home.RestartKubelet())
	s.end()
}

func TestADetachThatIsNoFenceIsNotMade(t *testing.T) {
	s := begin(t, "unfenced", nodes.Unfenced)
	s.must(s.home.CutOff())
	s.deleteNode(s.home)
	s.staysTrue("the disk stays attached", s.attachedAtHome)
	s.writesAtHome()
	s.must(s.home.PowerOff())
	s.must(s.home.PowerOn(t.Context()))
	s.end()
}
