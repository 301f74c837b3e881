package compose

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/upstreams"
)

// PartError is an entry of a partial page's _errors.
type PartError struct {
	Pointer  string `json:"pointer"`
	Upstream string `json:"upstream"`
	Status   int    `json:"status"`
}

// renderer splices filled slots into a page, and gathers their rules.
type renderer struct {
	*build
	// page is nil if only the text is wanted, as for the value of a let.
	page  *Page
	out   []byte
	scope *scope
	// marks is set while a list is assembled.
	marks *marks
	// texts are the elements of ordered lists that are waiting for their turn, and aside counts their bytes.
	texts map[*candidate][]byte
	aside int
	// discarded counts the bytes of lets.
	discarded int64
	// swollen is set for good once the text is too long, since parts are skipped from then on.
	swollen bool
	// indexes are the positions in the lists being written, outermost first.
	indexes []listIndex
	errors  []PartError
}

type listIndex struct {
	node  *screen.Node
	index int
}

// failed is a failure on its way up to an optional node.
type failed struct {
	hole    *hole
	failure *upstreams.Failure
}

// render makes the page. One that is lent lives in the build's scratch.
func (b *build) render(top *slot, lend bool) (*Page, *problem.Error) {
	page := &b.scratch.page
	if lend {
		page.lender = b.scratch
	} else {
		documents := int(b.documents.Load())
		page = &Page{parts: make([]*hole, 0, documents)}
		page.Validity = cache.NewValidity(documents)
	}

	r := renderer{build: b, page: page, out: b.scratch.out[:0]}
	if f := r.fragment(&b.outline.fragment, top); f != nil {
		return nil, b.pageError(f.hole, f.failure)
	}
	if r.full() {
		return nil, tooMuch("The page is larger than %s.", humanize.IBytes(uint64(b.limits.Page)))
	}
	if page.Partial = len(r.errors); page.Partial > 0 && r.out[0] == '{' {
		listed, _ := json.Marshal(r.errors) // strings and numbers cannot fail
		r.out = r.out[:len(r.out)-1]
		r.members([]byte(`,"_errors":`))
		r.out = append(append(r.out, listed...), '}')
	}
	if b.scratch.out = r.out; !lend {
		r.out = bytes.Clone(r.out)
	}
	page.finish(b.plan, r.out)
	return page, nil
}

func (r *renderer) full() bool {
	r.swollen = r.swollen || len(r.out)+r.aside > int(r.limits.Page)
	return r.swollen
}

// members appends text inside an object, without a leading comma if it is the first there.
func (r *renderer) members(text []byte) {
	if len(text) > 0 && text[0] == ',' && r.out[len(r.out)-1] == '{' {
		text = text[1:]
	}
	r.out = append(r.out, text...)
}

func (r *renderer) fragment(f *fragment, s *slot) *failed {
	if r.full() {
		return nil
	}
	var written int32
	for i := range f.holes {
		h := &f.holes[i]
		r.members(f.text[written:h.offset])
		written = h.offset

		start := len(r.out)
		presence, err := r.value(h, &s.kids[i])
		switch {
		case err != nil:
			return err
		case h.merged:
			r.splice(h.node, start, presence == present)
		case presence != present:
			r.out = append(r.out, "null"...)
		}
	}
	r.members(f.text[written:])
	return nil
}

// presence is whether a hole had a value.
type presence uint8

const (
	present presence = iota
	// absent shows as null.
	absent
	// dropped is absent, and also leaves its list.
	dropped
	// passedOver is an element that where or limit has left out.
	passedOver
)

func missing(n *screen.Node) presence {
	if n.Leaves() {
		return dropped
	}
	return absent
}

// whole writes a fragment that is one value. If that is one hole, it can be missing.
func (r *renderer) whole(f *fragment, s *slot) (presence, *failed) {
	if h := f.sole(); h != nil {
		return r.value(h, &s.kids[0])
	}
	return present, r.fragment(f, s)
}

// splice turns the object written since start into members of the one around it.
func (r *renderer) splice(n *screen.Node, start int, present bool) {
	if !present || len(r.out) == start || r.out[start] != '{' {
		r.out = r.out[:start]
		r.members(appendNulls(nil, n))
		return
	}
	// The opening brace becomes a comma, and the closing one goes.
	members := r.out[start : len(r.out)-1]
	members[0], r.out = ',', r.out[:start]
	if len(members) > 1 {
		r.members(members)
	}
}

// appendNulls appends the names that a merged node gives, each with null or its default, and a comma before each.
func appendNulls(out []byte, n *screen.Node) []byte {
	for _, choice := range n.Pick {
		out = append(append(append(out, ','), choice.Label...), "null"...)
	}
	for _, field := range n.Fields {
		if field.Merge {
			out = appendNulls(out, field)
		} else {
			out = append(append(append(out, ','), field.Label...), cmp.Or(string(field.Default), "null")...)
		}
	}
	return out
}

