package facade_test

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

// twoServices has products and photos at one origin, under different base paths.
func twoServices(photoKeys string) string {
	return `
upstreams:
  products: {url: '${API}/products', ` + notified + `}
  photos: {url: '${API}/photos', notified: true, settle: 0s, ` + photoKeys + `}
endpoints:
  GET /list:
    get: products:/all{?q}
    timeout: 30s
    fields:
      items: {follow: links, fields: {photo: {follow: photo, optional: true}}}
  GET /photos/{id}: {get: 'photos:/{id}', timeout: 30s}`
}

func stockTwoProducts(origin *scene.Origin) {
	origin.JSON("/products/all", `{"links": ["1", "2"]}`)
	for _, id := range []string{"1", "2"} {
		origin.JSON("/products/"+id, `{"photo": "/photos/`+id+`"}`)
		origin.JSON("/photos/"+id, id)
	}
}

func TestALateChildMakesAPartialPageAndIsAllThatIsAskedForNext(t *testing.T) {
	origin, p := stage(t, twoServices("timeout: 700ms"))
	stockTwoProducts(origin)
	origin.Hold("/photos/2")
	p.Get("/list").Shows(`{"items":[{"photo":1},{"photo":null}],"_errors":[{"pointer":"/items/1/photo","upstream":"photos","status":504}]}`).
		Has("Portico-Partial", "1").Has("Cache-Control", "no-store")
	origin.Calls()
	p.Get("/list").Shows(`{"items":[{"photo":1},{"photo":2}]}`).Has("Portico-Partial", "")
	origin.Expect("/photos/2")
}

func TestAFailureOnALaterPageOfAnOptionalListKeepsTheEarlierOnes(t *testing.T) {
	origin, p := stage(t, apiConfig(patient, "GET /all: {fields: {items: {get: 'api:/pages', at: items, next: next, optional: true, fields: {v: {follow: '@this'}}}}}"))
	origin.JSON("/pages", `{"items": ["/ok"], "next": "?page=2"}`)
	origin.JSON("/pages?page=2", `{"items": ["/ok", "/bad"]}`)
	origin.JSON("/ok", `1`)
	origin.Status("/bad", 500)
	p.Get("/all").Shows(`{"items":[{"v":1}],"_errors":[{"pointer":"/items/1","upstream":"api","status":500}]}`)
}

func TestThePagesDeadlineCutsALongerTimeout(t *testing.T) {
	origin, p := stage(t, strings.Replace(twoServices(patient), "timeout: 30s\n", "timeout: 700ms\n", 1))
	stockTwoProducts(origin)
	origin.Hold("/photos/2")
	p.Get("/list").Is(200).Has("Portico-Partial", "1")
}

func TestWhichStatusesPassThrough(t *testing.T) {
	origin, p := stage(t, apiConfig(patient, item, "GET /parent/{id}: {get: 'api:/parent', fields: {x: {get: 'api:/p/{id}'}}}"))
	origin.JSON("/parent", `{}`)
	for status, root := range map[int]int{400: 400, 401: 401, 403: 403, 404: 404, 410: 410, 405: 502, 429: 429, 500: 502, 503: 502} {
		id := fmt.Sprint(status)
		origin.Status("/p/"+id, status)
		if a := p.Get("/p/"+id).Is(root).Has("Content-Type", "application/problem+json"); a.At("status").Int() != int64(root) || a.At("request_id").Str == "" {
			t.Errorf("the problem is %s", a.Body)
		}
		p.Get("/parent/" + id).Is(502)
	}
}

func TestARequiredFailureDoesNotWaitForItsSiblings(t *testing.T) {
	origin, p := stage(t, apiConfig("timeout: 1h", "GET /both: {timeout: 1h, fields: {slow: {get: 'api:/slow'}, bad: {get: 'api:/bad'}}}"))
	origin.Hold("/slow")
	origin.Status("/bad", 500)
	p.Get("/both").Is(502)
}

