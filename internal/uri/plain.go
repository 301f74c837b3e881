package uri

import (
	"regexp"
	"strings"
)

// plainTemplate is the usual template, such as /p/{id}{?q,page}. With values
// that need no escaping it is mere concatenation, at a tenth of the library's
// cost, which would be a third of building a page from cached parts.
type plainTemplate struct {
	expressions []plainExpression
	tail        string
}

type plainExpression struct {
	literal string
	// operator is "", "?" or "&".
	operator string
	names    []string
}

var plainSyntax = regexp.MustCompile(`^(?:[\w./?=&,:~-]|\{\w+(?:\.\w+)*\}|\{[?&]\w+(?:,\w+)*\})*$`)

// parsePlain returns nil for a template that needs more of RFC 6570.
func parsePlain(text string) *plainTemplate {
	if !plainSyntax.MatchString(text) {
		return nil
	}
	t, end := &plainTemplate{}, 0
	for _, at := range expression.FindAllStringSubmatchIndex(text, -1) {
		t.expressions = append(t.expressions, plainExpression{text[end:at[0]], text[at[2]:at[3]], strings.Split(text[at[4]:at[5]], ",")})
		end = at[1]
	}
	t.tail = text[end:]
	return t
}

func (t *plainTemplate) expand(values func(name string) []string) (string, bool) {
	if t == nil {
		return "", false
	}
	out := make([]byte, 0, 128)
	for _, e := range t.expressions {
		out = append(out, e.literal...)
		separator := e.operator
		for _, name := range e.names {
			list := values(name)
			if len(list) == 0 {
				continue
			}
			if len(list) > 1 || strings.ContainsFunc(list[0], needsEscaping) {
				return "", false
			}
			if separator != "" {
				out = append(append(append(out, separator...), name...), '=')
				separator = "&"
			}
			out = append(out, list[0]...)
		}
	}
	return string(append(out, t.tail...)), true
}

func needsEscaping(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}
