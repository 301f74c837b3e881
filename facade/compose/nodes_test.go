package compose_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestCopying(t *testing.T) {
	doc := documents{"/d": `{ "n": 1.10, "s": "a \"b\"\u00e9 [1,{\"x\":2}]", "o": { "a.b": [1, 2] }, "@id": "/d", "https://a.b/c": 1, "nil": null,` +
		` "rows": [{"k": 1, "v": "x"}, null, {"k": 2, "v": "y"}], "words": ["see [7]", "{\"v\":1}"]}`}
	examples := []example{
		{name: "fields keep their order and digits", node: `fields: {z: n, a: s, 'q"': 'o.a\.b'}`,
			want: `{"z":1.10,"a":"a \"b\"\u00e9 [1,{\"x\":2}]","q\"":[1,2]}`},
		{name: "absent is null", node: `fields: {a: nope, b: nil, c: n.deeper, d: {at: nope, fields: {x: x}}}`,
			want: `{"a":null,"b":null,"c":null,"d":null}`},
		{name: "gjson queries", node: `fields: {count: rows.#, all: rows.#.v, one: 'rows.#(k==2).v', id: '@id', constant: '!"book"'}`,
			want: `{"count":3,"all":["x","y"],"one":"y","id":"/d","constant":"book"}`},
		{name: "a name that is a URL", node: `at: 'https:\/\/a\.b\/c'`, want: `1`},
		{name: "fields alone group", node: `fields: {group: {fields: {n: n}}}`, want: `{"group":{"n":1.10}}`},
		{name: "at an object", node: `at: o`, want: `{"a.b":[1,2]}`},
		{name: "at an array", node: `at: rows, fields: {v: v, n: $root.n}`, want: `[{"v":"x","n":1.10},null,{"v":"y","n":1.10}]`},
		{name: "at with a limit", node: `at: rows, limit: 1`, want: `[{"k":1,"v":"x"}]`},
		{name: "a string is never read as JSON", node: `at: words, fields: {first: '0', v: v}`,
			want: `[{"first":null,"v":null},{"first":null,"v":null}]`},
		{name: "many", node: `fields: {none: {at: nope, many: true}, one: {at: n, many: true}, several: {at: rows.#.k, many: true}}`,
			want: `{"none":[],"one":[1.10],"several":[1,2]}`},
		{name: "merge at", node: `fields: {row: {at: rows.0, merge: true, fields: {k: k}}, none: {at: nope, merge: true, fields: {x: x}}, n: n}`,
			want: `{"k":1,"x":null,"n":1.10}`},
		{name: "a whole merge yields to named fields", node: `fields: {row: {at: rows.0, merge: true}, k: n}`, want: `{"v":"x","k":1.10}`},
		{name: "a whole merge of nothing", node: `fields: {row: {at: nope, merge: true}}`, want: `{}`},
	}
	for i := range examples {
		e := &examples[i]
		e.node, e.docs, e.calls = "get: 'api:/d', "+e.node, doc, "/d"
	}
	runExamples(t, examples)
}

