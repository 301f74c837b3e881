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

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/uri"
)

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
	for _, program := range p.programs {
		if reads(program, string(config.RequestBody)) {
			return true
		}
	}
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
	reference, err := p.reference(index, in)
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
	case step.Body.text() != "" || step.Body.Fields != nil:
		if call.Body, err = p.appendValue(nil, index, step.Body, in); err != nil {
			return Call{}, err
		}
		if call.Body == nil {
			return Call{}, missing(step, step.Body.text())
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

func (p *Plan) reference(index int, in Input) (_ string, err error) {
	step := &p.Steps[index]
	template := step.template
	if template == nil {
		if template, err = uri.ParseTemplate(step.Template); err != nil {
			return "", err
		}
	}
	values := map[string][]string{}
	for _, v := range template.Variables {
		given := Value{Source: step.Vars[v.Name]}
		if i := slices.IndexFunc(step.ComputedVars, func(computed Value) bool { return computed.Name == v.Name }); i >= 0 {
			given = step.ComputedVars[i]
		}
		if values[v.Name] = p.Variables[v.Name]; given.text() != "" {
			found, err := p.find(index, given, in)
			if err != nil {
				return "", err
			}
			values[v.Name] = texts(found)
		}
		// Without it the URL would name another resource, such as the whole collection.
		if v.InPath && (len(values[v.Name]) == 0 || slices.Contains(values[v.Name], "")) {
			return "", missing(step, cmp.Or(given.text(), v.Name))
		}
	}
	return template.Expand(func(name string) []string { return values[name] })
}

func missing(step *Step, source string) Refusal {
	switch {
	case strings.HasPrefix(source, config.ClaimPrefix):
		return Refusal{http.StatusForbidden, fmt.Sprintf("This needs a token with %s.", source)}
	case strings.Contains(source, "steps."):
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
func (p *Plan) appendValue(text []byte, index int, v Value, in Input) ([]byte, error) {
	if v.text() != "" {
		found, err := p.find(index, v, in)
		if !found.Exists() {
			return nil, err
		}
		return append(text, found.Raw...), nil
	}
	text = append(text, '{')
	separator := ""
	for _, field := range v.Fields {
		named := append(gjson.AppendJSONString(append(text, separator...), field.Name), ':')
		whole, err := p.appendValue(named, index, field, in)
		if err != nil {
			return nil, err
		}
		if whole != nil {
			text, separator = whole, ","
		}
	}
	return append(text, '}'), nil
}

func (p *Plan) find(index int, v Value, in Input) (gjson.Result, error) {
	if v.Expr != "" {
		return p.compute(index, v.Expr, in)
	}
	return p.lookup(v.Source, in), nil
}

// later stands for a value from a step that has not run yet.
var later = asJSON("later")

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
		return later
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
