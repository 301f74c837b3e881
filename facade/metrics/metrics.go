// Package metrics counts what the façade does, for Prometheus. Every label
// comes from the config or from a fixed list, never from a request.
package metrics

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// Outcome is how a request ended.
type Outcome uint8

// The outcomes.
const (
	// Hit is a finished page, and Rebuilt one made of cached parts.
	Hit Outcome = iota
	Rebuilt
	Miss
	Partial
	Stale
	// Refused is a 4xx, Shed a 503 and Failed any other 5xx.
	Refused
	Shed
	Failed
	// Written is a write that was passed on, replayed or accepted.
	Written
	outcomeCount
)

var outcomeNames = [outcomeCount]string{"hit", "rebuilt", "miss", "partial", "stale", "refused", "shed", "failed", "written"}

// Stripes is how many copies a counter has, so that cores need not share one.
const Stripes = 16

// Metrics is safe for concurrent use.
type Metrics struct {
	Registry *prometheus.Registry

	mu        sync.Mutex
	endpoints map[string]*Endpoint
	builds    *prometheus.HistogramVec
	calls     *prometheus.CounterVec
	callTime  *prometheus.HistogramVec
}

// Endpoint counts the requests to one endpoint.
type Endpoint struct {
	stripes [Stripes]struct {
		counts [outcomeCount]atomic.Uint64
		_      [128 - 8*outcomeCount]byte
	}
	builds prometheus.Observer
}

// New returns metrics that also report what status returns at each scrape.
func New(status func() Status) *Metrics {
	buckets := []float64{.0001, .001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5}
	m := &Metrics{
		Registry: prometheus.NewRegistry(), endpoints: map[string]*Endpoint{},
		builds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "portico_build_seconds", Help: "Time to answer a request that found no finished page.", Buckets: buckets,
		}, []string{"endpoint"}),
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "portico_upstream_calls_total", Help: "Calls to upstreams, by the class of their last answer.",
		}, []string{"upstream", "status"}),
		callTime: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "portico_upstream_call_seconds", Help: "Time of a call, retries included.", Buckets: buckets,
		}, []string{"upstream"}),
	}
	m.Registry.MustRegister(m.builds, m.calls, m.callTime, statusCollector(status),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Endpoint returns the counters with that name, which last across reloads.
func (m *Metrics) Endpoint(name string) *Endpoint {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.endpoints[name] == nil {
		m.endpoints[name] = &Endpoint{builds: m.builds.WithLabelValues(name)}
	}
	return m.endpoints[name]
}

// Count counts a request on the caller's stripe.
func (e *Endpoint) Count(stripe uint32, outcome Outcome) {
	e.stripes[stripe%Stripes].counts[outcome].Add(1)
}

// Built records the time of a build.
func (e *Endpoint) Built(took time.Duration) { e.builds.Observe(took.Seconds()) }

// Requests returns the counts by endpoint and outcome.
func (m *Metrics) Requests() map[string]map[string]uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := map[string]map[string]uint64{}
	for name, e := range m.endpoints {
		all[name] = map[string]uint64{}
		for i := range e.stripes {
			for outcome, label := range outcomeNames {
				all[name][label] += e.stripes[i].counts[outcome].Load()
			}
		}
	}
	return all
}

// Called records a call to an upstream. Status is zero if none came.
func (m *Metrics) Called(upstream string, status int, took time.Duration) {
	class := [...]string{"none", "1xx", "2xx", "3xx", "4xx", "5xx"}[min(status/100, 5)]
	if status == 304 {
		class = "304"
	}
	m.calls.WithLabelValues(upstream, class).Inc()
	m.callTime.WithLabelValues(upstream).Observe(took.Seconds())
}
