package expr

import (
	"errors"
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/parser"
	"golang.org/x/net/http/httpguts"
)

const (
	maxSourceBytes = 20_000
	maxNesting     = 100
	foldingSteps   = 500 // the most that is spent on a constant while compiling
)

// The parser expands no macros: has() and the loops arrive as calls, and become nodes of their own.
var celParser = sync.OnceValues(func() (*parser.Parser, error) {
	return parser.NewParser(parser.EnablePrattParser(true), parser.EnableIdentEscapeSyntax(true), parser.MaxRecursionDepth(maxNesting))
})

// Parse is Compile with every name allowed. The caller checks Inputs, or calls Scope.Check.
func Parse(source string) (*Program, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the expression is empty: write one, such as this.price * 2")
	}
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("the expression is longer than %d bytes: divide it with let", maxSourceBytes)
	}
	p, err := celParser()
	if err != nil {
		return nil, err
	}
	parsed, problems := p.Parse(common.NewTextSource(source))
	if all := problems.GetErrors(); len(all) > 0 {
		return nil, syntaxError(source, all[0])
	}
	c := compiler{source: source, offsets: make([]int, 0, len(source)), positions: parsed.SourceInfo()}
	for offset := range source {
		c.offsets = append(c.offsets, offset)
	}
	tree := c.compile(parsed.Expr())
	if c.err != nil {
		return nil, c.err
	}
	return link(source, tree), nil
}

// compiler turns cel-go's syntax tree into nodes.
type compiler struct {
	source    string
	offsets   []int // of each rune in source, since the parser counts in runes
	positions *ast.SourceInfo
	variables []string // of the loops around the current node, outermost first
	err       error    // the first one
}

func (c *compiler) fail(format string, args ...any) *node {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return &node{}
}

func (c *compiler) compile(e ast.Expr) *node {
	n := c.translate(e)
	n.syntax = e
	if c.err != nil || n.op <= opVariable || n.isLoop() || slices.ContainsFunc(n.args, func(arg *node) bool { return arg.op != opConstant }) {
		return n
	}
	metNull := false // which explain must still be able to report
	folding := evaluation{meter: meter{left: foldingSteps}, note: func(*node) { metNull = true }}
	if v := folding.eval(n); !v.failed() && !folding.exhausted() && !metNull {
		return &node{value: v, syntax: e}
	}
	return n
}

func (c *compiler) compileAll(list ...ast.Expr) []*node {
	nodes := make([]*node, len(list))
	for i, e := range list {
		nodes[i] = c.compile(e)
	}
	return nodes
}

func (c *compiler) translate(e ast.Expr) *node {
	switch e.Kind() {
	case ast.LiteralKind:
		return c.literal(e)
	case ast.IdentKind:
		return c.name(e.AsIdent())
	case ast.SelectKind:
		s := e.AsSelect()
		if kind, ok := c.requestMap(s.Operand()); ok {
			return &node{op: opInput, input: Input{Kind: kind, Name: s.FieldName()}}
		}
		return &node{op: opMember, name: s.FieldName(), args: c.compileAll(s.Operand())}
	case ast.ListKind:
		return &node{op: opList, args: c.compileAll(e.AsList().Elements()...)}
	case ast.MapKind:
		n := &node{op: opObject}
		for _, entry := range e.AsMap().Entries() {
			n.args = append(n.args, c.compileAll(entry.AsMapEntry().Key(), entry.AsMapEntry().Value())...)
		}
		return n
	case ast.CallKind:
		return c.call(e.AsCall())
	default:
		return c.fail("an object takes no type name: write {'key': value}")
	}
}

// decimalLiteral finds the digits of a literal, past any minus signs and comments.
var decimalLiteral = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?://[^\n]*|[^\d.])*(\d*\.?\d+(?:[eE][-+]?\d+)?)`)
})

