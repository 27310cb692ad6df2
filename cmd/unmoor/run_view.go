package main

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// viewPart runs the cache, and reports on it in readiness and metrics.
type viewPart struct{}

func (*viewPart) addFlags(*pflag.FlagSet)  {}
func (*viewPart) validate(*runFlags) error { return nil }

func (*viewPart) setup(p *process) error {
	for _, source := range p.cache.Sources() {
		p.rights = append(p.rights, right{
			group: source.Group, resource: string(source.Resource), namespace: source.Namespace, name: source.Name, verbs: []string{"list", "watch"},
		})
	}
	metrics.Registry.MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "unmoor_view_age_seconds",
			Help: "Time since the quietest watch last heard from the API server.",
		}, func() float64 { return p.cache.Age().Seconds() }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "unmoor_view_fresh",
			Help: "1 while the view is complete and current. At 0 nothing is decided.",
		}, func() float64 {
			if p.cache.Fresh() {
				return 1
			}
			return 0
		}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "unmoor_build_info",
			Help:        "Always 1, with the version as a label.",
			ConstLabels: prometheus.Labels{"version": buildVersion()},
		}, func() float64 { return 1 }),
	)
	return errors.Join(
		p.manager.Add(p.cache),
		p.manager.AddReadyzCheck("view", func(*http.Request) error {
			select {
			case <-p.cache.Synced():
				return nil
			default:
				return errors.New("the view has not synced")
			}
		}),
	)
}
