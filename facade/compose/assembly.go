package compose

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"unsafe"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
)

// Pages that differ for each user cannot be kept, yet most of one is the same for
// all: 20 products with their photos, and a flag in each. So a list that many
// pages pass through is kept assembled, with the documents below it spliced in
// and only its computed holes left. Such a page then costs one lookup, not 40.
//
// An assembly holds nothing that was fetched for, or computed from, any caller.

// assembly is a list with all its shared parts in place.
type assembly struct {
	// Page has no body, but what a page takes on by using it, and its cache entry.
	Page
	fragment
	// details and captured are what its holes point at, side by side in memory.
	details  []detail
	captured []expr.Value
	// lets are those that its holes read.
	lets []*screen.Let
}

// assemblyState is in a list hole that may be worth assembling.
type assemblyState struct {
	id uint64
	// refused is set once the list has turned out to need more of a page than its computed holes.
	refused atomic.Bool
}

var (
	assemblySpace = cache.NewSpace()
	lastAssembly  atomic.Uint64
)

// offerLists marks the lists in a public projection that are worth assembling:
// those of the endpoint's first documents that lead to others.
func (f *fragment) offerLists() {
	for i := range f.holes {
		switch h := &f.holes[i]; {
		case h.kind == list && !h.ordered && h.node.Depth <= 1 && h.inner.fetches():
			h.assembly = &assemblyState{id: lastAssembly.Add(1)}
		case h.kind == inline || h.kind == scoped:
			h.inner.offerLists()
		}
	}
}

func (f *fragment) fetches() bool {
	return slices.ContainsFunc(f.holes, func(h hole) bool {
		return h.kind == fetched || h.kind == batched || h.detail != nil && h.inner.fetches()
	})
}

// assemblyKey names a list as this caller sees it, and returns the forwarded headers that are in the name.
func (b *build) assemblyKey(h *hole, buffer []byte) (key cache.Key, headers uint64) {
	name := binary.AppendUvarint(buffer, h.assembly.id)
	for i, header := range b.set.Forwarded() {
		if !header.Credential && b.plan.forwards.Load()&(1<<i) != 0 {
			headers |= 1 << i
			name = appendPart(append(name, byte(i)), b.request.Headers.Peek(header.Name))
		}
	}
	return cache.Key{Space: assemblySpace, Name: unsafe.String(unsafe.SliceData(name), len(name))}, headers
}

// assembled gives s the list's assembly, if a fresh one is kept. It reads the
// request's headers, so only the calling goroutine's walk may ask.
func (w *walk) assembled(h *hole, s *slot, at place) bool {
	if h.assembly == nil || w != &w.scratch.walk || w.piecemeal || w.explaining || at.join != nil || at.trail != nil || h.assembly.refused.Load() {
		return false
	}
	key, _ := w.assemblyKey(h, w.scratch.key[:0])
	a, ok := cache.Get[*assembly](w.cache, key)
	if !ok || !w.cache.Fresh(&a.Entry, w.request.Now) {
		s.assemble = ok || w.cache.Repeats(key)
		return false
	}
	if a.Touch(w.request.Now) {
		w.keepParts(a.parts)
	}
	s.assembly = a
	a.readAhead()
	return true
}

// readAhead loads what the renderer will need. One loop over all of it lets the
// processor wait for many cache lines at once, and not for each in turn.
func (a *assembly) readAhead() {
	const most = 32 << 10
	var loaded int
	for i := 0; i < min(len(a.text), most); i += cacheLine {
		loaded += int(a.text[i])
	}
	for i := range min(len(a.holes), most/cacheLine) {
		loaded += int(a.holes[i].offset) + len(a.details[i].formula.captured)
	}
	for i := range min(len(a.captured), most/cacheLine) {
		if a.captured[i].IsNull() {
			loaded++
		}
	}
	runtime.KeepAlive(loaded)
}

// assembled writes an assembly. It has lost track of which node would absorb a
// failure, so on any, the page is built again from its parts.
func (r *renderer) assembled(a *assembly) {
	r.page.include(&a.Page)
	listed := len(r.errors)
	var written int32
	for i := range a.holes {
		h := &a.holes[i]
		r.out, written = append(r.out, a.text[written:h.offset]...), h.offset
		if _, err := r.value(h, nil); err != nil || len(r.errors) > listed {
			r.piecemeal = true
		}
		if r.full() {
			return
		}
	}
	r.out = append(r.out, a.text[written:]...)
}

// marks stand in for computed holes while a list is assembled. Each is an index
// between two zero bytes, which JSON never has, so it survives the renderer's
// cutting and splicing.
type marks struct {
	holes []*hole
	// unfit is set if the list needs more of a page than that.
	unfit bool
}

// mark writes a computed hole's mark, and reports whether it has dealt with h.
func (m *marks) mark(r *renderer, h *hole) bool {
	switch {
	case h.kind == computed:
		r.out = append(strconv.AppendInt(append(r.out, 0), int64(len(m.holes)), 10), 0)
		m.holes = append(m.holes, h)
	case h.kind == deferred || h.kind == scoped || h.kind == list && h.ordered:
		m.unfit = true
	default:
		return false
	}
	return true
}

// assemble keeps the list that s has filled, if it can be.
func (b *build) assemble(h *hole, s *slot) {
	a := &assembly{}
	r := renderer{build: b, page: &a.Page, marks: &marks{}}
	if r.list(h, s) != nil || r.errors != nil || r.full() || a.Stale {
		return
	}
	b.plan.forwards.Or(a.varies)
	key, headers := b.assemblyKey(h, nil)
	if r.marks.unfit || a.private || a.unshareable || a.varies&^headers != 0 {
		h.assembly.refused.Store(true)
		return
	}
	pieces := bytes.Split(r.out, []byte{0})
	details, captured := make([]detail, len(pieces)/2), make([]expr.Value, 0, len(pieces)/2)
	a.text, a.holes = make([]byte, 0, len(r.out)), make([]hole, 0, len(details))
	for i, piece := range pieces {
		if i%2 == 0 {
			a.text = append(a.text, piece...)
			continue
		}
		index, _ := strconv.Atoi(string(piece)) // mark wrote it
		computed, start := *r.marks.holes[index], len(captured)
		captured = append(captured, computed.formula.captured...)
		details[i/2].formula = residue{computed.formula.Formula, captured[start:]}
		computed.detail = &details[i/2]
		a.add(computed)
		for _, let := range computed.formula.Lets {
			if !slices.Contains(a.lets, let) {
				a.lets = append(a.lets, let)
			}
		}
	}
	a.details, a.captured = details, captured
	b.cache.Put(key, a, pageOverhead+a.size()+partCost*cap(a.parts)+a.narrowing())
}