func TestGet(t *testing.T) {
	docs := documents{
		"/list": `[{"id": 1}, {"id": 2}, {"id": ""}, {}]`, "/p/1": `{"v": "one"}`, "/p/2": `{"v": "two"}`,
		"/ids": `{"ids": [2, 9, 1], "tags": ["a b", "c,d"], "none": []}`, "/find": `"found"`,
	}
	runExamples(t, []example{
		{name: "the whole document", node: `get: 'api:/p/1'`, docs: docs, want: `{"v":"one"}`, calls: "/p/1"},
		{name: "side by side", node: `fields: {a: {get: 'api:/p/1', at: v}, b: {get: 'api:/p/2'}, c: {get: 'api:/p/1'}}`,
			docs: docs, want: `{"a":"one","b":{"v":"two"},"c":{"v":"one"}}`, calls: "/p/1 /p/2"},
		{name: "vars, absent or empty", node: `get: 'api:/list', at: '@this', fields: {p: {get: 'api:/p/{id}', vars: {id: id}, at: v}}`,
			docs: docs, want: `[{"p":"one"},{"p":"two"},{"p":null},{"p":null}]`, calls: "/list /p/1 /p/2"},
		{name: "vars win over the request", node: `get: 'api:/list{?id}', at: '1', fields: {p: {get: 'api:/p/{id}', vars: {id: id}, at: v}}`,
			docs: docs, query: "id=1", want: `{"p":"two"}`, calls: "/list?id=1 /p/2"},
		{name: "an array of ids", node: `get: 'api:/ids', at: ids, fields: {p: {get: 'api:/p/{id}', vars: {id: '@this'}, merge: true, optional: true}}`,
			docs: docs, want: `[{"v":"two"},{"v":"one"}]`, calls: "/ids /p/1 /p/2 /p/9"},
		{name: "a list variable", node: `get: 'api:/ids', fields: {a: {get: 'api:/find{?tag*}', vars: {tag: tags}}, b: {get: 'api:/find{?tag}', vars: {tag: none}}}`,
			docs: docs, want: `{"a":"found","b":null}`, calls: "/ids /find?tag=a%20b&tag=c%2Cd"},
		{name: "unused parameters go nowhere", node: `get: 'api:/find{?q,page}'`, docs: docs, query: "q=a+b%26c&utm=1",
			want: `"found"`, calls: "/find?q=a%20b%26c"},
		{name: "a default", node: `get: 'api:/find{?q,page}', params: {page: {default: 1}, q: {default: x}}`, docs: docs, query: "q=y&page=",
			want: `"found"`, calls: "/find?q=y&page=1"},
		{name: "a required parameter", node: `get: 'api:/find{?q}', params: {q: {required: true}}`, status: http.StatusBadRequest, want: "q is required"},
		{name: "a parameter in the root's path", node: `get: 'api:/p/{id}'`, status: http.StatusBadRequest, want: "id is required"},
		{name: "query", node: `get: 'api:/find?sort=id&keep=1', query: {'page[offset]': '{offset}', 'page[limit]': '{size}', sort: 'a&b c', f: 'name eq {q}'}`,
			docs: docs, query: "offset=20&q=x%2By", want: `"found"`, calls: "/find?keep=1&page%5Boffset%5D=20&sort=a%26b%20c&f=name%20eq%20x%2By"},
		{name: "query with lists", node: `get: 'api:/find', query: {'ids[]': '{id*}', joined: '{id}'}`,
			docs: docs, query: "id=1&id=a,b", want: `"found"`, calls: "/find?ids%5B%5D=1&ids%5B%5D=a%2Cb&joined=1,a%2Cb"},
		{name: "a required part that is gone", node: `fields: {a: {get: 'api:/p/9'}}`, status: badGateway, want: "404"},
		{name: "an optional root that is gone", node: `get: 'api:/p/9', optional: true`, want: `null`, calls: "/p/9"},
	})
}

func TestFollow(t *testing.T) {
	docs := documents{
		"/a/d": `{"text": "/p/1", "hal": {"href": "$API/p/2"}, "rest": {"name": "x", "url": "../p/1"}, "ld": {"@id": "e#me"}, "nil": null,` +
			` "all": ["/p/2", null, "/p/9", {"href": "/p/1"}], "two": ["/p/1", "/p/2"], "rows": "/rows", "id": 2,` +
			` "item": {"href": "/p/{id}{?lang,unset}", "templated": true}, "moved": "/old", "loop": "/loop", "away": "/away"}`,
		"/a/e": `{"v": "e"}`, "/p/1": `{"v": 1, "t": [1, 2]}`, "/p/2": `{"v": 2, "t": [3]}`, "/rows": `[{"v": 7}, {"v": 8}]`,
		"/old": "!301\nLocation: /b/new", "/b/new": `{"sibling": "next"}`, "/b/next": `"b"`,
		"/loop": "!302\nLocation: /loop", "/away": "!302\nLocation: ftp://127.0.0.1/p/1",
	}
	examples := []example{
		{name: "each form of link", node: `a: {follow: text, at: v}, b: {follow: hal, at: v}, c: {follow: rest, at: v}, d: {follow: ld, at: v}`,
			want: `{"a":1,"b":2,"c":1,"d":"e"}`, calls: "/p/1 /p/2 /a/e"},
		{name: "no link", node: `a: {follow: nope}, b: {follow: nil}, c: {follow: id}, d: {follow: nope, many: true}`, want: `{"a":null,"b":null,"c":null,"d":[]}`},
		{name: "optional drops", node: `a: {follow: all, optional: true, fields: {v: v}}`, want: `{"a":[{"v":2},{"v":1}]}`, calls: "/p/1 /p/2 /p/9"},
		{name: "limit cuts before fetching", node: `a: {follow: all, limit: 2, at: v}`, want: `{"a":[2,null]}`, calls: "/p/2"},
		{name: "limit counts links, not their arrays", node: `a: {follow: two, limit: 1, at: t}`, want: `{"a":[[1,2]]}`, calls: "/p/1"},
		{name: "limit under one link", node: `a: {follow: rows, at: '@this', limit: 1, fields: {v: v}}`, want: `{"a":[{"v":7}]}`, calls: "/rows"},
		{name: "many", node: `one: {follow: text, many: true, fields: {v: v}}, two: {follow: two, many: true, fields: {v: v}}`,
			want: `{"one":[{"v":1}],"two":[{"v":1},{"v":2}]}`, calls: "/p/1 /p/2"},
		{name: "merge", node: `p: {follow: text, merge: true, fields: {v: v}}, id: id, gone: {follow: all.2, merge: true, optional: true, fields: {w: v}}`,
			want: `{"v":1,"id":2,"w":null}`, calls: "/p/1 /p/9"},
		{name: "a template takes vars", node: `a: {follow: item, vars: {id: id, lang: '!"fr"'}, at: v}`, want: `{"a":2}`, calls: "/p/2?lang=fr"},
		{name: "a template without its path variable", node: `a: {follow: item}`, want: `{"a":null}`},
		{name: "query", node: `a: {follow: text, query: {size: '{size}', view: full}, at: v}`, query: "size=5", want: `{"a":1}`, calls: "/p/1?size=5&view=full"},
		{name: "links resolve against a redirect's target", node: `a: {follow: moved, fields: {s: {follow: sibling}}}`,
			want: `{"a":{"s":"b"}}`, calls: "/old /b/new /b/next"},
		{name: "a redirect loop", node: `a: {follow: loop}`, status: badGateway, want: "redirected too often"},
		{name: "a redirect out of the upstreams", node: `a: {follow: away}`, status: badGateway, want: "outside the configured upstreams"},
	}
	for i := range examples {
		e := &examples[i]
		e.node, e.docs, e.calls = "get: 'api:/a/d', fields: {"+e.node+"}", docs, "/a/d "+e.calls
	}
	runExamples(t, examples)
}

