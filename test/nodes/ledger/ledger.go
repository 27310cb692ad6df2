// Package ledger compares what a writer acknowledged with what its disk holds.
package ledger

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// The two ways to fail the check.
var (
	ErrLost  = errors.New("acknowledged and lost")
	ErrTwice = errors.New("acknowledged twice")
)

// Entry is one line, both on the disk and among the acknowledgements.
type Entry struct {
	Value int
	Node  string
	// Nanos is when the write began, in Unix time.
	Nanos int64
}

const format = "%d %s %d\n"

// Line is the entry as it is stored.
func (e Entry) Line() string { return fmt.Sprintf(format, e.Value, e.Node, e.Nanos) }

// Time is when the write began.
func (e Entry) Time() time.Time { return time.Unix(0, e.Nanos) }

// Parse leaves out a last line that is still being written.
func Parse(text string) ([]Entry, error) {
	var entries []Entry
	for line := range strings.Lines(text[:strings.LastIndex(text, "\n")+1]) {
		var e Entry
		if _, err := fmt.Sscanf(line, format, &e.Value, &e.Node, &e.Nanos); err != nil {
			return nil, fmt.Errorf("line %q: %w", line, err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// Check fails unless there are acknowledgements, each is on the disk, and no value has two.
// The disk may hold more, since a machine can die between a write and its acknowledgement.
func Check(acknowledged, stored []Entry) error {
	if len(acknowledged) == 0 {
		return errors.New("nothing was acknowledged")
	}
	onDisk := map[Entry]bool{}
	for _, entry := range stored {
		onDisk[entry] = true
	}
	var lost, twice []Entry
	seen := map[int]bool{}
	for _, entry := range acknowledged {
		if !onDisk[entry] {
			lost = append(lost, entry)
		}
		if seen[entry.Value] {
			twice = append(twice, entry)
		}
		seen[entry.Value] = true
	}
	return errors.Join(fault(ErrLost, lost), fault(ErrTwice, twice))
}

func fault(kind error, entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	return fmt.Errorf("%d values were %w, first %d on node %s", len(entries), kind, entries[0].Value, entries[0].Node)
}
