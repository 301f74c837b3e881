package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
)

// site is a node that is being compiled, and what is in scope at one of its keys.
type site struct {
	*checker
	endpoint *Endpoint
	node     *screen.Node
	nodePlace
}

// letEntry is a let in scope. It is compiled when it is first read, so that lets can be written in any order.
type letEntry struct {
	*screen.Let
	source    *Named[Node]
	place     nodePlace
	compiling bool
}

var (
	identifier    = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	reservedNames = []string{"this", "root", "params", "claims", "header", "true", "false", "null", "in"}
)

// addLets brings the node's lets into scope, and compiles them.
func (s *site) addLets(lets Ordered[Node]) {
	outer := len(s.lets)
	s.lets = slices.Clip(s.lets)
	for i := range lets {
		if name := lets[i].Name; !identifier.MatchString(name) || slices.Contains(reservedNames, name) {
			s.add(lets[i].Line, "%q cannot name a let; use letters, digits and _, and none of %s", name, strings.Join(reservedNames, ", "))
		}
		let := &screen.Let{Name: lets[i].Name, Owner: s.node, Index: i}
		s.lets, s.node.Lets = append(s.lets, &letEntry{Let: let, source: &lets[i]}), append(s.node.Lets, let)
	}
	for _, entry := range s.lets[outer:] {
		entry.place = s.nodePlace
		entry.place.name = entry.Name
	}
	for _, entry := range s.lets[outer:] {
		s.let(entry.Name, entry.source.Line)
	}
}

// let returns the let of that name, or nil.
func (s site) let(name string, line int) *screen.Let {
	for _, entry := range slices.Backward(s.lets) {
		switch {
		case entry.Name != name:
			continue
		case entry.compiling:
			s.add(line, "the let %s needs its own value here; break the cycle, or rename one if an outer name was meant", name)
			return &screen.Let{Name: name, Node: screen.NewNode(name, nil)}
		case entry.Node == nil:
			entry.compiling = true
			entry.Node, entry.compiling = entry.source.Value.compile(s.checker, s.endpoint, entry.place), false
		}
		return entry.Let
	}
	return nil
}

// atHand reports whether let's value is known as the site's document is projected.
func (s site) atHand(let *screen.Let) bool { return !let.Node.NeedsPage && let.Node.Depth == s.depth }

// keep notes that a page will read the let for this node.
func (s site) keep(let *screen.Let) {
	let.Kept, s.node.NeedsPage = true, true
	s.node.Reads(let.Node.Inputs...)
}

// formula binds an expression, which may be nil, to what is in scope. variables
// are further names, which belong to the node's fetch.
func (s site) formula(x *Expr, line int, variables ...string) *screen.Formula {
	if x == nil {
		return nil
	}
	f, operands := &screen.Formula{}, map[expr.Input]screen.Operand{}
	for _, input := range x.Inputs() {
		operands[input] = s.operand(input, line, variables)
	}
	early := func(input expr.Input) bool {
		o := operands[input]
		return o.Kind == screen.Current || o.Kind == screen.Document || o.Kind == screen.Named && s.atHand(o.Let)
	}
	bind := func(program *expr.Program) screen.Program {
		bound := screen.Program{Program: program}
		for _, input := range program.Inputs() {
			if input.Kind == expr.Captured {
				operands[input] = screen.Operand{Kind: screen.Captured, Index: input.Index}
			}
			bound.Operands = append(bound.Operands, operands[input])
		}
		return bound
	}
	if !slices.ContainsFunc(x.Inputs(), func(input expr.Input) bool { return !early(input) }) {
		f.Parts = []screen.Program{bind(x.Program)}
		return f
	}
	parts, rest := x.Split(early)
	for _, part := range parts {
		f.Parts = append(f.Parts, bind(part))
	}
	f.Rest, s.node.NeedsPage = new(bind(rest)), true
	for _, o := range f.Rest.Operands {
		switch o.Kind {
		case screen.Named:
			s.keep(o.Let)
			f.Lets, f.Personal = append(f.Lets, o.Let), append(f.Personal, o.Let.Node.Personal...)
		case screen.Requested:
			input := s.endpoint.Operands[o.Index]
			if s.node.Reads(input); input.Kind == screen.Claim || input.Kind == screen.Credential {
				f.Personal = append(f.Personal, o.Index)
			}
		}
	}
	return f
}

func (s site) operand(input expr.Input, line int, variables []string) screen.Operand {
	switch input.Kind {
	case expr.This, expr.Root:
		if !s.document {
			s.add(line, "there is no document for %s here; put a get on this endpoint or around this node", input)
		}
		if input.Kind == expr.Root {
			return screen.Operand{Kind: screen.Document}
		}
		return screen.Operand{Kind: screen.Current}
	case expr.Name:
		if slices.Contains(variables, input.Name) {
			return screen.Operand{Kind: screen.FetchVariable, Name: input.Name}
		}
		if let := s.let(input.Name, line); let != nil {
			return screen.Operand{Kind: screen.Named, Let: let}
		}
		fix := fmt.Sprintf("write this.%s for a member or params.%[1]s for a parameter, or define it under let", input.Name)
		for _, entry := range s.lets {
			variables = append(slices.Clip(variables), entry.Name)
		}
		if guess := suggest(input.Name, variables); strings.HasSuffix(guess, "?") {
			fix = guess
		}
		s.add(line, "nothing here is named %s; %s", input.Name, fix)
		return screen.Operand{Kind: screen.Current}
	}
	return screen.Operand{Kind: screen.Requested, Index: s.endpoint.operand(s.checker, line, input)}
}

// operand returns the place among the endpoint's operands of something in the request.
func (e *Endpoint) operand(k *checker, line int, read expr.Input) int {
	input := screen.Input{Kind: screen.Header, Name: read.Name}
	switch {
	case read.Kind == expr.Param:
		e.wantParameter(line, read.Name)
		input = e.input(read.Name)
	case read.Kind == expr.Claim:
		if input.Kind = screen.Claim; e.Auth == AuthNone {
			k.add(line, "%s needs a verified token; configure auth, and do not set auth: none here", read)
		}
	case k.config.IsCredential(read.Name):
		input.Kind = screen.Credential
	}
	if !slices.Contains(e.Operands, input) {
		e.Operands = append(e.Operands, input)
	}
	return slices.Index(e.Operands, input)
}
