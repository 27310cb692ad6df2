package main

import "testing"

func TestTrendTellsALeakFromNoise(t *testing.T) {
	for name, test := range map[string]struct {
		at   func(i float64) sample
		flat bool
	}{
		"steady":         {func(float64) sample { return sample{heap: 10 * mebibyte, goroutines: 100} }, true},
		"warming up":     {func(i float64) sample { return sample{heap: min(i+1, 20) * mebibyte, goroutines: 100} }, true},
		"one late spike": {func(i float64) sample { return sample{heap: 10 * mebibyte, goroutines: 100 + 500*max(0, i-98)} }, true},
		"heap leak":      {func(i float64) sample { return sample{heap: (10 + i/5) * mebibyte, goroutines: 100} }, false},
		"goroutine leak": {func(i float64) sample { return sample{heap: 10 * mebibyte, goroutines: 100 + i/2} }, false},
		"not measured":   {func(float64) sample { return sample{} }, false},
	} {
		var samples []sample
		for i := range 100 {
			samples = append(samples, test.at(float64(i)))
		}
		if summary, err := trend(samples); (err == nil) != test.flat {
			t.Errorf("%s: got %q, %v; want flat = %v", name, summary, err, test.flat)
		}
	}
}
