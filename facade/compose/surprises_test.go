package compose_test

import (
	"strings"
	"testing"
)

func TestBracesInALinkThatIsNoTemplateAreSent(t *testing.T) {
	docs := documents{"/t": `1`, "/d": `{"json": "/t?where={\"a\":1}", "declared": {"href": "/t?q={draft}", "templated": false},` +
		` "bare": "/t?where={a:1}", "mixed": {"href": "/t?where={\"a\":{}}{&size}", "templated": true}, "odd": "/t?a=1;b=%zz&&c"}`}
	var examples []example
	for path, call := range map[string]string{
		"json": `/t?where={"a":1}`, "declared": "/t?q={draft}", "bare": "/t?where={a:1}", "mixed": `/t?where=%7B"a":%7B%7D%7D&size=3`, "odd": "/t?a=1;b=%zz&&c",
	} {
		examples = append(examples, example{name: path, docs: docs, want: `{"t":1}`, calls: "/d " + call,
			node: `get: 'api:/d', fields: {t: {follow: ` + path + `, vars: {size: '!3', draft: '!1'}}}`})
	}
	runExamples(t, examples)
}

func TestAPageLinkCarriesItsFilterAndNeverLoops(t *testing.T) {
	docs := documents{
		"/l": `{"filter": "/l?filter=colour==red;size==9&page=2", "percent": "/l?filter=100%&page=2", "token": "abc123", "step": "/l/page/2",` +
			` "cursor": "/l?after=x", "same": "/l", "first": "/l?size=20"}`,
		"/a/page/1": `{"next": "/a/page/2"}`,
	}
	node := func(path string) string { return `get: 'api:/l{?filter,page}', fields: {next: {page: ` + path + `}}` }
	const loops = "the app would get this page again"
	runExamples(t, []example{
		{name: "a semicolon", node: node("filter"), docs: docs, calls: "/l", want: `{"next":"/page?filter=colour%3D%3Dred%3Bsize%3D%3D9&page=2"}`},
		{name: "a stray percent sign", node: node("percent"), docs: docs, calls: "/l", want: `{"next":"/page?filter=100%25&page=2"}`},
		{name: "a bare token", node: node("token"), docs: docs, status: badGateway, want: loops},
		{name: "a page in the path", node: node("step"), docs: docs, status: badGateway, want: loops},
		{name: "a cursor that is not named", node: node("cursor"), docs: docs, status: badGateway, want: loops},
		{name: "which would lead back to the first page", node: node("cursor"), query: "page=2", docs: docs, status: badGateway, want: loops},
		{name: "a link to itself is none", node: node("same"), docs: docs, calls: "/l", want: `{"next":null}`},
		{name: "the first may be this one", node: node("first"), docs: docs, calls: "/l", want: `{"next":"/page"}`},
		{name: "a path that get names is carried", node: `get: 'api:/a/page/{n}', params: {n: {default: 1}}, fields: {next: {page: next}}`,
			docs: docs, calls: "/a/page/1", want: `{"next":"/page?n=2"}`},
	})
	_, portico := front(t, docs, overAPI("", "GET /page: {"+node("token")+"}"))
	portico.Get(portico.AdminURL + "/explain?url=/page").Says("page: {NAME: this.token}")
}

func TestEmptyPagesEndAList(t *testing.T) {
	docs := documents{
		"/self": `{"rows": [1], "next": "/self2"}`, "/self2": `{"rows": [], "next": "/self2"}`,
		"/back": `{"rows": [1], "next": "/back2"}`, "/back2": `{"next": "/back"}`,
		"/on": `{"rows": [1], "next": "/on1"}`, "/token": `{"rows": [1], "t": "x"}`, "/token?t=x": `{"rows": [], "t": "x"}`,
	}
	for i := range 8 {
		docs["/on"+string(rune('1'+i))] = `{"rows": [], "next": "/on` + string(rune('2'+i)) + `"}`
	}
	runExamples(t, []example{
		{name: "one that links to itself", node: `get: 'api:/self', at: rows, next: next`, docs: docs, want: `[1]`, calls: "/self /self2"},
		{name: "one that links to the first", node: `get: 'api:/back', at: rows, next: next`, docs: docs, want: `[1]`, calls: "/back /back2"},
		{name: "ever-new links", node: `get: 'api:/on', at: rows, next: next`, docs: docs, want: `[1]`, calls: "/on /on1 /on2 /on3 /on4"},
		{name: "one that repeats its token", node: `get: 'api:/token{?t}', at: rows, next: {t: this.t}`, docs: docs, want: `[1]`, calls: "/token /token?t=x"},
	})
}

