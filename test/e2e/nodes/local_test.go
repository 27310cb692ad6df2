//go:build nodes

package nodes_test

import (
	"errors"
	"strings"
	"testing"

	"unmoor.io/unmoor/test/nodes"
	"unmoor.io/unmoor/test/nodes/ledger"
)

func TestANodeIsBackWithItsLocalDisk(t *testing.T) {
	s := begin(t, "rebooted", nodes.LocalDisk)
	s.must(s.home.PowerOff())
	s.must(s.home.PowerOn(t.Context()))
	s.writesAtHome()
	if events, err := s.Events(t.Context(), s.writer.Claim(), "LocalDataLost"); err != nil || len(events) > 0 {
		t.Errorf("the data is reported as lost: %v, %v", events, err)
	}
	s.end()
}

func TestANodeIsBackWithItsLocalDiskWiped(t *testing.T) {
	s := begin(t, "wiped", nodes.LocalDisk)
	s.must(s.writer.OfferLocalVolume(t.Context(), s.spare))
	s.must(s.home.PowerOff())
	s.must(s.home.WipeLocalDisk())
	s.must(s.home.PowerOn(t.Context()))
	s.awaitEvent("LocalDataLost")
	if err := s.writer.Check(t.Context()); !errors.Is(err, ledger.ErrLost) {
		t.Fatalf("the disk is empty, and the check says: %v", err)
	}

	fix := []string{"fix", s.writer.Pod().Name, "--namespace=" + s.writer.Namespace, "--yes", "--timeout=" + patience.String()}
	if output, err := s.Run(t.Context(), "unmoor", fix...); err == nil || !strings.Contains(output, "--give-up-data") {
		t.Fatalf("without --give-up-data, fix must fail and name it; it ends with %v:\n%s", err, output)
	}
	s.must(s.writer.GiveUp())
	s.note("fix says:\n%s", s.run("unmoor", append(fix, "--give-up-data")...))
	s.end()
}
