package expr

import "slices"

// numbers returns the elements of an array of numbers. If there is none to return, it gives
// the function's result instead: null for an array that holds null, or else misuse.
func (m *meter) numbers(list Value) (items []Value, instead Value, ok bool) {
	if list.kind() != kindArray {
		return nil, misuse, false
	}
	_, items = m.open(list)
	if slices.ContainsFunc(items, Value.IsNull) {
		return nil, Value{}, false
	}
	return items, misuse, !slices.ContainsFunc(items, func(v Value) bool { return !v.isNumber() })
}

func (m *meter) total(items []Value) Value {
	total := Int(0)
	for i := 0; i < len(items) && !total.failed(); i++ {
		total = m.calculate(opAdd, total, items[i])
	}
	return total
}

func sum(m *meter, args arguments) Value {
	items, instead, ok := m.numbers(args[0])
	if !ok {
		return instead
	}
	return m.total(items)
}

func average(m *meter, args arguments) Value {
	items, instead, ok := m.numbers(args[0])
	if !ok {
		return instead
	}
	if len(items) == 0 {
		return Value{}
	}
	total := m.total(items)
	if total.failed() {
		return total
	}
	return m.calculate(opDivide, total, Int(int64(len(items))))
}

// extreme makes math.least or math.greatest, from the operator by which a number wins.
func extreme(wins opcode) func(*meter, arguments) Value {
	return func(m *meter, args arguments) (best Value) {
		if args[0].isNumber() {
			return args[0]
		}
		items, instead, ok := m.numbers(args[0])
		if !ok {
			return instead
		}
		for _, item := range items {
			won := m.order(wins, item, best)
			if won.failed() {
				return won
			}
			if best.IsNull() || won.n != 0 {
				best = item
			}
		}
		return best
	}
}

func sortList(m *meter, args arguments) Value {
	if args[0].kind() != kindArray {
		return misuse
	}
	_, items := m.open(args[0])
	return m.sorted(items, items)
}

// indexSteps is the cost of adding one element to an index.
const indexSteps = 4

func distinct(m *meter, args arguments) Value {
	if args[0].kind() != kindArray {
		return misuse
	}
	_, items := m.open(args[0])
	var seen index
	var results []Value
	for i, item := range items {
		if !m.inIndex(&seen, item) && m.spend(indexSteps) {
			seen.add(item, i)
			results = append(results, item)
		}
	}
	return List(results)
}

func setwise(f func(m *meter, a, b Value) bool) func(*meter, arguments) Value {
	return func(m *meter, args arguments) Value {
		if args[0].kind() != kindArray || args[1].kind() != kindArray {
			return misuse
		}
		return Bool(f(m, args[0], args[1]))
	}
}

// countIn counts the elements of a that are in b.
func (m *meter) countIn(a, b Value) (count int) {
	b = m.indexed(b)
	_, items := m.open(a)
	for i := 0; i < len(items) && !m.exhausted(); i++ {
		if m.contains(b, items[i]) {
			count++
		}
	}
	return count
}

func (m *meter) subset(a, b Value) bool {
	count, _ := a.count() // countIn pays for reading a.
	return m.countIn(a, b) == count
}

// indexed gives an array or object an index, and pays for it now, as it is built without a meter.
func (m *meter) indexed(v Value) Value {
	if !v.isContainer() || v.isIndexed() {
		return v
	}
	count, steps := v.count()
	return m.paid(v.withIndex(), steps+indexSteps*count)
}
