// Package compose turns a request into a page. It compiles each endpoint's
// nodes once, cuts each fetched document into a projection once, and splices
// projections into pages. It knows no web framework.
package compose

import (
	"net/http"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/upstreams"
)

// Composer holds the page endpoints of one config.
type Composer struct {
	cache  *cache.Cache
	set    *upstreams.Set
	limits config.Limits
	plans  []*Plan
	// waiting counts the pages that are waiting on upstreams.
	waiting atomic.Int64
}

// Plan is one compiled endpoint. It is safe for concurrent use.
type Plan struct {
	Endpoint *config.Endpoint
	composer *Composer
	root     *node
	space    cache.Space
	narrowed *lru.Cache[string, *node]

	// Links decide which upstreams a page reaches, so these are learnt. varies
	// has a bit for each forwarded header that any page has depended on.
	varies atomic.Uint64
	// linked marks, by index, the upstreams that were reached below the root.
	linked []atomic.Bool
}

// New compiles the GET endpoints of c.
func New(c *config.Config, set *upstreams.Set, store *cache.Cache) *Composer {
	composer := &Composer{cache: store, set: set, limits: c.Limits}
	for i := range c.Endpoints {
		e := &c.Endpoints[i].Value
		if e.Method != http.MethodGet {
			continue
		}
		narrowed, _ := lru.New[string, *node](maxNarrowings) // fails only for a size below one
		composer.plans = append(composer.plans, &Plan{
			Endpoint: e, composer: composer, space: cache.NewSpace(), narrowed: narrowed,
			root: composer.compile(&e.Node, "", nil), linked: make([]atomic.Bool, len(set.All())),
		})
	}
	return composer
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
		p.keepParts(r, page)
	}
	return page, true
}

// keepParts counts a page's hits as uses of its parts, which its next rebuild
// needs, and of their small documents, which a reload or a revalidation does.
func (p *Plan) keepParts(r *Request, page *Page) {
	if b, err := p.newBuild(r); err == nil {
		for _, h := range page.parts {
			if part := b.keptProjection(h); part != nil && part.small {
				b.set.Kept(b.caller, upstreams.Read{Target: h.target}, r.Now)
			}
		}
	}
}

// Fresh reports whether a page from this plan is still true.
func (p *Plan) Fresh(page *Page, now cache.Instant) bool {
	return page.Kept && p.composer.cache.Fresh(&page.Entry, now)
}
