package compose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
)

// A list with where or sort is put in order once, as it is projected, if its
// document decides that. Otherwise each element is a candidate: a page walks as
// far as its keys, chooses among all of them, and only then fetches what lies
// below those that it chose.
//
// Locking: ranking.mu guards candidates. One goroutine at a time has a candidate.

// maxOrdered bounds a list that is filtered or sorted.
const maxOrdered = 100_000

var (
	errTooLong     = fmt.Errorf("where and sort take a list of at most %d elements", maxOrdered)
	errNestedOrder = errors.New("where and sort met an element that is itself a list")
)

// candidate is an element of a list that is being put in order.
type candidate struct {
	// index is its place in the list as the upstream gave it.
	index int
	keep  bool
	key   expr.Value
	// position is its place in the page's list, from 1, or 0 if it has none.
	position int

	// The walk goes on from here if it is chosen.
	hole *hole
	slot *slot
	at   place
}

// judge takes the values of where and sort, by way of key.
func (c *candidate) judge(order *screen.Order, key func(i int) expr.Value) (err error) {
	if c.keep = true; order.Where != nil {
		c.keep, err = key(0).Truth()
	}
	if c.keep && order.Sort != nil {
		c.key = key(1)
		return c.key.Err()
	}
	return err
}

// choose filters, sorts and cuts. Null comes last in either direction.
func choose(n *screen.Node, candidates []*candidate) (chosen []*candidate, err error) {
	chosen = slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return !c.keep })
	slices.SortFunc(chosen, func(a, b *candidate) int {
		order, incomparable := expr.Compare(a.key, b.key)
		if err = cmp.Or(err, incomparable); n.Order.Descending && !a.key.IsNull() && !b.key.IsNull() {
			order = -order
		}
		return cmp.Or(order, a.index-b.index)
	})
	return chosen[:min(len(chosen), cmp.Or(n.Limit, len(chosen)))], err
}

// orderedList writes the array of a node with where or sort.
func (p *projector) orderedList(f *fragment, n *screen.Node, array gjson.Result, next *hole, v view) {
	if array.IsArray() && len(array.Raw) > 2*maxOrdered && array.Get("#").Int() > maxOrdered {
		f.add(failedHole(n, v, errTooLong))
		return
	}
	if n.OrderedBy != n.Order || n.Paged() || v == more || n.Order.Where.NeedsPage() || n.Order.Sort.NeedsPage() {
		p.list(f, n, elementsOf(array), 0, next, true, func(element *fragment, value gjson.Result) {
			p.element(element, n, value, n.OrderedBy == n.Order)
		})
		return
	}
	values := slices.Collect(elementsOf(array))
	candidates := make([]*candidate, len(values))
	var err error
	for i, value := range values {
		if p.swollen() {
			f.add(failedHole(n, v, errSwollen))
			return
		}
		candidates[i] = &candidate{index: i}
		p.within(n, value, func() {
			err = cmp.Or(err, candidates[i].judge(n.Order, func(key int) expr.Value { return p.part(n, &n.Order.Formulas()[key].Parts[0], value) }))
		})
	}
	chosen, incomparable := choose(n, candidates)
	if err = cmp.Or(err, incomparable); err != nil {
		f.add(failedHole(n, v, err))
		return
	}
	inOrder := make([]gjson.Result, len(chosen))
	for i, c := range chosen {
		inOrder[i] = values[c.index]
	}
	p.list(f, n, slices.Values(inOrder), 0, nil, false, func(element *fragment, value gjson.Result) { p.element(element, n, value, false) })
}

// ranking is an ordered list in one page.
type ranking struct {
	// judged finishes when every candidate has its keys.
	judged     join
	mu         sync.Mutex
	candidates []*candidate
	chosen     []*candidate
	// offered counts the elements of the list's pages so far.
	offered atomic.Int64
}

// admit counts a page's elements, and reports whether the list is still short enough.
func (r *ranking) admit(elements int) bool { return r.offered.Add(int64(elements)) <= maxOrdered }

func (r *ranking) enter(index int) *candidate {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.candidates = append(r.candidates, &candidate{index: index})
	return r.candidates[len(r.candidates)-1]
}

// orderedList walks all pages of a list as far as the keys, and then on into the chosen elements.
func (w *walk) orderedList(h *hole, s *slot, at place) error {
	r, inner := &ranking{}, at
	s.ranking, inner.ranking, inner.join = r, r, &r.judged
	r.judged.add()
	if err := w.leave(&r.judged, w.list(h, s, inner)); err != nil {
		return err
	}
	return w.after(&r.judged, at.join, func(w *walk) (err error) {
		if r.chosen, err = choose(h.node, r.candidates); r.offered.Load() > maxOrdered {
			err = errTooLong
		}
		if err != nil {
			return w.fail(h, s, fieldFailure(h.node, err))
		}
		for i, c := range r.chosen {
			c.position, c.slot.chosen, c.at.join = i+1, true, at.join
			if err := w.scopedFragment(c.hole, c.slot, c.at); err != nil {
				return err
			}
		}
		return nil
	})
}

// judge works out the keys of an element, and stops there.
func (w *walk) judge(h *hole, s *slot, at place) error {
	c, keys := at.candidate, &h.names.keys
	if c == nil {
		return w.fail(h, s, fieldFailure(h.node, errNestedOrder))
	}
	return w.knowing(slices.Concat(keys[0].lets(), keys[1].lets()), at, func(w *walk) error {
		c.hole, c.slot, c.at = h, s, place{scope: at.scope}
		if err := c.judge(h.node.OrderedBy, func(i int) expr.Value { return w.evaluate(h.node, keys[i], at.scope, nil) }); err != nil {
			c.keep = false
			return w.fail(h, s, fieldFailure(h.node, err))
		}
		return nil
	})
}