// value writes a hole, or nothing if it is missing. An optional node absorbs the
// failures of its own fetch and of the required ones below it.
func (r *renderer) value(h *hole, s *slot) (presence presence, err *failed) {
	n, start, listed := h.node, len(r.out), len(r.errors)
	if r.full() || r.marks != nil && r.marks.mark(r, h) {
		return present, nil
	}
	if presence, err = r.content(h, s); r.swollen {
		return present, nil
	}
	if r.marks != nil && (h.checked || h.merged) && len(r.out) > start && r.out[start] != '{' && bytes.IndexByte(r.out[start:], 0) >= 0 {
		r.marks.unfit = true // the check or the merge depends on what the holes will hold
		return present, nil
	}
	if presence == passedOver && err == nil {
		return presence, nil
	}
	if presence != present && n.Many && h.view == whole && err == nil {
		presence, r.out = present, append(r.out, "[]"...)
	}
	if h.checked && err == nil {
		var mismatch error
		if r.out, mismatch = check(n, r.out, start); mismatch != nil {
			_, err = r.fail(h, fieldFailure(n, mismatch))
		} else if len(r.out) > start {
			presence = present
		}
	}
	if err == nil || !n.Optional || !h.checked && !h.kind.canFail() || r.fatal(err.hole, err.failure) {
		return presence, err
	}
	r.out, r.errors = r.out[:start], r.errors[:listed]
	r.errors = append(r.errors, PartError{r.pointer(n), err.failure.Upstream, cmp.Or(err.failure.Status, err.failure.Gateway())})
	switch {
	case h.checked && n.Default != nil:
		r.out = append(r.out, n.Default...)
	case n.Many && h.view == whole:
		r.out = append(r.out, "[]"...)
	default:
		return dropped, nil
	}
	return present, nil
}

func (r *renderer) content(h *hole, s *slot) (presence, *failed) {
	switch h.kind {
	case nothing:
		return missing(h.node), nil
	case computed:
		value := r.evaluate(h.node, h.formula, r.scope, nil)
		if err := value.Err(); err != nil {
			return r.fail(h, fieldFailure(h.node, err))
		}
		r.out = appendValue(r.out, value, h.node.Pick, int(r.limits.Page))
		return present, nil
	case deferred:
		return r.value(s.resolved, &s.kids[0])
	case inline:
		return r.whole(&h.inner, s)
	case scoped:
		return r.scoped(h, s)
	case list:
		if s.assembly != nil {
			r.assembled(s.assembly)
			return present, nil
		}
		err := r.list(h, s)
		if s.assemble && err == nil && r.marks == nil {
			r.assemble(h, s)
		}
		return present, err
	}
	return r.document(h, s)
}

// fail reports the failure of an expression, which keeps the page out of the cache as that of a fetch does.
func (r *renderer) fail(h *hole, failure *upstreams.Failure) (presence, *failed) {
	r.page.spoil()
	if r.notes != nil {
		r.notes.add(failure.ForOperator())
	}
	return absent, &failed{h, failure}
}

func (r *renderer) scoped(h *hole, s *slot) (presence presence, err *failed) {
	outer := r.scope
	r.scope = s.scope
	switch err = r.lets(s.scope); {
	case err != nil:
	case s.failure != nil:
		presence, err = r.fail(h, s.failure)
	case h.names.ordered && !s.chosen:
		presence = passedOver
	default:
		presence, err = r.whole(&h.inner, s)
	}
	r.scope = outer
	return presence, err
}

func (r *renderer) document(h *hole, s *slot) (presence, *failed) {
	r.page.note(r.build, h, s)
	switch part := s.part; {
	case s.failure != nil:
		return absent, &failed{h, s.failure}
	case len(part.text) == 0 && len(part.holes) == 0:
		return missing(h.node), nil
	case part.redirect || h.view == more && part.holes[0].kind == broken:
		return r.document(&part.holes[0], &s.kids[0])
	case h.view == more:
		// If this page fails, its elements go, and the error points at the first of them.
		depth := len(r.indexes) - 1
		first := r.indexes[depth].index
		err := r.elements(&part.holes[0], &s.kids[0])
		if err != nil {
			r.indexes[depth].index = first
		}
		return present, err
	default:
		return r.whole(&part.fragment, s)
	}
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// pointer returns where n is being written (RFC 6901). A dropped element has the
// index that it would have had.
func (r *renderer) pointer(n *screen.Node) string {
	steps := n.Location()
	for _, at := range slices.Backward(r.indexes) {
		steps = slices.Insert(steps, len(at.node.Location()), strconv.Itoa(at.index))
	}
	var pointer strings.Builder
	for _, step := range steps {
		pointer.WriteString("/" + pointerEscapes.Replace(step))
	}
	return pointer.String()
}
