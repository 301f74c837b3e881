package expr

import (
	"fmt"
	"slices"
)

// evaluation is the state of one Eval. Failures travel as Failed values.
//
// It walks the tree with a switch rather than through closures or an interface: with only
// direct calls, the evaluation and the caller's inputs stay on the stack.
type evaluation struct {
	meter
	inputs []Value
	locals []Value
	note   func(*node) // if not nil, is told where null is met
}

func (e *evaluation) evalWithLocals(n *node, count int) Value {
	var few [4]Value
	inner := *e
	if inner.locals = few[:]; count > len(few) {
		inner.locals = make([]Value, count)
	}
	v := inner.eval(n)
	e.meter = inner.meter
	return v
}

func (e *evaluation) eval(n *node) Value {
	switch n.op {
	case opConstant:
		return n.value
	case opInput:
		v := e.inputs[n.slot]
		if v.failed() {
			return failedInput(n.input, v)
		}
		return v
	case opVariable:
		return e.locals[n.slot]
	case opOnce:
		return e.once(n)
	case opMember:
		return e.member(e.eval(n.args[0]), n.name)
	case opHas:
		return e.has(n)
	case opList:
		return e.list(n)
	case opObject:
		return e.object(n)
	case opCall:
		return e.call(n)
	case opNot:
		v := e.condition(n.args[0])
		if v.failed() {
			return v
		}
		return Bool(v.n == 0)
	case opAnd, opOr:
		return e.logic(n)
	case opChoose:
		v := e.condition(n.args[0])
		if v.failed() {
			return v
		}
		return e.eval(n.args[2-v.n])
	}
	if n.isLoop() {
		return e.loop(n)
	}
	a := e.eval(n.args[0])
	if a.failed() {
		return a
	}
	b := e.eval(n.args[1])
	if b.failed() {
		return b
	}
	return e.operate(n, a, b)
}

func failedInput(in Input, v Value) Value {
	if in.Kind == Captured { // It fails just as it would have in place.
		return v
	}
	return Failed(fmt.Errorf("%s: %w", in, v.Err()))
}

// null is the result of an operation that met null.
func (e *evaluation) null(n *node) Value {
	if e.note != nil {
		e.note(n)
	}
	return Value{}
}

// computedNull marks a local that was computed and is null, unlike one not yet computed.
var computedNull = form{kind: kindNull}

func (e *evaluation) once(n *node) Value {
	v := e.locals[n.slot]
	if v.form == nil {
		if v = e.indexed(e.eval(n.args[0])); v.form == nil {
			v.form = &computedNull
		}
		e.locals[n.slot] = v
	}
	if v.IsNull() {
		return Value{}
	}
	return v
}

// condition evaluates n to a boolean or a failure.
func (e *evaluation) condition(n *node) Value {
	switch v := e.eval(n); v.kind() {
	case kindBool, kindFailed:
		return v
	case kindNull:
		e.null(n)
		return Bool(false)
	default:
		return Failed(operationError(notCondition(v)))
	}
}

// decides reports whether v ends a run of `&&` (decisive is false) or `||`.
func decides(v Value, decisive bool) bool {
	if v.kind() == kindBool {
		return (v.n != 0) == decisive
	}
	return v.fatal()
}

func (e *evaluation) logic(n *node) Value {
	a := e.condition(n.args[0])
	if decides(a, n.op == opOr) {
		return a
	}
	if b := e.condition(n.args[1]); !a.failed() || decides(b, n.op == opOr) {
		return b
	}
	return a
}

func (e *evaluation) member(v Value, name string) Value {
	switch v.kind() {
	case kindObject:
		return e.paid(v.lookup(name))
	case kindNull, kindFailed:
		return v
	default:
		return failf("only an object has members, but the type is %s", v.typeName())
	}
}

func (m *meter) paid(v Value, steps int) Value {
	if !m.spend(steps) {
		return tooCostly
	}
	return v
}

func (e *evaluation) has(n *node) Value {
	v := e.eval(n.args[0])
	if v.kind() == kindObject {
		v = e.member(v, n.name)
	} else if !v.failed() {
		v = Value{}
	}
	return present(v)
}

func present(v Value) Value {
	if v.failed() {
		return v
	}
	return Bool(!v.IsNull())
}

func (e *evaluation) list(n *node) Value {
	items := make([]Value, len(n.args))
	for i, arg := range n.args {
		if items[i] = e.eval(arg); items[i].failed() {
			return items[i]
		}
	}
	return e.built(List(items))
}

func (e *evaluation) object(n *node) Value {
	keys, values := make([]string, len(n.args)/2), make([]Value, len(n.args)/2)
	for i := range keys {
		key := e.key(e.eval(n.args[2*i]))
		if key.failed() {
			return key
		}
		if keys[i] = key.str(); !e.spend(i * (1 + key.readingSteps()) / 8) {
			return tooCostly
		}
		if slices.Contains(keys[:i], keys[i]) {
			return failf("an object has the same key twice")
		}
		if values[i] = e.eval(n.args[2*i+1]); values[i].failed() {
			return values[i]
		}
	}
	return e.built(Object(keys, values))
}

// key turns a number or boolean into text, as JSON has no other keys.
func (m *meter) key(v Value) Value {
	switch v.kind() {
	case kindString, kindFailed:
		return m.paid(v, v.readingSteps())
	case kindBool, kindSmall, kindLong:
		return m.paid(toText(v), v.readingSteps())
	default:
		return failf("a key must be a string, number or boolean, but its type is %s", v.typeName())
	}
}

func (e *evaluation) call(n *node) Value {
	f := n.function
	var args arguments
	steps, metNull := f.steps, false
	for i, arg := range n.args {
		v := e.eval(arg)
		if v.failed() {
			return v
		}
		args[i] = v
		steps += v.readingSteps()
		metNull = metNull || v.IsNull() && f.takesNull&(1<<i) == 0
	}
	if metNull {
		return e.null(n)
	}
	if !e.spend(steps) {
		return tooCostly
	}
	var v Value
	if f.simple != nil {
		v = e.paid(f.simple(args[0], args[1], args[2]))
	} else {
		m := e.meter // A copy, or the indirect call would move every evaluation to the heap.
		v = f.metered(&m, args)
		e.meter = m
	}
	switch {
	case e.exhausted():
		return tooCostly
	case v.IsNull():
		return e.null(n)
	case v.form == &misuseForm:
		return f.misused(args, len(n.args))
	}
	return v
}
