package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portico-bff/portico/upstreams"
)

// Status is the façade's state at one moment, as the console and /status show it.
type Status struct {
	Version       string    `json:"version"`
	Started       time.Time `json:"started"`
	UptimeSeconds float64   `json:"uptime_seconds"`
	// Problems are what needs an operator now.
	Problems []string `json:"problems"`
	// Endpoints are those of the config in force.
	Endpoints []string `json:"endpoints"`
	// Listen is where clients connect.
	Listen string `json:"listen"`
	// Requests are counts by endpoint and outcome, and include endpoints that a reload has removed.
	Requests  map[string]map[string]uint64 `json:"requests"`
	Waiting   int64                        `json:"waiting"`
	Listeners int64                        `json:"listeners"`
	Cache     Cache                        `json:"cache"`
	Lease     Lease                        `json:"lease"`
	Upstreams []Upstream                   `json:"upstreams"`
	Events    Events                       `json:"events"`
	Findings  []upstreams.Finding          `json:"findings"`
	// Patterns are the kinds of URL whose changes the audit has found unannounced, the latest first.
	Patterns []upstreams.PatternFinding `json:"patterns"`
	// Topics are the Kafka topics that are read, by name.
	Topics []Topic `json:"topics"`
	// ReloadProblem is why the last reload was refused, if it was.
	ReloadProblem string `json:"reload_problem,omitempty"`
}

// Cache is the state of the cache.
type Cache struct {
	Size    int64  `json:"size"`
	Used    int64  `json:"used"`
	Entries int64  `json:"entries"`
	Dropped uint64 `json:"dropped"`
}

// Lease is how well the replica is keeping up with Kafka.
type Lease struct {
	// Kafka is false if notifications come by POST /events alone.
	Kafka bool `json:"kafka"`
	Held  bool `json:"held"`
	// AgeSeconds is the age of the latest proof, or the uptime if there is none.
	AgeSeconds    float64 `json:"age_seconds"`
	MaxLagSeconds float64 `json:"max_lag_seconds"`
	Problem       string  `json:"problem,omitempty"`
	Partitions    int     `json:"partitions"`
	Lag           int64   `json:"lag"`
	Gaps          uint64  `json:"gaps"`
}

// Upstream is the state of one service.
type Upstream struct {
	Name     string `json:"name"`
	Notified bool   `json:"notified"`
	// Lease is set while it is notified and its kept answers are trusted without asking.
	Lease       bool     `json:"lease"`
	State       State    `json:"state"`
	LastFailure *Failure `json:"last_failure,omitempty"`
	Tripped     bool     `json:"tripped"`
	Failures    uint64   `json:"failures"`
	Active      int64    `json:"active"`
	Waiting     int64    `json:"waiting"`
	LatencyMS   float64  `json:"latency_ms"`
	Audited     uint64   `json:"audited"`
	Missed      uint64   `json:"missed"`
}

// Events are the notifications seen.
type Events struct {
	Applied uint64 `json:"applied"`
	// Unmatched named no upstream, and Skipped records could not be read in full.
	Unmatched uint64 `json:"unmatched"`
	Skipped   uint64 `json:"skipped"`
	// LastUnmatched is nil while every event has named an upstream.
	LastUnmatched *Event `json:"last_unmatched,omitempty"`
	// Latest is newest first.
	Latest []Event `json:"latest"`
}

// Topic is the state of one Kafka topic.
type Topic struct {
	Name string `json:"name"`
	// Problem says why the upstreams that depend on it have no lease.
	Problem string `json:"problem,omitempty"`
	// Skipped records could not be read in full, Unexpected ones had a value of an odd form, and Ignored ones failed its condition.
	Skipped    uint64 `json:"skipped"`
	Unexpected uint64 `json:"unexpected"`
	Ignored    uint64 `json:"ignored"`
	// LastFault says what was wrong with the last skipped or unexpected record, and the fix.
	LastFault   string    `json:"last_fault,omitempty"`
	LastFaultAt time.Time `json:"last_fault_at,omitzero"`
}

