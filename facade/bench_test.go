package facade_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/fixtures/identity"
	"github.com/portico-bff/portico/fixtures/scene"
)

// The variant is used by no fetch but is in the page's key, so a new value gives
// a new page from cached parts.
const benchPage = `GET /search:
    get: api:/search{?page,size}
    auth: optional
    timeout: 30s
    params: {variant: {}}
    fields:
      items:
        follow: links
        optional: true
        fields:
          id: id
          text: text
          photo: {follow: photo, optional: true, fields: {url: url}}`

// bench is a façade called without a socket, in front of products of 500 bytes.
type bench struct {
	*scene.Portico
	handler       fasthttp.RequestHandler
	origin, token string
}

func newBench(t testing.TB) bench {
	mux := http.NewServeMux()
	mux.HandleFunc("/search", func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		size, _ := strconv.Atoi(r.FormValue("size"))
		links := make([]string, size)
		for i := range links {
			links[i] = fmt.Sprintf(`"/products/%d"`, page*size+i)
		}
		fmt.Fprintf(w, `{"links": [%s]}`, strings.Join(links, ","))
	})
	mux.HandleFunc("/products/{id}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"id": %s, "text": %q, "photo": "/photos/%[1]s"}`, r.PathValue("id"), strings.Repeat("solid oak ", 44))
	})
	mux.HandleFunc("/photos/{id}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"url": "https://img.example.com/%s.png"}`, r.PathValue("id"))
	})
	issuer, err := identity.New(identity.Options{})
	if err != nil {
		t.Fatal(err)
	}
	mux.Handle(identity.JWKSPath, issuer)
	origin := httptest.NewServer(mux)
	t.Cleanup(origin.Close)
	p := scene.Start(t, "cache: {size: 2GiB}\n"+withAuth+apiConfig(notified, benchPage), scene.Env{"API": origin.URL, "JWKS": origin.URL + identity.JWKSPath})
	return bench{p, p.Handler(), origin.URL, strings.TrimPrefix(signer{issuer, t}.as("alice"), "Authorization: ")}
}

func request(uri string, header ...string) *fasthttp.RequestCtx {
	ctx := &fasthttp.RequestCtx{}
	ctx.Request.SetRequestURI(uri)
	for i := 0; i < len(header); i += 2 {
		ctx.Request.Header.Set(header[i], header[i+1])
	}
	return ctx
}

func call(t testing.TB, handler fasthttp.RequestHandler, ctx *fasthttp.RequestCtx) {
	ctx.Response.Reset()
	if handler(ctx); ctx.Response.StatusCode() >= 400 {
		t.Fatal(ctx.Response.String())
	}
}

// hits returns a request of each kind for a page that is kept.
func (b bench) hits(t testing.TB) map[string]*fasthttp.RequestCtx {
	const uri = "/search?page=0&size=20"
	plain := request(uri)
	call(t, b.handler, plain)
	all := map[string]*fasthttp.RequestCtx{
		"plain":     plain,
		"gzip":      request(uri, "Accept-Encoding", "gzip, deflate", "Accept", "application/json, */*;q=0.5"),
		"304":       request(uri, "If-None-Match", string(plain.Response.Header.Peek("ETag"))),
		"signed-in": request(uri, "Authorization", b.token),
	}
	for _, ctx := range all {
		call(t, b.handler, ctx)
	}
	return all
}

func TestAHitAllocatesNothing(t *testing.T) {
	if raceDetector {
		t.Skip("under the race detector, pools drop what they are given")
	}
	b := newBench(t)
	for name, ctx := range b.hits(t) {
		if allocations := testing.AllocsPerRun(1000, func() { call(t, b.handler, ctx) }); allocations != 0 {
			t.Errorf("a %s hit makes %v allocations", name, allocations)
		}
	}
}

func BenchmarkHit(b *testing.B) {
	bench := newBench(b)
	for name, ctx := range bench.hits(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call(b, bench.handler, ctx)
			}
		})
	}
}

// BenchmarkCores is for -cpu 1,2. Bare Fiber shows what the machine allows.
func BenchmarkCores(b *testing.B) {
	bench := newBench(b)
	bare, body := fiber.New(), make([]byte, 10<<10)
	bare.Get("/search", func(c *fiber.Ctx) error { return c.Send(body) })
	for _, c := range []struct {
		name    string
		handler fasthttp.RequestHandler
		pages   int
	}{{"bare-fiber", bare.Handler(), 1}, {"one-page", bench.handler, 1}, {"500-pages", bench.handler, 500}} {
		uris := make([]string, c.pages)
		for i := range uris {
			uris[i] = fmt.Sprintf("/search?page=%d&size=20", i)
			call(b, c.handler, request(uris[i]))
		}
		var starts atomic.Int64
		b.Run(c.name, func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				ctx := request("/")
				for i := int(starts.Add(251)); pb.Next(); i++ {
					ctx.Request.SetRequestURI(uris[i%len(uris)])
					call(b, c.handler, ctx)
				}
			})
		})
	}
}

