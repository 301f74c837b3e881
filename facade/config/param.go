package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/portico-bff/portico/internal/expr"
)

// Param is what the config says about a query parameter.
type Param struct {
	written
	Type        ParamType `yaml:"type" doc:"how expressions see it; text unless set. Any other value gets 400"`
	Default     string    `yaml:"default" doc:"its value when the client sends none"`
	Required    bool      `yaml:"required" doc:"refuse a request without it"`
	Description string    `yaml:"description" doc:"shown in the OpenAPI document"`
}

// Parameter is a query parameter that an endpoint uses.
type Parameter struct {
	Name string
	Param
}

// ParamType is the type of a parameter. An array holds the text of each repeat.
type ParamType string

var paramTypes = []ParamType{"string", "integer", "number", "boolean", "array"}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *ParamType) UnmarshalText(text []byte) error { return choose(t, text, paramTypes...) }

// Value returns the parameter as expressions see it, from what a request gave.
// An empty text counts as none. The error says what the value must be.
func (p Param) Value(texts []string) (value expr.Value, err error) {
	var all []expr.Value
	for _, text := range texts {
		if text == "" {
			continue
		}
		if value, err = p.Type.read(text); err != nil {
			return value, err
		}
		all = append(all, value)
	}
	if p.Type == "array" {
		return expr.List(all), nil
	}
	return append(all, expr.Value{})[0], nil
}

func (t ParamType) read(text string) (expr.Value, error) {
	switch t {
	case "boolean":
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return expr.Value{}, errors.New("true or false")
		}
		return expr.Bool(strings.EqualFold(text, "true")), nil
	case "integer", "number":
		value, err := expr.Number(text)
		if t == "integer" && (err != nil || strings.ContainsAny(text, ".eE")) {
			return value, errors.New("a whole number")
		}
		if err != nil {
			return value, errors.New("a number")
		}
		return value, nil
	}
	return expr.Text(text), nil
}

// Param returns what the config says about a query parameter or a path variable.
func (e *Endpoint) Param(name string) (p Param) {
	if said := e.Params.Get(name); said != nil {
		return *said
	}
	return p
}

func (e *Endpoint) checkParams(k *checker) {
	for _, param := range e.Params {
		p, inPath := param.Value, slices.Contains(e.Pattern.Names, param.Name)
		switch {
		case strings.HasPrefix(param.Name, ClaimPrefix) || inPath && (p.Type == "" || p.has("default")):
			k.add(param.Line, "%s does not come from the query; remove it from params, unless it is to give a path variable a type", param.Name)
		case p.Required && p.Default != "":
			k.add(param.Line, "%s has a default, so it cannot be required; remove one", param.Name)
		}
		if _, err := p.Value([]string{p.Default}); err != nil {
			k.add(p.line("default"), "the default of %s must be %v", param.Name, err)
		}
		if !inPath {
			e.Parameters = append(e.Parameters, Parameter{param.Name, p})
		}
	}
}

// wantParameter notes a name that must be a parameter. A template further on may yet make it one.
func (e *Endpoint) wantParameter(line int, name string) {
	e.wanted = append(e.wanted, Named[struct{}]{Name: name, Line: line})
}

func (e *Endpoint) checkWanted(k *checker) {
	for _, wanted := range e.wanted {
		if !e.Declares(wanted.Name) || strings.HasPrefix(wanted.Name, ClaimPrefix) {
			k.add(wanted.Line, "%s has no parameter %s; list it in the endpoint's params", e.Name(), wanted.Name)
		}
	}
}
