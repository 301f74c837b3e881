package facade_test

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

func TestARepeatedLinkKeepsItsPlacesAndIsFetchedOnce(t *testing.T) {
	for _, rule := range []string{"max-age=60", "no-store"} {
		origin, p := stage(t, apiConfig(patient, "GET /list: {get: 'api:/list', fields: {items: {follow: links}}}"))
		origin.JSON("/list", `{"links": ["/p/1", "/p/2", "p/1"]}`)
		origin.JSON("/p/1", `1`, "Cache-Control: "+rule)
		origin.JSON("/p/2", `2`, "Cache-Control: "+rule)
		p.Get("/list").Shows(`{"items":[1,2,1]}`)
		origin.Expect("/list", "/p/1", "/p/2")
	}
}

func TestAnOptionalTargetThatIsNotThereIsAFact(t *testing.T) {
	for _, status := range []int{200, 204, 403, 404, 410} {
		origin, p := stage(t, apiConfig(notified, list))
		origin.JSON("/list", `{"links": ["/gone", "/p/1"]}`)
		origin.JSON("/p/1", `{"v": 1, "photo": "/gone"}`)
		origin.Status("/gone", status)
		p.Get("/list").Shows(`{"items":[{"v":1,"photo":null}]}`).Has("Portico-Partial", "").Has("Cache-Control", "no-cache")
	}
}

func TestAPathVariableReachesTheUpstreamAsItWasSpelt(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	for _, id := range []string{"a%2Fb", "a%252Fb", "%25", "caf%C3%A9", "a%3Fb%23c", "a%20b", "a%0D%0AX", "...", "%F0%9F%AA%91"} {
		origin.JSON("/p/"+id, fmt.Sprintf("%q", id))
		p.Get("/p/" + id).Shows(fmt.Sprintf("%q", id))
		origin.Expect("/p/" + id)
	}
}

func TestAPathThatCouldClimbAsksNoUpstream(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item, "GET /q: {get: 'api:/p/{id}'}", "GET /raw: {get: 'api:/p/{+id}'}"))
	for _, path := range []string{
		"/p/..", "/p/.", "/p/%2e%2e", "/p/%2E.", "/p/..%2Fother", "/p/..%5Cother", "/p/..;x", "/p/%FF",
		"/q?id=..", "/q?id=", "/q", "/q?id=%zz", "/raw?id=a/../../b", "/raw?id=%252e%252e/b",
	} {
		p.Get(path).Is(400).Has("Content-Type", "application/problem+json")
	}
	p.Get("/p//").Is(404)
	origin.Expect()
}

func TestALinkIsSentByteForByte(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, "GET /one: {get: 'api:/one{?n}', fields: {x: {follow: link}}}"))
	for n, link := range [][2]string{
		{"/p?filter=bar%20eq%20baz"}, {"/p?b=1&a=2&a=%2f+x;y"}, {"/p/a%2fb,c:d@e"}, {"/p?page[size]=5&x=a|b"},
		{"/p/é ü?q=é ü#top", "/p/%C3%A9%20%C3%BC?q=%C3%A9%20%C3%BC"},
	} {
		sent, one := link[0], fmt.Sprint("/one?n=", n)
		if link[1] != "" {
			sent = link[1]
		}
		origin.JSON(one, fmt.Sprintf(`{"link": %q}`, link[0]))
		origin.JSON(sent, `1`)
		p.Get(one).Shows(`{"x":1}`)
		origin.Expect(one, sent)
	}
}

func TestLinksAndRedirectsStayInsideTheUpstreams(t *testing.T) {
	origin, outside := scene.NewOrigin(t), scene.NewOrigin(t)
	p := scene.Start(t, apiConfig(patient, "GET /one: {get: 'api:/one', fields: {x: {follow: link}}}"), scene.Env{"API": origin.URL + "/api"})
	origin.Status("/api/away", 302, "Location: "+outside.URL+"/api/x")
	for _, link := range []string{
		outside.URL + "/api/x", strings.TrimPrefix(outside.URL, "http:") + "/api/x", origin.URL + "@" + strings.TrimPrefix(outside.URL, "http://") + "/api/x",
		"/secret", "/api2/x", "../secret", "/api/%2e%2e/secret", "mailto:x", "/api/away",
	} {
		origin.JSON("/api/one", fmt.Sprintf(`{"link": %q}`, link))
		if a := p.Get("/one").Is(502); strings.Contains(a.Body, "127.0.0.1") {
			t.Errorf("the problem shows an address: %s", a.Body)
		}
	}
	outside.Expect()
	for _, call := range origin.Calls() {
		if call.URI != "/api/one" && call.URI != "/api/away" {
			t.Errorf("the origin was asked for %s", call.URI)
		}
	}
}

