package expr

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
	"github.com/bojanz/currency"
)

type generator struct{ *rand.Rand }

func seeded() generator { return generator{rand.New(rand.NewPCG(14, 1))} }

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) digits(most int) string {
	var b strings.Builder
	for range 1 + g.IntN(most) {
		b.WriteString(g.oneOf("0", "0", "1", "2", "3", "4", "5", "5", "7", "8", "9", "9"))
	}
	return b.String()
}

// number favours the edges, where a small number overflows into a long one.
func (g generator) number() string {
	whole := strings.TrimLeft(g.digits([]int{2, 10, 20, 45}[g.IntN(4)]), "0")
	if whole == "" || g.IntN(4) == 0 {
		whole = g.oneOf("0", "0", "1", "1024", "9223372036854775807", "9223372036854775808", "922337203685477580", "4611686018427387904")
	}
	return g.oneOf("", "-") + whole + g.oneOf("", "", "."+g.digits(3), "."+g.digits(20)) + g.oneOf("", "", "", "", "e3", "E-19")
}

func rat(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

func truncated(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Quo(r.Num(), r.Denom())) }

func TestArithmeticAgreesWithMathBig(t *testing.T) {
	g := seeded()
	exact := mustParse(t, `[a + b, a - b, a * b, round(a, digits), round(a, -2), math.floor(a), math.ceil(a), int(a), -a, b == 0 ? 0 : a % b]`)
	ordering := mustParse(t, `[a < b, a == b, a >= b, a in [b], a + b - b == a]`)
	quotient := mustParse(t, `a / b`)
	for range 5000 {
		aText, bText, digits := g.number(), g.number(), g.IntN(20)
		if g.IntN(10) == 0 {
			bText = rat(aText).FloatString(45)
		}
		a, b, inputs := rat(aText), rat(bText), []Value{JSON(aText), JSON(bText), Int(int64(digits))}
		floor := func(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Div(r.Num(), r.Denom())) }
		negated, remainder := new(big.Rat).Neg(a), new(big.Rat)
		if b.Sign() != 0 {
			remainder.Sub(a, remainder.Mul(b, truncated(new(big.Rat).Quo(a, b))))
		}
		got, err := exact.Eval(inputs)
		if err != nil {
			t.Fatalf("%s and %s: %v", aText, bText, err)
		}
		for i, want := range []*big.Rat{
			new(big.Rat).Add(a, b), new(big.Rat).Sub(a, b), new(big.Rat).Mul(a, b),
			rat(a.FloatString(digits)), rat(new(big.Rat).Quo(a, rat("100")).FloatString(0) + "00"),
			floor(a), new(big.Rat).Neg(floor(negated)), truncated(a), negated, remainder,
		} {
			item := got.Items()[i]
			if text := outcome(item, nil); rat(text).Cmp(want) != 0 || (item.Type() == "integer") != want.IsInt() || text == "-0" {
				t.Fatalf("%s and %s: result %d of %s is the %s %s, want %s", aText, bText, i, exact, item.Type(), text, want.FloatString(50))
			}
		}
		order := a.Cmp(b)
		if got, want := outcome(ordering.Eval(inputs)), fmt.Sprintf("[%t,%t,%t,%[2]t,true]", order < 0, order == 0, order >= 0); got != want {
			t.Fatalf("%s and %s: got %s, want %s", aText, bText, got, want)
		}
		if b.Sign() != 0 && a.Sign() != 0 {
			want, text := new(big.Rat).Quo(a, b), outcome(quotient.Eval(inputs))
			off := new(big.Rat).Sub(new(big.Rat).Quo(rat(text), want), rat("1"))
			if _, ends := want.FloatPrec(); ends && off.Sign() != 0 || off.Abs(off).Cmp(rat("5e-34")) > 0 {
				t.Fatalf("%s / %s: got %s", aText, bText, text)
			}
		}
	}
}

