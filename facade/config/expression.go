package config

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/expr"
)

// Expr is an expression. What it may read is checked where it is used.
type Expr struct{ *expr.Program }

// UnmarshalText implements encoding.TextUnmarshaler.
func (x *Expr) UnmarshalText(text []byte) (err error) {
	x.Program, err = expr.Parse(string(text))
	return err
}

// Body is literal YAML, to be sent as JSON, in which {expr: ...} stands for a value.
type Body struct{ parts []bodyPart }

// bodyPart is JSON text, and then an expression unless it is the last.
type bodyPart struct {
	text []byte
	expr *Expr
	line int
}

func (b *Body) decode(t *tree, p *problems) {
	b.parts = []bodyPart{{}}
	b.add(t, p)
}

func (b *Body) add(t *tree, p *problems) {
	write := func(text ...byte) { b.parts[len(b.parts)-1].text = append(b.parts[len(b.parts)-1].text, text...) }
	switch source := t.child("expr"); {
	case t.kind == null:
		write([]byte("null")...)
	case t.kind == scalar && t.typed && json.Valid([]byte(strings.ToLower(t.text))):
		write([]byte(strings.ToLower(t.text))...)
	case t.kind == scalar:
		write(expr.Text(t.text).AppendJSON(nil)...)
	case t.kind == mapping && source != nil:
		if len(t.children) > 1 {
			p.add(source.line, "expr stands for a whole value, so it takes no keys beside it")
		}
		last := &b.parts[len(b.parts)-1]
		last.line = source.line
		decode(source, reflect.ValueOf(&last.expr).Elem(), p)
		b.parts = append(b.parts, bodyPart{})
	default:
		brackets := map[kind]string{list: "[]", mapping: "{}"}[t.kind]
		write(brackets[0])
		for i, child := range t.children {
			if i > 0 {
				write(',')
			}
			if t.kind == mapping {
				write(screen.Label(child.key)...)
			}
			b.add(child, p)
		}
		write(brackets[1])
	}
}

// Constant is literal YAML, kept as JSON.
type Constant []byte

func (c *Constant) decode(t *tree, p *problems) {
	var body Body
	if body.decode(t, p); len(body.parts) > 1 {
		p.add(t.line, "%s is a constant; to compute it, write expr: \"a == null ? b : a\"", t.key)
	}
	*c = body.parts[0].text
}

// Paging is the path to a link, or else variables with their expressions.
type Paging struct {
	Link Path
	Vars Ordered[Expr]
}

func (g *Paging) decode(t *tree, p *problems) {
	if t.kind != mapping {
		decode(t, reflect.ValueOf(&g.Link).Elem(), p)
	} else if g.Vars.decode(t, p); len(g.Vars) == 0 {
		p.add(t.line, "%s needs a path, or a variable with its expression, such as {cursor: this.next_cursor}", t.key)
	}
}
