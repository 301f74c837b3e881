// Package expr compiles and evaluates the config's expressions, which docs/expressions.md
// describes. cel-go parses them and supplies most functions. The operators are evaluated
// here, because numbers are exact and null spreads, neither of which is so in plain CEL.
package expr

import (
	"fmt"
	"slices"

	"cel.dev/cel-go/common/ast"
)

// InputKind says where an input comes from.
type InputKind uint8

// The kinds of input.
const (
	This     InputKind = iota // this
	Root                      // root
	Name                      // a let's name, or another variable
	Param                     // params.NAME
	Claim                     // claims.NAME
	Header                    // header('Name')
	Captured                  // the value of one of Split's parts
)

// Input is something that a program reads.
type Input struct {
	Kind  InputKind
	Name  string // of the variable, parameter or top-level claim, or the header's canonical name
	Index int    // of a Captured input, among Split's parts
}

// String returns the input as an expression would name it.
func (in Input) String() string {
	switch in.Kind {
	case This:
		return "this"
	case Root:
		return "root"
	case Param:
		return "params." + in.Name
	case Claim:
		return "claims." + in.Name
	case Header:
		return "header('" + in.Name + "')"
	case Captured:
		return fmt.Sprintf("captured[%d]", in.Index)
	default:
		return in.Name
	}
}

// Program is a compiled expression. It is immutable and safe for concurrent use.
type Program struct {
	source string
	tree   *node // as written; Split works from it
	plan   *node // what Eval runs: see link
	inputs []Input
	locals int
	steps  int // the cost of the operations outside loops
}

// String returns the source. The rest of a split program has the source of the whole.
func (p *Program) String() string { return p.source }

// Inputs returns every distinct input that p can read, in order of first appearance.
// The caller must not change the slice.
func (p *Program) Inputs() []Input { return p.inputs }

// Eval computes the expression; inputs[i] is the value of Inputs()[i]. The result may
// borrow from the values, but the slice is not kept.
func (p *Program) Eval(inputs []Value) (Value, error) { return p.EvalNoting(inputs, nil) }

// EvalNoting is Eval for explain. It calls note, once for each, with the subexpressions in
// which arithmetic, ordering, a function or a condition met null. note may be nil.
func (p *Program) EvalNoting(inputs []Value, note func(subexpression string)) (Value, error) {
	v, _, err := p.Run(inputs, note)
	return v, err
}

// Run is EvalNoting that also returns the steps taken, from 1 to MaxSteps, whether or not it
// fails. With them a caller can bound the work of many evaluations together.
func (p *Program) Run(inputs []Value, note func(subexpression string)) (v Value, steps int, err error) {
	e := evaluation{meter: meter{left: MaxSteps - p.steps}, inputs: inputs}
	if note != nil {
		noted := map[ast.Expr]bool{}
		e.note = func(n *node) {
			if !noted[n.syntax] {
				noted[n.syntax] = true
				note(n.String())
			}
		}
	}
	if p.locals == 0 {
		v = e.eval(p.plan)
	} else {
		v = e.evalWithLocals(p.plan, p.locals)
	}
	switch {
	case e.exhausted():
		return Value{}, MaxSteps, ErrTooCostly
	case v.failed():
		return Value{}, MaxSteps - e.left, v.form.err
	default:
		return v, MaxSteps - e.left, nil
	}
}

// Split divides p for partial evaluation. Each largest subexpression that reads early
// inputs and nothing else becomes one of parts. rest reads no early input, and reads the
// value of parts[i], or Failed with its error, as Input{Kind: Captured, Index: i}.
// If no input is early, there are no parts. The outcome is that of p,
// except that each program has its own limit on work.
func (p *Program) Split(early func(Input) bool) (parts []*Program, rest *Program) {
	var cut func(n *node) *node
	cut = func(n *node) *node {
		if some, all := n.reads(early); some && all && n.closed() {
			parts = append(parts, link(n.String(), n))
			return &node{op: opInput, input: Input{Kind: Captured, Index: len(parts) - 1}, syntax: n.syntax}
		}
		return n.withArgs(func(_ int, arg *node) *node { return cut(arg) })
	}
	rest = link(p.source, cut(p.tree))
	return parts, rest
}

// link makes a program of a tree. It numbers the inputs and the loops' variables, and has
// whatever a loop would compute again and again computed only once.
func link(source string, tree *node) *Program {
	p := &Program{source: source, tree: tree}
	variables := map[int]int{} // the slot for each depth of loop
	var plan func(n *node, inLoop bool) *node
	plan = func(n *node, inLoop bool) *node {
		if inLoop && n.op != opConstant && n.closed() {
			once := &node{op: opOnce, slot: p.locals, syntax: n.syntax}
			p.locals++
			once.args = []*node{plan(n, false)}
			return once
		}
		slot := 0
		switch {
		case n.op == opInput:
			if slot = slices.Index(p.inputs, n.input); slot < 0 {
				slot, p.inputs = len(p.inputs), append(p.inputs, n.input)
			}
		case n.op == opVariable || n.isLoop():
			if _, ok := variables[n.depth]; !ok {
				variables[n.depth] = p.locals
				p.locals++
			}
			slot = variables[n.depth]
		}
		linked := n.withArgs(func(i int, arg *node) *node { return plan(arg, inLoop || n.isLoop() && i > 0) })
		linked.slot = slot
		if n.isLoop() {
			for _, body := range linked.args[1:] {
				linked.steps += body.size()
			}
		}
		return linked
	}
	p.plan = plan(tree, false)
	p.steps = p.plan.size()
	p.inputs = slices.Clip(p.inputs)
	return p
}
