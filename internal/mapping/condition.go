package mapping

import (
	"slices"

	"github.com/portico-bff/portico/internal/expr"
)

// CompileCondition compiles a topic's "when", in which this is the record's value.
func CompileCondition(source string) (*expr.Program, error) {
	return expr.Compile(source, expr.Scope{This: true})
}

// Holds evaluates a condition whose every input is the one value, such as a record's.
func Holds(condition *expr.Program, value expr.Value) (bool, error) {
	result, err := condition.Eval(slices.Repeat([]expr.Value{value}, len(condition.Inputs())))
	if err != nil {
		return false, err
	}
	return result.Truth()
}
