//go:build nodes

package nodes_test

import (
	"errors"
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
