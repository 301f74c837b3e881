// Package uri holds the URL rules that need no upstream: RFC 6570 templates,
// path patterns, and the spelling of paths.
package uri

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	stduritemplate "github.com/std-uritemplate/std-uritemplate/go/v2"
)

// Template is an RFC 6570 template.
type Template struct {
	text      string
	Variables []Variable
	// plain is set if the template can take the short way in Expand.
	plain *plainTemplate
}

// Variable is one use of a name in a template.
type Variable struct {
	Name string
	// InPath means that the URL names another resource without it.
	InPath bool
	// Parameter is the query parameter that carries it, if there is one.
	Parameter string
}

// Bounds on a template, which may be a link in an upstream's document.
const (
	maxTemplate  = 16 << 10
	maxVariables = 256
)

var (
	optionalStep  = regexp.MustCompile(`\{/(\w[\w.]*)\}`)
	expression    = regexp.MustCompile(`\{([+#./;?&]?)([^{}]*)\}`)
	parameterName = regexp.MustCompile(`[?&]([^?&={}]+)=$`)
)

// ParseTemplate checks text and lists its variables.
func ParseTemplate(text string) (*Template, error) {
	if len(text) > maxTemplate {
		return nil, errors.New("the template is longer than 16 KiB")
	}
	if _, err := stduritemplate.Expand(text, nil); err != nil {
		return nil, fmt.Errorf("%q is not an RFC 6570 template such as /items/{id}{?q}: %w", text, err)
	}
	t := &Template{text: text}
	query, end := strings.IndexByte(text, '?'), 0
	for _, at := range expression.FindAllStringSubmatchIndex(text, -1) {
		literal, operator := parameterName.FindStringSubmatch(text[end:at[0]]), text[at[2]:at[3]]
		end = at[1]
		for spec := range strings.SplitSeq(text[at[4]:at[5]], ",") {
			name, _, _ := strings.Cut(strings.TrimSuffix(spec, "*"), ":")
			v := Variable{Name: name}
			switch {
			case operator == "?" || operator == "&":
				v.Parameter = name
			case literal != nil:
				v.Parameter, _ = url.QueryUnescape(literal[1]) // a broken escape names no parameter
			default:
				v.InPath = (query < 0 || query > at[0]) && operator != ";" && operator != "#"
			}
			t.Variables = append(t.Variables, v)
		}
	}
	if len(t.Variables) > maxVariables {
		return nil, fmt.Errorf("the template has more than %d variables", maxVariables)
	}
	t.plain = parsePlain(text)
	return t, nil
}

func (t *Template) String() string { return t.text }

// Sole returns the variable of a template that is only {name} or {name*}, and whether it has the star.
func (t *Template) Sole() (name string, exploded bool) {
	if len(t.Variables) != 1 {
		return "", false
	}
	name = t.Variables[0].Name
	if exploded = t.text == "{"+name+"*}"; !exploded && t.text != "{"+name+"}" {
		return "", false
	}
	return name, exploded
}

// Expand fills the template. A variable with no values is undefined, and one
// with several is a list.
func (t *Template) Expand(values func(name string) []string) (string, error) {
	if len(t.Variables) == 0 {
		return t.text, nil
	}
	if expanded, ok := t.plain.expand(values); ok {
		return expanded, nil
	}
	substitutions := make(stduritemplate.Substitutions, len(t.Variables))
	for _, v := range t.Variables {
		switch list := values(v.Name); len(list) {
		case 0:
		case 1:
			substitutions[v.Name] = list[0]
		default:
			substitutions[v.Name] = list
		}
	}
	return stduritemplate.Expand(t.text, substitutions)
}

// Pattern returns the pattern that the template's path matches, unless that
// path uses more than simple variables.
func (t *Template) Pattern() (*Pattern, error) {
	path, _, _ := strings.Cut(t.text, "?")
	return ParsePattern(optionalStep.ReplaceAllString(strings.TrimSuffix(path, "{"), "/{$1}"))
}