func TestFind(t *testing.T) {
	docs := documents{
		"/d": `{"data": [{"by": {"type": "person", "id": "2"}}, {"by": {"type": "bot", "id": 2}}, {"by": {"type": "bot", "id": 3}}, {}],` +
			` "included": [{"type": "bot", "id": "2", "name": "R2"}, {"type": "person", "id": "2", "name": "Ann"}, {"type": "bot", "id": "2", "name": "late"}]}`,
		"/items":   `[{"c": "b", "table": "/moved"}, {"c": "a", "table": "/moved"}, {"c": "z", "table": "/moved"}, {"table": "/never"}]`,
		"/moved":   "!308\nLocation: /colours",
		"/colours": `[{"code": "a", "name": "amber"}, {"code": "b", "name": "blue"}]`,
	}
	colours := `[{"c":{"name":"blue"}},{"c":{"name":"amber"}},{"c":null},{"c":null}]`
	runExamples(t, []example{
		{name: "in the same document", docs: docs, calls: "/d", want: `[{"name":"Ann"},{"name":"R2"},{"name":null},{"name":null}]`,
			node: `get: 'api:/d', at: data, fields: {by: {at: $root.included, vars: {t: by.type, i: by.id}, find: {type: t, id: i}, merge: true, fields: {name: name}}}`},
		{name: "by a parameter", docs: docs, calls: "/colours", query: "c=b", want: `{"code":"b","name":"blue"}`,
			node: `get: 'api:/colours', at: '@this', find: {code: c}`},
		{name: "in a fetched table", docs: docs, calls: "/items /colours", want: colours,
			node: `get: 'api:/items', at: '@this', fields: {c: {get: 'api:/colours', at: '@this', vars: {c: c}, find: {code: c}, fields: {name: name}}}`},
		{name: "in a followed table that moved", docs: docs, calls: "/items /moved /colours", want: colours,
			node: `get: 'api:/items', at: '@this', fields: {c: {follow: table, at: '@this', vars: {c: c}, find: {code: c}, fields: {name: name}}}`},
	})
}

