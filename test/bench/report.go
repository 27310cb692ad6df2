package main

import (
	"fmt"
	"html"
	"log"
	"math"
	"slices"
	"strconv"
	"strings"
)

// samples are one quantity's measurements, by what was measured.
type samples map[string][]float64

func (s samples) add(name string, value float64, unit string) {
	log.Printf("  %s: %s %s", name, figure(value), unit)
	s[name] = append(s[name], value)
}

// result compares two series in which less is better.
type result struct {
	work, unit string
	ours       []float64
	other      string
	theirs     []float64
	// Either the other's median over ours should reach better, or ours over the other's stay within.
	better, within float64
	// medianLimit, if set, is the target instead. Then no run of ours may exceed limit, if that is set too.
	limit, medianLimit float64
}

func (b *bench) wantBetter(work, unit string, s samples, ours, other string, times float64) {
	b.results = append(b.results, &result{work: work, unit: unit, ours: s[ours], other: other, theirs: s[other], better: times})
}

func (b *bench) wantWithin(work, unit string, s samples, ours, other string, times float64) {
	b.results = append(b.results, &result{work: work, unit: unit, ours: s[ours], other: other, theirs: s[other], within: times})
}

// compare records a ratio that has no target.
func (b *bench) compare(work, unit string, s samples, ours, other string) {
	b.results = append(b.results, &result{work: work, unit: unit, ours: s[ours], other: other, theirs: s[other]})
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// figure keeps three significant digits, and never drops one before the point.
func figure(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func (r *result) summary(values []float64) string {
	text := figure(median(values)) + " " + r.unit
	if least, most := slices.Min(values), slices.Max(values); least != most {
		text += fmt.Sprintf(" (%s–%s)", figure(least), figure(most))
	}
	return text
}

func (r *result) verdict() (ratio, target string, met bool) {
	if r.medianLimit > 0 {
		if len(r.theirs) > 0 {
			ratio = figure(median(r.theirs)/median(r.ours)) + "× less"
		}
		target, met = "the median within "+figure(r.medianLimit)+" "+r.unit, median(r.ours) <= r.medianLimit
		if r.limit > 0 {
			target, met = target+", every run within "+figure(r.limit), met && slices.Max(r.ours) <= r.limit
		}
		return ratio, target, met
	}
	ours, theirs := median(r.ours), median(r.theirs)
	switch {
	case theirs == 0:
		return "", "no more", ours == 0
	case r.within > 0:
		return figure(ours/theirs) + "× as much", "within " + figure(r.within) + "×", ours <= r.within*theirs
	case r.better == 0:
		return figure(ours/theirs) + "× as much", "", true
	default:
		return figure(theirs/ours) + "× less", figure(r.better) + "× less", theirs >= r.better*ours
	}
}

func table(results []*result) string {
	var text strings.Builder
	text.WriteString("| Work | Unmoor | Compared with | Ratio | Target |\n|---|---|---|---|---|\n")
	for _, r := range results {
		if len(r.theirs) == 0 && r.medianLimit == 0 {
			fmt.Fprintf(&text, "| %s | %s | | | |\n", r.work, r.summary(r.ours))
			continue
		}
		ratio, target, met := r.verdict()
		if !met {
			target += ": **missed**"
		} else if target != "" {
			target += ": met"
		}
		other := ""
		if len(r.theirs) > 0 {
			other = r.other + ": " + r.summary(r.theirs)
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s | %s |\n", r.work, r.summary(r.ours), other, ratio, target)
	}
	return text.String()
}

// svg draws how many times less Unmoor needs than the peer, on a logarithmic scale.
func svg(results []*result) string {
	const left, decade, decades, row, top = 400, 110, 3, 26, 44
	x := func(ratio float64) float64 { return left + decade*max(0, math.Log10(ratio)) }
	var bars strings.Builder
	y := top
	for _, r := range results {
		if r.better == 0 || len(r.theirs) == 0 {
			continue
		}
		ratio := median(r.theirs) / median(r.ours)
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-8, y+14, html.EscapeString(r.work))
		fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%.0f" height="18" fill="#5b9bd5"/>`+"\n", left, y, x(ratio)-left)
		fmt.Fprintf(&bars, `<path d="M%.0f %dv22" stroke="black" stroke-width="2"/>`+"\n", x(r.better), y-2)
		fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%s×</text>`+"\n", max(x(ratio), x(r.better))+6, y+14, figure(ratio))
		y += row
	}
	var grid strings.Builder
	for power := range decades + 1 {
		at := left + power*decade
		fmt.Fprintf(&grid, `<path d="M%d %dV%d" stroke="#ccc"/><text x="%d" y="%d" text-anchor="middle">%.0f×</text>`+"\n", at, top-6, y, at, y+16, math.Pow10(power))
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="860" height="%[1]d" font-family="sans-serif" font-size="13">
<rect width="860" height="%[1]d" fill="white"/>
<text x="12" y="22" font-weight="bold">How many times less Unmoor needs than Cluster Autoscaler (medians; the black mark is the target)</text>
%s%s</svg>
`, y+28, grid.String(), bars.String())
}
