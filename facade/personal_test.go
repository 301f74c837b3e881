package facade_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/identity"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/fixtures/shop"
)

// personalPage is the screen that `loadtest screens` measures.
const personalPage = withAuth + `
upstreams:
  search: {url: '${SEARCH}', ` + patient + `}
  products: {url: '${PRODUCTS}', ` + notified + `}
  photos: {url: '${PHOTOS}', ` + notified + `}
  accounts: {url: '${ACCOUNTS}', ` + notified + `}
endpoints:
  GET /personal:
    get: search:/search{?page}
    timeout: 30s
    let:
      favourites: {get: "accounts:/users/{claims.sub}/favourites", at: ids}
    fields:
      total: total
      items:
        follow: _links.products
        optional: true
        fields:
          id: id
          name: name
          description: description
          price: {expr: "money(this.price, this.currency, 'en')"}
          in_stock: {expr: this.stock > 0}
          favourite: {expr: this.id in favourites}
          photo: {follow: _links.photo, optional: true, fields: {url: url, width: width}}`

// BenchmarkPersonalPage builds pages never seen before from cached parts: 500
// searches by 2,000 users. In a profile, -focus='Facade..handle' leaves out the filling of the cache.
func BenchmarkPersonalPage(b *testing.B) {
	const searches, users = shop.ProductCount / shop.PageSize, 2000
	services, err := shop.Start(shop.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(services.Close)
	accounts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		ids := make([]int, 50)
		for i := range ids {
			ids[i] = 1 + rand.IntN(shop.ProductCount)
		}
		_ = json.NewEncoder(w).Encode(map[string][]int{"ids": ids})
	}))
	b.Cleanup(accounts.Close)
	p := scene.Start(b, personalPage, scene.Env{
		"SEARCH": services.Search.URL(), "PRODUCTS": services.Products.URL(), "PHOTOS": services.Photos.URL(),
		"ACCOUNTS": accounts.URL, "JWKS": services.Products.URL() + identity.JWKSPath,
	})

	uris, tokens := make([]string, searches), make([]string, users)
	for i := range uris {
		uris[i] = fmt.Sprint("/personal?page=", i+1)
	}
	handler, ctx := p.Handler(), request("/")
	ask := func(search, user int) {
		ctx.Request.SetRequestURI(uris[search])
		ctx.Request.Header.Set("Authorization", tokens[user])
		call(b, handler, ctx)
	}
	for user := range tokens {
		tokens[user] = strings.TrimPrefix(signer{services.Issuer, b}.as(strconv.Itoa(user)), "Authorization: ")
		ask(user%searches, user)
	}
	if page := string(ctx.Response.Body()); strings.Count(page, `"favourite":`) != shop.PageSize || strings.Contains(page, ":null") {
		b.Fatalf("the page is %s", page)
	}

	const stride = 7919 // a prime, so its multiples visit every pair
	before, pair := p.Status().Cache.Used, 0
	b.ReportAllocs()
	for b.Loop() {
		pair = (pair + stride) % (searches * users)
		ask(pair%searches, pair/searches)
	}
	b.ReportMetric(float64(p.Status().Cache.Used-before)/float64(b.N), "cached-B/op")
}