// BenchmarkCacheSize compares the usual 10,000 products with 250,000, which
// make a million entries: a document and a projection for each product and photo.
func BenchmarkCacheSize(b *testing.B) {
	const size, usual = 20, 500
	for _, pages := range []int{usual, 12_500} {
		bench, ctx, variant := newBench(b), request("/"), 0
		ask := func(b *testing.B, page, variant int) {
			ctx.Request.SetRequestURI(fmt.Sprintf("/search?page=%d&size=%d&variant=%d", page, size, variant))
			call(b, bench.handler, ctx)
		}
		for page := range pages {
			ask(b, page, 0)
		}
		run := func(name, unit string, each int, do func(*testing.B)) {
			b.Run(fmt.Sprintf("%s/%dk-entries", name, bench.Status().Cache.Entries/1000), func(b *testing.B) {
				for b.Loop() {
					do(b)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*each), unit)
			})
		}
		newPageAmong := func(pages int) func(*testing.B) {
			return func(b *testing.B) {
				variant++
				ask(b, rand.IntN(pages), variant)
			}
		}
		run("hit-of-all", "ns/part", 2*size+1, func(b *testing.B) { ask(b, rand.IntN(pages), 0) })
		run("new-of-500", "ns/part", 2*size+1, newPageAmong(usual))
		run("new-of-all", "ns/part", 2*size+1, newPageAmong(pages))

		// A thousand random events a call, so that no subject is still in the processor's cache.
		run("evict", "ns/event", 1000, func(b *testing.B) {
			b.StopTimer()
			events := make([]string, 1000)
			for i := range events {
				events[i] = fmt.Sprintf(`{"type":"update","url":"%s/products/%d"}`, bench.origin, rand.IntN(pages*size))
			}
			body := "[" + strings.Join(events, ",") + "]"
			b.StartTimer()
			bench.Do(b.Context(), "POST", bench.AdminURL+"/events", body, asJSON).Is(204)
		})
		bench.Stop()
	}
}

const threeServices = `
upstreams:
  search: {url: '${SEARCH}', notified: true, settle: 0s, refresh: '${REFRESH}'}
  products: {url: '${PRODUCTS}', notified: true, settle: 0s, refresh: '${REFRESH}'}
  photos: {url: '${PHOTOS}', notified: true, settle: 0s, refresh: '${REFRESH}'}
endpoints:
  GET /search:
    get: search:/search
    fields:
      v: v
      items: {follow: links, fields: {v: v, photo: {follow: photo}}}`

// BenchmarkOutdatedPage times the next request for a page whose 41 parts have
// all changed, on services that take 50 ms. With refresh it comes 200 ms later.
func BenchmarkOutdatedPage(b *testing.B) {
	for _, refresh := range []bool{false, true} {
		b.Run(fmt.Sprint("refresh=", refresh), func(b *testing.B) {
			var version atomic.Int64
			origin := scene.NewOrigin(b)
			serve := func(path, rest string) string {
				origin.Handle(path, func(w http.ResponseWriter, r *http.Request) {
					scene.WriteJSON(w, r, fmt.Sprintf(`{"v":%d%s}`, version.Load(), rest))
					time.Sleep(50 * time.Millisecond)
				})
				return fmt.Sprintf(`{"type":"update","url":"%s%s"}`, origin.URL, path)
			}
			var events, links []string
			for i := range 20 {
				events = append(events, serve(fmt.Sprint("/b/", i), fmt.Sprintf(`,"photo":"/c/%d"`, i)), serve(fmt.Sprint("/c/", i), ""))
				links = append(links, fmt.Sprintf(`"/b/%d"`, i))
			}
			events = append(events, serve("/a/search", `,"links":[`+strings.Join(links, ",")+`]`))
			p := scene.Start(b, threeServices, scene.Env{"SEARCH": origin.URL + "/a", "PRODUCTS": origin.URL + "/b", "PHOTOS": origin.URL + "/c", "REFRESH": fmt.Sprint(refresh)})
			p.Get("/search").Is(200)

			var total, worst time.Duration
			for b.Loop() {
				now := fmt.Sprintf(`"v":%d`, version.Add(1))
				p.Do(b.Context(), "POST", p.AdminURL+"/events", "["+strings.Join(events, ",")+"]", asJSON).Is(204)
				if refresh {
					time.Sleep(200 * time.Millisecond)
				}
				started := time.Now()
				a := p.Get("/search")
				total, worst = total+time.Since(started), max(worst, time.Since(started))
				if a.Hit() != refresh || strings.Count(a.Body, now) != 41 {
					b.Fatalf("%s: %s", a.Header.Get("Cache-Status"), a.Body)
				}
			}
			b.ReportMetric(float64(total.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(worst.Microseconds())/1000, "worst-ms")
		})
	}
}
