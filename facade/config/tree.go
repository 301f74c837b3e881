package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// Bounds on a file, far above real use. Aliases can multiply a small one.
const (
	maxFileSize = 1 << 20
	// The parser's time grows with the square of one mapping's length.
	maxLines  = 20_000
	maxValues = 200_000
	maxDepth  = 64
)

type kind uint8

const (
	null kind = iota
	scalar
	list
	mapping
)

// tree is a YAML value with aliases, merges and ${NAME} resolved. Scalars stay
// as written, so `on` or `1.10` mean what the key they belong to says.
type tree struct {
	kind kind
	line int
	text string
	// typed is set on a scalar that YAML reads as a number or a boolean.
	typed bool
	// key is the name of a mapping's child, and line is then the key's.
	key      string
	children []*tree
}

func (t *tree) describe() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[t.kind]
}

func (t *tree) child(key string) *tree {
	for _, child := range t.children {
		if child.key == key {
			return child
		}
	}
	return nil
}

// find returns the first value at or below t that has this key, or nil.
func (t *tree) find(key string) *tree {
	if t.key == key {
		return t
	}
	for _, child := range t.children {
		if found := child.find(key); found != nil {
			return found
		}
	}
	return nil
}

// String is the same for two trees exactly when they say the same.
func (t *tree) String() string { return fmt.Sprintf("%q=%d%q%v", t.key, t.kind, t.text, t.children) }

type treeBuilder struct {
	problems *problems
	// before counts the lines of earlier files.
	before  int
	env     func(string) (string, bool)
	anchors map[string]*tree
	values  int
}

func (b *treeBuilder) line(at *token.Token) int { return b.before + at.Position.Line }

func (b *treeBuilder) parse(source string) *tree {
	p := b.problems
	if strings.Count(source, "\n") > maxLines {
		p.add(b.before+maxLines+1, "the file has more than %d lines; split it with include", maxLines)
		return nil
	}
	if line := tooNested(source); line > 0 {
		p.add(b.before+line, "this is nested more than %d deep", maxDepth)
		return nil
	}
	file, err := parser.ParseBytes([]byte(source), 0)
	if err != nil {
		b.reportSyntax(source, err)
		return nil
	}
	root := &tree{line: b.before + 1}
	for _, document := range file.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); document.Body == nil || directive {
			continue
		}
		if root.kind != null {
			p.add(b.line(document.Body.GetToken()), "a second YAML document starts here; remove the --- above it")
			break
		}
		root = b.build(document.Body, 0)
	}
	return root
}

var piledDashes = regexp.MustCompile(fmt.Sprintf(`(?m)^[ \t]*(?:[-?:][ \t]+){%d}`, maxDepth))

// tooNested returns the line where brackets or dashes pile up, since the parser's time
// grows with the square of their depth.
func tooNested(source string) int {
	if at := piledDashes.FindStringIndex(source); at != nil {
		return 1 + strings.Count(source[:at[0]], "\n")
	}
	line, depth := 1, 0
	for _, c := range source {
		switch c {
		case '\n':
			line++
		case '[', '{':
			if depth++; depth > 4*maxDepth {
				return line
			}
		case ']', '}':
			depth = max(depth-1, 0)
		}
	}
	return 0
}

func (b *treeBuilder) reportSyntax(source string, err error) {
	var syntax yaml.Error
	if !errors.As(err, &syntax) || syntax.GetToken() == nil {
		b.problems.add(b.before+1, "this is not valid YAML")
		return
	}
	line, text, fix := syntax.GetToken().Position.Line, "", "check the indentation and the colons"
	if lines := strings.Split(source, "\n"); line >= 1 && line <= len(lines) {
		text = lines[line-1]
	}
	switch {
	case strings.Contains(syntax.GetMessage(), "already defined"):
		fix = "remove one of them"
	case strings.Contains(syntax.GetMessage(), "quoted text"):
		fix = "close the quotes"
	case strings.HasPrefix(text, "```"):
		fix = "remove the Markdown fences round the file"
	case strings.Contains(text, "\u00a0"):
		fix = "this line has a no-break space; retype it as a plain one"
	case strings.Contains(text, "\t"):
		fix = "indent with spaces, not tabs"
	case strings.ContainsAny(text, "{[@"):
		fix = `put quotes round a value that starts with @ or {, or that holds braces or commas inside { } or [ ]`
	}
	b.problems.add(b.before+line, "%s; %s", syntax.GetMessage(), fix)
}

// admit counts a value, and reports whether the file is still within its bounds.
func (b *treeBuilder) admit(line, depth int) bool {
	if b.values++; b.values <= maxValues && depth <= maxDepth {
		return true
	}
	if b.values <= maxValues+1 {
		b.problems.add(line, "with its aliases the file has more than %d values or %d levels", maxValues, maxDepth)
	}
	b.values = maxValues + 1
	return false
}

