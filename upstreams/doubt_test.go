package upstreams_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/upstreams"
)

// bench is some upstreams on one origin, with no façade in front.
type bench struct {
	*upstreams.Set
	t      *testing.T
	cache  *cache.Cache
	origin *scene.Origin
}

func newBench(t *testing.T, local bool, settle time.Duration) bench {
	return newBenchWith(t, local, settle, time.Minute)
}

func newBenchWith(t *testing.T, local bool, settle, maxLag time.Duration) bench {
	origin := scene.NewOrigin(t)
	c, err := config.Parse("bench.yaml", fmt.Appendf(nil, `
upstreams:
  shop: {url: %[1]s/shop, aliases: ["https://shop.example/v1"], notified: true, settle: %[2]v, timeout: 30s, evicts: {"/products/{id}": ["blog:/top"]}}
  blog: {url: %[1]s/blog, notified: true, settle: %[2]v, timeout: 30s, refresh: true, audit: 0s}
  graph: {url: %[1]s/graph, timeout: 30s, default_ttl: 5m, fail_if: has(this.errors)}
  watched: {url: %[1]s/watched, notified: true, settle: 0s, timeout: 30s, audit: 1ms}
endpoints: {GET /a: {get: "shop:/a"}}`, origin.URL, settle), nil)
	if err != nil {
		t.Fatal(err)
	}
	store := cache.New(cache.Options{Size: 1 << 20, MaxLag: maxLag, Local: local})
	set, err := upstreams.NewSet(upstreams.SetOptions{Upstreams: setup.Upstreams(c), Cache: store, MaxBody: 1 << 20, MaxInFlight: 1 << 20, Logger: slog.New(slog.DiscardHandler)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { set.Close(nil) })
	return bench{set, t, store, origin}
}

// target takes a path that starts with its upstream's name.
func (b bench) target(path string) upstreams.Target {
	name, rest, _ := strings.Cut(path[1:], "/")
	target, err := b.Named(name).Target("/" + rest)
	if err != nil {
		b.t.Fatal(err)
	}
	return target
}

func (b bench) read(read upstreams.Read) *upstreams.Document {
	b.t.Helper()
	result := b.Fetch(b.t.Context(), upstreams.Caller{}, read, cache.Now()).Wait(b.t.Context())
	if result.Failure != nil {
		b.t.Fatal(result.Failure)
	}
	return result.Document
}

func (b bench) get(path, body string) *upstreams.Document {
	b.origin.JSON(path, body)
	return b.read(upstreams.Read{Target: b.target(path)})
}

func TestWhatADoubtCovers(t *testing.T) {
	documents := map[string]string{
		"/shop/": `1`, "/shop/products": `1`, "/shop/products/7": `1`, "/shop/products/7/reviews": `1`, "/shop/orders/1": `1`, "/shop/orders/2": `1`,
		"/blog/top": `1`, "/blog/posts/1": `{"about": {"@id": "/shop/products/8", "name": "x"}}`, "/blog/posts/2": `1`,
	}
	const products = "/blog/posts/1 /blog/top /shop/products /shop/products/7 /shop/products/7/reviews"
	const shop = "/blog/posts/1 /blog/top /shop/ /shop/orders/1 /shop/orders/2 /shop/products /shop/products/7 /shop/products/7/reviews"
	const all = "/blog/posts/1 /blog/posts/2 /blog/top /shop/ /shop/orders/1 /shop/orders/2 /shop/products /shop/products/7 /shop/products/7/reviews"
	for template, want := range map[string]string{
		"$/shop/products/{id}":                      products,
		"$/shop/products/":                          products,
		"$/shop/products/{id}/":                     products,
		"http://SHOP.example/v1/Products/{id}{?q}":  products,
		"https://shop.example:443/v1/products/{id}": products,
		"$/shop/orders/1/lines/{line}":              "",
		"$/shop/orders/1/{part}":                    "/shop/orders/1",
		"$/shop/orders{/id}":                        "/shop/ /shop/orders/1 /shop/orders/2",
		"$/shop/{table}/{id}":                       strings.Replace(shop, "/shop/ ", "", 1),
		"https://shop.example":                      shop,
		"https://shop.example/{version}/orders":     shop,
		"https://shop.example/v2/{id}":              "",
		"https://other.example/{id}":                "",
		"{url}":                                     all,
		"":                                          all,
	} {
		b := newBench(t, true, 0)
		kept := map[string]*upstreams.Document{}
		for path, body := range documents {
			kept[path] = b.get(path, body)
		}
		b.Doubt(strings.Replace(template, "$", b.origin.URL, 1))
		var outdated []string
		for path, d := range kept {
			if !b.cache.Fresh(&d.Entry, cache.Now()) {
				outdated = append(outdated, path)
			}
		}
		if slices.Sort(outdated); strings.Join(outdated, " ") != want {
			t.Errorf("%q outdated %q, want %q", template, outdated, want)
		}
	}
}

func TestManyDifferentDoubtsWidenToTheUpstream(t *testing.T) {
	b := newBench(t, true, 0)
	order, post := b.get("/shop/orders/100", `1`), b.get("/blog/posts/1", `1`)
	for i := range 101 {
		b.Doubt(fmt.Sprintf("%s/shop/orders/%d/{part}", b.origin.URL, i))
	}
	if b.cache.Fresh(&order.Entry, cache.Now()) || !b.cache.Fresh(&post.Entry, cache.Now()) {
		t.Error("the last doubt was lost, or reached another upstream")
	}
}

func TestWhatIsFetchedAfterADoubtSettles(t *testing.T) {
	const settle = 30 * time.Minute
	b := newBench(t, true, settle)
	b.Named("shop").Notified = false // so that the start-up does not settle too
	b.origin.JSON("/shop/a", `1`, "Cache-Control: max-age=3000")
	read := upstreams.Read{Target: b.target("/shop/a")}
	later := cache.Now().Add(settle + time.Minute)
	if !b.cache.Fresh(&b.read(read).Entry, later) {
		t.Fatal("it settles with no doubt")
	}
	if b.DoubtAll(); b.cache.Fresh(&b.read(read).Entry, later) {
		t.Error("what a lagging service answered after a doubt outlived settle")
	}
}

func TestADocumentNeedsTheLeaseOfEachUpstreamThatEvictsIt(t *testing.T) {
	b := newBench(t, false, 0)
	kept := map[*upstreams.Document]bool{
		b.get("/blog/posts/1", `1`):  true,
		b.get("/shop/orders/1", `1`): false,
		b.get("/blog/top", `1`):      false,
		b.get("/blog/posts/2", `{"about": {"@id": "/shop/products/8", "name": "x"}}`): false,
	}
	later := time.Now().Add(10 * time.Minute)
	b.Named("blog").Lease.Confirm(later)
	for d, want := range kept {
		if b.cache.Fresh(&d.Entry, cache.At(later)) != want {
			t.Errorf("with only the blog's lease, %s is fresh: %v", d.Key().Name, !want)
		}
	}
	b.Named("shop").Lease.Confirm(later)
	for d := range kept {
		if !b.cache.Fresh(&d.Entry, cache.At(later)) {
			t.Errorf("with both leases, %s is not fresh", d.Key().Name)
		}
	}
}
