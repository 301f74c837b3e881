package expr

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func repeated(item string, count int) string {
	return "[" + strings.Repeat(item+",", count-1) + item + "]"
}

// costly are expressions of x that would take far too much time or memory.
func costly() map[string]Value {
	numbers, text := JSON(repeated("1", 3000)), Text(strings.Repeat("a", 200_000))
	deep := JSON(strings.Repeat("[", 5000) + repeated("1", 100_000) + strings.Repeat("]", 5000))
	return map[string]Value{
		`x.map(a, x.map(b, a + b))`:                            numbers,
		`x.all(a, x.all(b, a + b > 0)) || true`:                numbers,
		`x.all(a, x.all(b, a / 0 > b || true))`:                numbers,
		`x.map(a, x.map(b, a / 3 + b))`:                        numbers,
		`x.map(a, math.sqrt(a + 1))`:                           numbers,
		`x.map(a, x)`:                                          JSON(repeated("1", 20_000)),
		`[x]` + strings.Repeat(`.map(a, [a, a])`, 60):          numbers,
		`[x]` + strings.Repeat(`.map(a, a + a)`, 59):           text,
		`[x]` + strings.Repeat(`.map(a, a + a)`, 60):           numbers,
		`x.replace('a', x)`:                                    text,
		`x.replace('', x, -1)`:                                 text,
		`lists.range(5000).map(i, 'a').join(x)`:                text,
		`x.indexOf(x.substring(100000) + 'b')`:                 text,
		`x.matches('(a?){900}b')`:                              text,
		`lists.range(9999).map(i, 'a'.matches(x + string(i)))`: Text(`\pL{900}`),
		`lists.range(x)`:                                       Int(1e15),
		`x.split('')`:                                          Text(strings.Repeat("a", 2_000_000)),
		`sum(x)`:                                               JSON(repeated("1", 2_000_000)),
		`x.sort()`:                                             JSON(repeated("1e30", 50_000)),
		`lists.range(9000).map(i, [i]).distinct()`:             {},
		`x == x`:          deep,
		`x < x`:           deep,
		`x.flatten(9000)`: deep,
	}
}

func evalOn(t testing.TB, source string, x Value) (Value, error) {
	return mustParse(t, source).Eval([]Value{x})
}

func TestCostlyExpressionIsRefusedBeforeItTakesMuchMemory(t *testing.T) {
	for source, x := range costly() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := evalOn(t, source, x)
		runtime.ReadMemStats(&after)
		if megabytes := (after.TotalAlloc - before.TotalAlloc) >> 20; !errors.Is(err, ErrTooCostly) || megabytes > 64 {
			t.Errorf("%.60s: got %v after allocating %d MB", source, err, megabytes)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for source, x := range costly() {
		b.Run(fmt.Sprintf("%.40s", source), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = evalOn(b, source, x)
			}
		})
	}
}

func TestLargeButReasonableWorkIsAllowed(t *testing.T) {
	var items, ids []string
	for i := range 10_000 {
		items = append(items, fmt.Sprintf(`{"id": %d, "name": "product %d", "price": %d.99, "text": %q}`, i, i*7919%10_000, i%100, strings.Repeat("x", 100)))
		ids = append(ids, fmt.Sprint(2*i))
	}
	x := JSON(`{"items": [` + strings.Join(items, ",") + `], "ids": [` + strings.Join(ids, ",") + `], "rate": 2}`)
	for source, want := range map[string]string{
		`sum(x.items.map(i, i.price * x.rate))`:  "1009800",
		`size(x.items.filter(i, i.id in x.ids))`: "5000",
		`x.items.sortBy(i, i.name)[1].name`:      `"product 1"`,
		`size((x.ids + x.ids).distinct())`:       "10000",
		`x.ids.hasAll(x.ids)`:                    "true",
	} {
		if got := outcome(evalOn(t, source, x)); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestHugeNumberIsRefused(t *testing.T) {
	for _, huge := range []string{"1e999999999", "-1e-999999999", "1e99999999999999999999", "1e400", strings.Repeat("9", 100_000)} {
		if _, err := Number(huge); err == nil {
			t.Errorf("Number(%.20s) passed", huge)
		}
		for _, source := range []string{`x + 1`, `1 % x`, `x < 1`, `-x`, `round(x, 2)`, `int(x)`, `string(x)`, `sum([x])`, `[x, 1].sort()`, `money(x, 'EUR', 'en')`} {
			if _, err := evalOn(t, source, JSON(huge)); err == nil || !strings.Contains(err.Error(), "out of range") {
				t.Errorf("%s of %.20s: got %v", source, huge, err)
			}
		}
	}
	if v, err := evalOn(t, `'%e'.format([x])`, JSON("1e999")); err == nil {
		t.Errorf("%%e gave %s", outcome(v, nil))
	}
	if _, err := evalOn(t, `[x]`+strings.Repeat(`.map(a, a * a)`, 60), Int(7)); err == nil || !strings.Contains(err.Error(), "out of range") {
		t.Errorf("repeated squaring: got %v", err)
	}
}

// Every function is called with every mix of arguments, most of which it must refuse.
func TestErrorsNeverQuoteValues(t *testing.T) {
	values := []Value{Text("(secret%"), JSON("987654321"), JSON("-987654321.5"), JSON(`["secret", 987654321]`), JSON(`{"secret": 1}`), Bool(true), {}}
	edges, err := mustParse(t, `['', '%s%d%.2f%e', 0, -9223372036854775808, 9223372036854775807, timestamp(1), duration('1s'), b'a', semver('1')]`).Eval(nil)
	if err != nil {
		t.Fatal(err)
	}
	values = append(values, edges.Items()...)
	sources := []string{`a.format([b, b, c, c])`, `a - b`, `a + b`, `a / b`, `a < b`, `a[b]`, `a in b`, `a.x`, `-a`, `!a`, `{a: 1, b: 2}`, `a.map(x, x)`, `a.sortBy(x, x)`}
	for _, name := range functionNames() {
		if f := findFunction(name); f != nil && name != "-_" {
			for _, s := range f.signatures {
				receiver, args := "", []string{"a", "b", "c", "b"}[:s.count]
				if s.method {
					receiver, args = "a.", args[1:]
				}
				sources = append(sources, receiver+name+"("+strings.Join(args, ", ")+")")
			}
		}
	}
	for _, source := range sources {
		p, n := mustParse(t, source), len(values)
		for i := range []int{n, n * n, n * n * n}[len(p.Inputs())-1] {
			_, err := p.Eval([]Value{values[i%n], values[i/n%n], values[i/n/n]})
			if err != nil && (strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "98765")) {
				t.Errorf("%s: %v", source, err)
			}
		}
	}
}

func TestRunReportsItsSteps(t *testing.T) {
	p := mustParse(t, `x.map(a, 1 / a)`)
	for raw, least := range map[string]int{`null`: 1, repeated("1", 1000): 3000, repeated("0", 1000): 1000, repeated("1", 400_000): MaxSteps} {
		if _, steps, _ := p.Run([]Value{JSON(raw)}, nil); steps < least || steps > min(3*least, MaxSteps) {
			t.Errorf("%.10s: %d steps, want about %d", raw, steps, least)
		}
	}
}
