package compose

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/jsondepth"
	"github.com/portico-bff/portico/upstreams"
)

// Answer shapes what a write's upstream answered, by the endpoint's answer node.
type Answer struct{ plan *Plan }

// Answer returns that of the write with this name, such as POST /v1/orders, or nil if it has none.
func (c *Composer) Answer(endpoint string) *Answer { return c.answers[endpoint] }

// Capture returns, as JSON, what the node reads of a request, so that a job can
// be shaped when the request is long gone. It may hold claims and headers.
func (a *Answer) Capture(r *Request, variables Variables) []byte {
	e := a.plan.Endpoint
	var names []string
	var values []expr.Value
	for _, input := range e.Root.Inputs {
		names, values = append(names, operandName(input)), append(values, operand(e, input, r, variables))
	}
	return expr.Object(names, values).AppendJSON(nil)
}

func operandName(input screen.Input) string {
	switch input.Kind {
	case screen.Claim:
		return "claims." + input.Name
	case screen.Header, screen.Credential:
		return "header." + input.Name
	}
	return "params." + input.Name
}

// Shape returns what the client sees of body, which from answered. captured is
// from Capture, and what it lacks is null.
func (a *Answer) Shape(body []byte, from upstreams.Target, captured []byte) (_ []byte, failure error) {
	defer a.plan.survive(&failure)
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if jsondepth.Exceeds(body, 256) || !gjson.ValidBytes(body) || !utf8.Valid(body) {
		return nil, errors.New("the answer is not JSON")
	}
	e := a.plan.Endpoint
	o := &outline{root: e.Root}
	p := projector{plan: a.plan, source: upstreams.Read{Target: from}, root: gjson.ParseBytes(body)}
	if p.value(&o.fragment, e.Root, p.root); p.swollen() {
		return nil, errSwollen
	}
	b := &build{Composer: a.plan.composer, plan: a.plan, outline: o, request: &Request{}, scratch: scratches.Get().(*scratch)}
	defer b.scratch.release()
	for _, input := range e.Operands {
		b.operands = append(b.operands, expr.JSON(string(captured)).Member(operandName(input)))
	}
	top, err := b.gather()
	if err != nil {
		return nil, err
	}
	page, err := b.render(top, false)
	if err != nil {
		return nil, err
	}
	return page.Body, nil
}
