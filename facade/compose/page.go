package compose

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/coding"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/cachecontrol"
	"github.com/portico-bff/portico/upstreams"
)

const (
	pageOverhead = 360
	// partCost is a pointer to a hole, and the hole, which may outlive its projection.
	partCost = 8 + holeSize + 48
	// keepWhileBreakerOpen is how long a page is kept whose only failures were open
	// breakers. Until one closes, building it again would give the same.
	keepWhileBreakerOpen = 250 * time.Millisecond
)

// Page is a finished answer. It is shared: nothing may change it or its bytes.
type Page struct {
	cache.Entry
	Body []byte
	// CacheControl and Vary are its headers' values.
	CacheControl, Vary string
	// Born is when its oldest part had an Age of zero. It is unset if
	// notifications keep every part current.
	Born cache.Instant
	// Partial counts the optional parts that failed.
	Partial int
	// Stale is set if an outdated part stands in.
	Stale bool
	// Kept is set if the cache holds it, and so can tell when it is outdated.
	Kept bool
	// A hit reads these too, so they sit together. tag is what its ETags share,
	// and shortKey holds the name of its key, if that fits.
	tag      [14]byte
	shortKey [32]byte
	lender   *scratch

	encoded [coding.Count]encoded

	// parts are the links that it was built from.
	parts  []*hole
	varies uint64
	// freshUntil is when the first part that is kept by HTTP's rules expires, if one is.
	freshUntil                    cache.Instant
	private, noStore, unshareable bool
	// source is the endpoint's own get, if its upstream gave it sourceTag.
	source    *hole
	sourceTag string
}

// Lent reports whether the page is only on loan to a request that Borrows. Its
// bytes must then be copied or sent before Return.
func (p *Page) Lent() bool { return p.lender != nil }

// Return ends the loan of a page, if it is one.
func (p *Page) Return() {
	if p.lender != nil {
		p.lender.release()
	}
}

// Overtaken reports whether the cache refused a page that it could have kept,
// as it does when a part changes during the build.
func (p *Page) Overtaken() bool { return !p.Kept && !p.unshareable && !p.Stale && p.Partial == 0 }

// note gives the page the rules of one of its parts. It does nothing to a nil page.
func (p *Page) note(b *build, h *hole, s *slot) {
	if p == nil {
		return
	}
	if u := h.target.Upstream; u != nil {
		if p.lender == nil {
			p.parts = append(p.parts, h)
		}
		p.varies |= u.Varies
		p.private = p.private || b.caller.Personal(h.target)
		if linked := &b.plan.linked[u.Index]; !linked.Load() && h.node.Parent.Within(func(n *screen.Node) bool { return n.Fetch != nil }) {
			linked.Store(true)
		}
	}
	if part := s.part; part != nil {
		if p.lender == nil {
			p.Validity.Include(&part.Validity)
		}
		if h.node.Parent == nil && part.etag != "" {
			p.source, p.sourceTag = h, part.etag
		}
		p.Born, p.freshUntil = cache.Earliest(p.Born, part.born), cache.Earliest(p.freshUntil, part.freshUntil)
		p.private, p.noStore = p.private || part.private, p.noStore || part.noStore
		p.unshareable, p.Stale = p.unshareable || part.unshareable, p.Stale || s.stale
	}
	switch {
	case s.failure == nil:
	case s.failure.Kind == upstreams.Tripped:
		p.Validity.ExpireBy(b.request.Now.Add(keepWhileBreakerOpen))
	default:
		p.Validity.Void()
	}
}

// include gives the page, which may be nil, the rules of an assembly.
func (p *Page) include(a *Page) {
	if p == nil {
		return
	}
	if p.lender == nil {
		p.parts = append(p.parts, a.parts...)
		p.Validity.Include(&a.Validity)
	}
	p.varies |= a.varies
	p.Born, p.freshUntil = cache.Earliest(p.Born, a.Born), cache.Earliest(p.freshUntil, a.freshUntil)
}