// grammar makes well-typed expressions, in which I, S, B and L stand for an integer, a string,
// a boolean and a list of integers. It keeps to what means the same in plain CEL.
var grammar = map[rune]struct{ leaves, branches []string }{
	'I': {
		[]string{"0", "1", "2", "-3", "this.id", "this.zero", "params.offset", "v"},
		[]string{"(I + I)", "(I - I)", "(I * 2)", "(I % I)", "-(I)", "size(S)", "L.size()", "(B ? I : I)", "math.abs(I)", "math.greatest(I, I, I)", "math.sign(I)", "S.indexOf(S)", "(L + [I])[0]", "{'k': I}.k"},
	},
	'S': {
		[]string{"''", "'a'", "'é'", "this.name", "root.currency", "params.q", "claims.sub"},
		[]string{"(S + S)", "string(I)", "S.upperAscii()", "S.replace(S, S)", "S.substring(I)", "S.trim()", "(B ? S : S)", "S.split(S).join(S)", "'%s-%d'.format([S, I])"},
	},
	'B': {
		[]string{"true", "false", "has(this.id)", "has(this.no)", "claims['a:b']"},
		[]string{"(B && B)", "(B || B)", "!(B)", "(I < I)", "(I == I)", "(S >= S)", "(L != L)", "(I in L)", "S.contains(S)", "S.matches('^[a-t]+$')", "L.all(v, B)", "L.exists(v, B)", "L.exists_one(v, B)", "L.hasAll(L)", "L.hasOnly(L)", "L.hasAny(L)", "L.hasExactly(L)"},
	},
	'L': {
		[]string{"[1, 0, 2]", "[this.id, 1]", "[params.offset]"},
		[]string{"[I, I]", "(L + L)", "L.map(v, I)", "L.map(v, B, I)", "L.filter(v, B)", "L.sort()", "L.sortBy(v, -v)", "L.distinct()", "L.reverse()", "L.slice(0, I)", "[L, L].flatten()"},
	},
}

