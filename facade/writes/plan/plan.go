// Package plan turns a step and the answers before it into a request. It does no
// I/O. A job stores its own Plan, so that a change of config cannot alter it.
package plan

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/uri"
)

var (
	// Preconditions go to the first step (RFC 9110 §13.1). The others are only for GET.
	Preconditions = []string{"If-Match", "If-None-Match", "If-Unmodified-Since"}
	// BodyHeaders go wherever the request's body goes. Without Content-Range, a
	// part would replace the whole (§14.5).
	BodyHeaders = []string{"Content-Type", "Content-Encoding", "Content-Language", "Content-Range"}
)

// Plan is all that a request asks for, except its body.
type Plan struct {
	Steps []Step `json:"steps"`
	// Result is the index of the step whose answer is the job's.
	Result int `json:"result"`
	// Each is the path to a bulk submission's items, or "".
	Each string `json:"each,omitempty"`
	// Variables are the request's path variables, query parameters and claims.
	Variables map[string][]string `json:"variables,omitempty"`
	// Header holds those of the request's headers that some step sends.
	Header map[string]string `json:"header,omitempty"`
	// Inputs are what expressions read of the request, such as claims.sub.
	Inputs map[string]json.RawMessage `json:"inputs,omitempty"`

	// programs holds the expressions by their text. Copies of a plan share it.
	programs map[string]*expr.Program
}

// Step is a config.Step as it is stored.
type Step struct {
	Name     string `json:"name"`
	Method   string `json:"method"`
	Upstream string `json:"upstream"`
	// Base is the upstream's URL, by which it is found if it has been renamed.
	Base     string            `json:"base"`
	Template string            `json:"template"`
	Vars     map[string]string `json:"vars,omitempty"`
	// ComputedVars are the variables that have an expression, where Vars have a source.
	ComputedVars []Value  `json:"computed_vars,omitempty"`
	Body         Value    `json:"body,omitzero"`
	Forward      []string `json:"forward,omitempty"`
	TimeoutMS    int64    `json:"timeout_ms"`
	Retries      int      `json:"retries"`
	Repeatable   bool     `json:"repeatable,omitempty"`
	// TakesCredential is set if Forward names one.
	TakesCredential bool `json:"takes_credential,omitempty"`

	template *uri.Template
}

// Timeout is the time for one attempt.
func (s *Step) Timeout() time.Duration { return time.Duration(s.TimeoutMS) * time.Millisecond }

// Value is a source, an expression, or an object of further values.
type Value struct {
	Name   string  `json:"name,omitempty"`
	Source string  `json:"source,omitempty"`
	Expr   string  `json:"expr,omitempty"`
	Fields []Value `json:"fields,omitempty"`
}

// Compile returns the plan of an endpoint, without Variables, Header and Inputs.
func Compile(c *config.Config, e *config.Endpoint) Plan {
	p := Plan{Each: string(e.Each), programs: map[string]*expr.Program{}}
	for i, s := range e.Sequence {
		place := s.Send.Place
		step := Step{
			Name: s.Name, Method: s.Send.Method, Upstream: place.Upstream, Base: c.Upstreams.Get(place.Upstream).URL.String(),
			Template: place.Template.String(), template: place.Template, Vars: map[string]string{},
			Forward:   config.Strings(s.Forward),
			TimeoutMS: max(s.Timeout.Milliseconds(), 1), Retries: s.Retries, Repeatable: s.Repeatable,
		}
		step.TakesCredential = slices.ContainsFunc(step.Forward, func(name string) bool { return slices.Contains(e.Credentials, name) })
		if step.Body = p.compile("", s.Body); s.Fields != nil {
			step.Body = p.compile("", config.StepField{Fields: s.Fields})
		}
		for _, v := range s.Vars {
			if v.Value.Expr != nil {
				step.ComputedVars = append(step.ComputedVars, p.compile(v.Name, v.Value))
			} else {
				step.Vars[v.Name] = string(v.Value.Copy)
			}
		}
		if p.Steps = append(p.Steps, step); s.Name == e.Result {
			p.Result = i
		}
	}
	return p
}

func (p *Plan) compile(name string, f config.StepField) Value {
	v := Value{Name: name, Source: string(f.Copy)}
	if f.Expr != nil {
		v.Expr = f.Expr.String()
		p.programs[v.Expr] = f.Expr.Program
	}
	if f.Fields != nil && len(f.Fields) == 0 {
		v.Source = "!{}" // an empty list of fields would not survive storage
	}
	for _, field := range f.Fields {
		v.Fields = append(v.Fields, p.compile(field.Name, field.Value))
	}
	return v
}

// text returns the source or the expression, or "" for an object.
func (v Value) text() string { return cmp.Or(v.Source, v.Expr) }
