package facade_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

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
	handler fasthttp.RequestHandler
	token   string
}

func newBench(t testing.TB) bench {
	origin, p, sign := stageWithAuth(t, apiConfig(notified, benchPage))
	origin.Handle("/search", func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		size, _ := strconv.Atoi(r.FormValue("size"))
		links := make([]string, size)
		for i := range links {
			links[i] = fmt.Sprintf(`"/product?id=%d"`, page*size+i)
		}
		scene.WriteJSON(w, r, `{"links": [`+strings.Join(links, ",")+`]}`)
	})
	origin.Handle("/product", func(w http.ResponseWriter, r *http.Request) {
		scene.WriteJSON(w, r, fmt.Sprintf(`{"id": %s, "text": %q, "photo": "/photo?id=%[1]s"}`, r.FormValue("id"), strings.Repeat("solid oak ", 44)))
	})
	origin.Handle("/photo", func(w http.ResponseWriter, r *http.Request) {
		scene.WriteJSON(w, r, fmt.Sprintf(`{"url": "https://img.example.com/%s.png"}`, r.FormValue("id")))
	})
	return bench{p.Handler(), strings.TrimPrefix(sign.as("alice"), "Authorization: ")}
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

// BenchmarkNewPage builds pages from the same 10,000 cached products.
func BenchmarkNewPage(b *testing.B) {
	bench, ctx, variant := newBench(b), request("/"), 0
	for _, size := range []int{20, 200} {
		pages := 10_000 / size
		ask := func(b *testing.B) {
			variant++
			ctx.Request.SetRequestURI(fmt.Sprintf("/search?page=%d&size=%d&variant=%d", variant%pages, size, variant))
			call(b, bench.handler, ctx)
		}
		for range 2 * pages {
			ask(b)
		}
		b.Run(fmt.Sprint(size, "-products"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				ask(b)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*(2*size+1)), "ns/part")
		})
	}
}