func TestNestedIdsGiveNestedResults(t *testing.T) {
	docs := documents{"/d": `{"grid": [[1, 2], [3]], "ragged": [1, [], [[2]]]}`, "/b": `[{"id": 1}, {"id": 2}, {"id": 3}]`}
	node := func(path string) string {
		return `get: 'api:/d', fields: {p: {get: 'api:/b{?id}', vars: {id: ` + path + `}, batch: {var: id, key: id}, expr: this.id * 10}}`
	}
	runExamples(t, []example{
		{name: "a grid", node: node("grid"), docs: docs, want: `{"p":[[10,20],[30]]}`, calls: "/d /b?id=1,2,3"},
		{name: "of uneven depth", node: node("ragged"), docs: docs, want: `{"p":[10,[],[[20]]]}`, calls: "/d /b?id=1,2"},
	})
}

func TestABatchWithManyGivesEveryMatch(t *testing.T) {
	docs := documents{"/d": `{"users": [1, 2, 3], "known": [2, 1]}`, "/posts": `[{"user": 1, "n": 5}, {"user": 2, "n": 6}, {"user": 1, "n": 7}]`}
	const posts = `get: 'api:/posts{?user*}', batch: {var: user, key: user}, many: true, expr: this.n`
	all := func(keys string) string { return `get: 'api:/d', fields: {p: {` + posts + `, ` + keys + `}}` }
	runExamples(t, []example{
		{name: "for each element", node: `get: 'api:/d', at: users, fields: {p: {` + posts + `, vars: {user: '@this'}}}`,
			docs: docs, want: `[{"p":[5,7]},{"p":[6]},{"p":[]}]`, calls: "/d /posts?user=1&user=2&user=3"},
		{name: "of a list of ids", node: all(`vars: {user: known}`), docs: docs, want: `{"p":[6,5,7]}`, calls: "/d /posts?user=2&user=1"},
		{name: "to a limit", node: all(`vars: {user: known}, limit: 2`), docs: docs, want: `{"p":[6,5]}`, calls: "/d /posts?user=2&user=1"},
		{name: "in order", node: all(`vars: {user: known}, sort: this.n, descending: true, limit: 2`), docs: docs, want: `{"p":[7,6]}`, calls: "/d /posts?user=2&user=1"},
		{name: "a listed id without a match is missing", node: all(`vars: {user: users}`), docs: docs, status: badGateway, want: "404"},
	})
}

func TestClientsKeepAPageNoLongerThanItsParts(t *testing.T) {
	docs := documents{"/short": "1\nCache-Control: max-age=5", "/long": "1\nCache-Control: max-age=900", "/check": "1\nCache-Control: no-cache", "/silent": "1"}
	config := strings.Replace(overAPI("", `GET /{a}/{b}: {cache_control: 'public, max-age=500, s-maxage=600, stale-if-error=9', fields: {a: {get: 'api:/{a}'}, b: {get: 'api:/{b}'}}}`),
		"notified: true", "notified: false", 1)
	_, portico := front(t, docs, config)
	portico.Get("/short/short").Has("Cache-Control", "public, max-age=5, s-maxage=5, stale-if-error=9")
	portico.Get("/long/long").Has("Cache-Control", "public, max-age=500, s-maxage=600, stale-if-error=9")
	portico.Get("/check/check").Has("Cache-Control", "public, max-age=0, s-maxage=0")
	portico.Get("/silent/silent").Has("Cache-Control", "public, max-age=500, s-maxage=600, stale-if-error=9")
	if got := portico.Get("/long/short").Header.Get("Cache-Control"); strings.Contains(got, "=500") {
		t.Errorf("the longer part decided: %s", got)
	}
}
