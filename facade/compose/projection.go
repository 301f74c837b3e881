package compose

import (
	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/upstreams"
)

// projection is what one node shows of one document. It is shared, so it holds
// the links to its children and never their bytes.
type projection struct {
	cache.Entry
	fragment
	// born and freshUntil are as in its document.
	born, freshUntil cache.Instant
	status           int
	// redirect is set if the fragment is only a hole for the new location.
	redirect                      bool
	private, noStore, unshareable bool
	// small is set if the document is cheap to keep as well.
	small bool
	// version and sent identify the fetch that it was cut from.
	version uint64
	sent    cache.Instant
	// etag is the upstream's tag, kept only for the document that an endpoint gets.
	etag string
	// value is the text, for lets to read, if the node is a let and the text has no holes.
	value *expr.Value
}

// noDocument fills a hole that turned out to need no fetch.
var noDocument projection

// fragment is JSON text with holes in it.
type fragment struct {
	text  []byte
	holes []hole
}

// view is which part of its node's value a hole is.
type view uint8

const (
	// whole is the node's entire value.
	whole view = iota
	// item is one element of its list.
	item
	// more is further elements of a list: its next page, or all that match one id of a batch.
	more
)

type holeKind uint8

const (
	// fetched is the projection of another document.
	fetched holeKind = iota
	// batched is the projection of one element of a batch.
	batched
	// list is an array, some of whose elements may be dropped.
	list
	// inline is a fragment of the same document.
	inline
	// nothing is a link that was not there.
	nothing
	// broken is a link that may not be followed.
	broken
	// deferred reads the request, so each page works out the hole that stands in for it.
	deferred
	// computed is an expression that reads the request or a let.
	computed
	// scoped is a fragment with the lets that it may read, and what its list orders it by.
	scoped
)

// canFail reports whether such a hole has a failure of its own, which an optional node absorbs there.
func (k holeKind) canFail() bool { return k == fetched || k == batched || k == broken || k == computed }

// hole is a value that is known only when a page is built.
type hole struct {
	// offset is where it goes in its fragment's text.
	offset int32
	kind   holeKind
	view   view
	// merged holes are spliced into the object around them.
	merged bool
	// checked is set if the hole is its node's whole value, and [screen.Node.Checks] it.
	checked bool
	node    *screen.Node
	target  upstreams.Target
	*detail
}

// detail is what only the rarer kinds of hole need.
type detail struct {
	// formula is a computed hole's.
	formula residue
	// inner is the fragment of an inline or a scoped hole; a list's elements are its holes.
	inner fragment
	// next is a list's next page, found in the document at target.
	next *hole
	// ordered is set on a list that each page must filter and sort, and empty on one whose array was.
	ordered, empty bool
	failure        *upstreams.Failure
	element        *element
	// body and watch complete the read of target, and sought is what find looks for in the answer.
	body, sought string
	watch        upstreams.Subjects
	// later is what a deferred hole kept of its document.
	later    deferral
	names    *names
	assembly *assemblyState
}

// deferral is the part of a node's work that needs the request, or a let.
type deferral interface {
	// lets returns those that must be known first.
	lets(n *screen.Node) []*screen.Let
	// resolve returns the hole that stands in for h in one page.
	resolve(b *build, h *hole, at *place) hole
	size() int
}

func deferredHole(n *screen.Node, v view, later deferral) hole {
	return hole{kind: deferred, node: n, view: v, detail: &detail{later: later}}
}

func textHole(n *screen.Node, text []byte) hole {
	return hole{kind: inline, node: n, detail: &detail{inner: fragment{text: text}}}
}

// element is one id of a batch.
type element struct {
	id string
	// group is equal for ids that can share a call, whose URL locate gives.
	group  string
	locate func(ids []string) (upstreams.Target, error)
}

const (
	smallDocument      = 16 << 10
	projectionOverhead = 160
	holeSize           = 64
	detailSize         = 224
)

func (f *fragment) size() int {
	size := cap(f.text) + holeSize*cap(f.holes)
	for i := range f.holes {
		size += f.holes[i].size()
	}
	return size
}

// narrowing is the size of the nodes, made for a client's ?fields=, that f keeps alive.
func (f *fragment) narrowing() (size int) {
	for i := range f.holes {
		size += f.holes[i].node.Narrowed
	}
	return size
}

func (h *hole) size() int {
	size := len(h.target.Path) + len(h.target.Owner)
	if h.detail != nil {
		size += detailSize + h.inner.size() + h.formula.size() + h.names.size() + len(h.sought) + len(h.body) + len(h.watch)
		if h.element != nil {
			size += 48 + len(h.element.id) + 3*len(h.element.group)
		}
		if h.later != nil {
			size += h.later.size()
		}
		if h.next != nil {
			size += holeSize + h.next.size()
		}
	}
	return size
}

// add appends a hole at the end of the text so far.
func (f *fragment) add(h hole) {
	h.offset = int32(len(f.text))
	f.holes = append(f.holes, h)
}

func (f *fragment) write(text string) { f.text = append(f.text, text...) }

// asElement turns a fragment that is one value into an element of a list.
func (f *fragment) asElement(n *screen.Node) hole {
	if h := f.sole(); h != nil {
		return *h
	}
	return hole{kind: inline, node: n, detail: &detail{inner: *f}}
}

// sole returns the hole that is all of f, or nil.
func (f *fragment) sole() *hole {
	if len(f.text) == 0 && len(f.holes) == 1 {
		return &f.holes[0]
	}
	return nil
}

// fetchedHole returns the hole for a read. sought is what find read from the document that asks for it.
func fetchedHole(n *screen.Node, v view, read upstreams.Read, sought string) hole {
	h := hole{kind: fetched, node: n, view: v, target: read.Target}
	if sought != "" || read.Body != "" || read.Watch != "" {
		h.detail = &detail{sought: sought, body: read.Body, watch: read.Watch}
	}
	return h
}

func (h *hole) read() upstreams.Read {
	if h.detail == nil {
		return upstreams.Read{Target: h.target}
	}
	return upstreams.Read{Target: h.target, Body: h.body, Watch: h.watch}
}

func (h *hole) seeks() string {
	if h.detail == nil {
		return ""
	}
	return h.sought
}

// brokenHole returns a hole that fails. blamed is nil if no upstream has a part in it.
func brokenHole(n *screen.Node, v view, blamed *upstreams.Upstream, err error) hole {
	return hole{kind: broken, node: n, view: v, detail: &detail{failure: unusable(blamed, err)}}
}

func unusable(blamed *upstreams.Upstream, err error) *upstreams.Failure {
	failure := &upstreams.Failure{Kind: upstreams.Unusable, Detail: err.Error(), Cause: err}
	if blamed != nil {
		failure.Upstream = blamed.Name
	}
	return failure
}