func (c *compiler) literal(e ast.Expr) *node {
	if _, ok := e.AsLiteral().(types.Double); !ok {
		return &node{value: fromCEL(e.AsLiteral())}
	}
	// The parser has rounded it to a float64, so it is read again from the source.
	span, _ := c.positions.GetOffsetRange(e.ID())
	text := decimalLiteral().FindStringSubmatch(c.source[c.offsets[span.Start]:])[1]
	if strings.HasPrefix(fmt.Sprint(e.AsLiteral().Value()), "-") {
		text = "-" + text
	}
	v, err := Number(text)
	if err != nil {
		return c.fail("%w", err)
	}
	e.SetKindCase(ast.NewExprFactory().NewIdent(e.ID(), text)) // so that String keeps every digit
	return &node{value: v}
}

func (c *compiler) name(name string) *node {
	for depth, variable := range slices.Backward(c.variables) {
		if variable == name {
			return &node{op: opVariable, depth: depth}
		}
	}
	switch name = strings.TrimPrefix(name, "."); name { // In CEL, a leading dot looks past the loops' variables.
	case "this":
		return &node{op: opInput, input: Input{Kind: This}}
	case "root":
		return &node{op: opInput, input: Input{Kind: Root}}
	case "params", "claims":
		return c.fail("%[1]s can be read only by a constant name: write %[1]s.name or %[1]s['name']", name)
	default:
		return &node{op: opInput, input: Input{Kind: Name, Name: name}}
	}
}

// freeName returns the name that e is, unless it is a loop's variable or no name at all.
func (c *compiler) freeName(e ast.Expr) string {
	if e.Kind() != ast.IdentKind || slices.Contains(c.variables, e.AsIdent()) {
		return ""
	}
	return strings.TrimPrefix(e.AsIdent(), ".")
}

// requestMap recognises params and claims. Each of their members is an input of its own, so
// that a cache key holds only what is read.
func (c *compiler) requestMap(e ast.Expr) (InputKind, bool) {
	name := c.freeName(e)
	if name == "params" {
		return Param, true
	}
	return Claim, name == "claims"
}

func constantText(e ast.Expr) (string, bool) {
	if e.Kind() != ast.LiteralKind {
		return "", false
	}
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}

// requestMember recognises params['name'] and claims['name'], given their two halves.
func (c *compiler) requestMember(object, key ast.Expr) (*node, bool) {
	kind, isRequest := c.requestMap(object)
	name, isConstant := constantText(key)
	if !isRequest || !isConstant {
		return nil, false
	}
	syntax := ast.NewExprFactory().NewCall(0, operators.Index, object, key)
	return &node{op: opInput, input: Input{Kind: kind, Name: name}, syntax: syntax}, true
}

func notNull(n *node) *node {
	return &node{op: opNotEqual, args: []*node{n, {op: opConstant}}}
}

var opcodes = map[string]opcode{
	operators.LogicalNot: opNot, operators.LogicalAnd: opAnd, operators.LogicalOr: opOr, operators.Conditional: opChoose,
	operators.Equals: opEqual, operators.NotEquals: opNotEqual, operators.In: opIn, operators.Index: opIndex,
	operators.Less: opLess, operators.LessEquals: opLessOrEqual, operators.Greater: opGreater, operators.GreaterEquals: opGreaterOrEqual,
	operators.Add: opAdd, operators.Subtract: opSubtract, operators.Multiply: opMultiply, operators.Divide: opDivide, operators.Modulo: opModulo,
}

var loops = map[string]opcode{
	"all": opAll, "exists": opExists, "exists_one": opExistsOne, "existsOne": opExistsOne,
	"filter": opFilter, "map": opMap, "sortBy": opSortBy,
}

