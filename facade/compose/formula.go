package compose

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/upstreams"
)

// maxSteps bounds the work of all the expressions in one projection, or in one page.
const maxSteps = 20_000_000

var (
	errTooCostly = errors.New("together its expressions are too costly; give its list a limit")
	errNull      = errors.New("it is required, but is null")
)

// fieldError is the failure of a node by its own doing, and not by a fetch.
type fieldError struct {
	node *screen.Node
	err  error
}

func (e fieldError) Error() string {
	return "the field " + fieldName(e.node) + " failed: " + e.err.Error()
}
func (e fieldError) Unwrap() error { return e.err }

func fieldName(n *screen.Node) string { return cmp.Or(strings.Join(n.Location(), "."), "(page)") }

// residue is a formula whose parts have been worked out from a document.
type residue struct {
	*screen.Formula
	captured []expr.Value
}

func (r residue) size() (size int) {
	for _, value := range r.captured {
		size += value.Size()
	}
	return size
}

func (r residue) lets() []*screen.Let {
	if r.Formula == nil {
		return nil
	}
	return r.Lets
}

// run evaluates a program within what is left of a budget. If that fails, the value is a Failed one.
func run(n *screen.Node, program *screen.Program, inputs []expr.Value, steps *int, notes *notes) expr.Value {
	if *steps > maxSteps {
		return expr.Failed(errTooCostly)
	}
	var note func(string)
	if notes != nil {
		note = func(subexpression string) { notes.add(fieldName(n) + ": null was met in " + subexpression) }
	}
	value, taken, err := program.Run(inputs, note)
	if *steps += taken; err != nil {
		return expr.Failed(err)
	}
	return value
}

// capture works out the parts of f, which may be nil. They share no memory with the document.
func (p *projector) capture(n *screen.Node, f *screen.Formula, current gjson.Result) residue {
	if f == nil {
		return residue{}
	}
	r := residue{f, make([]expr.Value, len(f.Parts))}
	for i := range f.Parts {
		r.captured[i] = p.part(n, &f.Parts[i], current)
	}
	return r
}

// part evaluates a program that reads only this document. One that does not read
// the current value is the same for each element of a list, and runs once.
func (p *projector) part(n *screen.Node, program *screen.Program, current gjson.Result) expr.Value {
	value, known := p.constants[program]
	if known {
		return value
	}
	var buffer [8]expr.Value
	inputs, constant := buffer[:0], true
	for _, operand := range program.Operands {
		switch operand.Kind {
		case screen.Document:
			if p.indexed.IsNull() {
				p.indexed = expr.Indexed(p.root.Raw)
			}
			inputs = append(inputs, p.indexed)
		case screen.Named:
			inputs, constant = append(inputs, p.letValue(operand.Let)), false
		default:
			inputs, constant = append(inputs, expr.JSON(current.Raw)), false
		}
	}
	value = run(n, program, inputs, &p.steps, p.notes).Clone()
	if p.copied += value.Size(); constant {
		if p.constants == nil {
			p.constants = map[*screen.Program]expr.Value{}
		}
		p.constants[program] = value
	}
	return value
}

// evaluate finishes a formula for this page. variables are those of the fetch that it belongs to, if any.
func (b *build) evaluate(n *screen.Node, r residue, in *scope, variables *locator) expr.Value {
	if r.Rest == nil {
		return r.captured[0]
	}
	var buffer [8]expr.Value
	inputs := buffer[:0]
	for i := range r.Rest.Operands {
		switch operand := &r.Rest.Operands[i]; operand.Kind {
		case screen.Captured:
			inputs = append(inputs, r.captured[operand.Index])
		case screen.Requested:
			inputs = append(inputs, b.operands[operand.Index])
		case screen.Named:
			inputs = append(inputs, b.letValue(in.binding(operand.Let)))
		default:
			inputs = append(inputs, variables.value(operand.Name))
		}
	}
	before := int(b.steps.Load())
	steps := before
	value := run(n, r.Rest, inputs, &steps, b.notes)
	// Cheap ones are bounded by the size of the page, and not worth an atomic add.
	if steps-before > 16 {
		b.steps.Add(int64(steps - before))
	}
	return value
}

