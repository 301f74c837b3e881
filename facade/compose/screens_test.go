package compose_test

import (
	"net/http"
	"strings"
	"testing"
)

var screenDocuments = documents{
	"/d": `{"n": 19.99, "big": 9007199254740993, "word": "oak", "nil": null, "ids": [3, 1, 9, 2], "links": ["/p/3", "/p/1", "/p/9", "/p/2"],` +
		` "rows": [{"id": 1, "k": 2, "t": "a"}, {"id": 2, "k": null, "t": "b"}, {"id": 3, "k": 5, "t": "z"}, {"id": 4, "k": 2, "t": "a"}], "down": "/down"}`,
	"/p/1": `{"id": 1, "price": 30, "t": "a", "photo": "/photo/1"}`, "/p/2": `{"id": 2, "price": 10, "t": "b", "photo": "/photo/2"}`,
	"/p/3":     `{"id": 3, "price": 20, "t": "z", "photo": "/photo/3"}`,
	"/photo/1": `"one"`, "/photo/2": `"two"`, "/photo/3": `"three"`,
	"/liked": `{"ids": [2, 3], "top": 2}`, "/down": "!503",
}

// inDocument runs examples whose nodes are further keys of an endpoint that gets /d.
func inDocument(t *testing.T, examples []example) {
	for i := range examples {
		e := &examples[i]
		e.node, e.docs, e.calls = "get: 'api:/d', "+e.node, screenDocuments, "/d "+e.calls
	}
	runExamples(t, examples)
}

func failedField(pointer string) string {
	return `"_errors":[{"pointer":"` + pointer + `","upstream":"","status":502}]`
}

func TestExpressions(t *testing.T) {
	inDocument(t, []example{
		{name: "exact numbers", node: `fields: {a: {expr: this.n * 3}, b: {expr: this.big + 1}, c: {expr: size(this.ids) / 8}, d: {expr: this.nope + 1}}`,
			want: `{"a":59.97,"b":9007199254740994,"c":0.5,"d":null}`},
		{name: "for each element", node: `at: rows, expr: 'root.word + string(this.id)'`, want: `["oak1","oak2","oak3","oak4"]`},
		{name: "after a follow", node: `fields: {a: {follow: links, optional: true, expr: this.price * 2}}`, want: `{"a":[40,60,20]}`, calls: "/p/1 /p/2 /p/3 /p/9"},
		{name: "typed parameters", node: `params: {k: {type: integer, default: 2}, on: {type: boolean}, all: {type: array}, s: {}},` +
			` fields: {a: {expr: this.n * params.k}, b: {expr: '[params.on, params.all, params.s]'}}`, query: "on=True&all=x&all=y&s=7",
			want: `{"a":39.98,"b":[true,["x","y"],"7"]}`},
		{name: "a parameter of the wrong type", node: `params: {k: {type: integer}}, expr: params.k`, query: "k=1.5", status: http.StatusBadRequest, want: "k must be a whole number"},
		{name: "a huge number", node: `params: {k: {type: number}}, expr: params.k + 1`, query: "k=1e999999999", status: http.StatusBadRequest, want: "k must be a number"},
		{name: "text stays text", node: `params: {s: {}}, expr: 'this.word + params.s'`, query: "s=%22%7D%0A", want: `"oak\"}\n"`},
		{name: "default", node: `params: {s: {}}, fields: {a: {at: nope, default: 0}, b: {expr: params.s, default: ""}, c: {at: word, default: x},` +
			` d: {follow: nope, default: {k: [1, "2", null]}}, e: {follow: links.2, optional: true, default: false}}`,
			want: `{"a":0,"b":"","c":"oak","d":{"k":[1,"2",null]},"e":false}`, calls: "/p/9"},
		{name: "an absent merge gives defaults", node: `fields: {m: {follow: nope, merge: true, fields: {a: {at: a, default: 1}, b: b}}}`, want: `{"a":1,"b":null}`},
		{name: "an error fails the page", node: `fields: {a: {expr: this.word * 2}}`, status: badGateway, want: "the field a failed"},
		{name: "so does one that needs the request", node: `params: {k: {type: integer}}, fields: {a: {expr: this.n / params.k}}`, query: "k=0", status: badGateway, want: "the field a failed"},
		{name: "optional absorbs an error", node: `fields: {a: {expr: 1 / (this.n - this.n), optional: true, default: 0}}`, want: `{"a":0,` + failedField("/a") + `}`},
		{name: "required null", node: `fields: {a: {at: nil, required: true}}`, status: badGateway, want: "required, but is null"},
		{name: "a required page that is null is not found", node: `at: nil, required: true`, status: http.StatusNotFound, want: "no such resource"},
		{name: "required of another type", node: `fields: {a: {at: n, type: integer, required: true}}`, status: badGateway, want: "number, not integer"},
		{name: "required elements", node: `fields: {a: {at: rows.#.k, many: true, required: true}}`, status: badGateway, want: "element of type null"},
		{name: "required takes its optional with it", node: `fields: {a: {follow: links.0, optional: true, fields: {x: {at: nope, required: true}}}, n: {at: n, type: number, required: true}}`,
			want: `{"a":null,"n":19.99,` + failedField("/a") + `}`, calls: "/p/3"},
		{name: "narrowed", node: `params: {s: {}}, fields: {a: {expr: "{'x': 1, 'y': this.n}"}, b: {expr: "{'x': params.s, 'y': 2}"}}`, query: "s=v&fields=a.y,b.x",
			want: `{"a":{"y":19.99},"b":{"x":"v"}}`},
	})
}

