// Package compose turns a request into a page. It cuts each fetched document
// into a projection once, and splices projections into pages. It knows no web
// framework. docs/architecture.md has a glossary and a worked example.
package compose

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/cachecontrol"
	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/upstreams"
)

// Composer holds the page endpoints of one config.
type Composer struct {
	// Logger is told of panics. Set it before the first build.
	Logger *slog.Logger

	cache  *cache.Cache
	set    *upstreams.Set
	limits config.Limits
	plans  []*Plan
	// batches are the options of each node that has a batch.
	batches map[*screen.Batch]*upstreams.Batch
	answers map[string]*Answer
	// waiting counts the pages that are waiting on upstreams.
	waiting atomic.Int64
}

// Plan is one compiled endpoint. It is safe for concurrent use.
type Plan struct {
	Endpoint *config.Endpoint
	composer *Composer
	space    cache.Space
	// parameters and inputs are what its pages read of a request: of the query, and of the token and headers.
	parameters []string
	inputs     []screen.Input
	// latest holds hashes of the last few keys that were built, if an input says who the caller is.
	latest *[128]atomic.Uint64
	// private is set if no shared cache may keep a page.
	private bool
	// vary is the headers that every page of it depends on, and varyHeader the same, joined.
	vary       []string
	varyHeader string
	// directives are its cache_control.
	directives []cachecontrol.Directive
	// whole is the page before any fetch, and narrowed the same for recent ?fields= values.
	whole    *outline
	narrowed *lru.Cache[string, *outline]

	// Links decide which upstreams a page reaches, so these are learnt. varies
	// has a bit for each forwarded header that any page has depended on.
	varies atomic.Uint64
	// forwards is the same for its assemblies.
	forwards atomic.Uint64
	// linked marks, by index, the upstreams that were reached below the root.
	linked []atomic.Bool
}

// outline is an endpoint's tree, and what it shows before anything is fetched.
type outline struct {
	root *screen.Node
	fragment
	// ahead are the fetches of [screen.Node.Ahead].
	ahead []hole
}

// maxNarrowings is how many ?fields= values of an endpoint stay compiled.
const maxNarrowings = 128

// New prepares the pages of c, and the answers of its writes.
func New(c *config.Config, set *upstreams.Set, store *cache.Cache) *Composer {
	composer := &Composer{Logger: slog.Default(), cache: store, set: set, limits: c.Limits, batches: map[*screen.Batch]*upstreams.Batch{}, answers: map[string]*Answer{}}
	for i := range c.Endpoints {
		e := &c.Endpoints[i].Value
		if e.Root == nil {
			continue
		}
		p := &Plan{Endpoint: e, composer: composer, space: cache.NewSpace(), linked: make([]atomic.Bool, len(set.All()))}
		if e.Method != http.MethodGet {
			composer.answers[e.Name()] = &Answer{p}
			continue
		}
		p.readInputs()
		p.directives, _ = cachecontrol.Split(e.CacheControl)     // the config has checked it
		p.narrowed, _ = lru.New[string, *outline](maxNarrowings) // fails only for a size below one
		for n := range e.Root.All() {
			if b := n.Batch(); b != nil {
				at := strings.TrimPrefix(string(cmp.Or(n.At, screen.This)), screen.RootPrefix)
				composer.batches[b] = &upstreams.Batch{Variable: b.Variable, At: at, Key: string(b.Key), Max: b.Max, Many: b.Many, Resource: b.Resource}
			}
		}
		p.whole = p.newOutline(e.Root)
		composer.plans = append(composer.plans, p)
	}
	return composer
}

// readInputs works out, from what the endpoint reads, how its pages are keyed and who may keep them.
func (p *Plan) readInputs() {
	e := p.Endpoint
	p.parameters = e.Root.InputNames(screen.QueryParameter)
	for _, input := range e.Root.Inputs {
		if input.Kind != screen.PathVariable && input.Kind != screen.QueryParameter {
			p.inputs = append(p.inputs, input)
			if input.Kind != screen.Header {
				p.latest = new([128]atomic.Uint64)
			}
		}
	}
	if p.vary = []string{"Accept-Encoding"}; e.Live {
		p.vary = []string{"Accept", "Accept-Encoding"}
	}
	if p.private = e.Auth == config.AuthRequired; p.private {
		p.vary = append(p.vary, "Authorization")
	}
	// What allow reads is in no key, but a cache further on must not pass it by.
	for _, input := range slices.Concat(p.inputs, e.Operands) {
		name := input.Name
		switch input.Kind {
		case screen.PathVariable, screen.QueryParameter:
			continue
		case screen.Claim, screen.ClaimText:
			name = "Authorization"
		}
		if p.private = p.private || input.Kind != screen.Header; !slices.Contains(p.vary, name) {
			p.vary = append(p.vary, name)
		}
	}
	p.varyHeader = strings.Join(p.vary, ", ")
}

func (p *Plan) newOutline(root *screen.Node) *outline {
	o, projector := &outline{root: root}, projector{plan: p}
	projector.value(&o.fragment, root, gjson.Result{})
	for _, let := range root.Ahead() {
		o.ahead = append(o.ahead, projector.request(projector.address(let.Node, gjson.Result{}), whole))
	}
	return o
}

// outline returns the page that a request asks for, which ?fields= may narrow.
func (p *Plan) outline(variables Variables) (*outline, *problem.Error) {
	values, _ := variables.Lookup(config.FieldsParameter)
	if isEmpty(values) || !p.Endpoint.Narrowable() {
		return p.whole, nil
	}
	fields := strings.Join(values, ",")
	o, ok := p.narrowed.Get(fields)
	if !ok {
		root, err := p.whole.root.Narrow(fields)
		if err != nil {
			return nil, badRequest("fields: %v", err)
		}
		o = p.newOutline(root)
		p.narrowed.Add(fields, o)
	}
	return o, nil
}

// Plans returns the endpoints in the config's order.
func (c *Composer) Plans() []*Plan { return c.plans }

// Waiting returns how many pages are waiting on upstreams.
func (c *Composer) Waiting() int64 { return c.waiting.Load() }

// Lookup returns the kept page for r, if any, and whether it is fresh. An
// outdated one is worth passing to Build.
func (p *Plan) Lookup(r *Request) (page *Page, fresh bool) {
	page, ok := cache.Get[*Page](p.composer.cache, p.key(r, p.varies.Load()))
	if !ok || !p.composer.cache.Fresh(&page.Entry, r.Now) {
		return page, false
	}
	if page.Touch(r.Now) {
		s := scratches.Get().(*scratch)
		if b, err := p.newBuild(r, s); err == nil {
			b.keepParts(page.parts)
		}
		s.release()
	}
	return page, true
}

// keepParts counts a page's hits as uses of its parts, which its next rebuild
// needs, and of their small documents, which a reload or a revalidation does.
func (b *build) keepParts(parts []*hole) {
	for _, h := range parts {
		if part := b.keptProjection(h); part != nil && part.small {
			b.set.Kept(b.caller, h.read(), b.request.Now)
		}
	}
}

// Fresh reports whether a page from this plan is still true.
func (p *Plan) Fresh(page *Page, now cache.Instant) bool {
	return page.Kept && p.composer.cache.Fresh(&page.Entry, now)
}
