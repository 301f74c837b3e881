package upstreams

// Locking: findings.mu guards all of findings and of each missedPattern but its urls.

import (
	"slices"
	"sync"
	"time"

	"github.com/portico-bff/portico/cache"
)

const (
	keptFindings = 50
	keptPatterns = 200
)

// Finding is a change that its upstream did not announce.
type Finding struct {
	Time     time.Time `json:"time"`
	Upstream string    `json:"upstream"`
	Path     string    `json:"path"`
	Pattern  string    `json:"pattern"`
}

// PatternFinding is a kind of URL, such as /products/{id}, whose events are missing.
type PatternFinding struct {
	Upstream string    `json:"upstream"`
	Pattern  string    `json:"pattern"`
	Findings uint64    `json:"findings"`
	Last     time.Time `json:"last"`
	// Repairing is set while its URLs are being revalidated, or wait to be.
	Repairing bool `json:"repairing"`
}

// AuditReport is what the audit has done so far.
type AuditReport struct {
	// Checked and Missed are counts by upstream.
	Checked, Missed map[string]uint64
	// Latest are the most recent findings, oldest first.
	Latest []Finding
	// Patterns has the most recently found first.
	Patterns []PatternFinding
}

type findings struct {
	mu       sync.Mutex
	tallies  map[string]auditTally
	latest   []Finding
	patterns []*missedPattern
}

type auditTally struct {
	checked, missed uint64
	lastMissed      time.Time
}

type missedPattern struct {
	urls   urlPattern
	report PatternFinding
	// repaired is when its last repair began.
	repaired     cache.Instant
	due, running bool
}

// Audit returns a copy of the report.
func (s *Set) Audit() AuditReport {
	f := &s.findings
	f.mu.Lock()
	defer f.mu.Unlock()
	report := AuditReport{Checked: map[string]uint64{}, Missed: map[string]uint64{}, Latest: slices.Clone(f.latest)}
	for _, u := range s.upstreams {
		report.Checked[u.Name], report.Missed[u.Name] = f.tallies[u.Name].checked, f.tallies[u.Name].missed
	}
	for _, p := range slices.Backward(f.patterns) {
		p.report.Repairing = p.due || p.running
		report.Patterns = append(report.Patterns, p.report)
	}
	return report
}

func (f *findings) recordCheck(u *Upstream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	tally := f.tallies[u.Name]
	tally.checked++
	f.tallies[u.Name] = tally
}

func (f *findings) lastOf(u *Upstream) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tallies[u.Name].lastMissed
}

// knownPattern returns the pattern of an earlier finding that t fits, or nil.
func (f *findings) knownPattern(t Target) urlPattern {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.patterns {
		if p.report.Upstream == t.Upstream.Name && slices.Contains(p.urls, anyID) && p.urls.matches(t.Subject()) {
			return p.urls
		}
	}
	return nil
}

// record notes a finding in a copy that was fetched at sent, and reports whether
// that calls for a new repair.
func (f *findings) record(t Target, urls urlPattern, sent cache.Instant) (newlyDue bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name, now := t.Upstream.Name, time.Now()
	f.tallies[name] = auditTally{f.tallies[name].checked + 1, f.tallies[name].missed + 1, now}
	f.latest = append(f.latest[max(len(f.latest)+1-keptFindings, 0):], Finding{now, name, t.path(), urls.String()})

	p := &missedPattern{urls: urls, report: PatternFinding{Upstream: name, Pattern: urls.String()}}
	if i := slices.IndexFunc(f.patterns, func(old *missedPattern) bool { return old.report.Upstream == name && slices.Equal(old.urls, urls) }); i >= 0 {
		p = f.patterns[i]
		f.patterns = slices.Delete(f.patterns, i, i+1)
	}
	f.patterns = append(f.patterns[max(len(f.patterns)+1-keptPatterns, 0):], p)
	p.report.Findings, p.report.Last = p.report.Findings+1, now
	// A copy from before the last repair began says nothing that the repair did not know.
	newlyDue = !p.due && (p.repaired.IsZero() || p.repaired.Before(sent))
	p.due = p.due || newlyDue
	return newlyDue
}

// startRepair returns a pattern of u that is due, unless one is being repaired.
func (f *findings) startRepair(u *Upstream) (next *missedPattern) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := cache.Now()
	for _, p := range f.patterns {
		switch {
		case p.report.Upstream != u.Name:
		case p.running:
			return nil
		case next == nil && p.due && (p.repaired.IsZero() || now.Since(p.repaired) >= repairPause*u.Audit):
			next = p
		}
	}
	if next != nil {
		next.due, next.running, next.repaired = false, true, now
	}
	return next
}

func (f *findings) endRepair(p *missedPattern) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p.running = false
}
