package compose

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/upstreams"
)

// maxEmptyPages in a row end a list. Some services link on for ever past the end.
const maxEmptyPages = 4

// elementsOf yields those of an array. Any other value counts as one element, and null as none.
func elementsOf(value gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if value.IsArray() {
			value.ForEach(func(_, element gjson.Result) bool { return yield(element) })
		} else if value.Type != gjson.Null {
			yield(value)
		}
	}
}

// list writes an array. It is a hole if an element has one, or if open says that pages must go through it.
func (p *projector) list(f *fragment, n *screen.Node, values iter.Seq[gjson.Result], limit int, next *hole, open bool, write func(*fragment, gjson.Result)) {
	var elements []hole
	taken := 0
	for value := range values {
		var element fragment
		before := p.copied
		write(&element, value)
		// Whatever made it, an element takes its text, a comma, and room for its holes.
		p.copied = max(p.copied, before+len(element.text)+1+holeText*len(element.holes))
		// An element without a case is known to leave.
		if h := element.asElement(n); h.kind != nothing || h.node.Kind != screen.Switch && !h.node.IsCase || h.checked {
			elements = append(elements, h)
		}
		if taken++; taken == limit || p.overflowed() || p.swollen() {
			break
		}
	}
	if open || n.Paged() || slices.ContainsFunc(elements, func(h hole) bool { return h.kind != inline || h.checked || h.inner.holes != nil }) {
		f.add(hole{kind: list, node: n, target: p.source.Target, detail: &detail{
			inner: fragment{holes: slices.Clone(elements)}, next: next, body: p.source.Body, watch: p.source.Watch,
			ordered: open && n.Order != nil, empty: taken == 0,
		}})
		return
	}
	f.write("[")
	for i := range elements {
		if i > 0 {
			f.write(",")
		}
		f.text = append(f.text, elements[i].inner.text...)
	}
	f.write("]")
}

// list gives s a slot for each element that it takes, and one more for the next page.
func (w *walk) list(h *hole, s *slot, at place) error {
	elements, taken, limit := h.inner.holes, 0, h.node.Limit
	if at.trail != nil {
		taken = at.trail.taken
	}
	if err := w.crowded(); err != nil {
		return err
	}
	if at.ranking != nil {
		if limit = 0; !at.ranking.admit(len(elements)) {
			return nil
		}
	}
	if h.node.Paged() && limit > 0 {
		elements = elements[:min(len(elements), limit-taken)]
	}
	s.kids = w.slots(len(elements) + 1)[:len(elements)]
	for i := range elements {
		inner := place{scope: at.scope, join: at.join}
		if elements[i].view == more {
			inner.ranking, inner.trail = at.ranking, &trail{taken: i * maxOrdered}
		} else if at.ranking != nil {
			inner.candidate = at.ranking.enter(taken + i)
			s.kids[i].candidate = inner.candidate
		}
		if err := w.hole(&elements[i], &s.kids[i], inner); err != nil {
			return err
		}
	}
	empty := 0
	if h.empty {
		if empty = 1; at.trail != nil {
			empty += at.trail.empty
		}
	}
	if taken += len(elements); h.next == nil || limit > 0 && taken >= limit || empty == maxEmptyPages {
		return nil
	}
	s.kids = s.kids[:len(elements)+1]
	at.trail = &trail{from: h.read(), earlier: at.trail, taken: taken, empty: empty}
	return w.hole(h.next, &s.kids[len(elements)], at)
}

// passed reports whether the trail has been to a document.
func (t *trail) passed(read upstreams.Read) bool {
	return t != nil && (t.from == read || t.earlier.passed(read))
}

func (r *renderer) list(h *hole, s *slot) (err *failed) {
	if s.failure != nil {
		_, err = r.fail(h, s.failure)
		return err
	}
	r.out = append(r.out, '[')
	r.indexes = append(r.indexes, listIndex{node: h.node})
	err = r.elements(h, s)
	r.indexes = r.indexes[:len(r.indexes)-1]
	if s.ranking != nil {
		separator := ""
		for _, c := range s.ranking.chosen {
			if text := r.texts[c]; text != nil {
				r.out, r.aside, separator = append(append(r.out, separator...), text...), r.aside-len(text), ","
				delete(r.texts, c)
			}
		}
	}
	r.out = append(r.out, ']')
	return err
}

// elements writes a list's elements, and those of its later pages. Those of an ordered list are set aside.
func (r *renderer) elements(h *hole, s *slot) *failed {
	elements, depth := h.inner.holes, len(r.indexes)-1
	for i := range s.kids {
		kid := &s.kids[i]
		if i == len(elements) {
			_, err := r.value(h.next, kid)
			return err
		}
		if limit := h.node.Limit; limit > 0 && h.node.Order == nil && h.node.Batch() != nil && r.indexes[depth].index >= limit {
			return nil
		}
		if elements[i].view == more {
			if _, err := r.value(&elements[i], kid); err != nil {
				return err
			}
			continue
		}
		start, c := len(r.out), kid.candidate
		if c != nil {
			r.indexes[depth].index = cmp.Or(c.position, c.index+1) - 1
		} else if r.indexes[depth].index > 0 {
			r.out = append(r.out, ',')
		}
		presence, err := r.value(&elements[i], kid)
		if presence == absent {
			r.out = append(r.out, "null"...)
		}
		switch {
		case err != nil:
			return err
		case presence == dropped || c != nil && c.position == 0:
			r.out = r.out[:start]
		case c != nil:
			if r.texts == nil {
				r.texts = map[*candidate][]byte{}
			}
			r.texts[c], r.aside, r.out = bytes.Clone(r.out[start:]), r.aside+len(r.out)-start, r.out[:start]
		default:
			r.indexes[depth].index++
		}
	}
	return nil
}
