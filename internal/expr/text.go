package expr

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/cockroachdb/apd/v3"
)

const (
	maxPatternBytes = 1000
	patternSteps    = 50 // for each byte of a pattern that is not constant: \pL alone takes microseconds to compile
)

// pattern is a regular expression, and the number of its instructions, by which the cost of a match grows.
type pattern struct {
	regexp *regexp.Regexp
	size   int
}

func compilePattern(text string) (pattern, error) {
	if len(text) > maxPatternBytes {
		return pattern{}, operationError("matches: the pattern is longer than 1,000 bytes")
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if problem, ok := errors.AsType[*syntax.Error](err); ok {
		return pattern{}, operationError("matches: the pattern is not valid RE2: " + problem.Code.String())
	}
	size := patternSize(parsed)
	if size > 10*maxPatternBytes {
		return pattern{}, operationError("matches: the pattern repeats too much")
	}
	compiled, err := regexp.Compile(text)
	return pattern{compiled, size}, err
}

func patternSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	return size * max(1, re.Min, re.Max)
}

func (p pattern) match(m *meter, args arguments) Value {
	if args[0].kind() != kindString {
		return misuse
	}
	if !m.spend(len(args[0].text) * p.size / 8) {
		return tooCostly
	}
	return Bool(p.regexp.MatchString(args[0].str()))
}

func matches(m *meter, args arguments) Value {
	if args[1].kind() != kindString {
		return misuse
	}
	p, err := compilePattern(args[1].str())
	m.spend(patternSteps*min(len(args[1].text), maxPatternBytes) + 10*p.size)
	if err != nil {
		return Failed(err)
	}
	return p.match(m, args)
}

func withConstantPattern(f *function, args []*node) (*function, error) {
	if args[1].op != opConstant || args[1].value.kind() != kindString {
		return f, nil
	}
	p, err := compilePattern(args[1].value.str())
	special := *f
	special.metered = p.match
	return &special, err
}

var formatClause = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%(\.\d*)?[^.]`) })

// format is CEL's, except that it writes numbers itself, because cel-go would pass them
// through a float64, and that %s writes an array or object as JSON.
func format(m *meter, args arguments) Value {
	if args[0].kind() != kindString || args[1].kind() != kindArray {
		return misuse
	}
	_, items := m.open(args[1])
	if slices.ContainsFunc(items, Value.IsNull) {
		return Value{}
	}
	text := args[0].str()
	if !m.spend(librarySteps * strings.Count(text, "%")) {
		return tooCostly
	}
	var converted []ref.Val
	layout := formatClause().ReplaceAllStringFunc(text, func(clause string) string {
		if clause == "%%" || len(converted) == len(items) {
			return clause
		}
		item := items[len(converted)]
		if m.spend(item.readingSteps()) {
			if text, ok := formatExactly(clause, item.normal()); ok {
				clause, item = "%s", Text(text)
			}
		}
		argument := m.toCEL(item)
		if verb := clause[len(clause)-1]; verb == 'e' && item.isNumber() {
			if approximate, err := strconv.ParseFloat(toText(item).text, 64); err == nil {
				argument = types.Double(approximate)
			}
		}
		converted = append(converted, argument)
		return clause
	})
	if m.exhausted() {
		return tooCostly
	}
	return m.built(callLibrary("format", types.String(layout), types.NewRefValList(types.DefaultTypeAdapter, converted)))
}

func formatExactly(clause string, v Value) (string, bool) {
	switch {
	case clause == "%s" && v.isContainer():
		return string(v.AppendJSON(nil)), true
	case clause == "%s" && v.kind() == kindVersion, (clause == "%s" || clause == "%d") && v.isNumber():
		return toText(v).text, true
	case !strings.HasSuffix(clause, "f") || !v.isNumber():
		return "", false
	}
	digits := 6
	if clause != "%f" {
		var err error
		if digits, err = strconv.Atoi(clause[2 : len(clause)-1]); err != nil || digits > 100 {
			return "", false
		}
	}
	rounded := toText(roundTo(v, digits, apd.RoundHalfUp))
	whole, fraction, _ := strings.Cut(rounded.text, ".")
	if digits == 0 {
		return whole, !rounded.failed()
	}
	return whole + "." + fraction + strings.Repeat("0", digits-len(fraction)), !rounded.failed()
}