func TestErrorPointers(t *testing.T) {
	docs := documents{
		"/d":   `{"down": "/down", "all": ["/gone", "/p/1", "/down", "/p/2"], "grid": [{"cells": ["/p/1"]}, {"cells": ["/p/1", "/down"]}]}`,
		"/p/1": `{"v": 1}`, "/p/2": `{"v": 2, "photo": "/down"}`, "/down": "!503", "/gone": "!410",
	}
	examples := []example{
		{name: "a field", node: `'a/b~': {follow: down, optional: true}`, want: `{"a/b~":null,` + errorsAt("/a~1b~0") + `}`},
		{name: "indexes are those of the page", node: `all: {follow: all, optional: true, fields: {v: v, photo: {follow: photo, optional: true}}}`,
			want: `{"all":[{"v":1,"photo":null},{"v":2,"photo":null}],` + errorsAt("/all/1", "/all/1/photo") + `}`, calls: "/gone /p/1 /p/2"},
		{name: "nested arrays", node: `grid: {at: grid, fields: {cells: {follow: cells, optional: true, at: v}}}`,
			want: `{"grid":[{"cells":[1]},{"cells":[1]}],` + errorsAt("/grid/1/cells/1") + `}`, calls: "/p/1"},
		{name: "the nearest optional takes a required failure", node: `p: {follow: all.3, optional: true, fields: {photo: {follow: photo}}}`,
			want: `{"p":null,` + errorsAt("/p") + `}`, calls: "/p/2"},
		{name: "a merge points at its object", node: `o: {fields: {m: {follow: down, merge: true, optional: true, fields: {v: v}}}}`,
			want: `{"o":{"v":null},` + errorsAt("/o") + `}`},
		{name: "an object with nothing else", node: `m: {follow: down, merge: true, optional: true}`, want: `{` + errorsAt("") + `}`},
		{name: "many", node: `a: {follow: down, many: true, optional: true}`, want: `{"a":[],` + errorsAt("/a") + `}`},
	}
	for i := range examples {
		e := &examples[i]
		e.node, e.docs, e.calls = "get: 'api:/d', fields: {"+e.node+"}", docs, "/d /down "+e.calls
	}
	runExamples(t, examples)
}

func TestRequestsShareDocumentsButNotVariables(t *testing.T) {
	origin, portico := front(t, documents{
		"/home":        `{"search": "/find{?q,secret}", "rows": [{"k": "a", "v": 1}, {"k": "b", "v": 2}]}`,
		"/find?q=a":    `"A"`,
		"/find?q=b":    `"B"`,
		"/find":        `"all"`,
		"/stock/a?q=b": `5`,
	}, overAPI("",
		`GET /search: {get: 'api:/home', params: {q: {}}, fields: {hits: {follow: search}}}`,
		`GET /rows/{k}: {get: 'api:/home', fields: {row: {at: rows, find: {k: k}, fields: {v: v}}, stock: {get: 'api:/stock/{k}{?q}', optional: true}}}`))
	for range 2 {
		portico.Get("/search?q=a&secret=1").Shows(`{"hits":"A"}`)
		portico.Get("/search?q=b").Shows(`{"hits":"B"}`)
		portico.Get("/search").Shows(`{"hits":"all"}`)
		portico.Get("/rows/a?q=b").Shows(`{"row":{"v":1},"stock":5}`)
		portico.Get("/rows/b?q=b").Shows(`{"row":{"v":2},"stock":null}`)
	}
	origin.Expect("/home", "/find?q=a", "/find?q=b", "/find", "/stock/a?q=b", "/stock/b?q=b")
}

func TestAnUpstreamGetsItsHeadersAndOnlyForwardedOnes(t *testing.T) {
	origin, portico := front(t, documents{"/d": `{"next": "/e"}`, "/e": `1`},
		overAPI("headers: {x-service: s3, accept: application/vnd.shop+json}, forward: [accept-language]", `GET /page: {get: 'api:/d', fields: {e: {follow: next}}}`))
	portico.Get("/page", "Accept-Language: fr", "X-Service: mine", "X-Other: 1").Shows(`{"e":1}`)
	calls := origin.Calls()
	if len(calls) != 2 {
		t.Fatalf("%d calls, want 2", len(calls))
	}
	for _, call := range calls {
		for name, want := range map[string]string{"X-Service": "s3", "Accept": "application/vnd.shop+json", "Accept-Language": "fr", "X-Other": ""} {
			if got := strings.Join(call.Header[name], ","); got != want {
				t.Errorf("%s was sent %s: %q, want %q", call.URI, name, got, want)
			}
		}
	}
}

func TestADocumentRepeatedForEachElementIsRefused(t *testing.T) {
	rows := `{"rows": [` + strings.Repeat("1,", 200_000) + `1]}`
	_, portico := front(t, documents{"/d": rows}, overAPI("", `GET /page: {get: 'api:/d', at: rows, fields: {all: $root.rows}}`))
	portico.Get("/page").Is(badGateway).Says("larger than")
}
