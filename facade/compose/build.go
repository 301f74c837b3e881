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

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/problem"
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
	scratch      *scratch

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

func (p *Plan) newBuild(r *Request) (*build, *problem.Error) {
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
func (p *Plan) Build(r *Request, outdated *Page) (page *Page, asked bool, err *problem.Error) {
	b, err := p.newBuild(r)
	if err != nil {
		return nil, false, err
	}
	b.outdated, b.scratch = outdated, scratches.Get().(*scratch)
	root, top, err := b.gather()
	asked = b.asked.Load()
	// A page of cached parts is cheap to make, so it is kept only if it is wanted twice.
	lend := r.Borrows && !asked && outdated == nil && !b.cache.Repeats(p.key(r, p.varies.Load()))
	var narrowing int
	if err == nil {
		narrowing = root.narrowing()
		page, err = b.render(root, top, lend)
	}
	if err == nil && !lend {
		b.keep(page, narrowing)
	}
	if err != nil || !lend {
		b.scratch.release()
	}
	return page, asked, err
}

// gather settles every hole of the page.
func (b *build) gather() (*fragment, *slot, *problem.Error) {
	root, err := b.rootFragment()
	if err != nil {
		return nil, nil, err
	}
	w := walk{build: b, queue: b.scratch.queue[:0], spare: b.scratch.slots[:]}
	top := &w.slots(1)[0]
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
	b.scratch.used = len(b.scratch.slots) - len(w.spare)
	err, _ = errors.AsType[*problem.Error](failed)
	return root, top, err
}

func (b *build) rootFragment() (*fragment, *problem.Error) {
	root := b.plan.root
	if fields, _ := b.variables.Lookup(config.FieldsParameter); b.plan.Endpoint.Narrowable() && !isEmpty(fields) {
		var err *problem.Error
		if root, err = b.plan.narrow(strings.Join(fields, ",")); err != nil {
			return nil, err
		}
	}
	f := &b.scratch.root
	p := projector{plan: b.plan, variables: b.variables}
	p.value(f, root, gjson.Result{})
	for i := range f.holes {
		switch h := &f.holes[i]; {
		case h.kind == broken:
			return nil, badRequest("%s", h.failure.Detail)
		case h.kind != nothing || h.node != root || root.Optional || len(b.plan.Endpoint.Claims) == 0:
		case b.request.Claims == nil:
			return nil, &problem.Error{Status: http.StatusUnauthorized, Detail: "This page needs a bearer token.", Challenge: "Bearer"}
		default:
			return nil, &problem.Error{Status: http.StatusForbidden, Detail: "The token lacks a claim that this page needs: " + strings.Join(b.plan.Endpoint.Claims, ", ") + "."}
		}
	}
	return f, nil
}
