package lab

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape. A histogram appears as its _bucket, _sum and _count series.
type Metrics model.Vector

// Metrics scrapes the replica.
func (u *Unmoor) Metrics(ctx context.Context) (Metrics, error) { return Scrape(ctx, u.MetricsAddress) }

// Scrape reads /metrics at a host and port.
func Scrape(ctx context.Context, address string) (Metrics, error) {
	body, err := get(ctx, "http://"+address+"/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("parse the metrics of %s: %w", address, err)
	}
	var metrics Metrics
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", family.GetName(), err)
		}
		metrics = append(metrics, samples...)
	}
	return metrics, nil
}

// Select returns the series with this name and these labels, each written as "key=value".
func (m Metrics) Select(name string, labels ...string) Metrics {
	labels = append([]string{model.MetricNameLabel + "=" + name}, labels...)
	return slices.DeleteFunc(slices.Clone(m), func(sample *model.Sample) bool {
		return slices.ContainsFunc(labels, func(label string) bool {
			key, value, _ := strings.Cut(label, "=")
			return string(sample.Metric[model.LabelName(key)]) != value
		})
	})
}

// Sum adds up the series that Select returns.
func (m Metrics) Sum(name string, labels ...string) float64 {
	var sum float64
	for _, sample := range m.Select(name, labels...) {
		sum += float64(sample.Value)
	}
	return sum
}

// CollectGarbage makes the next scrape show the live heap alone. The replica must run with --profiling.
func (u *Unmoor) CollectGarbage(ctx context.Context) error {
	_, err := get(ctx, "http://"+u.MetricsAddress+"/debug/pprof/heap?gc=1")
	return err
}
