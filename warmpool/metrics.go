package warmpool

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/nodegroups"
)

// Metrics outlive a term of leadership, so they are made apart from [Run].
type Metrics struct {
	starts      *prometheus.CounterVec
	startTime   *prometheus.HistogramVec
	warmed      *prometheus.CounterVec
	pulls       *prometheus.CounterVec
	evictions   prometheus.Counter
	replacement prometheus.Counter
}

// NewMetrics registers the warm pools' metrics. registry may be nil.
func NewMetrics(registry prometheus.Registerer, snapshot func() *nodegroups.Snapshot) *Metrics {
	if registry != nil {
		registry.MustRegister(depthCollector(snapshot))
	}
	factory := promauto.With(registry)
	return &Metrics{
		starts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "warmscaler_pool_starts_total",
			Help: "Nodes that became ready for pods in a group with a warm pool, by kind of start (warm or cold).",
		}, []string{"group", "kind"}),
		startTime: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "warmscaler_pool_start_seconds",
			Help:    "Time from the rise in a group's desired capacity until the Node was ready for pods, by kind of start (warm or cold).",
			Buckets: []float64{2, 5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600},
		}, []string{"kind"}),
		warmed: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "warmscaler_pool_warmed_total",
			Help: "Warming instances let into a pool, by how far their Node got (ready, not_ready or no_node).",
		}, []string{"result"}),
		pulls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "warmscaler_prepull_images_total",
			Help: "Images that warming nodes were asked to pull, by result (pulled, failed or timed_out).",
		}, []string{"group", "result"}),
		evictions: factory.NewCounter(prometheus.CounterOpts{
			Name: "warmscaler_pool_evictions_total",
			Help: "Pods evicted from pool nodes. The registration taint keeps them off in the first place.",
		}),
		replacement: factory.NewCounter(prometheus.CounterOpts{
			Name: "warmscaler_pool_stranded_total",
			Help: "Pool instances that were replaced because their Node did not come back.",
		}),
	}
}

func (m *Metrics) forget(group string) {
	m.starts.DeletePartialMatch(prometheus.Labels{"group": group})
	m.pulls.DeletePartialMatch(prometheus.Labels{"group": group})
}

func (m *Metrics) forgetAll() {
	m.starts.Reset()
	m.pulls.Reset()
}

var (
	depthDesc = prometheus.NewDesc("warmscaler_pool_instances",
		"Instances in a group's warm pool, by lifecycle state.", []string{"group", "state"}, nil)
	targetDesc = prometheus.NewDesc("warmscaler_pool_target_size",
		"Instances that AWS aims to keep in a group's warm pool.", []string{"group"}, nil)
)

// depthCollector reads the snapshot at each scrape, so no series outlives its pool.
type depthCollector func() *nodegroups.Snapshot

func (depthCollector) Describe(out chan<- *prometheus.Desc) {
	out <- depthDesc
	out <- targetDesc
}

func (snapshot depthCollector) Collect(out chan<- prometheus.Metric) {
	for _, g := range snapshot().Groups() {
		if g.WarmPool == nil || !g.PoolKnown {
			continue
		}
		// An empty pool shows as zero, so that one can alert on it.
		depth := map[cloud.LifecycleState]int{g.WarmPool.State: 0}
		for _, instance := range g.Pooled {
			depth[instance.State]++
		}
		for state, n := range depth {
			out <- prometheus.MustNewConstMetric(depthDesc, prometheus.GaugeValue, float64(n), g.Name, string(state))
		}
		out <- prometheus.MustNewConstMetric(targetDesc, prometheus.GaugeValue, float64(g.WarmPoolTarget(g.Desired)), g.Name)
	}
}
