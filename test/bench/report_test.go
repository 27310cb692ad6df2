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
	b.compare("no target", "ms", s, "theirs", "ours")
	b.results = append(b.results, &result{work: "one slow run", unit: "s", ours: s["ours"], limit: 75, medianLimit: 45},
		&result{work: "a slow median", unit: "s", ours: s["theirs"], limit: 80, medianLimit: 39},
		&result{work: "limited", unit: "s", ours: s["ours"], other: "theirs", theirs: s["theirs"], medianLimit: 2})
	for _, want := range []string{
		"| one slow run | 2 s (1–90) |  |  | the median within 45 s, every run within 75: **missed** |",
		"| the median within 39 s, every run within 80: **missed** |",
		"| 20× less | the median within 2 s: met |",
		"| fast | 2 ms (1–90) | theirs: 40 ms (10–70) | 20× less | 20× less: met |",
		"| 20× less | 21× less: **missed** |",
		"| 20× as much | within 3×: **missed** |",
		"| no target | 40 ms (10–70) | ours: 2 ms (1–90) | 20× as much |  |",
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
