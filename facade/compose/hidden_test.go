package compose_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestALetMayMerge(t *testing.T) {
	inDocument(t, []example{
		{name: "a part of its document", node: `let: {x: {fields: {row: {at: rows.0, merge: true}, w: word}}}, expr: 'x.t + x.w'`, want: `"aoak"`},
		{name: "a part that is absent", node: `let: {x: {fields: {m: {when: 'false', at: rows.0, merge: true, fields: {t: {at: t, default: none}}}}}}, expr: x.t`, want: `"none"`},
		{name: "or fail", node: `let: {x: {fields: {m: {at: rows.0, merge: true}, k: {at: nope, required: true}}}}, expr: x.t`, status: badGateway, want: "required, but is null"},
	})
}

// The list is empty, so nothing reads the inner let, whose fetch has been started.
func TestALetIsReadWhileALetInsideItIsOnItsWay(t *testing.T) {
	origin, portico := front(t, documents{"/d": `{"rows": []}`, "/slow": `1`, "/p/0": `"none"`}, overAPI("",
		`GET /page: {get: 'api:/d', let: {l: {let: {slow: {get: 'api:/slow'}}, fields: {rows: {at: rows, expr: slow}}}, n: {expr: size(l.rows)}}, fields: {p: {get: 'api:/p/{n}'}}}`))
	slow, last := origin.Hold("/slow"), origin.Hold("/p/0")
	answer := portico.Begin("/page")
	slow.Await()
	last.Await()
	slow.Release()
	last.Release()
	answer().Shows(`{"p":"none"}`)
}

func TestAHiddenLetTakesNoRoomInThePageAndStillEvictsIt(t *testing.T) {
	text := `"` + strings.Repeat("x", 600) + `"`
	config := strings.Replace(overAPI("", `GET /page: {fields: {a: {get: 'api:/text'}, b: {expr: l.deep.n,`+
		` let: {l: {fields: {text: {get: 'api:/text'}, deep: {get: 'api:/link', fields: {n: {follow: n}}}}}}}}}`), "limits: {", "limits: {page: 1KiB, ", 1)
	origin, portico := front(t, documents{"/text": text, "/link": `{"n": "/n"}`, "/n": `1`}, config)
	portico.Get("/page").Shows(`{"a":` + text + `,"b":1}`)
	origin.JSON("/n", `2`)
	portico.Notify("update", origin.URL+"/n")
	portico.Get("/page").Shows(`{"a":` + text + `,"b":2}`)
}

func TestOnlyChosenElementsFetchTheirLets(t *testing.T) {
	inDocument(t, []example{{name: "where the elements are a merged fetch", want: `[{"photo":"two"}]`, calls: "/p/1 /p/2 /p/3 /p/9 /photo/2",
		node: `at: ids, sort: this.price, limit: 1, let: {photo: {get: 'api:/photo/{id}', vars: {id: '@this'}}},` +
			` fields: {p: {get: 'api:/p/{id}', vars: {id: '@this'}, merge: true, optional: true, fields: {photo: {expr: photo}}}}`}})
}

func TestFetchesThatAPageMayNotMakeDoNotCount(t *testing.T) {
	docs := documents{"/d": `{"ids": [1, 2, 3, 4, 5, 6, 7], "five": ["/p/1", "/p/1", "/p/1", "/p/1", "/p/1"], "rows": [{"two": ["/p/1", "/p/1", "/p/1"]}]}`, "/p/1": `1`}
	for name, e := range map[string]example{
		"under a when": {node: `at: ids, fields: {p: {when: this == params.k, get: 'api:/p/{id}', vars: {id: '@this'}}}`, want: `[{"p":1}` + strings.Repeat(`,{"p":null}`, 6) + `]`},
		"of a let":     {node: `let: {a: {follow: five}, b: {follow: five}}, fields: {p: {follow: five.0}}`, want: `{"p":1}`},
		"nor cut another list short": {node: `fields: {a: {when: params.k > 1, follow: five}, b: {at: rows, where: params.k == 1, fields: {p: {follow: two}}}}`,
			want: `{"a":null,"b":[{"p":[1,1,1]}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			config := overAPI("", `GET /page: {get: 'api:/d', params: {k: {type: integer}}, `+e.node+`}`)
			_, portico := front(t, docs, strings.Replace(config, "limits: {", "limits: {fetches: 5, ", 1))
			portico.Get("/page?k=1").Shows(e.want)
		})
	}
}

func TestASharedListMergesAComputedCase(t *testing.T) {
	_, portico := front(t, assembledDocuments(), overAPI("",
		`GET /page: {get: 'api:/l', fields: {items: {follow: links, limit: 1, fields: {m: {merge: true, switch: n, cases: {12: {expr: "{'of': header('X-Of')}"}}}}}}}`))
	for of := range 5 {
		portico.Get("/page", fmt.Sprint("X-Of: ", of)).Shows(fmt.Sprintf(`{"items":[{"of":"%d"}]}`, of))
	}
}

func TestALetStartsBesideTheFetchOfTheNodeThatWillReadIt(t *testing.T) {
	const reader = `get: 'api:/p', fields: {liked: {expr: this.id in liked}}`
	for name, node := range map[string]string{
		"in a case":    `switch: t, cases: {a: {` + reader + `}}`,
		"under a when": `when: this.t == 'a', ` + reader,
	} {
		t.Run(name, func(t *testing.T) {
			origin, portico := front(t, documents{"/d": `{"t": "a"}`, "/p": `{"id": 1}`, "/liked": `[1]`},
				overAPI("", `GET /page: {get: 'api:/d', let: {liked: {get: 'api:/liked'}}, fields: {card: {`+node+`}}}`))
			product, liked := origin.Hold("/p"), origin.Hold("/liked")
			answer := portico.Begin("/page")
			liked.Await()
			liked.Release()
			product.Release()
			answer().Shows(`{"card":{"liked":true}}`)
		})
	}
}