// clone gives an alias a tree of its own, since a tree holds its key.
func (b *treeBuilder) clone(original *tree, depth int) *tree {
	t := *original
	t.children = nil
	for _, child := range original.children {
		if !b.admit(child.line, depth+1) {
			break
		}
		t.children = append(t.children, b.clone(child, depth+1))
	}
	return &t
}

// Word processors and web pages put these where YAML wants plain quotes and spaces.
var typographic = regexp.MustCompile(`^[“‘„«].*[”’“»]$|^[\x{a0}\x{200b}\x{feff}]|[\x{a0}\x{200b}]$`)

// text returns a scalar or a key as it is written.
func (b *treeBuilder) text(node ast.Node) string {
	written := node.GetToken()
	if written.Type == token.StringType && typographic.MatchString(written.Value) {
		b.problems.add(b.line(written), "this has curly quotes or an invisible space, as pasted text may; retype them as plain ones")
	}
	return written.Value
}

func (b *treeBuilder) build(node ast.Node, depth int) *tree {
	t := &tree{line: b.line(node.GetToken())}
	if !b.admit(t.line, depth) {
		return t
	}
	switch n := node.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		t = b.build(n.Value, depth)
		b.anchors[n.Name.GetToken().Value] = t
	case *ast.AliasNode:
		name := n.Value.GetToken().Value
		if target := b.anchors[name]; target != nil {
			return b.clone(target, depth)
		}
		b.problems.add(t.line, "no anchor &%s comes before this; if it is a value, put it in quotes", name)
	case *ast.TagNode:
		b.problems.add(t.line, "YAML tags are not used here; put a value that starts with ! in quotes")
	case *ast.SequenceNode:
		t.kind = list
		for _, value := range n.Values {
			t.children = append(t.children, b.build(value, depth+1))
		}
	case *ast.MappingNode:
		b.fill(t, n.Values, depth)
	case *ast.MappingValueNode:
		b.fill(t, []*ast.MappingValueNode{n}, depth)
	case *ast.LiteralNode:
		t.kind, t.text = scalar, b.expand(strings.TrimRight(n.Value.Value, "\n"), t.line)
	default:
		t.kind, t.text = scalar, b.expand(b.text(n), t.line)
		t.typed = n.Type() == ast.IntegerType || n.Type() == ast.FloatType || n.Type() == ast.BoolType
	}
	return t
}

func (b *treeBuilder) fill(t *tree, pairs []*ast.MappingValueNode, depth int) {
	t.kind = mapping
	index := map[string]int{}
	for _, pair := range pairs {
		value := b.build(pair.Value, depth+1)
		if !pair.Key.IsMergeKey() {
			value.key, value.line = b.text(pair.Key), b.line(pair.Key.GetToken())
			switch pair.Key.(type) {
			case *ast.AnchorNode, *ast.AliasNode, *ast.TagNode, *ast.MappingKeyNode:
				b.problems.add(value.line, "a key is plain text; put one that starts with &, *, ! or ? in quotes")
			}
			if i, merged := index[value.key]; merged {
				t.children[i] = value
			} else {
				index[value.key], t.children = len(t.children), append(t.children, value)
			}
			continue
		}
		sources := []*tree{value}
		if value.kind == list {
			sources = value.children
		}
		for _, source := range sources {
			if source.kind != mapping {
				b.problems.add(b.line(pair.Key.GetToken()), "<< takes a mapping, such as *defaults")
				continue
			}
			for _, child := range source.children {
				if _, taken := index[child.key]; !taken {
					index[child.key], t.children = len(t.children), append(t.children, child)
				}
			}
		}
	}
}

var variable = regexp.MustCompile(`\$?\$\{(?:(\w+)(:-[^}]*)?\})?`)

// expand runs after parsing, so a variable's value is never read as YAML.
func (b *treeBuilder) expand(text string, line int) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return variable.ReplaceAllStringFunc(text, func(match string) string {
		parts := variable.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		value, _ := b.env(name)
		value = strings.TrimRight(value, "\r\n") // as a secret's file or a Windows env file leaves it
		switch {
		case strings.HasPrefix(match, "$$"):
			return match[1:]
		case name == "":
			b.problems.add(line, "write ${NAME} or ${NAME:-default}, or $${ for the characters themselves")
		case value == "" && fallback != "":
			return fallback[2:]
		case value == "":
			b.problems.add(line, "the environment variable %s is not set, or is empty; set it, or write ${%s:-default}", name, name)
		}
		return value
	})
}
