// Package plan turns a step and the answers before it into a request. It does no
// I/O. A job stores its own Plan, so that a change of config cannot alter it.
package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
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
}

// Step is a config.Step as it is stored.
type Step struct {
	Name     string `json:"name"`
	Method   string `json:"method"`
	Upstream string `json:"upstream"`
	// Base is the upstream's URL, by which it is found if it has been renamed.
	Base       string            `json:"base"`
	Template   string            `json:"template"`
	Vars       map[string]string `json:"vars,omitempty"`
	Body       Value             `json:"body,omitzero"`
	Forward    []string          `json:"forward,omitempty"`
	TimeoutMS  int64             `json:"timeout_ms"`
	Retries    int               `json:"retries"`
	Repeatable bool              `json:"repeatable,omitempty"`
	// TakesCredential is set if Forward names one.
	TakesCredential bool `json:"takes_credential,omitempty"`

	template *uri.Template
}

// Timeout is the time for one attempt.
func (s *Step) Timeout() time.Duration { return time.Duration(s.TimeoutMS) * time.Millisecond }

// Value is a source, or an object of further values.
type Value struct {
	Name   string  `json:"name,omitempty"`
	Source string  `json:"source,omitempty"`
	Fields []Value `json:"fields,omitempty"`
}

// Compile returns the plan of an endpoint, without Variables and Header.
func Compile(c *config.Config, e *config.Endpoint) Plan {
	p := Plan{Each: string(e.Each)}
	for i, s := range e.Sequence {
		place := s.Send.Place
		step := Step{
			Name: s.Name, Method: s.Send.Method, Upstream: place.Upstream, Base: c.Upstreams.Get(place.Upstream).URL.String(),
			Template: place.Template.String(), template: place.Template, Vars: map[string]string{},
			Body: Value{Source: string(s.Body), Fields: compileFields(s.Fields)}, Forward: config.Strings(s.Forward),
			TimeoutMS: max(s.Timeout.Milliseconds(), 1), Retries: s.Retries, Repeatable: s.Repeatable,
		}
		step.TakesCredential = slices.ContainsFunc(step.Forward, func(name string) bool { return slices.Contains(e.Credentials, name) })
		if s.Fields != nil {
			step.Body.Source = emptyObject(s.Fields)
		}
		for _, v := range s.Vars {
			step.Vars[v.Name] = string(v.Value)
		}
		if p.Steps = append(p.Steps, step); s.Name == e.Result {
			p.Result = i
		}
	}
	return p
}

func compileFields(fields config.Ordered[config.StepField]) (values []Value) {
	for _, f := range fields {
		values = append(values, Value{f.Name, cmp.Or(string(f.Value.Copy), emptyObject(f.Value.Fields)), compileFields(f.Value.Fields)})
	}
	return values
}

// emptyObject spells an object with no fields as a constant, so that it survives storage.
func emptyObject(fields config.Ordered[config.StepField]) string {
	if len(fields) == 0 {
		return "!{}"
	}
	return ""
}

// Answer is what a later step can use of an earlier one's.
type Answer struct {
	Status         int
	Location, ETag string
	Body           []byte
}

// Input is what differs between the jobs of one plan.
type Input struct {
	// Body is the request's body, or one item of it.
	Body []byte
	// Answers has one element for each step that has succeeded.
	Answers []Answer
}

// Call is a step's request.
type Call struct {
	// Reference is the path and query below the upstream's base path.
	Reference string
	Header    http.Header
	Body      []byte
}

// Items splits a request's body into the bodies of its jobs.
func (p *Plan) Items(body []byte, limit int) ([][]byte, error) {
	if p.Each == "" && !p.readsBody() {
		return [][]byte{body}, nil
	}
	body = withoutBOM(body)
	if !json.Valid(body) {
		return nil, Refusal{http.StatusBadRequest, "The body must be JSON, and not compressed."}
	}
	if p.Each == "" {
		return [][]byte{body}, nil
	}
	var items [][]byte
	if list := gjson.GetBytes(body, p.Each); list.IsArray() {
		list.ForEach(func(_, item gjson.Result) bool {
			items = append(items, []byte(item.Raw))
			return len(items) <= limit
		})
	}
	switch {
	case len(items) == 0:
		return nil, Refusal{http.StatusBadRequest, fmt.Sprintf("The body needs an array with at least one element at %s.", p.Each)}
	case len(items) > limit:
		return nil, Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("A submission may have at most %d items.", limit)}
	}
	return items, nil
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// readsBody reports whether a step needs the request's body to be JSON.
func (p *Plan) readsBody() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool {
		for _, source := range s.Vars {
			if fromBody(source) {
				return true
			}
		}
		return s.Body.Source != string(config.RequestBody) && s.Body.readsBody()
	})
}

func (v Value) readsBody() bool {
	return fromBody(v.Source) || slices.ContainsFunc(v.Fields, Value.readsBody)
}

func fromBody(source string) bool { return source == "body" || strings.HasPrefix(source, "body.") }

// Refusal is why a step cannot be made from its input. It quotes none of that input.
type Refusal struct {
	Status int
	Detail string
}