func TestRetries(t *testing.T) {
	origin, p := stage(t, apiConfig("timeout: 20s, retries: 2", item))
	failFirst := func(id string, times int64, status int, headers ...string) {
		var calls atomic.Int64
		origin.Handle("/p/"+id, func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) > times {
				scene.WriteJSON(w, r, `1`)
				return
			}
			for _, value := range headers {
				w.Header().Set("Retry-After", value)
			}
			w.WriteHeader(status)
		})
	}
	failFirst("twice", 2, 503)
	p.Get("/p/twice").Shows(`1`)
	origin.Expect("/p/twice", "/p/twice", "/p/twice")

	failFirst("thrice", 3, 502)
	p.Get("/p/thrice").Is(502)
	origin.Expect("/p/thrice", "/p/thrice", "/p/thrice")

	failFirst("bug", 1, 500)
	failFirst("later", 1, 429, "3600")
	p.Get("/p/bug").Is(502)
	p.Get("/p/later").Is(429)
	origin.Expect("/p/bug", "/p/later")

	failFirst("soon", 1, 503, "1")
	asked := time.Now()
	if p.Get("/p/soon").Shows(`1`); time.Since(asked) < time.Second {
		t.Error("the retry came before Retry-After")
	}
}

func TestRetriesHaveABudget(t *testing.T) {
	origin, p := stage(t, apiConfig("timeout: 20s, retries: 1, breaker: {failures: 0}", list))
	const links = 50
	var paths []string
	var firsts, retries []*scene.Hold
	for i := range links {
		path := fmt.Sprint("/p/", i)
		origin.Status(path, 503)
		paths, firsts, retries = append(paths, `"`+path+`"`), append(firsts, origin.Hold(path)), append(retries, origin.Hold(path))
	}
	origin.JSON("/list", `{"links": [`+strings.Join(paths, ",")+`]}`)
	page := p.Begin("/list")
	for _, hold := range firsts {
		hold.Await()
	}
	for _, hold := range firsts {
		hold.Release()
	}
	poll.Eventually(t, "most calls give up unretried", func() bool { return p.Status().Upstreams[0].Active <= links/2 })
	for _, hold := range retries {
		hold.Release()
	}
	page().Has("Portico-Partial", fmt.Sprint(links))
}

func TestAHedgeAnswersForASlowCall(t *testing.T) {
	origin, p := stage(t, apiConfig(patient+", hedge: 50ms", item))
	origin.JSON("/p/1", `1`)
	origin.Hold("/p/1")
	p.Get("/p/1").Shows(`1`)
	if calls := awaitCalls(t, origin, 2); len(calls) != 2 {
		t.Errorf("%d calls, want the first and its hedge", len(calls))
	}
}

func TestTheBreaker(t *testing.T) {
	origin, p := stage(t, twoServices(patient+", breaker: {failures: 3, pause: 1h}"))
	stockTwoProducts(origin)
	p.Get("/photos/1").Shows(`1`)
	for i, status := range []int{400, 401, 404, 404, 429, 429, 429, 500, 500, 500} {
		if p.Status().Upstreams[1].Tripped {
			t.Fatalf("it opened before the call that answers %d", status)
		}
		origin.Status(fmt.Sprint("/photos/x", i), status)
		p.Get(fmt.Sprint("/photos/x", i))
	}
	origin.Calls()

	p.Get("/photos/1").Shows(`1`).Has("Cache-Status", "portico; hit")
	p.Get("/photos/2").Is(503).Has("Retry-After", "3600")
	p.Get("/list").Has("Portico-Partial", "1").Says(`[{"photo":1},{"photo":null}]`).Says(`"status":503`)
	p.Get("/list").Has("Portico-Partial", "1").Has("Cache-Status", "portico; hit").Has("Cache-Control", "no-store")
	origin.Expect("/products/all", "/products/1", "/products/2")
}

