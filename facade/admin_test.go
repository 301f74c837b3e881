package facade_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const asJSON = "Content-Type: application/json"

func TestWithoutATokenAWebPageCannotDriveTheAdminPort(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	post := func(headers ...string) scene.Answer {
		return p.Do(t.Context(), "POST", p.AdminURL+"/events", `{"type":"update","url":"`+origin.URL+`/p/1"}`, headers...)
	}
	post(asJSON).Is(204)
	post(asJSON+"; charset=utf-8", "Host: localhost:1", "Origin: http://localhost:1").Is(204)
	post("Content-Type: text/plain").Is(415)
	post().Is(415)
	post(asJSON, "Origin: https://example.com").Is(403)
	post(asJSON, "Origin: null").Is(403)
	post(asJSON, "Host: rebound.example.com", "X-Forwarded-Host: localhost").Is(403)
	p.Get(p.AdminURL+"/explain?url=/p/1", "Sec-Fetch-Site: cross-site").Is(403)
	p.Get("/metrics").Is(404)
	if applied := p.Status().Events.Applied; applied != 2 {
		t.Errorf("%d events were applied, want 2", applied)
	}
	origin.Expect()
}

func TestWithATokenOnlyHealthIsOpen(t *testing.T) {
	origin, p := stage(t, "admin: {token: s3cret}\n"+apiConfig(notified+", forward: [Authorization]", item))
	basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("s3cret:x"))
	for _, path := range []string{"/metrics", "/status", "/explain?url=/p/1", "/debug/pprof/cmdline"} {
		p.Get(p.AdminURL + path).Is(401)
		p.Get(p.AdminURL+path, "Authorization: Bearer s3cre").Is(401)
		p.Get(p.AdminURL+path, "Authorization: Bearer s3cret", "Host: portico.internal").Is(200)
		p.Get(p.AdminURL+path, basic).Is(200)
	}
	p.Get(p.AdminURL + "/healthz").Is(200)
	p.Get(p.AdminURL + "/readyz").Shows(`{"ready":true,"lease":true}`)
	for _, call := range origin.Calls() {
		if call.Header.Get("Authorization") != "" {
			t.Error("the admin token reached an upstream")
		}
	}

	// A Routemaster batch, from a client that sends no Content-Type.
	batch := fmt.Sprintf(`[{"topic":"items","type":"update","url":"%s/p/1","t":1},{"topic":"items","type":"delete","url":"https://elsewhere.example/1?key=k","t":null}]`, origin.URL)
	p.Do(t.Context(), "POST", p.AdminURL+"/events", batch, basic).Is(204)
	p.Do(t.Context(), "POST", p.AdminURL+"/events", strings.Replace(batch, "delete", "remove", 1), basic).Is(400).Says("remove")
	if events := p.Status().Events; events.Applied != 1 || events.Unmatched != 1 || events.Latest[0].URL != "https://elsewhere.example/1" {
		t.Errorf("the events are %+v", events)
	}
}

func TestPurgeDropsEverythingEvenInFlight(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `1`)
	origin.JSON("/p/2", `2`)
	p.Get("/p/1").Is(200)
	hold := origin.Hold("/p/2")
	held := p.Begin("/p/2")
	hold.Await()
	p.Do(t.Context(), "POST", p.AdminURL+"/purge", "", asJSON).Is(204)
	hold.Release()
	held().Is(200)
	origin.Calls()
	p.Get("/p/1").Is(200)
	p.Get("/p/2").Is(200)
	origin.Expect("/p/1", "/p/2")
}

func TestAGapReportedByTheBusEvictsEverything(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `1`)
	p.Get("/p/1").Shows(`1`)
	origin.JSON("/p/1", `2`)
	p.Do(t.Context(), "POST", p.AdminURL+"/events", `[]`, asJSON, "Portico-Gap: 12").Is(204)
	p.Get("/p/1").Shows(`2`)
}

func TestExplain(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, list))
	origin.JSON("/list", `{"links": ["/p/1", "/p/2", "/p/3", "http://elsewhere.test/p?key=k"]}`)
	origin.JSON("/p/1", `{"v": 1, "photo": "/photos/1"}`)
	origin.JSON("/photos/1", `1`)
	origin.JSON("/p/2", `{"V": 2, "photo": null}`, "Cache-Control: no-store")
	origin.Status("/p/3", 500)
	p.Get("/list").Is(200)
	p.Notify("update", origin.URL+"/photos/1")

	a := p.Get(p.AdminURL + "/explain?url=/list").Is(200).Says("it links to http://elsewhere.test/p, which no upstream")
	for path, want := range map[string]string{
		"[cached,status,partial]":                         `[false,200,2]`,
		"fetches.0.[path,outcome]":                        `["/list","hit"]`,
		"fetches.0.children.#.outcome":                    `["hit","miss","failed","failed"]`,
		"fetches.0.children.0.children.0.[field,outcome]": `["items.photo","revalidated"]`,
		"fetches.0.children.1.unmatched":                  `["items.v: v"]`,
		"fetches.0.children.2.status":                     `500`,
	} {
		if got := a.At(path).Raw; got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if !a.At("fetches.0.children.0.children.0.last_event_ms").Exists() || !strings.Contains(a.At("fetches.0.children.1.unkept").Str, "no-store") || a.At("page").Exists() {
		t.Errorf("the explanation is %s", a.Body)
	}
	p.Get(p.AdminURL + "/explain?url=/nowhere").Is(400).Says("no GET endpoint")
}