func TestHowAnUpstreamEncodesItsJSONMakesNoDifference(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	const body = "{\n  \"a\": [1, \"x y\"]\r\n}\n"
	origin.JSON("/p/plain", body)
	origin.JSON("/p/bom", "\ufeff"+body)
	origin.JSON("/p/hal", body, "Content-Type: application/hal+json; charset=UTF-8")
	origin.JSON("/p/vendor", body, `Content-Type: Application/Vnd.Api+JSON;ext="x"`)
	origin.Handle("/p/gzip", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		defer z.Close()
		fmt.Fprint(z, body)
	})
	etag := p.Get("/p/plain").Header.Get("ETag")
	for _, id := range []string{"plain", "bom", "hal", "vendor", "gzip"} {
		p.Get("/p/"+id).Shows(`{"a":[1,"x y"]}`).Has("ETag", etag).Has("Content-Type", "application/json")
	}
}

func TestNumbersKeepTheirDigits(t *testing.T) {
	origin, p := stage(t, apiConfig(notified,
		"GET /n: {get: 'api:/n', fields: {id: id, price: price, e: e, x: {get: 'api:/p/{id}{?price}', vars: {id: id, price: price}}}}"))
	origin.JSON("/n", `{"id": 9007199254740993, "price": 107.60917663574219, "e": 1.50E+2}`)
	origin.JSON("/p/9007199254740993?price=107.60917663574219", `true`)
	p.Get("/n").Shows(`{"id":9007199254740993,"price":107.60917663574219,"e":1.50E+2,"x":true}`)
}

func TestAnEmptyCartDoesNotAskForTheCatalogue(t *testing.T) {
	origin, p := stage(t, apiConfig(patient, "GET /cart: {get: 'api:/cart', fields: {items: {get: 'api:/products{?id*}', vars: {id: ids}}}}"))
	for _, cart := range []string{`{"ids": []}`, `{"ids": null}`, `{"ids": ""}`, `{"ids": [null, ""]}`, `{}`} {
		origin.JSON("/cart", cart)
		p.Get("/cart").Shows(`{"items":null}`)
		origin.Expect("/cart")
	}
}

func TestUnusedQueryParametersReachNeitherUpstreamNorKey(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, "GET /s: {get: 'api:/s{?q}'}"))
	origin.JSON("/s", `1`)
	p.Get("/s?utm=1&q=a+b%26c").Shows(`1`)
	origin.Expect("/s?q=a%20b%26c")
	p.Get("/s?q=a+b%26c&utm=2").Has("Cache-Status", "portico; hit")
	if hits := p.Status().Requests["GET /s"]["hit"]; hits != 1 {
		t.Errorf("%d finished pages were reused, want 1", hits)
	}
}

func TestTheMostLiteralRouteWins(t *testing.T) {
	origin, p := stage(t, apiConfig(notified,
		"GET /p/{id}: {get: 'api:/any/{id}'}", "GET /p/{id}.json: {get: 'api:/json/{id}'}", "GET /p/new: {get: 'api:/new'}",
		"GET /{kind}/new/x: {get: 'api:/kind/{kind}'}", "GET /café: {get: 'api:/cafe'}"))
	for path, want := range map[string]string{
		"/p/1": "/any/1", "/p/1/": "/any/1", "/p/2.json": "/json/2", "/p/new": "/new", "/p/new/x": "/kind/p", "/caf%c3%a9": "/cafe",
	} {
		origin.JSON(want, fmt.Sprintf("%q", want))
		p.Get(path).Shows(fmt.Sprintf("%q", want))
	}
	p.Get("/P/1").Is(404)
}
