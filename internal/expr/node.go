package expr

import (
	"math"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/parser"
)

type opcode uint8

const (
	opConstant opcode = iota
	opInput
	opVariable // of a loop
	opOnce     // its argument, computed at most once in an evaluation
	opMember
	opHas
	opList
	opObject // keys and values alternate
	opCall
	opNot
	opAnd
	opOr
	opChoose

	// Operators that evaluate both sides.
	opEqual
	opNotEqual
	opIn
	opIndex
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opAdd
	opSubtract
	opMultiply
	opDivide
	opModulo

	// Loops. The first argument is what they range over, and the others are their body.
	opAll
	opExists
	opExistsOne
	opFilter
	opMap
	opSortBy
)

// node is one operation in a compiled expression.
type node struct {
	op       opcode
	args     []*node
	slot     int // in the inputs or the locals
	value    Value
	name     string // of a member or an operator
	function *function
	input    Input
	depth    int // of a loop or its variable: the number of loops around that loop
	steps    int // the cost of one turn of a loop
	syntax   ast.Expr
}

// String returns the node as source.
func (n *node) String() string {
	text, _ := parser.Unparse(n.syntax, nil, parser.WrapOnColumn(math.MaxInt32)) // It came from the parser.
	return text
}

func (n *node) isLoop() bool { return n.op >= opAll }

// withArgs returns a copy of n with each argument replaced.
func (n *node) withArgs(replace func(i int, arg *node) *node) *node {
	copied := *n
	copied.args = make([]*node, len(n.args))
	for i, arg := range n.args {
		copied.args[i] = replace(i, arg)
	}
	return &copied
}

// reads reports whether some, and whether all, of the inputs under n match.
func (n *node) reads(match func(Input) bool) (some, all bool) {
	if n.op == opInput {
		matches := match(n.input)
		return matches, matches
	}
	all = true
	for _, arg := range n.args {
		argSome, argAll := arg.reads(match)
		some, all = some || argSome, all && argAll
	}
	return some, all
}

// closed reports whether n reads no variable of a loop outside it.
func (n *node) closed() bool { return !n.readsVariableBelow(math.MaxInt) }

func (n *node) readsVariableBelow(depth int) bool {
	if n.op == opVariable {
		return n.depth < depth
	}
	if n.isLoop() {
		depth = min(depth, n.depth)
	}
	for _, arg := range n.args {
		if arg.readsVariableBelow(depth) {
			return true
		}
	}
	return false
}

// size counts the nodes that one evaluation of n visits, apart from those charged elsewhere.
func (n *node) size() int {
	switch {
	case n.op == opOnce:
		return 1
	case n.isLoop():
		return 1 + n.args[0].size()
	}
	size := 1
	for _, arg := range n.args {
		size += arg.size()
	}
	return size
}
