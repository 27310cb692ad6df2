package metrics

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestNamedSeriesAreCappedAndGo(t *testing.T) {
	named := Named{Gauge: prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "named"}, []string{"where", "what"})}
	for _, step := range []struct{ namespaces, each, want int }{{2, 500, 2 * mostNamedInNamespace}, {500, 1, mostNamed}, {1, 2, 2}, {0, 0, 0}} {
		var series [][]string
		for i := range step.namespaces * step.each {
			series = append(series, []string{fmt.Sprint(i / step.each), fmt.Sprint("no UTF-8: \xff", i)})
		}
		if named.Set(series); testutil.CollectAndCount(named.Gauge) != step.want {
			t.Errorf("%+v: got %d series", step, testutil.CollectAndCount(named.Gauge))
		}
	}
}