func (g generator) expression(symbol rune, depth int) string {
	if depth == 0 || g.IntN(6) == 0 {
		return g.oneOf(grammar[symbol].leaves...)
	}
	var b strings.Builder
	rule := g.oneOf(grammar[symbol].branches...)
	for i, r := range rule {
		inWord := i+1 < len(rule) && rule[i+1] >= 'a' && rule[i+1] <= 'z'
		if _, ok := grammar[r]; ok && !inWord {
			b.WriteString(g.expression(r, depth-1))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func TestAgreesWithPlainCELWholeOrSplit(t *testing.T) {
	variables := map[string]any{
		"this":   map[string]any{"id": 7, "zero": 0, "name": `Café "Noir"`},
		"root":   map[string]any{"currency": "EUR"},
		"params": map[string]any{"q": "tea", "offset": 40},
		"claims": map[string]any{"sub": "u1", "a:b": true},
	}
	env, err := cel.NewEnv(ext.Strings(), ext.Lists(), ext.Math())
	if err != nil {
		t.Fatal(err)
	}
	g, failures := seeded(), 0
	const runs = 2000
	for range runs {
		source := "[5].map(v, " + g.expression(rune("ISBL"[g.IntN(4)]), 4) + ")"
		p := mustParse(t, source)
		got := outcome(p.Eval(inputsOf(p, JSON)))
		for _, early := range []func(Input) bool{ofDocument, func(in Input) bool { return in.Kind != This }} {
			if split := outcome(inTwoStages(t, p, early)); split != got {
				t.Fatalf("%s\nwhole: %s\nsplit: %s", source, got, split)
			}
		}
		parsed, issues := env.Parse(source)
		if issues.Err() != nil {
			t.Fatal(issues.Err())
		}
		plain, err := env.Program(parsed)
		if err != nil {
			t.Fatal(err)
		}
		want, _, err := plain.Eval(variables)
		if err != nil {
			failures++
		}
		if failed := strings.HasPrefix(got, "error: "); failed != (err != nil) || !failed && !(&meter{MaxSteps}).equal(JSON(got), fromCEL(want)) {
			t.Errorf("%s\n got %s\nwant %v (%v)", source, got, want, err)
		}
	}
	if failures == 0 || failures > runs/2 {
		t.Errorf("%d of %d expressions fail: the test needs both kinds", failures, runs)
	}
}

func TestMoneyAgreesWithTheLibrary(t *testing.T) {
	g, p := seeded(), mustParse(t, `money(amount, code, locale)`)
	codes := currency.GetCurrencyCodes()
	for range 3000 {
		locale := g.oneOf("en", "en-IN", "de", "de-CH", "es", "fr-CA", "pt-PT", "nl", "ja", "he", "ar-EG", "fa", "bn", "sr-Latn", "zh-Hant-TW")
		code := g.oneOf("USD", "EUR", "JPY", "KWD", g.oneOf(codes...))
		digits, _ := currency.GetDigits(code)
		number := g.oneOf("", "-") + "1" + g.digits(20) + g.oneOf("", "e-1", "e-2", "e-4")
		rounded := rat(rat(number).FloatString(int(digits))).FloatString(int(digits)) // twice, to lose the sign of zero
		amount, _ := currency.NewAmount(rounded, code)
		want := currency.NewFormatter(currency.NewLocale(locale)).Format(amount)
		if got, err := p.Eval([]Value{JSON(number), Text(code), Text("xx, en;q=0.1, " + locale + ";q=0.9, *")}); err != nil || got.str() != want {
			t.Fatalf("%s %s in %s: got %s, want %q", number, code, locale, outcome(got, err), want)
		}
	}
}

func (g generator) json(depth int) string {
	space := func() string { return g.oneOf("", "", " ", "\r\n\t") }
	text := func() string {
		return `"` + g.oneOf("", "a", "b", `\u0061`, `\\`, `\"]`, "é, }", ` \n`, `\ud83d\ude00`) + `"`
	}
	var children []string
	switch choice := g.IntN(4); {
	case depth == 0 || choice == 0:
		return space() + g.oneOf("null", "true", "false", "1", "1.0", "1e0", g.number(), text(), text()) + space()
	case choice == 1:
		for range g.IntN(5) {
			children = append(children, g.json(depth-1))
		}
		return space() + "[" + space() + strings.Join(children, ",") + "]" + space()
	default:
		for range g.IntN(5) {
			children = append(children, space()+text()+space()+":"+g.json(depth-1))
		}
		return space() + "{" + space() + strings.Join(children, ",") + "}" + space()
	}
}

// checkJSON compares every way of reading raw with encoding/json.
func checkJSON(t *testing.T, raw string) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(raw)); err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(strings.NewReader(raw))
	decoder.UseNumber()
	opening, _ := decoder.Token()
	values := []Value{JSON(raw), Indexed(raw), JSON(raw).Clone(), Indexed(raw).Clone()}
	m, seen := &meter{MaxSteps}, map[string]bool{}
	for _, v := range values {
		if got := outcome(v, nil); got != compact.String() || !m.equal(v, values[0]) && !m.exhausted() {
			t.Fatalf("%q came back as %s", raw, got)
		}
	}
	for i := int64(0); values[0].isContainer() && decoder.More(); i++ {
		var name string
		if opening == json.Delim('{') {
			key, _ := decoder.Token()
			name = key.(string)
		}
		var child json.RawMessage
		if err := decoder.Decode(&child); err != nil {
			t.Fatal(err)
		}
		for _, v := range values {
			got := v.Member(name)
			if opening == json.Delim('[') {
				if got, _ = v.element(i); !m.contains(v, got) && !m.exhausted() {
					t.Fatalf("%q does not contain its element %d", raw, i)
				}
			} else if seen[name] {
				continue
			}
			if outcome(got, nil) != outcome(JSON(string(child)), nil) {
				t.Fatalf("child %d of %q is %s", i, raw, outcome(got, nil))
			}
		}
		seen[name] = true
	}
}

func TestJSONAgreesWithEncodingJSON(t *testing.T) {
	g, in := seeded(), mustParse(t, `a in b`)
	for range 2000 {
		checkJSON(t, g.json(3))
		item, list := JSON(g.json(0)), "["+g.json(0)+","+g.json(0)+","+g.json(1)+"]"
		if plain, indexed := outcome(in.Eval([]Value{item, JSON(list)})), outcome(in.Eval([]Value{item, Indexed(list)})); plain != indexed {
			t.Fatalf("%s in %s is %s, but %s with an index", outcome(item, nil), list, plain, indexed)
		}
	}
}

func FuzzExpression(f *testing.F) {
	g := seeded()
	for range 20 {
		f.Add(g.expression('S', 3))
	}
	for _, h := range holes {
		f.Add(h.source)
	}
	f.Add(`'%.2f %e %x'.format([this.price / 3, -1.5e30, b'a']) + string(timestamp(1) - duration('1h'))`)
	f.Add(`this.reviews.sortBy(r, [r.stars, r.by]).map(r, {r.by: round(avg([r.stars, this.huge]), -1)})`)
	f.Fuzz(func(t *testing.T, source string) {
		p, err := Parse(source)
		if err != nil {
			return
		}
		v, err := p.EvalNoting(inputsOf(p, JSON), func(string) {})
		whole := outcome(v, err)
		if err == nil && (!json.Valid([]byte(whole)) || strings.ContainsAny(whole, "\r\n")) {
			t.Fatalf("not a line of JSON: %q", whole)
		}
		if split := outcome(inTwoStages(t, p, ofDocument)); split != whole && !strings.Contains(whole+split, ErrTooCostly.Error()) {
			t.Fatalf("whole: %s\nsplit: %s", whole, split)
		}
	})
}
