package expr

import (
	"cmp"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/traits"
)

// Compare orders two values for a sort: numbers, strings, booleans, versions, timestamps or
// durations, and arrays element by element. Null comes last. Any other pair is an error.
func Compare(a, b Value) (int, error) {
	m := meter{left: MaxSteps}
	order, err := m.compare(a, b)
	if m.exhausted() {
		return 0, ErrTooCostly
	}
	return order, err
}

func (m *meter) compare(a, b Value) (int, error) {
	switch {
	case !m.spend(a.readingSteps() + b.readingSteps()):
		return 0, ErrTooCostly
	case a.isNumber() && b.isNumber():
		if order, ok := compareNumbers(a, b); ok {
			return order, nil
		}
		return 0, outOfRange.Err()
	case a.failed() || b.failed():
		return 0, cmp.Or(a.Err(), b.Err())
	case a.IsNull() || b.IsNull():
		return cmp.Compare(Bool(a.IsNull()).n, Bool(b.IsNull()).n), nil
	case a.kind() != b.kind():
	case a.kind() == kindString:
		return strings.Compare(a.str(), b.str()), nil
	case a.kind() == kindBool:
		return cmp.Compare(a.n, b.n), nil
	case a.kind() == kindVersion:
		return a.form.version.Compare(b.form.version), nil
	case a.kind() == kindArray:
		return m.compareArrays(a, b)
	case a.kind() == kindNative:
		if comparer, ok := a.form.native.(traits.Comparer); ok {
			if order, ok := comparer.Compare(b.form.native).(types.Int); ok {
				return int(order), nil
			}
		}
	}
	return 0, operationError("cannot order " + a.typeName() + " and " + b.typeName())
}

func (m *meter) compareArrays(a, b Value) (int, error) {
	_, left := m.open(a)
	_, right := m.open(b)
	for i := range min(len(left), len(right)) {
		if order, err := m.compare(left[i], right[i]); order != 0 || err != nil {
			return order, err
		}
	}
	return cmp.Compare(len(left), len(right)), nil
}

// equal compares by value. Values of different types are unequal.
func (m *meter) equal(a, b Value) bool {
	if a.kind() == kindSmall && b.kind() == kindSmall {
		return a.form == b.form && a.n == b.n
	}
	if !m.spend(a.readingSteps() + b.readingSteps()) {
		return false
	}
	if a, b = a.normalOrSelf(), b.normalOrSelf(); a.kind() != b.kind() {
		return false
	}
	switch a.kind() {
	case kindSmall:
		return m.equal(a, b)
	case kindString, kindLong:
		return a.str() == b.str()
	case kindVersion:
		return a.form.version.Equal(b.form.version)
	case kindNative:
		return a.form.native.Equal(b.form.native) == types.True
	case kindArray, kindObject:
		return m.equalChildren(a, b)
	default:
		return a.n == b.n
	}
}

func (m *meter) equalChildren(a, b Value) bool {
	leftKeys, left := m.open(a)
	rightKeys, right := m.open(b)
	if len(left) != len(right) {
		return false
	}
	if a.kind() == kindObject {
		// The order of members does not matter, and of a repeated key only the first counts.
		a, b = Object(leftKeys, left).withIndex(), Object(rightKeys, right).withIndex()
		positions := b.index().texts
		for _, key := range leftKeys {
			if i, ok := positions[key]; !ok || !m.spend(4) || !m.equal(a.Member(key), right[i]) {
				return false
			}
		}
		return len(positions) == len(a.index().texts)
	}
	for i := range left {
		if !m.equal(left[i], right[i]) {
			return false
		}
	}
	return true
}