func (r Refusal) Error() string { return r.Detail }

// Build returns the request of a step. A value from a step that has no answer in
// the input yet is made up, so that a whole sequence can be checked before it starts.
func (p *Plan) Build(index int, in Input) (Call, error) {
	step := &p.Steps[index]
	reference, err := p.reference(step, in)
	if err != nil {
		return Call{}, err
	}
	call := Call{Reference: reference, Header: http.Header{}}
	carried := slices.Clip(step.Forward)
	if index == 0 {
		carried = append(carried, Preconditions...)
	}
	switch {
	case step.Body.Source == string(config.RequestBody) && p.Each == "":
		call.Body, carried = in.Body, append(carried, BodyHeaders...)
	case step.Body.Source != "" || step.Body.Fields != nil:
		if call.Body = p.appendValue(nil, step.Body, in); call.Body == nil {
			return Call{}, missing(step, step.Body.Source)
		}
		call.Header.Set("Content-Type", "application/json")
	}
	for _, name := range carried {
		if value := p.Header[name]; value != "" {
			call.Header.Set(name, value)
		}
	}
	return call, nil
}

func (p *Plan) reference(step *Step, in Input) (_ string, err error) {
	template := step.template
	if template == nil {
		if template, err = uri.ParseTemplate(step.Template); err != nil {
			return "", err
		}
	}
	values := map[string][]string{}
	for _, v := range template.Variables {
		source, named := step.Vars[v.Name]
		if values[v.Name] = p.Variables[v.Name]; named {
			values[v.Name] = texts(p.lookup(source, in))
		}
		// Without it the URL would name another resource, such as the whole collection.
		if v.InPath && (len(values[v.Name]) == 0 || slices.Contains(values[v.Name], "")) {
			return "", missing(step, cmp.Or(source, v.Name))
		}
	}
	return template.Expand(func(name string) []string { return values[name] })
}

func missing(step *Step, source string) Refusal {
	switch {
	case strings.HasPrefix(source, config.ClaimPrefix):
		return Refusal{http.StatusForbidden, fmt.Sprintf("This needs a token with %s.", source)}
	case strings.HasPrefix(source, "steps."):
		return Refusal{http.StatusBadGateway, fmt.Sprintf("The step %s needs %s, which the upstream did not give.", step.Name, source)}
	}
	return Refusal{http.StatusBadRequest, fmt.Sprintf("The request has no usable value for %s.", source)}
}

// texts returns a scalar, or an array's scalars, as template values. Numbers keep their digits.
func texts(value gjson.Result) (all []string) {
	for _, v := range value.Array() {
		switch v.Type {
		case gjson.String:
			all = append(all, v.Str)
		case gjson.Number, gjson.True, gjson.False:
			all = append(all, v.Raw)
		default:
		}
	}
	return all
}

// appendValue returns nil if the value is absent. An absent field is left out,
// since null would tell a merge patch to delete it.
func (p *Plan) appendValue(text []byte, v Value, in Input) []byte {
	if v.Source != "" {
		if found := p.lookup(v.Source, in); found.Exists() {
			return append(text, found.Raw...)
		}
		return nil
	}
	text = append(text, '{')
	separator := ""
	for _, field := range v.Fields {
		named := append(gjson.AppendJSONString(append(text, separator...), field.Name), ':')
		if whole := p.appendValue(named, field, in); whole != nil {
			text, separator = whole, ","
		}
	}
	return append(text, '}')
}

func (p *Plan) lookup(source string, in Input) gjson.Result {
	if constant, ok := strings.CutPrefix(source, "!"); ok {
		return gjson.Parse(constant)
	}
	root, rest, _ := strings.Cut(source, ".")
	switch root {
	case "params":
		return asJSON(p.Variables[rest]...)
	case "claims":
		return asJSON(p.Variables[source]...)
	case "body":
		return within(in.Body, rest)
	}
	name, rest, _ := strings.Cut(rest, ".")
	index := slices.IndexFunc(p.Steps, func(s Step) bool { return s.Name == name })
	if index < 0 || index >= len(in.Answers) {
		return asJSON("later")
	}
	answer := in.Answers[index]
	switch part, path, _ := strings.Cut(rest, "."); {
	case part == "status":
		return gjson.Parse(strconv.Itoa(answer.Status))
	case part == "location" && answer.Location != "":
		return asJSON(answer.Location)
	case part == "etag" && answer.ETag != "":
		return asJSON(answer.ETag)
	case part == "body" && json.Valid(withoutBOM(answer.Body)):
		return within(withoutBOM(answer.Body), path)
	}
	return gjson.Result{}
}

func within(document []byte, path string) gjson.Result {
	return gjson.GetBytes(document, cmp.Or(path, "@this"))
}

// asJSON returns one value as a string, and several as an array.
func asJSON(values ...string) gjson.Result {
	switch len(values) {
	case 0:
		return gjson.Result{}
	case 1:
		return gjson.ParseBytes(gjson.AppendJSONString(nil, values[0]))
	}
	list, _ := json.Marshal(values) // strings cannot fail
	return gjson.ParseBytes(list)
}
