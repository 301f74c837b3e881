package compose

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
)

// A let is worked out in one of two places. If it follows from its document
// alone, the projector does so when an expression first reads it. A let that a
// page reads, because it needs the request or a fetch, or is read from another
// document, travels in a scoped hole, and each page binds it.
//
// Concurrency: any of a build's goroutines may start a binding; the first does.
// Its value is read only after its join has finished, or after the whole walk has.

// frame is a node's lets while one of its values is being projected.
type frame struct {
	owner   *screen.Node
	current gjson.Result
	values  map[*screen.Let]expr.Value
}

// names is what a scoped hole kept of its document.
type names struct {
	// lets has an element for each of the node's, which is empty unless it is Kept.
	lets []keptLet
	// keys are the where and the sort of an element, if ordered.
	keys    [2]residue
	ordered bool
}

// keptLet is a value if the let needs no page, and else its fragment.
type keptLet struct {
	value expr.Value
	fragment
}

func (n *names) size() int {
	if n == nil {
		return 0
	}
	size := 96 + n.keys[0].size() + n.keys[1].size()
	for i := range n.lets {
		size += 48 + n.lets[i].value.Size() + n.lets[i].size()
	}
	return size
}

// within calls do with the lets of n, as they are for one value, in scope.
func (p *projector) within(n *screen.Node, current gjson.Result, do func()) {
	if n.Lets == nil {
		do()
		return
	}
	p.frames = append(p.frames, &frame{n.Lets[0].Owner, current, map[*screen.Let]expr.Value{}})
	do()
	p.frames = p.frames[:len(p.frames)-1]
}

// frame returns that of a let, or nil if the let belongs to another document.
func (p *projector) frame(let *screen.Let) *frame {
	for _, frame := range p.frames {
		if frame.owner == let.Owner {
			return frame
		}
	}
	return nil
}

// letValue works out a let that needs no page.
func (p *projector) letValue(let *screen.Let) expr.Value {
	frame := p.frame(let)
	value, known := frame.values[let]
	if !known {
		var f fragment
		p.value(&f, let.Node, frame.current)
		value = p.valueOf(&f)
		frame.values[let] = value
	}
	return value
}

// valueOf renders a fragment that needs no page. Its only holes are merges and failures.
func (p *projector) valueOf(f *fragment) expr.Value {
	if f.holes == nil {
		return expr.Indexed(string(f.text))
	}
	w := walk{build: &build{Composer: p.plan.composer, plan: p.plan, explaining: true}} // which goes on past failures
	var s slot
	if err := w.fragment(f, &s, place{}); err != nil {
		return expr.Failed(errSwollen)
	}
	return w.valueOf(f, &s, nil)
}

// scope writes what n shows of one value, with its lets. If ordered, the value is
// an element whose list is put in order by each page.
func (p *projector) scope(f *fragment, n *screen.Node, value gjson.Result, ordered bool, write func(*fragment)) {
	p.within(n, value, func() {
		if !ordered && !slices.ContainsFunc(n.Lets, func(let *screen.Let) bool { return let.Kept }) {
			write(f)
			return
		}
		d := &detail{names: &names{lets: make([]keptLet, len(n.Lets)), ordered: ordered}}
		for i, let := range n.Lets {
			if let.Kept && let.Node.NeedsPage {
				d.names.lets[i].fragment = p.perhaps(let.Node, whole, func(f *fragment) { p.value(f, let.Node, value) })
			} else if let.Kept {
				d.names.lets[i].value = p.letValue(let)
			}
		}
		if ordered {
			d.inner = p.perhaps(n, item, write) // a page fetches only for the elements that it keeps
			for i, formula := range n.OrderedBy.Formulas() {
				d.names.keys[i] = p.capture(n, formula, value)
			}
		} else {
			write(&d.inner)
		}
		p.copied += 2 * (holeSize + detailSize)
		f.add(hole{kind: scoped, node: n, view: item, detail: d})
	})
}

// scope is the lets of one scoped hole in one page.
type scope struct {
	outer    *scope
	hole     *hole
	bindings []binding
}

// binding is a let in one page.
type binding struct {
	*screen.Let
	kept    *keptLet
	scope   *scope
	started atomic.Bool
	// filled finishes when slot is complete.
	filled join
	slot   slot

	once  sync.Once
	value expr.Value
}

