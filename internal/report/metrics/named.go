package metrics

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"unmoor.io/unmoor/internal/terminal"
)

// A tenant can make any number of workloads. The second cap keeps one namespace from hiding the others.
const mostNamed, mostNamedInNamespace = 100, 20

// Named is a gauge whose series name users' objects, and exist only while those need attention. It is for one goroutine.
//
// Its first label is the namespace. No label may be called namespace or pod, which Prometheus gives to Unmoor's own.
type Named struct {
	Gauge *prometheus.GaugeVec
	shown [][]string
}

// Set leaves only these series, each at 1, and of too many the first. One that stays is never absent from a scrape.
func (n *Named) Set(series [][]string) {
	var shown [][]string
	inNamespace := map[string]int{}
	for _, labels := range series {
		if len(shown) == mostNamed || inNamespace[labels[0]] == mostNamedInNamespace {
			continue
		}
		for i, label := range labels {
			labels[i] = terminal.Line(fmt.Sprintf("%.400s", label))
		}
		inNamespace[labels[0]]++
		shown = append(shown, labels)
		n.Gauge.WithLabelValues(labels...).Set(1)
	}
	for _, old := range n.shown {
		if !slices.ContainsFunc(shown, func(labels []string) bool { return slices.Equal(labels, old) }) {
			n.Gauge.DeleteLabelValues(old...)
		}
	}
	n.shown = shown
}