func TestMetricsCountByEndpointAndNeverByRequest(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/secret", `1`)
	for _, path := range []string{"/p/secret", "/p/secret", "/p/secret", "/p/none", "/secret"} {
		p.Get(path)
	}
	a := p.Get(p.AdminURL + "/metrics").
		Says(`portico_requests_total{endpoint="GET /p/{id}",outcome="hit"} 2`).
		Says(`portico_requests_total{endpoint="GET /p/{id}",outcome="miss"} 1`).
		Says(`portico_requests_total{endpoint="other",outcome="refused"} 1`).
		Says(`portico_upstream_calls_total{status="4xx",upstream="api"} 1`).
		Says("portico_lease 1")
	if strings.Contains(a.Body, "secret") {
		t.Error("a request's path became a label")
	}
}

func TestTraceparentAndTheRequestIDArePassedOnAndAreInNoKey(t *testing.T) {
	const trace = "0af7651916cd43dd8448eb211c80319c"
	collector := scene.NewOrigin(t)
	var mu sync.Mutex
	var exported []byte
	collector.Handle("/v1/traces", func(_ http.ResponseWriter, r *http.Request) {
		spans, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		exported = append(exported, spans...)
	})
	for _, tracing := range []string{"", "tracing: {url: '" + collector.URL + "'}\n"} {
		origin, p := stage(t, tracing+apiConfig(notified, item))
		origin.JSON("/p/1", `1`)
		p.Get("/p/1", "Traceparent: 00-"+trace+"-b7ad6b7169203331-01", "X-Request-Id: abc-1").Has("X-Request-Id", "abc-1")
		if sent := origin.Calls()[0].Header; !strings.HasPrefix(sent.Get("Traceparent"), "00-"+trace) || sent.Get("X-Request-Id") != "abc-1" {
			t.Errorf("the upstream got %v", sent)
		}
		p.Get("/p/1", "Traceparent: 00-"+trace[1:]+"1-b7ad6b7169203331-01").Has("Cache-Status", "portico; hit")

		origin.Status("/p/2", 500)
		id := p.Get("/p/2", `X-Request-Id: " level=ERROR`).Is(502).Header.Get("X-Request-Id")
		if log := p.Log(); !strings.Contains(log, "request_id="+id) || strings.Contains(log, "level=ERROR") {
			t.Errorf("the log does not find %s: %s", id, log)
		}
		p.Stop()
	}
	mu.Lock()
	defer mu.Unlock()
	for _, want := range []string{"GET /p/{id}", "GET api", "portico; hit"} {
		if !strings.Contains(string(exported), want) {
			t.Errorf("no span has %q", want)
		}
	}
}

func TestReload(t *testing.T) {
	two := func(keys, fields string) string {
		return fmt.Sprintf("upstreams:\n  a: {url: '${API}/a', %s}\n  b: {url: '${API}/b', %s}\nendpoints:\n  GET /a: {get: 'a:/1', timeout: 30s, fields: {%s}}\n  GET /b: {get: 'b:/1', timeout: 30s}\n",
			notified, notified+keys, fields)
	}
	origin, p := stage(t, two(", shared: true", "x: x"))
	origin.JSON("/a/1", `{"x": 1, "y": 2}`)
	origin.JSON("/b/1", `"b"`, "Cache-Control: private")
	p.Get("/a").Shows(`{"x":1}`)
	hold := origin.Hold("/b/1")
	inFlight := p.Begin("/b")
	hold.Await()
	origin.Calls()

	if err := p.ReloadWith(two("", "y: y")); err != nil {
		t.Fatal(err)
	}
	hold.Release()
	inFlight().Shows(`"b"`)
	p.Get("/a").Shows(`{"y":2}`).Has("Cache-Status", "portico; hit")
	p.Get("/b").Shows(`"b"`)
	origin.Expect("/b/1")

	for bad, cause := range map[string]string{two("", "y: {folow: y}"): "test.yaml:5", "cache: {size: 1GiB}\n" + two("", "x: x"): "cache.size needs a restart"} {
		if err := p.ReloadWith(bad); err == nil || !strings.Contains(p.Status().ReloadProblem, cause) {
			t.Errorf("the reload gave %v, want %s", err, cause)
		}
		p.Get("/a").Shows(`{"y":2}`)
	}
	change(origin, p, "/a/1", `{"y": 3}`)
	p.Get("/a").Shows(`{"y":3}`)
}

func TestADrainFinishesTheRequestsInFlight(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, list))
	origin.JSON("/list", `{"links": ["/p/1"]}`)
	origin.JSON("/p/1", `{"v": 1}`)
	hold := origin.Hold("/list")
	inFlight := p.Begin("/list")
	hold.Await()
	var stopping sync.WaitGroup
	stopping.Go(p.Stop)
	defer stopping.Wait()
	poll.Eventually(t, "it says that it is not ready", func() bool { return p.Get(p.AdminURL+"/readyz").Status == 503 })
	hold.Release()
	inFlight().Shows(`{"items":[{"v":1,"photo":null}]}`)
}
