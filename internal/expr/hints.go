package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/common"
	"github.com/agnivade/levenshtein"
)

// syntaxError says where the parser stopped and, for habits from other languages, what to write.
func syntaxError(source string, problem *common.Error) error {
	message := strings.TrimPrefix(problem.Message, "Syntax error: ")
	lines := strings.Split(source, "\n")
	line, column := problem.Location.Line(), problem.Location.Column()
	if line < 1 || line > len(lines) || column < 0 {
		return fmt.Errorf("the expression is nested too deeply or is too long (%s): divide it with let", message)
	}
	place := fmt.Sprintf("column %d", column+1)
	if len(lines) > 1 {
		place = fmt.Sprintf("line %d, %s", line, place)
	}
	runes := []rune(lines[line-1])
	rest := string(runes[min(column, len(runes)):])
	if strings.Contains(source, "?.") {
		return fmt.Errorf("syntax error at %s of the expression: %s; for ?. write a plain dot, as a member of null is null", place, message)
	}
	if rest == "" {
		return fmt.Errorf("syntax error at %s of the expression: it ends too early: finish the operation or close the bracket", place)
	}
	for _, habit := range syntaxHabits() {
		if habit.at.MatchString(rest) {
			message = habit.hint
			break
		}
	}
	return fmt.Errorf("syntax error at %s of the expression, at %.20q: %s", place, rest, message)
}

type habit struct {
	at   *regexp.Regexp // matches the source from where the parser stopped
	hint string
}

var syntaxHabits = sync.OnceValue(func() []habit {
	return []habit{
		{regexp.MustCompile(`^=>`), "write a loop as list.map(x, x.price)"},
		{regexp.MustCompile(`^=`), "write == or != to compare"},
		{regexp.MustCompile(`^((?i:and|or|not)\b|[&|]([^&|]|$))`), "write &&, || and !; for `not in`, !(x in list)"},
		{regexp.MustCompile(`^\?\s`), "for a fallback, write x != null ? x : y, or give the node a default"},
		{regexp.MustCompile(`^\.\?`), "write a plain dot: a member of null is null"},
		{regexp.MustCompile(`^[“”‘’]`), "write straight quotes, as in 'text'"},
		{regexp.MustCompile(`^['"][^'"]*$`), "close the quote"},
		{regexp.MustCompile(`^\$`), "write names bare, as in this.price, and odd ones as this['$ref']"},
		{regexp.MustCompile(`^-?\d{19,}([^.\d]|$)`), "write a whole number this large with .0 at its end"},
		{regexp.MustCompile(`^-?[\d.]+[eE]\+?\d{3,}`), "the number is too large: a literal must be below 1e308"},
	}
})

// otherNames are what other languages call CEL's functions.
var otherNames = map[string]string{
	"len": "size(x)", "length": "size(x)", "count": "size(x)",
	"min": "math.least(a, b)", "max": "math.greatest(a, b)", "average": "avg(list)",
	"upper": "text.upperAscii()", "toUpperCase": "text.upperAscii()",
	"lower": "text.lowerAscii()", "toLowerCase": "text.lowerAscii()",
	"includes": "x in list, or text.contains(part)", "some": "list.exists(x, condition)", "every": "list.all(x, condition)",
	"first": "list[0]", "last": "list[size(list) - 1]", "find": "list.filter(x, condition)[0]",
	"str": "string(x)", "toString": "string(x)", "number": "double(x)", "float": "double(x)", "toFixed": "'%.2f'.format([x])",
}

func functionHint(name string) string {
	names := functionNames()
	switch {
	case slices.Contains([]string{"now", "today", "random", "rand", "uuid", "math.random"}, name):
		return "expressions have no clock and no randomness, so that pages can be kept; have a service send the value"
	case otherNames[name] != "":
		return "write " + otherNames[name]
	case slices.Contains(names, "math."+name):
		return "write math." + name
	}
	if near := nearest(name, names); near != "" {
		return "did you mean " + near + "?"
	}
	return "docs/expressions.md lists the functions"
}

func nearest(word string, candidates []string) (best string) {
	limit := min(3, len(word)/2+1)
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); distance < limit {
			best, limit = candidate, distance
		}
	}
	return best
}
