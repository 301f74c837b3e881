package uri

import (
	"math/rand/v2"
	"testing"
)

func TestTheShortWayAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"/p", "/", "?x=", "&y=1", ".json", "{a}", "{b}", "{?a}", "{?a,b,c}", "{&b,c}", "{a,b}", "{?a*}", "{+a}", "%20", "é"}
	samples := [][]string{nil, {""}, {"7"}, {"Oak-1_x.y"}, {"a b"}, {"é"}, {"~"}, {"1", "2"}}
	short := 0
	for range 5000 {
		text := ""
		for range 1 + random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		template, err := ParseTemplate(text)
		if err != nil {
			t.Fatal(err)
		}
		chosen := map[string][]string{}
		for _, name := range []string{"a", "b", "c"} {
			chosen[name] = samples[random.IntN(len(samples))]
		}
		values := func(name string) []string { return chosen[name] }
		got, ok := template.plain.expand(values)
		template.plain = nil
		if want, _ := template.Expand(values); ok && got != want {
			t.Fatalf("%s with %q gives %s, want %s", text, chosen, got, want)
		} else if ok {
			short++
		}
	}
	if short < 500 {
		t.Errorf("only %d cases took the short way", short)
	}
}
