package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/portico-bff/portico/facade/screen"
)

// Path is a [screen.Path], checked as it is read.
type Path screen.Path

var (
	escapedOrQuoted = regexp.MustCompile(`\\.|"(?:[^"\\]|\\.)*"`)
	bracketIndex    = regexp.MustCompile(`[\w\]]\[[^\]]*\]`)
	// gjson would look for a member of that name, and find none.
	unknownModifier = regexp.MustCompile(`(?i)(?:^|[.|])@(avg|average|mean|sum|min|max|count|length|len|size|sort|first|last|unique|distinct|round|upper|lower)(?:$|[.|:])`)
	queryOrGroup    = regexp.MustCompile(`(?s)[(\[{].*[)\]}]`)
	operator        = regexp.MustCompile(`==|!=|[<>]|\s[-+*/%?]\s`)
	placeholder     = regexp.MustCompile(`[.|]\{\w+\}`)
	emptyStep       = regexp.MustCompile(`^[.|]|[.|]{2}|[.|]$`)
)

// UnmarshalText implements encoding.TextUnmarshaler. gjson takes any text and
// matches nothing, so the slips that people make are caught here.
func (p *Path) UnmarshalText(text []byte) error {
	if err := checkPath(string(text)); err != nil {
		return fmt.Errorf("the path %q %w", text, err)
	}
	*p = Path(text)
	return nil
}

func checkPath(path string) error {
	bare := escapedOrQuoted.ReplaceAllString(path, "_")
	switch {
	case bare == "":
		return errors.New("is empty; write @this for the value itself")
	case bare == "$" || bare == "$root" || strings.HasPrefix(bare, "$.") || strings.HasPrefix(bare, "$["):
		return errors.New("looks like JSONPath; write a.b, @this for the value itself, or $root.a to start at the document")
	case strings.HasPrefix(bare, "/"):
		return errors.New(`looks like a URL or a JSON Pointer; write a.b, or \/ for a name that starts with a slash`)
	case strings.Contains(bare, ":/"):
		return errors.New("looks like a URL; to fetch it write {get: ...}, and in a name escape / and . with a backslash")
	case strings.Contains(bare, "&&") || strings.Contains(bare, "||"):
		return errors.New("uses && or ||, which gjson lacks; chain queries, as in #(a==1)#|#(b==2)")
	case strings.ContainsAny(bare, `"\`):
		return errors.New("has an unclosed quote or a stray backslash")
	case strings.Contains(bare, "='"):
		return errors.New(`compares with single quotes; write #(name=="value")`)
	case strings.ContainsAny(bare, "“”"):
		return errors.New("has curly quotes; retype them as plain ones")
	case bracketIndex.MatchString(bare):
		return errors.New(`indexes with brackets; write items.0 for the first and items.#.name for all, or \[ in a name`)
	case unknownModifier.MatchString(bare):
		return errors.New(`uses a modifier that gjson lacks; compute it with an expression, such as {expr: "avg(this.reviews.map(r, r.stars))"}, or write \@ in a name`)
	case operator.MatchString(queryOrGroup.ReplaceAllString(bare, "_")) && !strings.ContainsAny(queryOrGroup.ReplaceAllString(bare, "_"), "([{"):
		return errors.New(`looks like an expression; write {expr: this.qty > 0}, or put a backslash before the sign in a name`)
	case placeholder.MatchString(bare):
		return errors.New(`has a {name}, but a path takes no variable; write {expr: "this.photos[params.name]"}, or {"name":name} for an object of that member`)
	case emptyStep.MatchString(bare):
		return errors.New("has an empty step; remove the extra dot")
	}
	var open []byte
	for _, c := range []byte(bare) {
		if i := strings.IndexByte("([{", c); i >= 0 {
			open = append(open, ")]}"[i])
		} else if strings.IndexByte(")]}", c) >= 0 {
			if len(open) == 0 || open[len(open)-1] != c {
				return fmt.Errorf("has a %c that nothing opened", c)
			}
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("lacks a closing %c", open[len(open)-1])
	}
	return nil
}
