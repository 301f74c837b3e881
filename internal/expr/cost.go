package expr

import (
	"errors"
	"fmt"
)

// Work is counted in steps, not in time, so that the same inputs always give the same outcome.
// A step takes some tens of nanoseconds. Operators on scalars are paid for in advance, for the
// whole program and for each turn of a loop, so cheap expressions do almost no counting.
const (
	// MaxSteps is the limit for one evaluation.
	MaxSteps = 1_000_000

	bytesPerStep    = 16 // of text or JSON, read or built
	longNumberSteps = 20 // for a number that needs the decimal library
	librarySteps    = 10 // for a call into cel-go
)

// ErrTooCostly is the error of an evaluation that passes the limit on work.
var ErrTooCostly = errors.New("too costly: an expression may take a million steps, or read and build 16 MB")

var tooCostly = Value{form: &form{kind: kindFailed, err: ErrTooCostly}}

// meter counts the steps that an evaluation has left. Once it is exhausted, its methods
// return early with any result, and the evaluation fails whatever they returned.
type meter struct{ left int }

func (m *meter) spend(steps int) bool {
	m.left -= steps
	return m.left >= 0
}

func (m *meter) exhausted() bool { return m.left < 0 }

// built charges for a value that the expression made. Charging by weight also stops a list
// that is small in memory, because it repeats one child, but huge as JSON.
func (m *meter) built(v Value) Value {
	if !m.spend(v.weight() / bytesPerStep) {
		return tooCostly
	}
	return v
}

// open returns the children of an array or object, or none if that is too costly.
func (m *meter) open(v Value) (keys []string, items []Value) {
	if !m.spend(v.weight() / bytesPerStep) {
		return nil, nil
	}
	if len(v.text)/2 > m.left { // There may be too many: find out before they take memory.
		if count, _ := v.count(); count > m.left {
			m.spend(count)
			return nil, nil
		}
	}
	if keys, items = v.children(); !m.spend(len(items)) {
		return nil, nil
	}
	return keys, items
}

// readingSteps is the cost of reading all of a scalar.
func (v Value) readingSteps() int {
	switch v.kind() {
	case kindLong:
		return longNumberSteps + len(v.text)
	case kindArray, kindObject:
		return 0
	default:
		return len(v.text) / bytesPerStep
	}
}

// operationError is the failure of one operation, such as a division by zero. As in CEL,
// `&&` and `||` overlook it if their other side decides. They never overlook a failed input
// or the cost limit. It must not quote a value, which may be a user's.
type operationError string

func (e operationError) Error() string { return string(e) }

func failf(format string, args ...any) Value {
	return Failed(operationError(fmt.Sprintf(format, args...)))
}

func (v Value) fatal() bool {
	_, ordinary := v.Err().(operationError) //nolint:errorlint // A wrapped one is a failed input.
	return v.failed() && !ordinary
}