func TestWhen(t *testing.T) {
	const node = `params: {v: {type: integer}}, fields: {a: {when: params.v > 1, follow: links.0, at: id}, b: {when: this.n > 100, follow: links, many: true},` +
		` c: {when: this.n > 1, at: word}, m: {when: params.v > 1, get: 'api:/p/{v}', merge: true, fields: {price: price}}}`
	inDocument(t, []example{
		{name: "false fetches nothing", node: node, query: "v=1", want: `{"a":null,"b":[],"c":"oak","price":null}`},
		{name: "null is false", node: node, want: `{"a":null,"b":[],"c":"oak","price":null}`},
		{name: "true", node: node, query: "v=2", want: `{"a":3,"b":[],"c":"oak","price":10}`, calls: "/p/3 /p/2"},
		{name: "no condition", node: `fields: {a: {when: this.word, at: n}}`, status: badGateway, want: "the field a failed"},
	})
}

func TestLet(t *testing.T) {
	const liked = `liked: {get: 'api:/liked', at: ids}`
	inDocument(t, []example{
		{name: "in any order", node: `let: {b: {expr: a * 2}, a: n}, fields: {x: {expr: b}}`, want: `{"x":39.98}`},
		{name: "for each element, the inner name first", node: `let: {w: word, v: word}, at: rows, limit: 1, fields: {x: {let: {v: id}, expr: '[v, w]'}}`, want: `[{"x":[1,null]}]`},
		{name: "across fetches", node: `let: {w: word}, fields: {a: {follow: links.0, fields: {b: {follow: photo, expr: w + this}}}}`, want: `{"a":{"b":"oakthree"}}`, calls: "/p/3 /photo/3"},
		{name: "fetched", node: `let: {` + liked + `}, fields: {a: {at: rows, expr: this.id in liked}}`, want: `{"a":[false,true,true,false]}`, calls: "/liked"},
		{name: "unread is not fetched", node: `let: {` + liked + `}, fields: {n: n}`, want: `{"n":19.99}`},
		{name: "nor if narrowed away", node: `let: {` + liked + `}, fields: {n: n, a: {expr: liked}}`, query: "fields=n", want: `{"n":19.99}`},
		{name: "nor under a false when", node: `params: {v: {}}, let: {` + liked + `}, fields: {a: {when: has(params.v), expr: liked}}`, want: `{"a":null}`},
		{name: "but under a true one", node: `params: {v: {}}, let: {` + liked + `}, fields: {a: {when: has(params.v), expr: liked}}`, query: "v=1", want: `{"a":[2,3]}`, calls: "/liked"},
		{name: "as a template variable", node: `let: {top: {get: 'api:/liked', at: top}, first: ids.0, best: {get: 'api:/p/{top}', at: price}},` +
			` fields: {a: {get: 'api:/p/{first}', expr: this.price + best}}`, want: `{"a":30}`, calls: "/liked /p/2 /p/3"},
		{name: "with no value fetches nothing", node: `let: {id: nope}, fields: {a: {get: 'api:/p{?id}'}}`, want: `{"a":null}`},
		{name: "in a when", node: `let: {` + liked + `}, fields: {a: {at: rows, fields: {p: {when: this.id in liked, get: 'api:/photo/{id}', vars: {id: id}}}}}`,
			want: `{"a":[{"p":null},{"p":"two"},{"p":"three"},{"p":null}]}`, calls: "/liked /photo/2 /photo/3"},
		{name: "in a find", node: `let: {top: {get: 'api:/liked', at: top}}, fields: {a: {at: rows, find: {id: top}, fields: {t: t}}}`, want: `{"a":{"t":"b"}}`, calls: "/liked"},
		{name: "a composed value", node: `let: {all: {follow: links, optional: true, fields: {p: price}}}, expr: 'sum(all.map(x, x.p))'`, want: `60`, calls: "/p/1 /p/2 /p/3 /p/9"},
		{name: "failing", node: `let: {x: {follow: down}}, fields: {a: {expr: x}}`, status: badGateway, want: "503"},
		{name: "optional and failing", node: `fields: {o: {let: {x: {follow: down, optional: true}}, fields: {a: {expr: 1 in x, default: false}}}}`,
			want: `{"o":{"a":false},` + errorsAt("/o") + `}`, calls: "/down"},
	})
}

