package compose

// Concurrency: a build walks cached projections on the calling goroutine, and
// starts an errgroup goroutine for each miss. Each goroutine writes only its own
// slots, which are read after Wait. build.mu guards the two maps.

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cespare/xxhash/v2"

	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/upstreams"
)

// build is the making of one page.
type build struct {
	*Composer
	plan      *Plan
	outline   *outline
	request   *Request
	caller    upstreams.Caller
	variables Variables
	// operands are what the endpoint's expressions read of the request.
	operands []expr.Value
	// notes is nil unless explaining.
	notes      *notes
	outdated   *Page
	explaining bool
	// piecemeal is set if the page must do without assemblies.
	piecemeal bool
	scratch   *scratch

	// holes counts those outside the scratch, and hidden the bytes of lets' values.
	documents, steps, holes, hidden atomic.Int64
	asked                           atomic.Bool

	// These are set at the first miss.
	group  *errgroup.Group
	ctx    context.Context
	cancel context.CancelFunc

	mu        sync.Mutex
	fetches   map[fetchKey]*fetch
	gathering map[batchKey][]visit
}

// newBuild begins a build that works in s.
func (p *Plan) newBuild(r *Request, s *scratch) (*build, *problem.Error) {
	variables, err := Bind(p.Endpoint, r)
	if err != nil {
		return nil, err
	}
	caller, invalid := p.composer.set.NewCaller(r.Headers, r.Claims != nil)
	if invalid != nil {
		return nil, badRequest("%v", invalid)
	}
	outline, err := p.outline(variables)
	s.build = build{
		Composer: p.composer, plan: p, outline: outline, scratch: s,
		request: r, caller: caller, variables: variables, operands: operands(p.Endpoint, r, variables),
	}
	return &s.build, err
}

// Build makes the page for r and keeps it if it may. outdated is what Lookup
// returned, or nil. asked reports whether an upstream had to answer.
func (p *Plan) Build(r *Request, outdated *Page) (page *Page, asked bool, err *problem.Error) {
	defer func() {
		if cause := recover(); cause != nil {
			page, err = nil, p.crashed(cause)
		}
	}()
	return p.build(r, outdated, false)
}

func (p *Plan) build(r *Request, outdated *Page, piecemeal bool) (page *Page, asked bool, err *problem.Error) {
	s := scratches.Get().(*scratch)
	b, err := p.newBuild(r, s)
	if err != nil {
		s.release()
		return nil, false, err
	}
	b.outdated, b.piecemeal = outdated, piecemeal
	top, err := b.gather()
	asked = b.asked.Load()
	lend := r.Borrows && outdated == nil && !p.worthKeeping(r, asked)
	if err == nil {
		page, err = b.render(top, lend)
	}
	if b.piecemeal != piecemeal {
		b.scratch.release()
		page, askedAgain, err := p.build(r, outdated, true)
		return page, asked || askedAgain, err
	}
	if err == nil && !lend {
		b.keep(page)
	}
	if err != nil || !lend {
		b.scratch.release()
	}
	return page, asked, err
}

// worthKeeping judges a new page. One made of cached parts is cheap to make again,
// so it is kept only if it is wanted twice. There may be a personal page for each
// user and each search, so that must be wanted twice in quick succession.
func (p *Plan) worthKeeping(r *Request, asked bool) bool {
	key := p.key(r, p.varies.Load())
	if p.latest == nil {
		return asked || p.composer.cache.Repeats(key)
	}
	hash := xxhash.Sum64String(key.Name)
	return p.latest[hash%uint64(len(p.latest))].Swap(hash) == hash
}

// outlined is the calling goroutine's walk. However it ends, the others must be waited for.
func (w *walk) outlined(top *slot) (err error) {
	defer w.plan.survive(&err)
	if err := w.fragment(&w.outline.fragment, top, place{}); err != nil {
		return err
	}
	return w.flush(false)
}

// gather fills every hole of the page.
func (b *build) gather() (*slot, *problem.Error) {
	w := &b.scratch.walk
	*w = walk{build: b, queue: b.scratch.queue[:0], spare: b.scratch.slots[:]}
	top := &w.slots(1)[0]
	failed := w.outlined(top)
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
	b.scratch.used = len(b.scratch.slots) - len(w.spare)
	err, _ := errors.AsType[*problem.Error](failed)
	return top, err
}
