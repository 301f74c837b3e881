package writes

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/portico-bff/portico/facade/writes/ledger"
)

// metrics are those of writes and jobs. Every label comes from a config or a fixed list.
type metrics struct {
	writes, attempts, jobs *prometheus.CounterVec
	callbacks              prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, s *Service) *metrics {
	in := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return in.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, value func() int) {
		in.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("portico_writes_stored", "Keys and job submissions held.", func() int { return s.ledger.Usage().Entries })
	gauge("portico_writes_stored_bytes", "What they count against jobs.memory.", func() int { return int(s.ledger.Usage().Bytes) })
	gauge("portico_writes_unannounced", "Notifications that Kafka has not taken yet.", s.outbox.waiting)
	gauge("portico_jobs_unfinished", "Jobs that have not ended, on all replicas.", func() int { return s.ledger.Usage().Running })
	gauge("portico_callbacks_pending", "Callbacks that are due, on all replicas.", func() int { return s.ledger.Usage().Undelivered })
	in.NewCounterFunc(prometheus.CounterOpts{Name: "portico_jobs_abandoned_total", Help: "Jobs and callbacks that expired before they were done."},
		func() float64 { return float64(s.ledger.Usage().Abandoned) })
	return &metrics{
		writes:    counter("portico_writes_total", "Writes, by how they were answered.", "endpoint", "outcome"),
		attempts:  counter("portico_job_attempts_total", "Attempts at steps that this replica ended.", "upstream", "outcome"),
		jobs:      counter("portico_jobs_total", "Jobs that this replica ended.", "state"),
		callbacks: counter("portico_callbacks_total", "Callbacks that this replica delivered.").WithLabelValues(),
	}
}

func (m *metrics) answered(endpoint string, r Response) {
	outcome := "succeeded"
	switch {
	case r.Header[replayedHeader] != "":
		outcome = "replayed"
	case r.Status >= 500 || r.Header[outcomeHeader] == string(ledger.Unknown):
		outcome = cmp.Or(r.Header[outcomeHeader], "failed")
	case r.Status == http.StatusConflict && r.Detail != "":
		outcome = "running"
	case r.Status >= 400:
		outcome = "refused"
	case r.Status == http.StatusAccepted:
		outcome = "accepted"
	}
	m.writes.WithLabelValues(endpoint, outcome).Inc()
}

func (m *metrics) attemptEnded(upstream string, end ledger.Ending) {
	m.attempts.WithLabelValues(upstream, string(end.Outcome)).Inc()
	if end.Final != "" {
		m.jobs.WithLabelValues(string(end.Final)).Inc()
	}
}
