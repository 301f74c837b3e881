package upstreams_test

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// linkSource returns some upstreams and a document in one of them. Nothing is ever called.
func linkSource(t testing.TB) (*upstreams.Set, upstreams.Target) {
	c, err := config.Parse("links.yaml", []byte(`
upstreams:
  shop: {url: "http://shop.test/api", aliases: ["https://www.shop.test/v1"]}
  photos: {url: "http://shop.test/api/photos"}
endpoints: {GET /a: {get: "shop:/a"}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	set, err := upstreams.NewSet(upstreams.SetOptions{Upstreams: setup.Upstreams(c), Cache: cache.New(cache.Options{})}, nil)
	if err != nil {
		t.Fatal(err)
	}
	source, err := set.Named("shop").Target("/p/7?lang=fr")
	if err != nil {
		t.Fatal(err)
	}
	return set, source
}

var resolved = map[string]string{
	"8":                                    "shop /api/p/8",
	"?page=2#top":                          "shop /api/p/7?page=2",
	"../photos/1":                          "photos /api/photos/1",
	"/api/photoshop":                       "shop /api/photoshop",
	"/api":                                 "shop /api",
	"//SHOP.test:80/api/a%2fb?f=a%20eq+b":  "shop /api/a%2fb?f=a%20eq+b",
	" https://www.shop.test:443/v1/café x": "shop /api/caf%C3%A9%20x",
}

var unresolved = map[string]error{
	"/apiary":                      upstreams.ErrForeign,
	"../../admin":                  upstreams.ErrForeign,
	"https://shop.test/api/p":      upstreams.ErrForeign,
	"http://shop.test:81/api/p":    upstreams.ErrForeign,
	"http://shop.test.other/api/p": upstreams.ErrForeign,
	"http://me@shop.test/api/p":    upstreams.ErrMalformed,
	"mailto:a@shop.test":           upstreams.ErrMalformed,
	"/api/%zz":                     upstreams.ErrMalformed,
	"/api/%2e%2e/admin":            upstreams.ErrClimbs,
	`/api/..\admin`:                upstreams.ErrClimbs,
}

func TestResolveLinks(t *testing.T) {
	set, source := linkSource(t)
	for link, want := range resolved {
		if got, err := set.Resolve(source, link); err != nil || got.Upstream.Name+" "+got.Path != want {
			t.Errorf("%s gave %s, %v; want %s", link, got.Path, err, want)
		}
	}
	for link, want := range unresolved {
		if got, err := set.Resolve(source, link); !errors.Is(err, want) {
			t.Errorf("%s gave %s, %v; want %v", link, got.Path, err, want)
		}
	}
}

// A link is refused, or leads below an upstream's base path and is sent as it is spelt.
func FuzzResolve(f *testing.F) {
	for link := range resolved {
		f.Add(link)
	}
	for link := range unresolved {
		f.Add(link)
	}
	set, source := linkSource(f)
	f.Fuzz(func(t *testing.T, link string) {
		target, err := set.Resolve(source, link)
		if err != nil {
			return
		}
		called, err := url.Parse(target.URL())
		if err != nil || called.Host != "shop.test" || called.RequestURI() != target.Path ||
			!strings.HasPrefix(called.Path+"/", target.Upstream.URL.Path+"/") || uri.Climbs(called.EscapedPath()) {
			t.Fatalf("%q leads to %q (%v)", link, target.URL(), err)
		}
		if again, err := set.Resolve(source, target.URL()); err != nil || again.Path != target.Path {
			t.Errorf("%q leads to %q, and that to %q (%v)", link, target.Path, again.Path, err)
		}
	})
}
