package compose

import (
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/internal/uri"
)

// Variables are the decoded values that a request gives to templates.
type Variables []variable

type variable struct {
	name   string
	values []string
	// value is what values were taken from, for a variable that a document or a let gave.
	value expr.Value
}

// Lookup returns a variable's values, and whether the endpoint has such a variable.
func (v Variables) Lookup(name string) (values []string, declared bool) {
	if i := v.index(name); i >= 0 {
		return v[i].values, true
	}
	return nil, false
}

func (v Variables) values(name string) []string {
	values, _ := v.Lookup(name)
	return values
}

func (v Variables) with(name string, values []string) Variables {
	return append(v, variable{name: name, values: values})
}

func (v Variables) withValue(name string, value expr.Value) Variables {
	return append(v, variable{name, appendTexts(nil, value), value})
}

// appendTexts appends the scalars in a value that are not empty, however deep its arrays go.
func appendTexts(texts []string, value expr.Value) []string {
	if value.Type() != "array" {
		return append(texts, slices.DeleteFunc(value.Strings(), func(text string) bool { return text == "" })...)
	}
	for _, element := range value.Items() {
		texts = appendTexts(texts, element)
	}
	return texts
}

func (v Variables) index(name string) int {
	return slices.IndexFunc(v, func(v variable) bool { return v.name == name })
}

// Bind decodes and checks the variables that e takes from r.
func Bind(e *config.Endpoint, r *Request) (Variables, *problem.Error) {
	all := make(Variables, 0, len(e.Parameters)+len(r.Path)+len(e.Claims)+1)
	for _, p := range e.Parameters {
		all = append(all, variable{name: p.Name})
	}
	if e.Narrowable() {
		all = append(all, variable{name: config.FieldsParameter})
	}
	// Only query parameters are listed so far, so the query can set nothing else.
	for rest := r.Query; rest != ""; {
		var name, raw string
		name, raw, rest = nextParameter(rest)
		if i := all.index(name); i >= 0 {
			value, err := url.QueryUnescape(raw)
			if err != nil || !utf8.ValidString(value) {
				return nil, badRequest("the query parameter %s is not percent-encoded UTF-8", name)
			}
			all[i].values = append(all[i].values, strings.Clone(value))
		}
	}
	for i, p := range e.Parameters {
		switch {
		case !isEmpty(all[i].values):
		case p.Required:
			return nil, badRequest("the query parameter %s is required", p.Name)
		case p.Default != "":
			all[i].values = []string{p.Default}
		}
	}
	for i, name := range e.Pattern.Names {
		value, err := url.PathUnescape(r.Path[i])
		if err != nil || !utf8.ValidString(value) {
			return nil, badRequest("the %s in the path is not percent-encoded UTF-8", name)
		}
		if uri.Climbs(r.Path[i]) {
			return nil, badRequest("the path holds a . or .. segment")
		}
		all = slices.Insert(all, 0, variable{name: name, values: []string{strings.Clone(value)}})
	}
	for _, p := range e.Params {
		if p.Value.Type == "" {
			continue
		}
		if _, err := p.Value.Value(all.values(p.Name)); err != nil {
			return nil, badRequest("the parameter %s must be %v", p.Name, err)
		}
	}
	for _, name := range e.Claims {
		claim := variable{name: config.ClaimPrefix + name}
		if r.Claims != nil {
			claim.values = r.Claims.Claim(name)
		}
		all = append(all, claim)
	}
	return all, nil
}

func isEmpty(values []string) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return value != "" })
}

// operand returns what an expression reads of a request. It shares no memory with a server's buffers.
func operand(e *config.Endpoint, input screen.Input, r *Request, variables Variables) (value expr.Value) {
	switch input.Kind {
	case screen.Claim:
		return expr.JSON(r.claim(input.Name))
	case screen.Header, screen.Credential:
		if text := r.Headers.Peek(input.Name); len(text) > 0 {
			return expr.Text(strings.ToValidUTF8(string(text), "\ufffd"))
		}
	default:
		value, _ = e.Param(input.Name).Value(variables.values(input.Name)) // Bind has checked it
	}
	return value
}

func operands(e *config.Endpoint, r *Request, variables Variables) []expr.Value {
	if e.Operands == nil {
		return nil
	}
	values := make([]expr.Value, len(e.Operands))
	for i, input := range e.Operands {
		values[i] = operand(e, input, r, variables)
	}
	return values
}
