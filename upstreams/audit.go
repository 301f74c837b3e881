package upstreams

import (
	"context"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	auditTick = 100 * time.Millisecond
	// A document is checked only if it was fetched at least auditMinAge intervals ago.
	auditMinAge = 5
	// auditInUse is how recently a client must have used a document for the audit to favour it.
	auditInUse = time.Minute
	// One check in auditAnyShare takes any document, in use or not.
	auditAnyShare = 8
	// For auditHurryFor intervals after a finding, checks are auditHurry times as
	// frequent: where one kind of event is missing, others often are.
	auditHurryFor, auditHurry = 5, 10
)

func (u *Upstream) audited() bool { return u.Notified && u.Audit > 0 }

// auditRound is where the audit of one upstream has got to.
type auditRound struct {
	last           time.Time
	checks, cursor int
}

// audit compares kept documents with their notified upstreams, and repairs what it finds.
func audit(ctx context.Context, current func() *Set) {
	var work sync.WaitGroup
	defer work.Wait()
	rounds := map[string]*auditRound{}
	for pause.For(ctx, auditTick) {
		s := current()
		for _, u := range s.upstreams {
			if !u.audited() {
				continue
			}
			if rounds[u.Name] == nil {
				rounds[u.Name] = &auditRound{}
			}
			if d := s.nextToCheck(u, rounds[u.Name]); d != nil {
				work.Go(func() { s.check(ctx, d) })
			}
			if p := s.findings.startRepair(u); p != nil {
				work.Go(func() { s.repair(ctx, p) })
			}
		}
	}
}

// nextToCheck returns nil unless a check is due and there is a document for it.
func (s *Set) nextToCheck(u *Upstream, round *auditRound) *Document {
	interval := u.Audit
	if time.Since(s.findings.lastOf(u)) < auditHurryFor*u.Audit {
		interval /= auditHurry
	}
	if time.Since(round.last) < interval || u.busy() {
		return nil
	}
	round.last = time.Now()
	round.checks++

	now := cache.Now()
	due := func(d *Document) bool {
		return d.recipe != nil && d.Key().Space == u.space && now.Since(d.Sent) >= auditMinAge*u.Audit &&
			!d.recipe.checking.Load() && s.cache.Fresh(&d.Entry, now)
	}
	var d *Document
	if round.checks%auditAnyShare != 0 {
		d, _ = cache.Next(s.cache, &round.cursor, func(d *Document) bool { return due(d) && d.Validity.Idle(now) < auditInUse })
	}
	if d == nil {
		d, _ = cache.Next(s.cache, &round.cursor, due)
	}
	if d != nil {
		d.recipe.checking.Store(true)
	}
	return d
}

// check compares a kept document with its upstream. A difference counts only if
// no notification follows in the time that one may take.
func (s *Set) check(ctx context.Context, kept *Document) {
	defer kept.recipe.checking.Store(false)
	req, _ := s.restore(kept.recipe) // it was picked by its upstream's space
	latest, failure := s.latest(ctx, req, kept)
	if failure != nil {
		return
	}
	differs := !latest.equal(&kept.Content)
	if differs && !pause.For(ctx, s.cache.MaxLag()) {
		return
	}
	if !differs || !s.cache.Fresh(&kept.Entry, cache.Now()) {
		s.findings.recordCheck(req.Upstream)
		return
	}
	changed := req.Target
	if req.batch != nil && !req.batch.Many && kept.Body != "" {
		if own := s.ownURLs(req.batch, req.Target, req.id, gjson.Parse(kept.Body)); len(own) > 0 && own[0].Upstream == req.Upstream {
			changed = own[0]
		}
	}
	pattern := s.findings.knownPattern(changed)
	if pattern == nil {
		pattern = s.patternOf(changed)
	}
	s.Evict(Change{URL: changed.URL(), Deleted: latest.Status >= 400})
	if s.findings.record(changed, pattern, kept.Sent) {
		s.options.Logger.Warn("an upstream changed without a notification; have it announce changes to URLs of this pattern",
			"upstream", req.Upstream.Name, "path", changed.path(), "pattern", pattern.String())
	}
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
