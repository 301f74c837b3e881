package plan

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/expr"
)

// Parse readies the expressions of a plan that was read from storage.
func (p *Plan) Parse() error {
	var parse func(values ...Value) error
	parse = func(values ...Value) (err error) {
		for _, v := range values {
			if v.Expr != "" {
				p.programs[v.Expr], err = expr.Parse(v.Expr)
			} else {
				err = parse(v.Fields...)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	p.programs = map[string]*expr.Program{}
	for _, step := range p.Steps {
		if err := parse(append(slices.Clip(step.ComputedVars), step.Body)...); err != nil {
			return err
		}
	}
	return nil
}

// HasExpressions reports whether any step computes a value.
func (p *Plan) HasExpressions() bool { return len(p.programs) > 0 }

// Bind keeps, in Inputs, the parameters, claims and headers that the expressions read.
func (p *Plan) Bind(read func(expr.Input) expr.Value) {
	if p.HasExpressions() {
		p.Inputs = map[string]json.RawMessage{}
	}
	for _, program := range p.programs {
		for _, input := range program.Inputs() {
			if input.Kind != expr.Name {
				p.Inputs[input.String()] = read(input).AppendJSON(nil)
			}
		}
	}
}

func reads(program *expr.Program, name string) bool {
	return slices.Contains(program.Inputs(), expr.Input{Kind: expr.Name, Name: name})
}

// compute evaluates an expression of the step at index. Null counts as absent.
func (p *Plan) compute(index int, source string, in Input) (gjson.Result, error) {
	program := p.programs[source]
	fromSteps := reads(program, config.StepsName)
	if fromSteps && len(in.Answers) < index {
		return later, nil
	}
	inputs := make([]expr.Value, len(program.Inputs()))
	for i, input := range program.Inputs() {
		switch {
		case input.Kind != expr.Name:
			inputs[i] = expr.JSON(string(p.Inputs[input.String()]))
		case input.Name == config.StepsName:
			inputs[i] = p.answers(in)
		default:
			inputs[i] = expr.JSON(string(in.Body))
		}
	}
	value, err := program.Eval(inputs)
	if err != nil {
		refusal := Refusal{http.StatusBadRequest, fmt.Sprintf("The step %s cannot compute %s: %v.", p.Steps[index].Name, source, err)}
		if fromSteps {
			refusal.Status = http.StatusBadGateway
		}
		return gjson.Result{}, refusal
	}
	if value.IsNull() {
		return gjson.Result{}, nil
	}
	return gjson.ParseBytes(value.AppendJSON(nil)), nil
}

// answers returns the value of steps, which has the members that sources can name.
func (p *Plan) answers(in Input) expr.Value {
	parts := []string{"status", "location", "etag", "body"}
	var names []string
	var steps []expr.Value
	for _, step := range p.Steps[:len(in.Answers)] {
		var values []expr.Value
		for _, part := range parts {
			values = append(values, expr.JSON(p.lookup("steps."+step.Name+"."+part, in).Raw))
		}
		names, steps = append(names, step.Name), append(steps, expr.Object(parts, values))
	}
	return expr.Object(names, steps)
}
