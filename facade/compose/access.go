package compose

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/problem"
)

// Authorize holds a request to its endpoint's scopes and allow. Call it after
// the token is verified, and before any lookup.
func Authorize(e *config.Endpoint, r *Request) *problem.Error {
	for _, scope := range e.Scopes {
		if r.Claims == nil || !r.Claims.HasScope(scope) {
			needed := strings.Join(e.Scopes, " ")
			return &problem.Error{
				Status: http.StatusForbidden, Detail: "The token needs these scopes: " + needed + ".",
				Challenge: `Bearer error="insufficient_scope", scope=` + strconv.Quote(needed), // RFC 6750 §3.1
			}
		}
	}
	if e.Allowed == nil {
		return nil
	}
	program := e.Allowed.Rest
	if program == nil {
		program = &e.Allowed.Parts[0]
	}
	var buffer [8]expr.Value
	var variables Variables
	inputs := buffer[:0]
	for _, o := range program.Operands {
		input := e.Operands[o.Index]
		if variables == nil && (input.Kind == screen.PathVariable || input.Kind == screen.QueryParameter) {
			var invalid *problem.Error
			if variables, invalid = Bind(e, r); invalid != nil {
				return invalid
			}
		}
		// The rule would see one value, and a template would send the others too.
		if input.Kind == screen.QueryParameter && len(variables.values(input.Name)) > 1 && e.Param(input.Name).Type != "array" {
			return badRequest("the query parameter %s may be given only once", input.Name)
		}
		inputs = append(inputs, operand(e, input, r, variables))
	}
	// A condition that fails allows nothing.
	if value, err := program.Eval(inputs); err == nil {
		if allowed, _ := value.Truth(); allowed {
			return nil
		}
	}
	return &problem.Error{Status: http.StatusForbidden, Detail: "This endpoint's rule does not allow the request."}
}