func TestWhereAndSort(t *testing.T) {
	inDocument(t, []example{
		{name: "stable, with null last", node: `at: rows, sort: this.k, expr: this.id`, want: `[1,4,3,2]`},
		{name: "descending too", node: `at: rows, sort: this.k, descending: true, expr: this.id`, want: `[3,1,4,2]`},
		{name: "limit comes after", node: `at: rows, where: this.id > 1, sort: this.t, limit: 2, fields: {id: id}`, want: `[{"id":4},{"id":2}]`},
		{name: "by the request", node: `params: {t: {}, by: {}}, at: rows, where: this.t != params.t, sort: 'this[params.by]', descending: true, limit: 2, expr: this.id`,
			query: "t=z&by=id", want: `[4,2]`},
		{name: "only the chosen are fetched for", node: `params: {t: {}}, at: rows, where: this.t == params.t, limit: 1, fields: {p: {get: 'api:/photo/{id}', vars: {id: id}}}`,
			query: "t=a", want: `[{"p":"one"}]`, calls: "/photo/1"},
		{name: "fetched elements", node: `fields: {a: {follow: links, optional: true, where: this.price > 10, sort: this.price, limit: 1, fields: {photo: {follow: photo}}}}`,
			want: `{"a":[{"photo":"three"}]}`, calls: "/p/1 /p/2 /p/3 /p/9 /photo/3"},
		{name: "elements that are a merged fetch", node: `at: ids, sort: this.price, fields: {p: {get: 'api:/p/{id}', vars: {id: '@this'}, merge: true, optional: true, fields: {id: id}}}`,
			want: `[{"id":2},{"id":3},{"id":1}]`, calls: "/p/1 /p/2 /p/3 /p/9"},
		{name: "by a let of each element", node: `at: rows, where: price != null, sort: price, let: {price: {get: 'api:/p/{id}', vars: {id: id}, optional: true, at: price}}, expr: '[this.id, price]'`,
			want: `[[2,10],[3,20],[1,30]]`, calls: "/p/1 /p/2 /p/3 /p/4"},
		{name: "keys that cannot be compared", node: `at: rows, sort: 'this.id == 1 ? 1 : "a"'`, status: badGateway, want: "failed"},
	})
	pages := documents{"/l": `{"rows": [5, 1, 8], "next": "/l2"}`, "/l2": `{"rows": [7, 2]}`}
	runExamples(t, []example{
		{name: "across pages", node: `get: 'api:/l', at: rows, next: next, where: this > 1, sort: this, limit: 3`, docs: pages, want: `[2,5,7]`, calls: "/l /l2"},
		{name: "a huge list", node: `get: 'api:/l', at: '@this', sort: this`, docs: documents{"/l": "[" + strings.Repeat("1,", 100_000) + "1]"}, status: badGateway, want: "at most 100000"},
		{name: "costly for each element", node: `get: 'api:/l', at: '@this', expr: 'root.filter(x, x < this).size()'`, docs: documents{"/l": "[" + strings.Repeat("1,", 50_000) + "1]"},
			status: badGateway, want: "too costly"},
	})
}

