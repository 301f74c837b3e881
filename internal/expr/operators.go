package expr

import (
	"slices"

	"cel.dev/cel-go/common/types/traits"
)

// operate applies an operator to two values, neither of which has failed.
func (e *evaluation) operate(n *node, a, b Value) Value {
	switch {
	case n.op <= opNotEqual:
		if a.kind() == kindLong && b.isNumber() || b.kind() == kindLong && a.isNumber() {
			return e.order(n.op, a, b) // which refuses a number out of range
		}
		return Bool(e.equal(a, b) == (n.op == opEqual))
	case n.op == opIn && b.kind() == kindArray:
		return Bool(e.contains(b, a))
	case a.IsNull() || b.IsNull():
		return e.null(n)
	case n.op == opIn && b.kind() == kindObject:
		return present(e.subscript(b, a))
	case n.op == opIn:
		return failf("`in` needs an array or object on its right, but the type is %s", b.typeName())
	case n.op == opIndex:
		return e.subscript(a, b)
	case n.op <= opGreaterOrEqual:
		return e.order(n.op, a, b)
	case a.isNumber() && b.isNumber():
		return e.calculate(n.op, a, b)
	default:
		return e.combine(n, a, b)
	}
}

func (e *evaluation) subscript(v, at Value) Value {
	if v.kind() != kindArray {
		if at = e.key(at); at.failed() {
			return at
		}
		return e.member(v, at.str())
	}
	if !e.spend(at.readingSteps()) {
		return tooCostly
	}
	position, ok := at.int64()
	if !ok {
		return failf("a position in an array must be a whole number")
	}
	return e.paid(v.element(position))
}

func (m *meter) order(op opcode, a, b Value) Value {
	order, err := m.compare(a, b)
	switch {
	case err != nil:
		return Failed(err)
	case order < 0:
		return Bool(op == opLess || op == opLessOrEqual || op == opNotEqual)
	case order > 0:
		return Bool(op == opGreater || op == opGreaterOrEqual || op == opNotEqual)
	default:
		return Bool(op == opLessOrEqual || op == opGreaterOrEqual || op == opEqual)
	}
}

// combine is arithmetic on anything but numbers.
func (m *meter) combine(n *node, a, b Value) Value {
	if !m.spend(a.readingSteps() + b.readingSteps()) {
		return tooCostly
	}
	switch {
	case a.kind() == kindString && b.isNumber(), a.isNumber() && b.kind() == kindString:
		return failf("cannot compute %s %s %s: convert one with double() or string()", a.typeName(), n.name, b.typeName())
	case a.kind() != b.kind():
	case a.kind() == kindString && n.op == opAdd:
		return Text(a.str() + b.str())
	case a.kind() == kindArray && n.op == opAdd:
		_, left := m.open(a)
		_, right := m.open(b)
		return List(slices.Concat(left, right))
	case a.kind() == kindNative:
		m.spend(librarySteps)
		var v Value
		if adder, ok := a.form.native.(traits.Adder); ok && n.op == opAdd {
			v = fromCEL(adder.Add(b.form.native))
		} else if subtractor, ok := a.form.native.(traits.Subtractor); ok && n.op == opSubtract {
			v = fromCEL(subtractor.Subtract(b.form.native))
		}
		if v.kind() == kindNative {
			return v
		}
	}
	return failf("cannot compute %s %s %s", a.typeName(), n.name, b.typeName())
}