func TestNoOptionalPartWaitsForTheBreakersTrialCall(t *testing.T) {
	origin, p := stage(t, twoServices("timeout: 1h, retries: 0, breaker: {failures: 1, pause: 10ms}"))
	stockTwoProducts(origin)
	origin.Status("/photos/x", 500)
	p.Get("/photos/x").Is(502)
	trials := []*scene.Hold{origin.Hold("/photos/1"), origin.Hold("/photos/2")}
	poll.Eventually(t, "a trial call hangs", func() bool {
		p.Get("/list").Has("Portico-Partial", "2")
		return p.Status().Upstreams[1].Active == 1
	})
	for _, trial := range trials {
		trial.Release()
	}
	poll.Eventually(t, "the page is whole", func() bool { return p.Get("/list").Body == `{"items":[{"photo":1},{"photo":2}]}` })
}

func TestWhatDoesNotFitIsShedAndHitsGoOn(t *testing.T) {
	for _, yaml := range []string{apiConfig(notified+", concurrency: 1, queue: 1", item), "limits: {pages: 2}\n" + apiConfig(notified, item)} {
		origin, p := stage(t, yaml)
		for i := range 4 {
			origin.JSON(fmt.Sprint("/p/", i), `1`)
		}
		p.Get("/p/0").Is(200)
		holds := []*scene.Hold{origin.Hold("/p/1"), origin.Hold("/p/2")}
		first := p.Begin("/p/1")
		holds[0].Await()
		second := p.Begin("/p/2")
		poll.Eventually(t, "both calls are in", func() bool { u := p.Status().Upstreams[0]; return u.Active+u.Waiting == 2 })

		p.Get("/p/3").Is(503).Has("Retry-After", "1")
		p.Get("/p/0").Is(200)
		holds[0].Release()
		holds[1].Release()
		first().Is(200)
		second().Is(200)
		p.Get("/p/3").Is(200)
	}
}

func TestAFloodOfOneOffQueriesAnd404sLeavesTheHotPage(t *testing.T) {
	origin, p := stage(t, "cache: {size: 512KiB}\n"+twoServices(patient))
	stockTwoProducts(origin)
	p.Get("/list").Is(200)
	p.Get("/list").Is(200)
	for i := range 600 {
		p.Get(fmt.Sprint("/list?q=", i)).Is(200)
		p.Get(fmt.Sprint("/photos/none", i)).Is(404)
	}
	if s := p.Status().Cache; s.Dropped < 1000 || s.Used > s.Size {
		t.Fatalf("the flood did not fill the cache, or overfilled it: %+v", s)
	}
	origin.Calls()
	p.Get("/list").Has("Cache-Status", "portico; hit")
	p.Notify("update", origin.URL+"/photos/1")
	p.Get("/list").Is(200)
	origin.Expect("/photos/1 304")
}

func TestOutsizedAnswersAreRefused(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item, list, "GET /pages: {get: 'api:/pages', at: items, next: next}"))
	origin.Handle("/p/bomb", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		var member strings.Builder
		z := gzip.NewWriter(&member)
		fmt.Fprint(z, strings.Repeat(" ", 4<<20))
		z.Close()
		fmt.Fprint(w, strings.Repeat(member.String(), 1000))
	})
	p.Get("/p/bomb").Is(502).Says("larger than 8.0 MiB")

	origin.JSON("/p/deep", strings.Repeat("[", 10_000)+strings.Repeat("]", 10_000))
	p.Get("/p/deep").Is(502).Says("nested more than 256 deep")
	origin.JSON("/p/text", `"\"`+strings.Repeat("[", 10_000)+`"`)
	p.Get("/p/text").Is(200)
	origin.Calls()

	origin.JSON("/list", `{"links": [`+strings.Repeat(`"/p/1",`, 99_999)+`"/p/1"]}`)
	p.Get("/list").Is(502).Says("more than 1000 documents")
	origin.Expect("/list")

	origin.JSON("/pages", `{"items": [1], "next": "?page=2"}`)
	origin.JSON("/pages?page=2", `{"items": [2], "next": "/pages"}`)
	p.Get("/pages").Is(502).Says("go round in a circle")
	origin.Expect("/pages", "/pages?page=2")
}