func (c *compiler) call(call ast.CallExpr) *node {
	name, args, method := strings.TrimPrefix(call.FunctionName(), "."), call.Args(), call.IsMemberFunction()
	if op, ok := opcodes[name]; ok {
		return c.operator(op, name, args)
	}
	if op, ok := loops[name]; ok {
		return c.loop(op, call)
	}
	switch {
	case name == "has":
		return c.has(call)
	case name == "header":
		return c.header(call)
	case method:
		// math.abs(x) is a function, but a let called math still has methods.
		prefix := c.freeName(call.Target())
		if (prefix == "math" || prefix == "lists" || prefix == "strings") && (findFunction(prefix+"."+name) != nil || findFunction(name) == nil) {
			name, method = prefix+"."+name, false
		} else {
			args = append([]ast.Expr{call.Target()}, args...)
		}
	}
	f := findFunction(name)
	if f == nil {
		return c.fail("unknown function %s: %s", name, functionHint(name))
	}
	n := &node{op: opCall, function: f, args: c.compileAll(args...)}
	if f.variadic && len(args) > 1 {
		n.args = []*node{{op: opList, args: n.args, syntax: ast.NewExprFactory().NewList(0, args, nil)}}
	}
	if !slices.Contains(f.signatures, signature{method, len(n.args)}) {
		return c.fail("wrong arguments for %s: write %s", name, f.usage)
	}
	if f.specialise != nil && c.err == nil {
		n.function, c.err = f.specialise(f, n.args)
	}
	return n
}

func (c *compiler) operator(op opcode, name string, args []ast.Expr) *node {
	symbol, _ := operators.FindReverse(name)
	switch op {
	case opIndex:
		if input, ok := c.requestMember(args[0], args[1]); ok {
			return input
		}
	case opIn:
		if input, ok := c.requestMember(args[1], args[0]); ok {
			return notNull(input)
		}
	case opEqual, opNotEqual:
		// CEL's names for types are common words, so they mean types only beside type().
		for i, arg := range args {
			other := args[1-i]
			if typeName, ok := celTypeNames[c.freeName(arg)]; ok && other.Kind() == ast.CallKind && other.AsCall().FunctionName() == "type" {
				return &node{op: op, args: []*node{c.compile(other), {value: Text(typeName), syntax: arg}}}
			}
		}
	}
	return &node{op: op, name: symbol, args: c.compileAll(args...)}
}

func (c *compiler) has(call ast.CallExpr) *node {
	if !call.IsMemberFunction() && len(call.Args()) == 1 {
		arg := call.Args()[0]
		if arg.Kind() == ast.SelectKind || arg.Kind() == ast.CallKind && arg.AsCall().FunctionName() == operators.Index {
			n := c.compile(arg)
			if n.op != opMember {
				return notNull(n)
			}
			return &node{op: opHas, name: n.name, args: n.args}
		}
	}
	return c.fail("has() tests a member: write has(this.name), or x != null for anything else")
}

func (c *compiler) header(call ast.CallExpr) *node {
	if !call.IsMemberFunction() && len(call.Args()) == 1 {
		if name, ok := constantText(call.Args()[0]); ok && httpguts.ValidHeaderFieldName(name) {
			return &node{op: opInput, input: Input{Kind: Header, Name: textproto.CanonicalMIMEHeaderKey(name)}}
		}
	}
	return c.fail("header() takes a header's name as a constant: write header('Accept-Language')")
}

func (c *compiler) loop(op opcode, call ast.CallExpr) *node {
	name, args := call.FunctionName(), call.Args()
	if !call.IsMemberFunction() || len(args) != 2 && (op != opMap || len(args) != 3) || args[0].Kind() != ast.IdentKind {
		example := "x.price > 10"
		if op == opMap || op == opSortBy {
			example = "x.price"
		}
		return c.fail("wrong arguments for %[1]s: write list.%[1]s(x, %s)", name, example)
	}
	n := &node{op: op, name: name, depth: len(c.variables), args: c.compileAll(call.Target())}
	c.variables = append(c.variables, args[0].AsIdent())
	n.args = append(n.args, c.compileAll(args[1:]...)...)
	c.variables = c.variables[:n.depth]
	return n
}
