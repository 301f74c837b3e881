package expr

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
	"unsafe"
)

func FuzzValue(f *testing.F) {
	f.Add(product)
	f.Add("a\"\\\n\x00\xff\u2028</script>")
	f.Add("-1.50e+3")
	f.Fuzz(func(t *testing.T, text string) {
		var back string
		written := Text(text).AppendJSON(nil)
		if err := json.Unmarshal(written, &back); err != nil || back != string([]rune(text)) || !utf8.Valid(written) {
			t.Fatalf("%q was written as %s", text, written)
		}
		if v, err := Number(text); err == nil && rat(outcome(v, nil)).Cmp(rat(text)) != 0 {
			t.Fatalf("%q was read as %s", text, outcome(v, nil))
		}
		// encoding/json replaces broken characters in keys, which are then not found.
		if json.Valid([]byte(text)) && utf8.ValidString(text) && !strings.Contains(strings.ToLower(text), `\ud`) {
			checkJSON(t, text)
		}
	})
}

func TestNumberReadsOnlyDecimals(t *testing.T) {
	for text, want := range map[string]string{"007": "7", "+1.50": "1.5", ".5": "0.5", "-0": "0", "1E3": "1000"} {
		if got := outcome(Number(text)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", "-", ".", "NaN", "Infinity", "0x10", "1_000", " 1", "1,5", "1.2.3", "1e", "--1", "1e1.5"} {
		if v, err := Number(text); err == nil {
			t.Errorf("%q was read as %s", text, outcome(v, nil))
		}
	}
}

func TestValueAsTypeAndTemplateTexts(t *testing.T) {
	for raw, want := range map[string]string{
		``: `null []`, `true`: `boolean ["true"]`, `2.0`: `integer ["2.0"]`, `1e30`: `integer ["1e30"]`, `2.5`: `number ["2.5"]`,
		`"a\/b"`: `string ["a/b"]`, `[1, "a", null, [2], {}]`: `array ["1" "a"]`, `{"a": 1}`: `object []`,
	} {
		if got := fmt.Sprintf("%s %q", JSON(raw).Type(), JSON(raw).Strings()); got != want {
			t.Errorf("%s: got %s, want %s", raw, got, want)
		}
	}
}

func TestCompareSortsWithNullLast(t *testing.T) {
	for _, ordered := range []string{`[-1e30, 2, 10.5, null]`, `["A", "\u0061", "b", null]`, `[false, true, null]`, `[[], [1], [1, "a"], [1, null], [2], null]`} {
		items := JSON(ordered).Items()
		for i, a := range items {
			for j, b := range items {
				if order, err := Compare(a, b); err != nil || (order < 0) != (i < j) || (order > 0) != (i > j) {
					t.Errorf("items %d and %d of %s: got %d, %v", i, j, ordered, order, err)
				}
			}
		}
	}
	if _, err := Compare(Int(1), Text("1")); err == nil {
		t.Error("a number and a string were ordered")
	}
}

func TestCloneBorrowsNothing(t *testing.T) {
	for _, source := range []string{`this`, `this.currency`, `this.price`, `[this.tags, {this.currency: this.name}]`, `this.stock.map(k, k)`, `semver(this.v)`, `double(this.v)`} {
		for _, read := range []func(string) Value{JSON, Indexed} {
			buffer := []byte(`{"v": "1.2",` + product[1:])
			v, err := mustParse(t, source).Eval([]Value{read(unsafe.String(&buffer[0], len(buffer)))})
			want, clone := outcome(v, err), v.Clone()
			clear(buffer)
			if got := outcome(clone, nil); got != want || clone.Size() < len(want) {
				t.Errorf("%s: the clone is %q, of size %d; want %s", source, got, clone.Size(), want)
			}
		}
	}
}

func TestUsersShareProgramsIndexesAndFormats(t *testing.T) {
	p := mustParse(t, `[this.id in this.ids, this.ids.map(i, i + n), money(n, 'EUR', locale), semver(string(n))]`)
	shared := Indexed(`{"id": 2, "ids": [1, 2]}`)
	var users sync.WaitGroup
	for user := range 8 {
		users.Go(func() {
			for n := range 999 {
				// More locales than the memo has room for.
				locale, price := fmt.Sprintf("en,x-%d", n), fmt.Sprintf("€%d.00", n)
				if user%2 == 0 {
					locale, price = "de"+locale[2:], fmt.Sprintf("%d,00\u00a0€", n)
				}
				v, err := p.Eval([]Value{shared, Int(int64(n)), Text(locale)})
				if err != nil || !slices.Equal(v.Strings(), []string{"true", price, fmt.Sprint(n, ".0.0")}) {
					t.Errorf("%d in %s: got %s", n, locale, outcome(v, err))
					return
				}
			}
		})
	}
	users.Wait()
}
