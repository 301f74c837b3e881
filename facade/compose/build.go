package compose

// Concurrency: a build walks cached projections on the calling goroutine, and
// starts an errgroup goroutine for each miss. Each goroutine writes only its own
// slots, which are read after Wait. build.mu guards the two maps.

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/upstreams"
)

// build is the making of one page.
type build struct {
	*Composer
	plan      *Plan
	request   *Request
	caller    upstreams.Caller
	variables Variables
	// variablesKey is equal for requests with the same variables.
	variablesKey string
	outdated     *Page
	explaining   bool

	documents atomic.Int64
	asked     atomic.Bool

	// These are set at the first miss.
	group  *errgroup.Group
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	fetches map[fetchKey]*fetch
	batches map[batchKey][]want
}

// slot is what fills a hole in one page.
type slot struct {
	part    *projection
	kids    []slot
	failure *upstreams.Failure
	stale   bool
	// step is set only when explaining.
	step *Step
}

// trail is the documents that led to a redirect's target or to a later page.
type trail struct {
	from      upstreams.Target
	earlier   *trail
	redirects int
	// taken counts the list's elements on earlier pages.
	taken int
}

// walk is one goroutine's pass over what it can settle without waiting.
type walk struct {
	*build
	wants []want
}

func (p *Plan) newBuild(r *Request) (*build, *Error) {
	variables, err := Bind(p.Endpoint, r)
	if err != nil {
		return nil, err
	}
	caller, invalid := p.composer.set.NewCaller(r.Headers, r.Claims != nil)
	if invalid != nil {
		return nil, badRequest("%v", invalid)
	}
	name := p.key(r, 0).Name
	return &build{
		Composer: p.composer, plan: p, request: r, caller: caller,
		variables: variables, variablesKey: strings.Clone(name[:r.variablesEnd]),
	}, nil
}

// Build makes the page for r and keeps it if it may. outdated is what Lookup
// returned, or nil. asked reports whether an upstream had to answer.
func (p *Plan) Build(r *Request, outdated *Page) (page *Page, asked bool, err *Error) {
	b, err := p.newBuild(r)
	if err != nil {
		return nil, false, err
	}
	b.outdated = outdated
	root, top, err := b.gather()
	if err == nil {
		page, err = b.render(root, top)
	}
	if err == nil {
		b.keep(page)
	}
	return page, b.asked.Load(), err
}

// gather settles every hole of the page.
func (b *build) gather() (*fragment, *slot, *Error) {
	root, err := b.rootFragment()
	if err != nil {
		return nil, nil, err
	}
	top := &slot{}
	w := walk{build: b}
	failed := w.fragment(root, top, nil)
	if failed == nil {
		failed = w.flush(false)
	}
	if b.group != nil {
		if failed != nil {
			b.cancel()
		}
		if waited := b.group.Wait(); failed == nil {
			failed = waited
		}
		b.cancel()
		b.waiting.Add(-1)
	}
	errors.As(failed, &err)
	return root, top, err
}

func (b *build) rootFragment() (*fragment, *Error) {
	root := b.plan.root
	if fields, _ := b.variables.Lookup(config.FieldsParameter); b.plan.Endpoint.Narrowable() && !isEmpty(fields) {
		var err *Error
		if root, err = b.plan.narrow(strings.Join(fields, ",")); err != nil {
			return nil, err
		}
	}
	f := &fragment{}
	p := projector{plan: b.plan, variables: b.variables}
	p.value(f, root, gjson.Result{})
	for i := range f.holes {
		switch h := &f.holes[i]; {
		case h.kind == broken:
			return nil, badRequest("%s", h.failure.Detail)
		case h.kind != nothing || h.node != root || root.Optional || len(b.plan.Endpoint.Claims) == 0:
		case b.request.Claims == nil:
			return nil, &Error{Status: http.StatusUnauthorized, Detail: "This page needs a bearer token.", Challenge: "Bearer"}
		default:
			return nil, &Error{Status: http.StatusForbidden, Detail: "The token lacks a claim that this page needs: " + strings.Join(b.plan.Endpoint.Claims, ", ") + "."}
		}
	}
	return f, nil
}

