package compose_test

import (
	"runtime"
	"strings"
	"testing"
)

func repeated(element string, times int) string {
	return "[" + strings.Repeat(element+",", times-1) + element + "]"
}

// Each of these would take from half a gigabyte to many, if it were made before it was measured.
func TestAPageThatMultipliesItsInputIsRefusedAsItGrows(t *testing.T) {
	long := strings.Repeat("x", 2000)
	docs := documents{
		"/rows": repeated("{}", 150_000), "/some": repeated("1", 2000), "/text": `"` + strings.Repeat(long, 150) + `"`,
		"/both": `{"rows": ` + repeated("1", 5000) + `, "text": "` + strings.Repeat(long, 50) + `", "nulls": ` + repeated("null", 2000) + `}`,
	}
	const text = `text: {get: 'api:/text'}`
	for _, e := range []example{
		{name: "by a name in fields", node: `fields: {items: {get: 'api:/rows'}}`, query: "fields=items." + long},
		{name: "by a default", node: `get: 'api:/rows', at: '@this', fields: {a: {at: a, default: ` + long + `}}`},
		{name: "by absent links", node: `get: 'api:/both', at: rows, fields: {a: {follow: $root.nulls}}`},
		{name: "by an expression for each element", node: `let: {` + text + `}, fields: {a: {get: 'api:/some', at: '@this', expr: text}}`},
		{name: "by a let of each element", node: `let: {` + text + `}, fields: {a: {get: 'api:/some', at: '@this', let: {own: {expr: text}}, expr: own == null}}`},
		{name: "by a let that sorts", node: `get: 'api:/both', at: rows, let: {own: $root.text}, sort: own == null`},
	} {
		t.Run(e.name, func(t *testing.T) {
			config := strings.Replace(overAPI("", "GET /page: {"+e.node+"}"), "limits: {", "limits: {page: 2MiB, body: 1MiB, ", 1)
			_, portico := front(t, docs, config)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			portico.Get("/page?" + e.query).Is(badGateway).Says("larger than")
			runtime.ReadMemStats(&after)
			if mib := (after.TotalAlloc - before.TotalAlloc) >> 20; mib > 250 {
				t.Errorf("%d MiB were allocated", mib)
			}
		})
	}
}

func TestAPageOfTooManyValuesIsRefusedBeforeTheyAreAllVisited(t *testing.T) {
	docs := documents{"/d": `{"links": ` + repeated(`"/rows"`, 900) + `}`, "/rows": repeated("1", 2000)}
	config := overAPI("", `GET /page: {get: 'api:/d', params: {k: {}}, fields: {a: {follow: links, at: '@this', expr: params.k}}}`)
	_, portico := front(t, docs, strings.Replace(config, "limits: {", "limits: {page: 2MiB, ", 1))
	portico.Get("/page").Is(badGateway).Says("give its lists a limit")
}

func TestPagesOfAListThatIsTooLongToSortAreNotRead(t *testing.T) {
	page := func(next string) string { return `{"next": "` + next + `", "rows": ` + repeated("1", 50_001) + `}` }
	origin, portico := front(t, documents{"/1": page("/2"), "/2": page("/3"), "/3": page("")}, overAPI("", `GET /page: {get: 'api:/1', at: rows, next: next, sort: this, limit: 1}`))
	portico.Get("/page").Is(badGateway).Says("at most 100000")
	origin.Expect("/1", "/2")
}
