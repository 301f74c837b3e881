package compose

import (
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/upstreams"
)

// projectionKey names all that a projection is made from: a node, how it reads
// the document, what it seeks there, and the document as this caller fetches it.
func (b *build) projectionKey(h *hole) cache.Key {
	// The top bit keeps these spaces apart from those of cache.NewSpace.
	space := cache.Space(1<<63 | h.node.ID<<18 | uint64(h.view)<<16)
	key := cache.Key{Space: space.Sub(h.target.Upstream.Index), Name: b.caller.Name(h.read())}
	if h.node.Find != nil {
		key.Name = string(appendPart(nil, h.seeks())) + key.Name
	}
	return key
}

func (b *build) keptProjection(h *hole) *projection {
	if part, _ := cache.Get[*projection](b.cache, b.projectionKey(h)); b.usable(part) {
		return part
	}
	return nil
}

// usable is false when explaining, which needs to see the documents.
func (b *build) usable(part *projection) bool {
	return part != nil && !b.explaining && b.cache.Fresh(&part.Entry, b.request.Now)
}

// project returns the projection of d for h, or nil if it has too many links.
// It parses d only if no projection of the same content is kept.
func (b *build) project(h *hole, d *upstreams.Document, step *Step) *projection {
	part := &projection{
		version: d.Version, sent: d.Sent, born: d.Born, freshUntil: d.FreshUntil, status: d.Status, redirect: d.Location != "",
		private: d.Private, noStore: d.NoStore, unshareable: d.Unshareable, small: len(d.Body) <= smallDocument,
	}
	if h.node.Parent == nil && h.view != more {
		part.etag = d.ETag()
	}
	part.Validity = d.Validity
	old, ok := cache.Get[*projection](b.cache, b.projectionKey(h))
	switch same := ok && old.version == d.Version && !b.explaining; {
	case same && old.sent == d.Sent:
		return old
	case same:
		part.fragment, part.value = old.fragment, old.value
	case !b.cut(&part.fragment, h, d, step):
		return nil
	}
	size := projectionOverhead + len(part.etag) + part.size() + part.narrowing()
	if part.value == nil && part.holes == nil && len(part.text) > 0 && h.node.IsLet() {
		part.value = new(expr.Indexed(unsafe.String(&part.text[0], len(part.text))))
	}
	if part.value != nil {
		size += part.value.Size()
	}
	if !b.explaining {
		b.cache.Put(b.projectionKey(h), part, size)
	}
	return part
}

func (b *build) cut(f *fragment, h *hole, d *upstreams.Document, step *Step) (ok bool) {
	p := projector{plan: b.plan, source: h.read(), content: &d.Content, notes: b.notes}
	switch {
	case d.Location != "":
		f.add(p.onward(h.node, h.view, d.Location, h.seeks()))
	case d.Body != "":
		buffer := buffers.Get().(*[]byte)
		f.text, p.root = (*buffer)[:0], gjson.Parse(d.Body)
		p.document(f, h)
		f.text = release(buffer, f.text)
		// Otherwise whole pages are kept, or the list is one user's.
		if b.plan.inputs != nil && !b.caller.Personal(h.target) {
			f.offerLists()
		}
	}
	if step != nil {
		step.Unmatched = p.unmatched
	}
	return !p.overflowed()
}
