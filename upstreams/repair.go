package upstreams

import (
	"context"
	"slices"
	"strings"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	// repairPerTick makes 500 URLs a second.
	repairPerTick = 50
	// repairPause is how many audit intervals lie between two repairs of one pattern.
	repairPause = 30
	// minSiblings is how many URLs must differ in one segment for it to count as an id.
	minSiblings = 3

	anyID = "{id}"
)

// urlPattern is a subject split at its slashes, host first, with anyID for some segments.
type urlPattern []string

func (p urlPattern) String() string { return "/" + strings.Join(p[1:], "/") }

func (p urlPattern) matches(subject string) bool {
	more := true
	for _, want := range p {
		if !more {
			return false
		}
		var segment string
		if segment, subject, more = strings.Cut(subject, "/"); segment != want && want != anyID {
			return false
		}
	}
	return !more
}

// patternOf guesses which URLs are of t's kind. If no segment looks like an id,
// as in /users/ada/profile, it takes the one in which most cached URLs differ from t.
func (s *Set) patternOf(t Target) urlPattern {
	pattern := urlPattern(strings.Split(t.Subject(), "/"))
	first := 1 + strings.Count(t.Upstream.base, "/")
	for i := first; i < len(pattern); i++ {
		if isID(pattern[i]) {
			pattern[i] = anyID
		}
	}
	if slices.Contains(pattern, anyID) || len(pattern) > maxDepth {
		return pattern
	}
	best, most := pattern, minSiblings-1
	for i := len(pattern) - 1; i >= first; i-- {
		candidate := slices.Clone(pattern)
		candidate[i] = anyID
		if siblings := len(s.cache.Subjects(candidate.matches)); siblings > most {
			best, most = candidate, siblings
		}
	}
	return best
}

// repair has the pattern's URLs revalidated at their next use, those in use first.
// It goes by subjects, and so reaches personal copies and pages whose parts were dropped.
func (s *Set) repair(ctx context.Context, p *missedPattern) {
	defer s.findings.endRepair(p)
	for subjects := range slices.Chunk(s.cache.Subjects(p.urls.matches), repairPerTick) {
		for _, subject := range subjects {
			s.refresh.addUsed(s.cache.Outdate(subject, cache.Now()))
		}
		if !pause.For(ctx, auditTick) {
			return
		}
	}
}