// spoil keeps a page, which may be nil, out of the cache.
func (p *Page) spoil() {
	if p != nil {
		p.Validity.Void()
	}
}

// finish sets the body and works out the headers.
func (p *Page) finish(plan *Plan, body []byte) {
	p.Body = body
	// The tag comes from the body alone, so that replicas agree.
	var sum [10]byte
	binary.BigEndian.PutUint64(sum[:], xxhash.Sum64(body))
	binary.BigEndian.PutUint16(sum[8:], uint16(len(body)))
	base64.RawURLEncoding.Encode(p.tag[:], sum[:])

	e := plan.Endpoint
	p.Vary, p.private = plan.varyHeader, p.private || plan.private
	for varies := p.varies; varies != 0; varies &= varies - 1 {
		if name := plan.composer.set.Forwarded()[bits.TrailingZeros64(varies)].Name; !slices.Contains(plan.vary, name) {
			p.Vary += ", " + name
		}
	}

	switch {
	case p.Partial > 0 || p.noStore:
		p.CacheControl = "no-store"
	case p.Stale && p.private:
		p.CacheControl = "private, no-cache"
	case p.Stale:
		p.CacheControl = "no-cache"
	case e.CacheControl != "no-cache":
		p.CacheControl = p.restrict(plan.directives)
	case p.private:
		p.CacheControl = "private, no-cache"
	default:
		p.CacheControl = "no-cache"
	}
}

// Source returns the document of the endpoint's get and the upstream's tag for it, if it has one.
func (p *Page) Source() (target upstreams.Target, etag string) {
	if p.source != nil {
		target = p.source.target
	}
	return target, p.sourceTag
}

// ETag returns the strong tag of the page in an encoding.
func (p *Page) ETag(e coding.Coding) string { return string(p.AppendETag(nil, e)) }

// AppendETag is ETag without the allocation.
func (p *Page) AppendETag(text []byte, e coding.Coding) []byte {
	text = append(append(text, '"'), p.tag[:]...)
	if e != coding.Identity {
		text = append(append(text, '-'), e.String()...)
	}
	return append(text, '"')
}

// restrict returns the endpoint's Cache-Control, without what speaks to shared
// caches if the page is private, and with no lifetime longer than a part's.
func (p *Page) restrict(directives []cachecontrol.Directive) string {
	var kept []string
	if p.private {
		kept = []string{"private"}
	}
	// Clients subtract Age, which counts from Born.
	lifetime := int64(max(p.freshUntil.Since(p.Born), 0).Round(time.Millisecond) / time.Second)
	capped := !p.freshUntil.IsZero()
	for _, d := range directives {
		seconds, _ := strconv.ParseInt(d.Value, 10, 64) // one too large gives the largest
		switch {
		case p.private && (d.Name == "public" || d.Name == "private" || d.Name == "s-maxage"):
		case capped && lifetime == 0 && (strings.HasPrefix(d.Name, "stale-") || d.Name == "immutable"):
		case capped && (d.Name == "max-age" || d.Name == "s-maxage") && seconds > lifetime:
			kept = append(kept, d.Name+"="+strconv.FormatInt(lifetime, 10))
		default:
			kept = append(kept, d.Text)
		}
	}
	return cmp.Or(strings.Join(kept, ", "), "no-cache")
}

// keep stores the page, even if it has expired already: its links speed up the next build.
func (b *build) keep(page *Page) {
	if page.Stale {
		return
	}
	varies := b.plan.varies.Load()
	if page.varies&^varies != 0 {
		varies = b.plan.varies.Or(page.varies) | page.varies
	}
	key := b.plan.key(b.request, varies)
	name := append(page.shortKey[:0], key.Name...)
	key.Name = unsafe.String(unsafe.SliceData(name), len(name))
	page.Kept = true
	if !b.cache.Put(key, page, pageOverhead+cap(page.Body)+partCost*cap(page.parts)+b.outline.root.Narrowed) {
		page.Kept = false
	}
}
