package expr

import (
	"fmt"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
)

// hole is an expression as a personal page runs it: its captured parts are already computed.
type hole struct {
	name, source string
	allocations  float64
}

var holes = []hole{
	{"favourite", `this.id in ids`, 0},
	{"favourite_text", `this.currency in codes`, 0},
	{"compare", `this.price < params.offset`, 0},
	{"member", `user.tier`, 0},
	{"ternary", `user.tier == 'gold' ? this.price * 0.9 : this.price`, 0},
	{"arithmetic", `this.price * params.offset + 4.95`, 0},
	{"round", `round(this.price * user.rate, 2)`, 0},
	{"semver", `semver(user.app) >= semver('2.9')`, 0},
	{"exists", `this.tags.exists(t, t == params.q)`, 2},
	{"money", `money(this.price, this.currency, header('Accept-Language'))`, 1},
}

func (h hole) prepare(t testing.TB) (*Program, []Value) {
	var ids, codes []string
	for i := range 50 {
		ids, codes = append(ids, fmt.Sprint(50-i)), append(codes, fmt.Sprintf(`"sku-%d"`, i))
	}
	names := map[string]string{
		"ids":   "[" + strings.Join(ids, ",") + "]",
		"codes": "[" + strings.Join(codes, ",") + "]",
		"user":  `{"name": "A", "tier": "gold", "rate": 1.0825, "app": "2.10.1"}`,
	}
	parts, rest := mustParse(t, h.source).Split(ofDocument)
	inputs := inputsOf(rest, Indexed)
	for i, in := range rest.Inputs() {
		switch in.Kind {
		case Name:
			inputs[i] = Indexed(names[in.Name])
		case Captured:
			v, _ := parts[in.Index].Eval(inputsOf(parts[in.Index], JSON))
			inputs[i] = v.Clone()
		}
	}
	if v, err := rest.Eval(inputs); err != nil || v.IsNull() {
		t.Fatalf("%s gave %s", h.source, outcome(v, err))
	}
	return rest, inputs
}

func TestCommonExpressionsHardlyAllocate(t *testing.T) {
	for _, h := range holes {
		p, inputs := h.prepare(t)
		out := make([]byte, 0, 64)
		got := testing.AllocsPerRun(100, func() {
			var onStack [4]Value
			v, _ := p.Eval(onStack[:copy(onStack[:], inputs)])
			v.AppendJSON(out)
		})
		if got > h.allocations {
			t.Errorf("%s: %v allocations, want %v", h.source, got, h.allocations)
		}
	}
}

func BenchmarkEval(b *testing.B) {
	for _, h := range holes {
		b.Run(h.name, func(b *testing.B) {
			p, inputs := h.prepare(b)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = p.Eval(inputs)
			}
		})
	}
	// The yardstick: "favourite" in cel-go's own interpreter, with a cost limit.
	b.Run("favourite_cel-go", func(b *testing.B) {
		env, _ := cel.NewEnv(cel.Variable("id", cel.IntType), cel.Variable("ids", cel.ListType(cel.IntType)))
		checked, _ := env.Compile(`id in ids`)
		p, err := env.Program(checked, cel.CostLimit(MaxSteps))
		if err != nil {
			b.Fatal(err)
		}
		ids := make([]int64, 50)
		for i := range ids {
			ids[i] = int64(i)
		}
		variables := map[string]any{"id": 25, "ids": ids}
		b.ReportAllocs()
		for b.Loop() {
			_, _, _ = p.Eval(variables)
		}
	})
}

func BenchmarkCompileAndSplit(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		mustParse(b, `this.stock > 0 ? money(this.price * 0.9, this.currency, header('Accept-Language')) : 'sold out'`).Split(ofDocument)
	}
}
