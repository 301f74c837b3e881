package upstreams

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/portico-bff/portico/cache"
)

const (
	auditTick    = 100 * time.Millisecond
	keptFindings = 50
)

// Finding is a change that its upstream did not announce.
type Finding struct {
	Time     time.Time `json:"time"`
	Upstream string    `json:"upstream"`
	Path     string    `json:"path"`
}

// AuditReport is what the audit has done so far.
type AuditReport struct {
	// Checked and Missed are counts by upstream.
	Checked, Missed map[string]uint64
	// Latest are the most recent findings, oldest first.
	Latest []Finding
}

type findings struct {
	mu     sync.Mutex
	checks map[string]uint64
	misses map[string]uint64
	latest []Finding
}

// Audit returns a copy of the report.
func (s *Set) Audit() AuditReport {
	f := &s.findings
	f.mu.Lock()
	defer f.mu.Unlock()
	report := AuditReport{Checked: map[string]uint64{}, Missed: map[string]uint64{}, Latest: slices.Clone(f.latest)}
	for _, u := range s.upstreams {
		report.Checked[u.Name], report.Missed[u.Name] = f.checks[u.Name], f.misses[u.Name]
	}
	return report
}

func (f *findings) record(t Target, missed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.checks == nil {
		f.checks, f.misses = map[string]uint64{}, map[string]uint64{}
	}
	f.checks[t.Upstream.Name]++
	if missed {
		f.misses[t.Upstream.Name]++
		f.latest = append(f.latest[max(len(f.latest)+1-keptFindings, 0):], Finding{time.Now(), t.Upstream.Name, t.path()})
	}
}

func (u *Upstream) audited() bool { return u.Notified && u.Audit > 0 }

// audit checks one kept document of each notified upstream at each of its intervals.
func audit(ctx context.Context, current func() *Set) {
	type progress struct {
		last   time.Time
		cursor int
	}
	var checks sync.WaitGroup
	defer checks.Wait()
	started, rounds := time.Now(), map[string]*progress{}
	for sleep(ctx, auditTick) {
		s := current()
		for _, u := range s.upstreams {
			if rounds[u.Name] == nil {
				rounds[u.Name] = &progress{last: started}
			}
			round := rounds[u.Name]
			if !u.audited() || time.Since(round.last) < u.Audit {
				continue
			}
			round.last = time.Now()
			now := cache.Now()
			d, ok := cache.Next(s.cache, &round.cursor, func(d *Document) bool {
				return d.recipe != nil && d.Key().Space == u.space && now.Since(d.Sent) >= u.Audit && s.cache.Fresh(&d.Entry, now)
			})
			if ok {
				checks.Go(func() { s.check(ctx, d) })
			}
		}
	}
}

// check compares a kept document with its upstream. A difference counts only if
// no notification follows in the time that one may take.
func (s *Set) check(ctx context.Context, kept *Document) {
	req, _ := s.restore(kept.recipe)
	latest, failure := s.latest(ctx, req, kept)
	if failure != nil {
		return
	}
	missed := !latest.equal(&kept.Content)
	if missed && !sleep(ctx, s.cache.MaxLag()) {
		return
	}
	missed = missed && s.cache.Fresh(&kept.Entry, cache.Now())
	if missed {
		s.options.Logger.Warn("an upstream changed without a notification", "upstream", req.Upstream.Name, "path", req.path())
		s.Evict(Change{URL: req.URL(), Deleted: latest.Status >= 400})
	}
	s.findings.record(req.Target, missed)
}

// latest asks the upstream for a document's content, and leaves the cache alone.
func (s *Set) latest(ctx context.Context, req request, kept *Document) (Content, *Failure) {
	if req.batch != nil {
		content, failure, _ := s.lookUp(ctx, req, []string{req.id}, nil).element(req)
		return content, failure
	}
	d, _, failure := s.get(ctx, req, kept, req.Path)
	if failure != nil {
		return Content{}, failure
	}
	return d.Content, nil
}
