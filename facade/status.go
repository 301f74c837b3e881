package facade

import (
	"slices"
	"time"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/metrics"
)

// Status returns the replica's state.
func (f *Facade) Status() metrics.Status {
	g, stats := f.current.Load(), f.cache.Stats()
	audit, now := g.set.Audit(), time.Now()
	s := metrics.Status{
		Version: f.options.Version, Started: f.started, UptimeSeconds: now.Sub(f.started).Seconds(), Listen: string(g.config.Listen),
		Endpoints: g.routes.names(), Requests: f.metrics.Requests(), Waiting: g.composer.Waiting(), Listeners: f.hub.Listeners(),
		Cache:  metrics.Cache{Size: stats.Size, Used: stats.Used, Entries: stats.Entries, Dropped: stats.Dropped},
		Lease:  metrics.Lease{Held: g.set.LeasesHeld(), MaxLagSeconds: f.cache.MaxLag().Seconds()},
		Events: f.events.report(), Findings: audit.Latest, Patterns: audit.Patterns,
	}
	if f.publicListener != nil {
		s.Listen = f.Addr()
	}
	if f.subscriber != nil {
		reading := f.subscriber.Status()
		s.Topics = topicStates(reading)
		confirmed := reading.ConfirmedAt
		if confirmed.IsZero() {
			confirmed = f.started
		}
		s.Lease.Kafka, s.Lease.AgeSeconds, s.Lease.Problem = true, time.Since(confirmed).Seconds(), reading.Problem
		s.Lease.Partitions, s.Lease.Lag, s.Lease.Gaps, s.Events.Skipped = reading.Partitions, reading.Lag, reading.Gaps, reading.Skipped
	}
	for _, u := range g.set.All() {
		health := u.Health()
		state, failure := metrics.Judge(health, now)
		s.Upstreams = append(s.Upstreams, metrics.Upstream{
			Name: u.Name, Notified: u.Notified, Lease: u.Notified && u.Lease.Held(cache.Now()), State: state, LastFailure: failure,
			Tripped: health.Tripped, Failures: health.Outcomes.Failures, Active: health.Active, Waiting: health.Waiting,
			LatencyMS: float64(health.Latency.Microseconds()) / 1000, Audited: audit.Checked[u.Name], Missed: audit.Missed[u.Name],
		})
	}
	f.reloading.Lock()
	defer f.reloading.Unlock()
	s.ReloadProblem = f.reloadProblem
	s.Problems = s.FindProblems(now)
	return s
}

// names returns the endpoints' names in order.
func (rs routes) names() []string {
	names := []string{}
	for _, sameStem := range rs {
		for _, r := range sameStem {
			names = append(names, r.endpoint.Name())
		}
	}
	slices.Sort(names)
	return names
}
