package main

import (
	"strings"
	"testing"
)

func TestReportJudgesMedians(t *testing.T) {
	s := samples{"ours": {1, 90, 2}, "theirs": {50, 30, 10, 70}}
	b := &bench{}
	b.wantBetter("fast", "ms", s, "ours", "theirs", 20)
	b.wantBetter("slow", "ms", s, "ours", "theirs", 21)
	b.wantWithin("costly", "ms", s, "theirs", "ours", 3)
	b.wantBetter("alone", "ms", s, "ours", "absent", 20)
	for _, want := range []string{
		"| fast | 2 ms (1–90) | theirs: 40 ms (10–70) | 20× less | 20× less: met |",
		"| 20× less | 21× less: **missed** |",
		"| 20× as much | within 3×: **missed** |",
		"| alone | 2 ms (1–90) | | | |",
	} {
		if got := table(b.results); !strings.Contains(got, want) {
			t.Errorf("the table lacks %q:\n%s", want, got)
		}
	}
	if bars := strings.Count(svg(b.results), `height="18"`); bars != 2 {
		t.Errorf("the chart has %d bars, want one for each comparison with the peer", bars)
	}
}
