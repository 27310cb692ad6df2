//go:build nodes

package nodes_test

import (
	"testing"

	"unmoor.io/unmoor/test/nodes"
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
