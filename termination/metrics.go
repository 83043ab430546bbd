package termination

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warmscaler/warmscaler/internal/cluster"
)

// outcome is how a hold ended.
type outcome string

const (
	clean    outcome = "clean"
	stuck    outcome = "stuck"
	deadline outcome = "deadline"
	dead     outcome = "dead"
	lost     outcome = "lost"
)

func (o outcome) severity() cluster.Severity {
	if o == clean || o == dead {
		return cluster.Normal
	}
	return cluster.Warning
}

func (o outcome) reason() string {
	switch o {
	case deadline:
		return "ReleasedAtDeadline"
	case stuck:
		return "ReleasedWithStuckPods"
	default:
		return "Released"
	}
}

type metrics struct {
	holds     prometheus.Gauge
	tracked   prometheus.Gauge
	releases  *prometheus.CounterVec
	seconds   prometheus.Histogram
	overrides prometheus.Counter
	rescues   prometheus.Counter
	messages  *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	m := metrics{
		holds: factory.NewGauge(prometheus.GaugeOpts{
			Name: "warmscaler_termination_holds",
			Help: "Instances that are held on the terminating hook now.",
		}),
		tracked: factory.NewGauge(prometheus.GaugeOpts{
			Name: "warmscaler_termination_tracked_instances",
			Help: "Instances that the termination controller watches over: those in groups and pools, and those whose Node or volumes remain.",
		}),
		releases: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "warmscaler_termination_releases_total",
			Help: "Holds that have ended, by outcome: clean, stuck (pods would not leave), deadline, dead (the instance was already off) or lost (AWS did not wait).",
		}, []string{"outcome"}),
		seconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "warmscaler_termination_hold_duration_seconds",
			Help:    "Time from the start of a drain to the end of its hold.",
			Buckets: []float64{1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 900, 1200, 3600},
		}),
		overrides: factory.NewCounter(prometheus.CounterOpts{
			Name: "warmscaler_termination_budget_overrides_total",
			Help: "Pods that were deleted because they still could not be evicted when the drain's time was up.",
		}),
		rescues: factory.NewCounter(prometheus.CounterOpts{
			Name: "warmscaler_termination_out_of_service_total",
			Help: "Nodes that were declared out of service because their instance was stopped or terminated with pods or volumes on it.",
		}),
		messages: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "warmscaler_queue_messages_total",
			Help: "Messages received from SQS, by kind: spot, lifecycle, state or ignored.",
		}, []string{"kind"}),
	}
	// An alert on an increase would miss the first of a series that is not there yet.
	for _, o := range []outcome{clean, stuck, deadline, dead, lost} {
		m.releases.WithLabelValues(string(o))
	}
	return m
}

func (m metrics) ended(how outcome, d *departure) {
	m.releases.WithLabelValues(string(how)).Inc()
	m.seconds.Observe(time.Since(d.Since).Seconds())
}