func TestSwitch(t *testing.T) {
	const cases = `switch: t, cases: {a: {fields: {id: id}}, b: {get: 'api:/p/{id}', vars: {id: id}, optional: true, fields: {price: price}}}`
	inDocument(t, []example{
		{name: "no case leaves the list", node: `at: rows, ` + cases, want: `[{"id":1},{"price":10},{"id":4}]`, calls: "/p/2"},
		{name: "discriminator and else", node: `at: rows, discriminator: t, else: '@this', ` + cases,
			want: `[{"t":"a","id":1},{"t":"b","price":10},{"t":"else","id":3,"k":5},{"t":"a","id":4}]`, calls: "/p/2"},
		{name: "a target that is gone leaves", node: `at: rows, switch: t, cases: {a: {get: 'api:/p/{id}', vars: {id: id}, optional: true, at: id}}`, want: `[1]`, calls: "/p/1 /p/4"},
		{name: "of fetched elements", node: `fields: {l: {follow: links, optional: true, switch: t, cases: {a: id, z: {follow: photo}}}}`,
			want: `{"l":["three",1]}`, calls: "/p/1 /p/2 /p/3 /p/9 /photo/3"},
		{name: "a case whose when is false leaves", node: `params: {v: {}}, at: rows, switch: t, cases: {a: {when: has(params.v), at: id}, b: id}`, want: `[2]`},
		{name: "one value", node: `fields: {a: {switch: word, cases: {oak: n}}, b: {switch: nope, cases: {oak: n}}, c: {at: rows.0, switch: id, cases: {1: t}}}`, want: `{"a":19.99,"b":null,"c":"a"}`},
		{name: "narrowed", node: `at: rows, discriminator: kind, ` + cases, query: "fields=id", want: `[{"kind":"a","id":1},{"kind":"b"},{"kind":"a","id":4}]`, calls: "/p/2"},
		{name: "narrowed to no case's name", node: `at: rows, ` + cases, query: "fields=nope", status: http.StatusBadRequest, want: "no case"},
	})
}

func TestPagingByVariables(t *testing.T) {
	docs := documents{
		"/l": `{"rows": [1, 2], "token": "a b", "total": 5}`, "/l?after=a%20b": `{"rows": [3], "token": "c"}`, "/l?after=c": `{"rows": [4], "token": ""}`,
		"/l?at=0": `{"rows": [1, 2], "total": 5}`, "/l?at=2": `{"rows": [3, 4], "total": 5}`, "/l?at=4": `{"rows": [5], "total": 5}`,
		"/same": `{"rows": [1], "token": "x"}`,
	}
	const offset = `get: 'api:/l{?at}', params: {at: {type: integer, default: 0}}, `
	const link = `fields: {next: {page: {at: params.at + 2}, when: params.at + 2 < this.total}}`
	runExamples(t, []example{
		{name: "by token", node: `get: 'api:/l{?after}', at: rows, next: {after: this.token}`, docs: docs, want: `[1,2,3,4]`, calls: "/l /l?after=a%20b /l?after=c"},
		{name: "to a limit", node: `get: 'api:/l{?after}', at: rows, next: {after: this.token}, limit: 3`, docs: docs, want: `[1,2,3]`, calls: "/l /l?after=a%20b"},
		{name: "by offset", node: offset + `at: rows, next: {at: 'at + 2 < this.total ? at + 2 : null'}`, docs: docs, want: `[1,2,3,4,5]`, calls: "/l?at=0 /l?at=2 /l?at=4"},
		{name: "a token that never changes", node: `get: 'api:/same{?after}', at: rows, next: {after: this.token}`, docs: docs, status: badGateway, want: "circle"},
		{name: "for the client", node: offset + link, docs: docs, query: "at=2", want: `{"next":"/page?at=4"}`, calls: "/l?at=2"},
		{name: "the client's last page", node: offset + link, docs: docs, query: "at=4", want: `{"next":null}`, calls: "/l?at=4"},
		{name: "an empty token", node: `get: 'api:/l{?after}', fields: {next: {page: {after: this.token}}}`, docs: docs, query: "after=c", want: `{"next":null}`, calls: "/l?after=c"},
	})
}
