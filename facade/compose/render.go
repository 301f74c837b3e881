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
	page *Page
	out  []byte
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

func (r *renderer) full() bool { return len(r.out) > int(r.limits.Page) }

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
		present, err := r.value(h, &s.kids[i])
		switch {
		case err != nil:
			return err
		case h.merged:
			r.splice(h.node, start, present)
		case present:
		case h.node.Many && h.view == whole:
			r.out = append(r.out, "[]"...)
		default:
			r.out = append(r.out, "null"...)
		}
	}
	r.members(f.text[written:])
	return nil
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

// appendNulls appends the names that a merged node gives, each with null, and a comma before each.
func appendNulls(out []byte, n *screen.Node) []byte {
	for _, choice := range n.Pick {
		out = append(append(append(out, ','), choice.Label...), "null"...)
	}
	for _, field := range n.Fields {
		if field.Merge {
			out = appendNulls(out, field)
		} else {
			out = append(append(append(out, ','), field.Label...), "null"...)
		}
	}
	return out
}

// value writes a hole, or nothing if it is absent. An optional node absorbs the
// failures of its own fetch and of the required ones below it.
func (r *renderer) value(h *hole, s *slot) (present bool, err *failed) {
	switch h = s.filling(h); h.kind {
	case nothing:
		return false, nil
	case inline:
		return true, r.fragment(&h.inner, s)
	case list:
		r.out = append(r.out, '[')
		r.indexes = append(r.indexes, listIndex{node: h.node})
		err = r.elements(h, s)
		r.indexes = r.indexes[:len(r.indexes)-1]
		r.out = append(r.out, ']')
		return true, err
	}
	start, listed := len(r.out), len(r.errors)
	present, err = r.document(h, s)
	if err == nil || !h.node.Optional || r.fatal(err.hole, err.failure) {
		return present, err
	}
	r.out, r.errors = r.out[:start], r.errors[:listed]
	r.errors = append(r.errors, PartError{r.pointer(h.node), err.failure.Upstream, cmp.Or(err.failure.Status, err.failure.Gateway())})
	return false, nil
}

func (r *renderer) document(h *hole, s *slot) (present bool, err *failed) {
	r.page.note(r.build, h, s)
	switch part := s.part; {
	case s.failure != nil:
		return false, &failed{h, s.failure}
	case part.redirect:
		return r.document(&part.holes[0], &s.kids[0])
	case len(part.text) == 0 && len(part.holes) == 0:
		return false, nil
	case h.view == more:
		// If this page fails, its elements go, and the error points at the first of them.
		depth := len(r.indexes) - 1
		first := r.indexes[depth].index
		if err = r.elements(&part.holes[0], &s.kids[0]); err != nil {
			r.indexes[depth].index = first
		}
		return true, err
	default:
		return true, r.fragment(&part.fragment, s)
	}
}

// elements writes a list's elements, and those of its later pages.
func (r *renderer) elements(h *hole, s *slot) *failed {
	elements, depth := h.inner.holes, len(r.indexes)-1
	for i := range s.kids {
		if i == len(elements) {
			_, err := r.value(h.next, &s.kids[i])
			return err
		}
		start := len(r.out)
		if r.indexes[depth].index > 0 {
			r.out = append(r.out, ',')
		}
		present, err := r.value(&elements[i], &s.kids[i])
		switch {
		case err != nil:
			return err
		case !present && elements[i].node.Optional:
			r.out = r.out[:start]
			continue
		case !present:
			r.out = append(r.out, "null"...)
		}
		r.indexes[depth].index++
	}
	return nil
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
