package upstreams

import (
	"context"

	"github.com/portico-bff/portico/cache"
)

// outcome is what a shared fetch hands to all who joined it.
type outcome struct {
	document *Document
	failure  *Failure
	// overtaken is set if a subject that only the answer revealed changed meanwhile.
	overtaken bool
	// settled is when the change that the fetch may have outrun has settled, if there is one.
	settled cache.Instant
	// sent is the lookup that a batch element came from.
	sent string
}

func fetched(d *Document, watch *cache.Watch) outcome {
	return outcome{document: d, overtaken: watch.Overtaken, settled: watch.Settled}
}

// outdatedFor reports whether the answer may be too old for a request that joined at now.
func (o outcome) outdatedFor(now cache.Instant) bool {
	return o.overtaken || !o.settled.IsZero() && now.Since(o.settled) >= 0
}

// Result is a document or a failure.
type Result struct {
	Document *Document
	Failure  *Failure
	// Stale is set if Document is outdated and stands in by permission.
	Stale bool
	// StaleBecause is the failure that a stale document stands in for, if any.
	StaleBecause *Failure
	// Asked is set if the request waited on the upstream.
	Asked bool
	// Sent is the path and query, with all its ids, that was called for a batch element.
	Sent string
}

// Pending is a fetch that one request has begun or joined. The fetch does not
// depend on anyone waiting for it.
type Pending struct {
	set    *Set
	req    request
	key    cache.Key
	now    cache.Instant
	result Result
	// policyKey groups fetches that probably get the same Cache-Control.
	policyKey cache.Key
	// fill is nil if the result was known at once.
	fill *cache.Fill[outcome]
	led  bool
	// run leads a fill of this key.
	run func(*cache.Fill[outcome])
}

// Fetch makes a read for a request that started at now, from the cache if it can.
// It does not block. ctx lends its values to the call, but not its deadline.
func (s *Set) Fetch(ctx context.Context, caller Caller, read Read, now cache.Instant) *Pending {
	req := caller.request(read)
	p := &Pending{set: s, req: req, key: req.cacheKey(), now: now}
	p.policyKey = p.key
	p.run = func(fill *cache.Fill[outcome]) { s.fill(context.WithoutCancel(ctx), req, p.key, fill, true) }
	if p.join() {
		go p.run(p.fill)
	}
	if old := p.usableStale(false); old != nil && p.fill != nil {
		p.fill, p.result = nil, Result{Document: old, Stale: true}
	}
	return p
}

// join finds the result or a fill, and reports whether the caller must run it.
func (p *Pending) join() bool {
	switch {
	case p.findFresh():
	case p.req.Upstream.breakerOpen(p.req.Path):
		p.result = p.failed(p.req.Upstream.breakerFailure())
	case p.set.unshared.has(p.policyKey):
		p.fill, p.led = p.set.fills.Unshared(p.key), true
	default:
		p.fill, p.led = p.set.fills.Join(p.key, p.now, p.findFresh)
	}
	return p.led
}

func (p *Pending) findFresh() bool {
	d, ok := cache.Get[*Document](p.set.cache, p.key)
	if ok && p.set.cache.Fresh(&d.Entry, p.now) {
		d.Touch(p.now)
		p.result.Document = d
		return true
	}
	return false
}

// Ready returns the result if it needs no waiting. An optional part does not
// wait for the trial call of an open breaker, which may well hang.
func (p *Pending) Ready(optional bool) (Result, bool) {
	if p.fill != nil && optional && p.req.Upstream.breakerBlocks(p.req.Path) {
		return p.failed(p.req.Upstream.breakerFailure()), true
	}
	return p.result, p.fill == nil
}

// Wait returns the result, or a failure once ctx ends. Call it once.
func (p *Pending) Wait(ctx context.Context) Result {
	// It may move on to another fill while Ready is being asked.
	own := *p
	p = &own
	for rejoined := false; p.fill != nil; rejoined = true {
		select {
		case <-p.fill.Done():
		case <-ctx.Done():
			return p.asked(p.failed(p.req.Upstream.late()))
		}
		o := p.fill.Value()
		p.set.unshared.set(p.policyKey, o.document != nil && o.document.Unshareable)
		switch {
		case o.failure != nil:
			result := p.asked(p.failed(o.failure))
			result.Sent = o.sent
			return result
		case !p.led && o.document.Unshareable:
			// It was fetched for someone else, and may be theirs alone.
			p.fill, p.led = p.set.fills.Unshared(p.key), true
		case !p.led && o.outdatedFor(p.now) && !rejoined:
			// Whatever is joined now was sent after this request started.
			p.fill = nil
			p.join()
		default:
			return Result{Document: o.document, Asked: true, Sent: o.sent}
		}
		if p.led {
			go p.run(p.fill)
		}
	}
	return p.asked(p.result)
}

func (p *Pending) asked(r Result) Result {
	r.Asked = true
	return r
}

func (p *Pending) failed(failure *Failure) Result {
	if failure.outage() {
		if old := p.usableStale(true); old != nil {
			return Result{Document: old, Stale: true, StaleBecause: failure}
		}
	}
	return Result{Failure: failure}
}

// usableStale returns the outdated copy if it may stand in: for a failure, or
// while it is revalidated (RFC 5861). Only the operator can allow that for a
// notified upstream, and nobody for a credential that has not been checked.
func (p *Pending) usableStale(failed bool) *Document {
	u := p.req.Upstream
	if u.Notified && !failed || p.req.credential && (!failed || !p.req.verified) {
		return nil
	}
	old, ok := cache.Get[*Document](p.set.cache, p.key)
	if !ok {
		return nil
	}
	allowed := u.StaleIfError
	switch {
	case !failed && old.Validity.Revoked():
		return nil
	case !failed:
		allowed = old.rules.staleWhileRevalidate
	case !u.Notified:
		allowed = max(allowed, old.rules.staleIfError)
	}
	if stale, ok := p.set.cache.Staleness(&old.Validity, old.Sent, p.now); !ok || stale >= allowed {
		return nil
	}
	return old
}

// fill leads the fetch of one document. wanted says that a client asked for it.
func (s *Set) fill(ctx context.Context, req request, key cache.Key, fill *cache.Fill[outcome], wanted bool) {
	if req.batch != nil {
		s.fillBatch(ctx, []claim{{req: req, key: key, fill: fill}}, nil, wanted)
		return
	}
	u := req.Upstream
	fill.AwaitTurn()
	watch := fill.Begin(u.source(), req.subjects()...)
	for name := range req.Watch.all() {
		u.relyOn(s.Named(name), watch)
	}
	defer watch.Close()
	if wanted {
		watch.Wanted()
	}

	old, _ := cache.Get[*Document](s.cache, key)
	d, r, failure := s.get(ctx, req, old, req.Path)
	if failure != nil {
		fill.Finish(outcome{failure: failure})
		return
	}
	if d.resources.addresses != s.addresses {
		d.resources = s.findResources(req.Target, d.Body, r.header)
	}
	s.store(d, req, key, watch, initialAge(r.header), fill.Superseded())
	fill.Finish(fetched(d, watch))
}

// Kept returns the document if the cache can answer a request that started at now.
func (s *Set) Kept(caller Caller, read Read, now cache.Instant) *Document {
	p := Pending{set: s, key: cache.Key{Space: read.Upstream.space, Name: caller.Name(read)}, now: now}
	p.findFresh()
	return p.result.Document
}
