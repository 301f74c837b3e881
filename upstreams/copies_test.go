package upstreams

import (
	"slices"
	"testing"

	"github.com/tidwall/gjson"
)

// Whatever JSON a service sends, the scan ends and yields only strings that are in it.
func FuzzSelfLinks(f *testing.F) {
	for _, body := range []string{
		`"self"`, `["@id","self"]`, `{"self":"a"}`, `{"self":{"href":"a"}}`, `{"@id" : "}\\\"{", "n":1}`,
		`[{"links":[{"self":["a",{"href":"b"}]}],"n":{}}]`, `{"_links":{"self":[{"href":"\u0061"}]},"a":"\\"}`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if checkJSON([]byte(body)) != "" {
			return
		}
		var texts []string
		var collect func(_, value gjson.Result) bool
		collect = func(_, value gjson.Result) bool {
			if texts = append(texts, value.Str); value.Type == gjson.JSON {
				value.ForEach(collect)
			}
			return true
		}
		collect(gjson.Result{}, gjson.Parse(body))
		for link := range selfLinks(body) {
			if !slices.Contains(texts, link) {
				t.Errorf("%q is no string of %s", link, body)
			}
		}
	})
}
