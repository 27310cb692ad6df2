package ledger

import (
	"errors"
	"testing"
)

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct {
		acknowledged, stored string
		fails, lost, twice   bool
	}{
		"a failover":                     {acknowledged: "1 a 1\n2 b 2\n", stored: "1 a 1\n2 b 2\n"},
		"death before acknowledging":     {acknowledged: "1 a 1\n3 b 3\n", stored: "1 a 1\n2 a 2\n3 b 3\n4 b"},
		"no write":                       {stored: "1 a 1\n", fails: true},
		"a write that missed the disk":   {acknowledged: "1 a 1\n2 a 2\n", stored: "1 a 1\n", fails: true, lost: true},
		"two writers":                    {acknowledged: "1 a 1\n1 b 2\n", stored: "1 a 1\n1 b 2\n", fails: true, twice: true},
		"a successor on an empty volume": {acknowledged: "1 a 1\n1 b 2\n", stored: "1 b 2\n", fails: true, lost: true, twice: true},
	} {
		acknowledged, errAcknowledged := Parse(c.acknowledged)
		stored, errStored := Parse(c.stored)
		if err := errors.Join(errAcknowledged, errStored); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if err := Check(acknowledged, stored); (err != nil) != c.fails || errors.Is(err, ErrLost) != c.lost || errors.Is(err, ErrTwice) != c.twice {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