func TestLimitsOnBytes(t *testing.T) {
	origin, p := stage(t, "limits: {body: 100KB, in_flight: 150KB, page: 200KB}\n"+apiConfig(notified, item, list))
	big := `"` + strings.Repeat("x", 90_000) + `"`
	origin.JSON("/p/1", `{"v":`+big+`}`)
	origin.JSON("/list", `{"links": ["/p/1", "/p/1", "/p/1"]}`)
	p.Get("/list").Is(502).Says("The page is larger than")
	origin.JSON("/p/2", "["+big+","+big+"]")
	p.Get("/p/2").Is(502).Says("its answer is larger than")
}

func TestASlowOrOutsizedRequestIsRefused(t *testing.T) {
	origin, p := stage(t, "limits: {read: 200ms}\n"+apiConfig(notified, item))
	origin.JSON("/p/1", `1`)
	for request, want := range map[string]int{
		"GET /p/1 HTTP/1.1\r\nHost: x\r\nX-Slow: ":                                       408,
		"GET /p/1 HTTP/1.1\r\nHost: x\r\nX: " + strings.Repeat("x", 16<<10) + "\r\n\r\n": 200,
		"GET /p/1 HTTP/1.1\r\nHost: x\r\nX: " + strings.Repeat("x", 20<<10-31):           431,
		"POST /p/1 HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\n\r\n":             413,
		"GET /p/1 HTTP/1.1\r\nHost: x\r\nAuthorization: s3cret\r\nno colon here\r\n\r\n": 400,
		"PROPFIND /p/1 HTTP/1.1\r\nHost: x\r\n\r\n":                                      501,
	} {
		conn := dial(t, p)
		fmt.Fprint(conn, request)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatalf("%.40q: %v", request, err)
		}
		if response.Body.Close(); response.StatusCode != want || want != 200 && response.Header.Get("Content-Type") != "application/problem+json" {
			t.Errorf("%.40q got %d %v, want %d", request, response.StatusCode, response.Header, want)
		}
	}
}

func TestABodyGetsTimeForItsSize(t *testing.T) {
	origin, p := stage(t, "limits: {read: 100ms}\n"+apiConfig(notified, "PUT /p/{id}: {send: 'PUT api:/p/{id}'}"))
	origin.Status("/p/1", 204)
	for size, want := range map[int]string{2: "408", 1 << 20: "204"} {
		conn := dial(t, p)
		fmt.Fprintf(conn, "PUT /p/1 HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n", size)
		if want == "204" {
			time.Sleep(300 * time.Millisecond)
			fmt.Fprint(conn, strings.Repeat("x", size))
		}
		if status, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, want) {
			t.Errorf("a slow body of %d bytes got %q, %v", size, status, err)
		}
	}
}

func TestTheRateLimitIsForEachCaller(t *testing.T) {
	const limit = "rate_limit: {rate: 0.001, burst: 1}\n"
	endpoints := apiConfig(notified, "GET /p/{id}: {get: 'api:/p/{id}', auth: optional}")
	origin, p, sign := stageWithAuth(t, limit+endpoints)
	origin.JSON("/p/1", `1`)
	onceOnly := func(first, second string) {
		t.Helper()
		p.Get("/p/1", first).Is(200)
		if wait := p.Get("/p/1", second).Is(429).Header.Get("Retry-After"); len(wait) < 3 {
			t.Errorf("Retry-After is %q", wait)
		}
	}
	onceOnly("X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2")
	onceOnly(sign.as("alice"), sign.as("alice"))
	onceOnly(sign.as("bob"), sign.as("bob"))

	if err := p.ReloadWith(withAuth + limit + "trusted_proxies: [127.0.0.1, 198.51.100.0/24]\n" + endpoints); err != nil {
		t.Fatal(err)
	}
	onceOnly("X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.9, 192.0.2.1:4711, 198.51.100.7")
	onceOnly("X-Forwarded-For: 2001:db8::1", "X-Forwarded-For: 2001:db8::2")
	p.Get("/p/1", sign.as("alice")).Is(429)
}