func (w *walk) newScope(h *hole, outer *scope) *scope {
	var s *scope
	if own := w.scratch; w == &own.walk && own.scope.bindings == nil && len(h.node.Lets) == len(own.binding) {
		s, own.scope = &own.scope, scope{outer: outer, hole: h, bindings: own.binding[:]}
	} else {
		s = &scope{outer: outer, hole: h, bindings: make([]binding, len(h.node.Lets))}
	}
	for i, let := range h.node.Lets {
		s.bindings[i].Let, s.bindings[i].kept, s.bindings[i].scope = let, &h.names.lets[i], s
	}
	return s
}

func (s *scope) binding(let *screen.Let) *binding {
	for s.bindings == nil || len(s.bindings) <= let.Index || s.bindings[let.Index].Let != let {
		s = s.outer
	}
	return &s.bindings[let.Index]
}

// start begins whatever these lets fetch, unless that has been done.
func (w *walk) start(lets []*screen.Let, in *scope) error {
	for _, let := range lets {
		if !let.Node.NeedsPage {
			continue
		}
		b := in.binding(let)
		if b.started.Load() || b.started.Swap(true) {
			continue
		}
		b.filled.add()
		if err := w.leave(&b.filled, w.fragment(&b.kept.fragment, &b.slot, place{scope: b.scope, join: &b.filled})); err != nil {
			return err
		}
	}
	return nil
}

// knowing calls then once these lets are known, which may be on another goroutine.
func (w *walk) knowing(lets []*screen.Let, at place, then func(*walk) error) error {
	if err := w.start(lets, at.scope); err != nil {
		return err
	}
	for i, let := range lets {
		if let.Node.NeedsPage {
			return w.after(&at.scope.binding(let).filled, at.join, func(w *walk) error { return w.knowing(lets[i+1:], at, then) })
		}
	}
	return then(w)
}

// letValue returns the value of a binding whose slot is complete.
func (b *build) letValue(let *binding) expr.Value {
	if !let.Node.NeedsPage {
		return let.kept.value
	}
	let.once.Do(func() {
		if part := let.slot.soleDocument(&let.kept.fragment); part != nil && part.value != nil && !let.Node.Checks() {
			let.value = *part.value
			return
		}
		let.value = b.valueOf(&let.kept.fragment, &let.slot, let.scope)
	})
	return let.value
}

// maxHidden bounds the text of all the lets in a page, each of which may be as large as a page.
func (b *build) maxHidden() int64 { return 2 * int64(b.limits.Page+b.limits.Body) }

// valueOf renders a let's fragment, whose slot is complete.
func (b *build) valueOf(f *fragment, s *slot, in *scope) expr.Value {
	r := renderer{build: b, scope: in, swollen: b.hidden.Load() > b.maxHidden()}
	failed := r.fragment(f, s)
	b.hidden.Add(int64(len(r.out)))
	switch {
	case failed != nil:
		return expr.Failed(failed.failure)
	case r.full():
		return expr.Failed(errSwollen)
	}
	return expr.Indexed(string(r.out))
}

// soleDocument returns the projection that is all of f, or nil.
func (s *slot) soleDocument(f *fragment) *projection {
	if f.sole() == nil {
		return nil
	}
	for s = &s.kids[0]; s.resolved != nil; {
		s = &s.kids[0]
	}
	if s.failure != nil {
		return nil
	}
	return s.part
}

// lets gives the page the rules and the failures of the lets that it has read. They leave no text.
func (r *renderer) lets(in *scope) *failed {
	if r.page == nil {
		return nil // the walk goes on, and a let that this value does not read may be unfinished
	}
	for i := range in.bindings {
		let := &in.bindings[i]
		if !let.started.Load() {
			continue
		}
		start, listed, aside := len(r.out), len(r.errors), r.aside
		r.aside = -start // it is measured by itself
		err := r.fragment(&let.kept.fragment, &let.slot)
		r.discarded += int64(len(r.out) - start)
		r.swollen = r.full() || r.discarded > r.maxHidden()
		if r.out, r.aside = r.out[:start], aside; err != nil {
			return err
		}
		for j := listed; j < len(r.errors); j++ {
			r.errors[j].Pointer = r.pointer(let.Owner)
		}
	}
	return nil
}
