package expr

import "slices"

// loop evaluates all, exists, exists_one, filter, map and sortBy. Over an object they visit
// its keys, in the order in which they were written.
func (e *evaluation) loop(n *node) Value {
	over := e.eval(n.args[0])
	switch {
	case over.failed():
		return over
	case over.IsNull():
		return e.null(n)
	case !over.isContainer():
		return failf("%s needs an array or object, but the type is %s", n.name, over.typeName())
	}
	keys, items := e.open(over)
	if over.kind() == kindObject {
		items = make([]Value, len(keys))
		for i, key := range keys {
			items[i] = Text(key)
		}
	}
	if e.exhausted() {
		return tooCostly
	}
	if n.op == opAll || n.op == opExists {
		return e.quantify(n, items)
	}
	results := e.collect(n, items)
	switch {
	case results.failed():
		return results
	case n.op == opExistsOne:
		return Bool(len(results.Items()) == 1)
	case n.op == opSortBy:
		return e.sorted(items, results.Items())
	default:
		return results
	}
}

// quantify is `&&` or `||` over the body's value for each item.
func (e *evaluation) quantify(n *node, items []Value) Value {
	result := Bool(n.op == opAll)
	for _, item := range items {
		if !e.spend(n.steps) {
			return tooCostly
		}
		e.locals[n.slot] = item
		v := e.condition(n.args[1])
		if decides(v, n.op == opExists) {
			return v
		}
		if v.failed() && e.spend(librarySteps) && !result.failed() { // Making an error takes time too.
			result = v
		}
	}
	return result
}

// collect lists the items that pass the loop's condition, if it has one, each replaced by
// the loop's transform, if it has one.
func (e *evaluation) collect(n *node, items []Value) Value {
	transforms := n.op == opMap || n.op == opSortBy
	filters := !transforms || len(n.args) == 3
	results := make([]Value, 0, len(items))
	for _, item := range items {
		if !e.spend(n.steps) {
			return tooCostly
		}
		e.locals[n.slot] = item
		if filters {
			keep := e.condition(n.args[1])
			if keep.failed() {
				return keep
			}
			if keep.n == 0 {
				continue
			}
		}
		if transforms {
			if item = e.built(e.eval(n.args[len(n.args)-1])); item.failed() {
				return item
			}
		}
		results = append(results, item)
	}
	return List(results)
}

// sorted orders items by their keys. It is stable, with null last.
func (m *meter) sorted(items, keys []Value) Value {
	positions := make([]int, len(items))
	for i := range positions {
		positions[i] = i
	}
	var failure error
	slices.SortFunc(positions, func(i, j int) (order int) {
		if failure != nil || !m.spend(1) {
			return 0
		}
		if order, failure = m.compare(keys[i], keys[j]); order != 0 {
			return order
		}
		return i - j
	})
	if failure != nil {
		return Failed(failure)
	}
	results := make([]Value, len(items))
	for i, position := range positions {
		results[i] = items[position]
	}
	return List(results)
}
