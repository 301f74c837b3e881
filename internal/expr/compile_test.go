package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestCompileErrorsSayWhatToWrite(t *testing.T) {
	scope := Scope{This: true, Request: true, Names: []string{"favourites"}}
	for source, want := range map[string]string{
		``:                                   "is empty",
		`1 +`:                                "column 4 of the expression: it ends too early",
		"1 +\r\n * 2":                        "line 2, column 2",
		`this.a = 1`:                         "write ==",
		`this.a === 1`:                       "write ==",
		`this.a and this.b`:                  "write &&",
		`this.a ?? 1`:                        "for a fallback",
		`this?.a`:                            "plain dot",
		`this.?a`:                            "plain dot",
		`this.a.map(x => x)`:                 "list.map(x, x.price)",
		`“a”`:                                "straight quotes",
		`'a`:                                 "close the quote",
		`12345678901234567890123`:            "with .0",
		`1e999999999`:                        "too large",
		`1e-999999999`:                       "out of range",
		`favorites`:                          "did you mean favourites?",
		`price`:                              "write this.price",
		`this.a.map(x, x) + [x]`:             "unknown name x",
		`len(this.a)`:                        "write size(x)",
		`floor(1.5)`:                         "write math.floor",
		`this.a.startswith('a')`:             "did you mean startsWith?",
		`now()`:                              "no clock",
		`money(1, 'EUR')`:                    "write money(amount, currency, locale)",
		`this.a.trim(1)`:                     "write string.trim()",
		`this.a.replace(1, 2, 3, 4, 5)`:      "wrong arguments for replace",
		`this.a.filter(true)`:                "write list.filter(x,",
		`this.a.matches('(')`:                "not valid RE2",
		`has(this)`:                          "write has(this.name)",
		`header(params.name)`:                "as a constant",
		`header('a' + 'b')`:                  "as a constant",
		`header('two words')`:                "as a constant",
		`params`:                             "constant name",
		`claims[params.name]`:                "constant name",
		`params.name in claims`:              "constant name",
		`size(claims)`:                       "constant name",
		`claims.map(k, k)`:                   "constant name",
		`[claims][0].sub`:                    "constant name",
		`[1].map(claims, .claims)`:           "constant name",
		strings.Repeat("(", 200) + "1":       "nested too deeply",
		strings.Repeat("1 + ", 10_000) + "1": "longer than",
	} {
		if _, err := Compile(source, scope); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", source, err, want)
		}
	}
	for _, source := range []string{`this`, `root.a`, `params.a`, `claims.a`, `header('A')`} {
		if _, err := Compile(source, Scope{Names: []string{"body"}}); err == nil || !strings.Contains(err.Error(), "not available: here you can read body") {
			t.Errorf("%s out of scope: got %v", source, err)
		}
	}
}

func TestInputsListEverythingThatCanBeRead(t *testing.T) {
	for source, want := range map[string]string{
		`1 + 2`:                                  "[]",
		`false && claims.a.b || this.x + root.y`: "[claims.a this root]",
		`has(claims.a) && 'b' in claims && has(params['c']) && claims.a`: "[claims.a claims.b params.c]",
		`header('x-app') + header('X-APP')`:                              "[header('X-App')]",
		`a.map(claims, claims.x + .claims.y + .a)`:                       "[a claims.y]",
		`x.map(x, x).map(this, this)`:                                    "[x]",
		`math.abs(a) + math.size() + {b: [c]}[d]`:                        "[a math b c d]",
		`type(a) == list && list == map`:                                 "[a list map]",
	} {
		if got := fmt.Sprint(mustParse(t, source).Inputs()); got != want {
			t.Errorf("%s reads %s, want %s", source, got, want)
		}
	}
}

func TestSplitCapturesTheLargestEarlySubexpressions(t *testing.T) {
	for source, want := range map[string][]string{
		`this.id in favourites`:                       {"this.id"},
		`this.a * 1.10 + root.b`:                      {"this.a * 1.10 + root.b"},
		`params.a + (1 + 2)`:                          nil,
		`this.a > 1 ? params.a : size(root.b)`:        {"this.a > 1", "size(root.b)"},
		`this.a.map(x, x + this.b + params.c)`:        {"this.a", "this.b"},
		`ids.map(x, this.a.map(y, y + 1)[x])`:         {"this.a.map(y, y + 1)"},
		`ids.map(x, this.a.exists(y, y == x + root))`: {"this.a", "root"},
	} {
		parts, _ := mustParse(t, source).Split(ofDocument)
		var got []string
		for _, part := range parts {
			got = append(got, part.String())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has parts %q, want %q", source, got, want)
		}
	}
}

func TestFailedInputFailsOnlyAnEvaluationThatReadsIt(t *testing.T) {
	_, cause := mustParse(t, `1 / 0`).Eval(nil) // as when a let's own expression has failed
	for source, reads := range map[string]bool{
		`x`: true, `x.a == null`: true, `has(x.a)`: true, `x || true`: true, `[1].exists(i, x)`: true, `1 / 0 > 1 || x`: true,
		`false && x`: false, `true ? 1 : x`: false, `[].map(i, x)`: false, `[1].all(i, i == 1 || x)`: false,
	} {
		if _, err := mustParse(t, source).Eval([]Value{Failed(cause)}); errors.Is(err, cause) != reads || !reads && err != nil {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestNotingReportsEachPlaceThatMetNullOnce(t *testing.T) {
	for source, want := range map[string][]string{
		`this.no == null && !has(this.gone)`:  nil,
		`this.no * 2.50`:                      {"this.no * 2.50"},
		`this.reviews.map(r, size(r.no))`:     {"size(r.no)"},
		`this.no ? 1 : null + 1`:              {"this.no", "null + 1"},
		`this.reviews.filter(r, r.stars > 3)`: {"r.stars > 3"},
	} {
		var got []string
		p := mustParse(t, source)
		if _, err := p.EvalNoting(inputsOf(p, JSON), func(s string) { got = append(got, s) }); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: noted %q (%v), want %q", source, got, err, want)
		}
	}
}

func TestDecimalLiteralsAreReadFromTheRightPlace(t *testing.T) {
	p := mustParse(t, "['é😀', - // 7.5\r\n 2.5, --1.5, -(-0.25), 12345678901234567890123.0]")
	if got := outcome(p.Eval(nil)); got != `["é😀",-2.5,1.5,0.25,12345678901234567890123]` {
		t.Error(got)
	}
}