// Event is one notification. Its URL has no user, password, query or fragment, which may hold a secret.
type Event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	URL     string    `json:"url"`
	Matched bool      `json:"matched"`
}

type statusCollector func() Status

// Describe sends nothing, since the labels follow the config.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (status statusCollector) Collect(out chan<- prometheus.Metric) {
	emitter := func(kind prometheus.ValueType) func(string, string, float64, prometheus.Labels) {
		return func(name, help string, value float64, labels prometheus.Labels) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("portico_"+name, help, nil, labels), kind, value)
		}
	}
	gauge, counter, s := emitter(prometheus.GaugeValue), emitter(prometheus.CounterValue), status()

	gauge("build_info", "Always 1.", 1, prometheus.Labels{"version": s.Version})
	gauge("reload_ok", "0 if the last reload was refused.", flag(s.ReloadProblem == ""), nil)
	for endpoint, counts := range s.Requests {
		for outcome, count := range counts {
			counter("requests_total", "Requests, by how they ended.", float64(count), prometheus.Labels{"endpoint": endpoint, "outcome": outcome})
		}
	}
	gauge("pages_waiting", "Pages waiting on upstreams.", float64(s.Waiting), nil)
	gauge("live_listeners", "Open streams of live pages.", float64(s.Listeners), nil)

	gauge("cache_size_bytes", "The cache's budget.", float64(s.Cache.Size), nil)
	gauge("cache_used_bytes", "What the cache holds, indexes included.", float64(s.Cache.Used), nil)
	gauge("cache_entries", "Documents, projections, pages and tokens kept.", float64(s.Cache.Entries), nil)
	counter("cache_dropped_total", "Entries pushed out to make room.", float64(s.Cache.Dropped), nil)

	gauge("lease", "1 while every upstream has its lease.", flag(s.Lease.Held), nil)
	gauge("lease_age_seconds", "Age of the latest proof of being caught up.", s.Lease.AgeSeconds, nil)
	gauge("kafka_lag_records", "Records known to be unread.", float64(s.Lease.Lag), nil)
	gauge("kafka_partitions", "Partitions being read.", float64(s.Lease.Partitions), nil)
	counter("kafka_gaps_total", "Times that records were lost before they were read.", float64(s.Lease.Gaps), nil)
	for result, count := range map[string]uint64{"applied": s.Events.Applied, "unmatched": s.Events.Unmatched, "skipped": s.Events.Skipped} {
		counter("events_total", "Notifications, by what became of them.", float64(count), prometheus.Labels{"result": result})
	}

	for _, t := range s.Topics {
		gauge("topic_ok", "0 while a topic is missing, behind, or silent past its heartbeat.", flag(t.Problem == ""), prometheus.Labels{"topic": t.Name})
		for result, count := range map[string]uint64{"skipped": t.Skipped, "unexpected": t.Unexpected, "ignored": t.Ignored} {
			counter("topic_records_total", "Records that were not read as plain events.", float64(count), prometheus.Labels{"topic": t.Name, "result": result})
		}
	}

	for _, u := range s.Upstreams {
		labels := prometheus.Labels{"upstream": u.Name}
		if u.Notified {
			gauge("upstream_lease", "1 while its kept answers are trusted without asking.", flag(u.Lease), labels)
		}
		gauge("upstream_active", "Calls in flight.", float64(u.Active), labels)
		gauge("upstream_waiting", "Calls waiting for their turn.", float64(u.Waiting), labels)
		gauge("upstream_breaker_open", "1 while the breaker is not closed.", flag(u.Tripped), labels)
		counter("audit_checks_total", "Kept documents compared with their upstream.", float64(u.Audited), labels)
		counter("audit_missed_total", "Changes found that no notification announced.", float64(u.Missed), labels)
	}
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
