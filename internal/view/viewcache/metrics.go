package viewcache

import (
	"github.com/prometheus/client_golang/prometheus"

	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/findings"
	"unmoor.io/unmoor/internal/decide/pins"
)

var (
	viewAge = prometheus.NewDesc("unmoor_view_age_seconds",
		"Time since the quietest watch that repairs need last heard from the API server.", nil, nil)
	viewFresh = prometheus.NewDesc("unmoor_view_fresh",
		"1 while the watches that repairs need are current. At 0 nothing is decided.", nil, nil)
	resourceFresh = prometheus.NewDesc("unmoor_view_resource_fresh",
		"1 while the watch of this resource is current.", []string{"resource"}, nil)
	undecodableObjects = prometheus.NewDesc("unmoor_undecodable_objects",
		"Objects that cannot be decoded, and are skipped.", []string{"resource"}, nil)
	paused = prometheus.NewDesc("unmoor_paused",
		"1 while the annotation unmoor.io/paused on Unmoor's namespace stops new actions.", nil, nil)
)

// Collector reads the cache at each scrape. The policy says where Unmoor is paused.
func (c *Cache) Collector(policy pins.Policy) prometheus.Collector { return collector{c, policy} }

type collector struct {
	cache  *Cache
	policy pins.Policy
}

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	view, fresh := c.cache.Only(cluster.Namespaces, cluster.Repairs, cluster.Outages, cluster.Pools)
	gauge(viewAge, c.cache.store.age(c.cache.needs).Seconds())
	gauge(viewFresh, oneIf(fresh))
	gauge(paused, oneIf(c.policy.Paused(view)))
	for _, entry := range c.cache.store.entries {
		gauge(resourceFresh, oneIf(c.cache.ResourceFresh(entry.kind.Resource)), string(entry.kind.Resource))
	}
	counts := map[cluster.Resource]float64{cluster.Repairs: 0, cluster.Outages: 0, cluster.Pools: 0}
	for _, bad := range findings.Undecodables(view) {
		counts[bad.Resource]++
	}
	for resource, count := range counts {
		gauge(undecodableObjects, count, string(resource))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
