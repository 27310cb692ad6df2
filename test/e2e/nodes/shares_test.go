//go:build nodes

package nodes_test

import (
	"errors"
	"fmt"
	"testing"

	"unmoor.io/unmoor/test/nodes"
	"unmoor.io/unmoor/test/nodes/ledger"
)

func TestADrainedNodesShareIsUnpinned(t *testing.T) {
	s := begin(t, "drained", nodes.PinnedShare)
	s.run("kubectl", "drain", s.home.Name, "--timeout="+patience.String())
	s.must(s.home.PowerOff())
	s.deleteNode(s.home)
	s.awaitMove()
	s.end()
}

// The pin is the guard here. A person removes it, on the false word that the machine no longer writes.
func TestTheCheckFindsTwoWritersOnceAGuardIsRemoved(t *testing.T) {
	s := begin(t, "wrong-word", nodes.PinnedShare)
	s.must(s.home.CutOff())
	s.deleteNode(s.home)
	s.eventually("the pod waits for a node", s.unschedulable)
	s.run("kubectl", "annotate", "pv", s.volume().Name, "unmoor.io/on-node-loss=unpin")
	s.awaitMove()
	s.awaitFreshWrite()
	err := s.writer.Check(t.Context())
	if !errors.Is(err, ledger.ErrTwice) {
		t.Fatalf("two pods write to one share, and the check says: %v", err)
	}
	s.note("the check says: %v", err)
}

func TestAPinStaysUntilTheMachineIsOff(t *testing.T) {
	s := begin(t, "pinned", nodes.PinnedShare)
	pinned := s.volume()
	s.must(s.home.CutOff())
	s.deleteNode(s.home)
	s.staysTrue("the volume keeps its pin", func() error {
		if volume := s.volume(); volume.UID != pinned.UID || volume.Spec.NodeAffinity.String() != pinned.Spec.NodeAffinity.String() {
			return fmt.Errorf("its affinity is %v", volume.Spec.NodeAffinity)
		}
		return nil
	})
	s.awaitEvent("PinIsOnlyFence")
	s.writesAtHome()

	s.must(s.home.PowerOff())
	command := s.printedCommand("PinIsOnlyFence")
	if command[0] == "unmoor" {
		command = append(command, "--yes")
	}
	s.note("%s says:\n%s", command, s.run(command[0], command[1:]...))
	s.awaitMove()
	s.end()
}