// computed writes an expr node.
func (p *projector) computed(f *fragment, n *screen.Node, current gjson.Result) {
	switch r := p.capture(n, n.Expr, current); {
	case r.Rest != nil:
		p.copied += holeSize + detailSize
		f.add(hole{kind: computed, node: n, view: item, detail: &detail{formula: r}})
	case r.captured[0].Err() != nil:
		f.add(failedHole(n, item, r.captured[0].Err()))
	default:
		start := len(f.text)
		f.text = appendValue(f.text, r.captured[0], n.Pick, start+p.room())
		p.copied += len(f.text) - start
	}
}

func appendValue(out []byte, value expr.Value, pick screen.Selection, limit int) []byte {
	if pick == nil {
		return value.AppendJSON(out)
	}
	return appendPicked(out, gjson.ParseBytes(value.AppendJSON(nil)), pick, limit)
}

func failedHole(n *screen.Node, v view, err error) hole {
	return hole{kind: broken, node: n, view: v, detail: &detail{failure: fieldFailure(n, err)}}
}

// fieldFailure keeps the failure of a let that an expression read, since that is the cause.
func fieldFailure(n *screen.Node, err error) *upstreams.Failure {
	if failure, ok := errors.AsType[*upstreams.Failure](err); ok {
		return failure
	}
	return unusable(nil, fieldError{n, err})
}

// condition is a node whose when needs the page. It has been projected as if that held.
type condition struct {
	when residue
	then hole
}

func (c *condition) lets(*screen.Node) []*screen.Let { return c.when.Lets }
func (c *condition) size() int                       { return 2*holeSize + c.when.size() + c.then.size() }

func (c *condition) resolve(b *build, h *hole, at *place) hole {
	switch holds, err := b.evaluate(h.node, c.when, at.scope, nil).Truth(); {
	case err != nil:
		return failedHole(h.node, whole, err)
	case holds:
		return c.then
	}
	return hole{kind: nothing, node: h.node}
}

// perhaps projects what a page may never visit, so its links do not add to the
// others. If they are too many by themselves, it fails the pages that do visit it.
func (p *projector) perhaps(n *screen.Node, v view, write func(*fragment)) (f fragment) {
	sure := p.links
	p.links = 0
	if write(&f); p.overflowed() {
		f = fragment{holes: []hole{failedHole(n, v, fmt.Errorf("it needs more than %d documents; give its lists a limit", p.plan.composer.limits.Fetches))}}
	}
	p.copied += 2 * holeSize * p.links
	p.links = sure
	return f
}

// conditional writes a node if its when holds.
func (p *projector) conditional(f *fragment, n *screen.Node, current gjson.Result) {
	holds, err := true, error(nil)
	when := p.capture(n, n.When, current)
	if n.When.NeedsPage() {
		then := p.perhaps(n, whole, func(f *fragment) { p.reach(f, n, current) })
		f.add(deferredHole(n, whole, &condition{when, then.asElement(n)}))
		return
	}
	if n.When != nil {
		holds, err = when.captured[0].Truth()
	}
	switch {
	case err != nil:
		f.add(failedHole(n, whole, err))
	case holds:
		p.reach(f, n, current)
	default:
		f.add(hole{kind: nothing, node: n})
	}
}

// check applies a node's default and required to its value, which is out from start on.
func check(n *screen.Node, out []byte, start int) ([]byte, error) {
	null := len(out) == start || out[start] == 'n'
	switch {
	case null && n.Default != nil:
		return append(out[:start], n.Default...), nil
	case !n.Required:
	case null:
		return out, errNull
	default:
		if mismatch := n.Mismatch(out[start:]); mismatch != "" {
			return out, errors.New("it is required, but " + mismatch)
		}
	}
	return out, nil
}