func (w *walk) fragment(f *fragment, s *slot, t *trail) error {
	if len(f.holes) == 0 {
		return nil
	}
	s.kids = make([]slot, len(f.holes))
	for i := range f.holes {
		if err := w.hole(&f.holes[i], &s.kids[i], t); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) hole(h *hole, s *slot, t *trail) error {
	switch h.kind {
	case fetched, batched:
		return w.document(h, s, t)
	case list:
		return w.list(h, s, t)
	case inline:
		return w.fragment(&h.inner, s, nil)
	case broken:
		return w.fail(h, s, h.failure)
	default:
		return nil
	}
}

// list gives s a slot for each element that it takes, and one more for the next page.
func (w *walk) list(h *hole, s *slot, t *trail) error {
	elements, taken, limit := h.inner.holes, 0, h.node.Limit
	if t != nil {
		taken = t.taken
	}
	if h.node.Next != "" && limit > 0 {
		elements = elements[:min(len(elements), limit-taken)]
	}
	taken += len(elements)
	goesOn := h.next != nil && (limit == 0 || taken < limit)

	s.kids = make([]slot, len(elements), len(elements)+1)
	for i := range elements {
		if err := w.hole(&elements[i], &s.kids[i], nil); err != nil {
			return err
		}
	}
	if !goesOn {
		return nil
	}
	s.kids = s.kids[:len(elements)+1]
	next := &s.kids[len(elements)]
	t = &trail{from: h.target, earlier: t, taken: taken}
	for seen := t; seen != nil; seen = seen.earlier {
		if seen.from == h.next.target {
			return w.fail(h.next, next, &upstreams.Failure{Upstream: h.target.Upstream.Name, Kind: upstreams.Unusable, Detail: "its next links go round in a circle"})
		}
	}
	return w.hole(h.next, next, t)
}

// fail ends the build at once if the page cannot do without the hole.
func (w *walk) fail(h *hole, s *slot, failure *upstreams.Failure) error {
	s.failure = failure
	if w.fatal(h, failure) && !w.explaining {
		return w.pageError(h, failure)
	}
	return nil
}

func (b *build) projectionKey(h *hole) cache.Key {
	key := cache.Key{Space: h.node.spaces[h.view].Sub(h.target.Upstream.Index), Name: b.caller.Name(h.target)}
	if h.node.Find != nil {
		key.Name = string(appendPart(nil, h.seeks())) + key.Name
	}
	if h.node.scoped.Load() {
		key.Name = string(appendPart(nil, key.Name)) + b.variablesKey
		key.Space = key.Space.Sub(scopedSpaces)
	}
	return key
}

// scopedSpaces is above any upstream's index.
const scopedSpaces = 1 << 15

func (b *build) keptProjection(h *hole) *projection {
	part, ok := cache.Get[*projection](b.cache, b.projectionKey(h))
	if !ok || b.explaining || !b.cache.Fresh(&part.Entry, b.request.Now) {
		return nil
	}
	return part
}

func (w *walk) document(h *hole, s *slot, t *trail) error {
	if w.documents.Add(1) > int64(w.limits.Fetches) {
		return w.tooManyFetches()
	}
	if part := w.keptProjection(h); part != nil {
		part.Touch(w.request.Now)
		return w.enter(h, s, t, part)
	}
	if w.explaining {
		s.step = w.newStep(h)
	}
	if h.kind == batched {
		w.wants = append(w.wants, want{h, s})
		return nil
	}
	if d := w.set.Kept(w.caller, h.target, w.request.Now); d != nil {
		return w.arrive(h, s, t, upstreams.Result{Document: d})
	}
	if err := w.startWaiting(); err != nil {
		return err
	}
	return w.await(h, s, t, w.begin(h.target))
}

func (b *build) tooManyFetches() error {
	return tooMuch("The page needs more than %d documents; give its lists a limit.", b.limits.Fetches)
}

// arrive goes on from the result of a fetch.
func (w *walk) arrive(h *hole, s *slot, t *trail, result upstreams.Result) error {
	if result.Asked {
		w.asked.Store(true)
	}
	s.step.finish(w.build, result)
	if result.Failure != nil {
		return w.fail(h, s, result.Failure)
	}
	s.stale = result.Stale
	part := w.project(h, result.Document, s.step)
	if part == nil {
		return w.tooManyFetches()
	}
	return w.enter(h, s, t, part)
}

// enter goes on into a document's own holes.
func (w *walk) enter(h *hole, s *slot, t *trail, part *projection) error {
	s.part = part
	switch {
	case part.status >= 400 && !h.node.Optional:
		return w.fail(h, s, upstreams.AnsweredWith(h.target.Upstream.Name, part.status))
	case part.redirect:
		hop := trail{from: h.target, earlier: t, redirects: 1}
		if t != nil {
			hop.redirects, hop.taken = t.redirects+1, t.taken
		}
		if hop.redirects > upstreams.MaxRedirects {
			return w.fail(h, s, &upstreams.Failure{Upstream: h.target.Upstream.Name, Kind: upstreams.Unusable, Detail: "it redirected too often"})
		}
		t = &hop
	case h.view != more:
		t = nil
	}
	return w.fragment(&part.fragment, s, t)
}

// project returns the projection of d for h, or nil if it has too many links.
// It parses d only if no projection of the same content is kept.
func (b *build) project(h *hole, d *upstreams.Document, step *Step) *projection {
	part := &projection{
		version: d.Version, sent: d.Sent, born: d.Born, status: d.Status, redirect: d.Location != "",
		private: d.Private, noStore: d.NoStore, alone: d.Alone, small: len(d.Body) <= smallDocument,
	}
	part.Validity = d.Validity
	old, ok := cache.Get[*projection](b.cache, b.projectionKey(h))
	switch same := ok && old.version == d.Version && !b.explaining; {
	case same && old.sent == d.Sent:
		return old
	case same:
		part.fragment = old.fragment
	case !b.cut(&part.fragment, h, d, step):
		return nil
	}
	if !b.explaining {
		b.cache.Put(b.projectionKey(h), part, projectionOverhead+part.size())
	}
	return part
}

func (b *build) cut(f *fragment, h *hole, d *upstreams.Document, step *Step) (ok bool) {
	p := projector{plan: b.plan, variables: b.variables, source: h.target, content: &d.Content, explaining: b.explaining}
	switch {
	case d.Location != "":
		target, err := p.resolve(d.Location)
		target.Owner = h.target.Owner
		f.add(p.hole(h.node, h.view, target, err).seeking(h.seeks()))
	case d.Body != "":
		buffer := buffers.Get().(*[]byte)
		f.text, p.root = (*buffer)[:0], gjson.Parse(d.Body)
		p.document(f, h)
		f.text = release(buffer, f.text)
	}
	if p.readRequest {
		h.node.scoped.Store(true)
	}
	if step != nil {
		step.Unmatched = p.unmatched
	}
	return !p.overflowed()
}
