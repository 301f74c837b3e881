package facade_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/portico-bff/portico/fixtures/identity"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/fixtures/shop"
)

const withAuth = "auth: {jwks: '${JWKS}', issuer: '" + identity.Name + "', audience: " + identity.Audience + "}\n"

// signer makes Authorization headers.
type signer struct {
	*identity.Issuer
	t testing.TB
}

func (s signer) with(claims jwt.MapClaims) string {
	s.t.Helper()
	token, err := s.Sign(claims)
	if err != nil {
		s.t.Fatal(err)
	}
	return "Authorization: Bearer " + token
}

func (s signer) as(user string) string { return s.with(jwt.MapClaims{"sub": user}) }

func stageWithAuth(t testing.TB, yaml string) (*scene.Origin, *scene.Portico, signer) {
	t.Helper()
	issuer, err := identity.New(identity.Options{})
	if err != nil {
		t.Fatal(err)
	}
	keys := httptest.NewServer(issuer)
	t.Cleanup(keys.Close)
	origin := scene.NewOrigin(t)
	return origin, scene.Start(t, withAuth+yaml, scene.Env{"API": origin.URL, "JWKS": keys.URL + identity.JWKSPath}), signer{issuer, t}
}

// echo answers with a request header.
func echo(name string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scene.WriteJSON(w, r, fmt.Sprintf("%q", r.Header.Get(name)), headers...)
	}
}

func TestTwoUsersAtOnceEachGetTheirOwn(t *testing.T) {
	for _, header := range []string{"Authorization", "Cookie", "X-Api-Key", "X-Tenant"} {
		origin, p := stage(t, apiConfig(notified+", forward: ["+header+"]", item))
		origin.Handle("/p/me", echo(header, "Cache-Control: public, max-age=60"))
		hold := origin.Hold("/p/me")
		alice := p.Begin("/p/me", header+": id=alice")
		hold.Await()
		p.Get("/p/me", header+": id=bob").Shows(`"id=bob"`).Has("Vary", "Accept-Encoding, "+header)
		hold.Release()
		alice().Shows(`"id=alice"`)
		p.Get("/p/me").Shows(`""`)
		p.Get("/p/me", header+": id=alice").Shows(`"id=alice"`)
		origin.Expect("/p/me", "/p/me", "/p/me")
	}
}

func TestOnlyForwardedHeadersGoUpAndNoneComeBack(t *testing.T) {
	origin, p := stage(t, apiConfig(patient+", headers: {x-service-token: s3}", item))
	origin.JSON("/p/1", `1`, "Cache-Control: public, max-age=60", "Set-Cookie: session=alice", "X-Internal: 1")
	for range 2 {
		p.Get("/p/1", "Authorization: Bearer x", "Cookie: a=b", "X-Service-Token: mine").Shows(`1`).Has("Set-Cookie", "").Has("X-Internal", "")
	}
	if sent := origin.Calls()[0].Header; sent.Get("Authorization")+sent.Get("Cookie") != "" || sent.Get("X-Service-Token") != "s3" {
		t.Errorf("the upstream got %v", sent)
	}
}

func TestAnAnswerThatMayNotBeKeptIsNotSharedInFlightEither(t *testing.T) {
	for _, rule := range []string{"no-store", "private"} {
		origin, p := stage(t, apiConfig(notified, item))
		var sessions atomic.Int64
		origin.Handle("/p/new", func(w http.ResponseWriter, r *http.Request) {
			scene.WriteJSON(w, r, fmt.Sprint(sessions.Add(1)), "Cache-Control: "+rule)
		})
		hold := origin.Hold("/p/new")
		first := p.Begin("/p/new")
		hold.Await()
		second := p.Begin("/p/new")
		p.AwaitWaiting(2)
		hold.Release()
		first().Shows(`1`)
		if a := second().Shows(`2`); !strings.Contains(a.Header.Get("Cache-Control"), rule) {
			t.Errorf("a %s part gave a page with %s", rule, a.Header.Get("Cache-Control"))
		}
	}
}

func TestAClaimComesOnlyFromTheToken(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified,
		"GET /me: {get: 'api:/users/{claims.sub}', cache_control: 'public, max-age=5, s-maxage=60'}",
		"GET /users/{id}: {get: 'api:/users/{id}', auth: none}",
		"GET /org: {get: 'api:/orgs{?claims.org.id}'}",
		"GET /mixed: {auth: optional, get: 'api:/mixed', fields: {me: {get: 'api:/users/{claims.sub}'}}}"))
	origin.JSON("/mixed", `{}`)
	for _, user := range []string{"alice", "bob"} {
		origin.JSON("/users/"+user, `"`+user+`"`, "Cache-Control: private")
	}
	for range 2 {
		p.Get("/me", sign.as("alice")).Shows(`"alice"`).Has("Cache-Control", "private, max-age=5").Has("Vary", "Accept-Encoding, Authorization")
		p.Get("/me?claims.sub=alice", sign.as("bob")).Shows(`"bob"`)
		p.Get("/mixed", sign.as("alice")).Shows(`{"me":"alice"}`)
		p.Get("/mixed", sign.as("bob")).Shows(`{"me":"bob"}`)
		p.Get("/mixed?claims.sub=alice").Shows(`{"me":null}`)
	}
	origin.Expect("/users/alice", "/users/bob", "/mixed")
	p.Get("/me?claims.sub=alice").Is(401)

	// What was kept under Alice's claim does not answer the same URL for anyone else.
	p.Get("/users/alice").Is(200)
	origin.Expect("/users/alice")

	p.Get("/org", sign.as("alice")).Is(403)
	origin.JSON("/orgs", `1`)
	p.Get("/org", sign.with(jwt.MapClaims{"org": map[string]int64{"id": 9007199254740993}})).Is(200)
	origin.Expect("/orgs?claims.org.id=9007199254740993")
}

func TestAPublicPageBecomesPersonalWhenALinkLeadsToACredential(t *testing.T) {
	origin, p := stage(t, `
upstreams:
  api: {url: '${API}/public', `+notified+`}
  own: {url: '${API}/own', forward: [Authorization], `+notified+`}
endpoints:
  GET /page: {get: 'api:/page', fields: {x: {follow: link}}}`)
	origin.JSON("/public/page", `{"link": "/public/x"}`)
	origin.JSON("/public/x", `"public"`)
	origin.Handle("/own/x", echo("Authorization", "Cache-Control: private, max-age=60"))
	p.Get("/page", "Authorization: alice").Shows(`{"x":"public"}`).Has("Cache-Control", "no-cache").Has("Vary", "Accept-Encoding")
	p.Get("/page", "Authorization: bob").Has("Cache-Status", "portico; hit")

	origin.JSON("/public/page", `{"link": "/own/x"}`)
	p.Notify("update", origin.URL+"/public/page")
	for range 2 {
		p.Get("/page", "Authorization: alice").Shows(`{"x":"alice"}`).Has("Cache-Control", "private, no-cache").Has("Vary", "Accept-Encoding, Authorization")
		p.Get("/page", "Authorization: bob").Shows(`{"x":"bob"}`)
		p.Get("/page").Shows(`{"x":""}`)
	}
}

func TestACredentialIsCheckedAtEachUseUnlessPorticoVerifiedIt(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified+", forward: [Authorization, X-Api-Key], refresh: true, stale_if_error: 1h, audit: 1ms",
		item, "GET /open/{id}: {get: 'api:/p/{id}', auth: none}"))
	origin.JSON("/p/1", `1`, "Cache-Control: private")
	alice := sign.as("alice")
	twice := func(path string, headers ...string) {
		p.Get(path, headers...).Shows(`1`)
		p.Get(path, headers...).Shows(`1`)
	}
	twice("/p/1", alice)
	origin.Expect("/p/1")
	twice("/open/1", alice)
	origin.Expect("/p/1", "/p/1 304")
	twice("/p/1", alice, "X-Api-Key: k")
	origin.Expect("/p/1", "/p/1 304")

	origin.Status("/p/1", 503)
	p.Get("/open/1", alice).Is(502)
	origin.Status("/p/1", 401, `WWW-Authenticate: Bearer error="revoked"`)
	p.Get("/open/1", alice).Is(401).Has("WWW-Authenticate", `Bearer error="revoked"`)

	// The refresh of a public entry is the sign that the queue has been worked through.
	origin.JSON("/p/2", `2`)
	p.Get("/open/2").Shows(`2`)
	origin.Calls()
	p.Notify("update", origin.URL+"/p/1")
	p.Notify("update", origin.URL+"/p/2")
	for _, call := range awaitCalls(t, origin, 2) {
		if call.Header.Get("Authorization") != "" {
			t.Errorf("background work replayed a credential to %s", call.URI)
		}
	}
	token := strings.Fields(alice)[2]
	for _, shown := range []string{
		p.Log(), p.Get(p.AdminURL + "/metrics").Body, p.Get(p.AdminURL + "/status").Body,
		p.Get(p.AdminURL+"/explain?url=/p/1", "Explain-"+alice).Says(`"status":401`).Body,
	} {
		if strings.Contains(shown, token[len(token)-20:]) {
			t.Errorf("the token shows in %.200s", shown)
		}
	}
}

func TestA401ForTheCallersCredentialPassesThroughAnOptionalPart(t *testing.T) {
	origin, p := stage(t, apiConfig(patient+", forward: [Authorization]", list))
	origin.JSON("/list", `{"links": ["/p/1"]}`)
	origin.Status("/p/1", 401)
	p.Get("/list", "Authorization: old").Is(401)
	p.Get("/list").Is(200).Has("Portico-Partial", "1")
}

func TestTokens(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified, item, "GET /maybe/{id}: {get: 'api:/p/{id}', auth: optional}"))
	origin.JSON("/p/1", `1`)
	good := sign.as("alice")
	p.Get("/p/1", good).Shows(`1`).Has("Cache-Control", "private, no-cache")
	p.Get("/p/1", strings.Replace(good, "Bearer", "bearer", 1)).Is(200)
	p.Get("/p/1", sign.with(jwt.MapClaims{"groups": strings.Repeat("g", 11_500)})).Is(200)
	p.Get("/p/1").Is(401).Has("WWW-Authenticate", "Bearer")
	p.Get("/maybe/1").Is(200)

	parts, encode := strings.Split(good, "."), base64.RawURLEncoding.EncodeToString
	hmac, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"iss": identity.Name, "aud": identity.Audience, "exp": 1 << 40}).SignedString([]byte("k"))
	if err != nil {
		t.Fatal(err)
	}
	for name, bad := range map[string]string{
		"expired":        sign.with(jwt.MapClaims{"exp": time.Now().Unix() - 1}),
		"no expiry":      sign.with(jwt.MapClaims{"exp": nil}),
		"not yet":        sign.with(jwt.MapClaims{"nbf": time.Now().Unix() + 3600}),
		"other issuer":   sign.with(jwt.MapClaims{"iss": "https://other.example"}),
		"other audience": sign.with(jwt.MapClaims{"aud": "other"}),
		"altered":        parts[0] + "." + strings.Split(sign.as("bob"), ".")[1] + "." + parts[2],
		"unsigned":       "Authorization: Bearer " + encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"symmetric":      "Authorization: Bearer " + hmac,
		"no JWT":         "Authorization: Bearer x",
	} {
		t.Run(name, func(*testing.T) {
			p.Get("/p/1", bad).Is(401).Has("WWW-Authenticate", `Bearer error="invalid_token"`)
			p.Get("/maybe/1", bad).Is(401)
		})
	}

	brief := sign.with(jwt.MapClaims{"exp": time.Now().Unix() + 2})
	p.Get("/p/1", brief).Is(200)
	poll.Eventually(t, "a remembered token expires", func() bool { return p.Get("/p/1", brief).Status == 401 })
	origin.Expect("/p/1")
}

func TestKeyRotationRefusesNobodyAndRetirementTakesEffect(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified, item))
	origin.JSON("/p/1", `1`)
	old := sign.as("alice")
	p.Get("/p/1", old).Is(200)
	if sign.Rotate() != nil || sign.Retire() != nil {
		t.Fatal("cannot rotate")
	}
	var answers []func() scene.Answer
	for i := range 50 {
		answers = append(answers, p.Begin("/p/1", sign.as(fmt.Sprint("user", i))))
	}
	for _, answer := range answers {
		answer().Is(200)
	}
	if fetches := sign.KeyFetches(); fetches > 3 {
		t.Errorf("the key set was fetched %d times", fetches)
	}
	p.Get("/p/1", old).Is(401)
}

func TestWithoutKeysATokenIsNeitherAcceptedNorBlamed(t *testing.T) {
	_, _, sign := stageWithAuth(t, apiConfig(notified, item))
	origin := scene.NewOrigin(t)
	p := scene.Start(t, withAuth+apiConfig(notified, item), scene.Env{"API": origin.URL, "JWKS": origin.URL + "/no-keys"})
	p.Get("/p/1", sign.as("alice")).Is(503).Has("Retry-After", "1")
}

const homeConfig = withAuth + `
limits: {timeout: 60s}
upstreams:
  products: {url: '${PRODUCTS}', evicts: {'/products/{id}': [/products/batch]}, ` + notified + `}
  carts: {url: '${PRODUCTS}', forward: [Authorization], ` + notified + `}
  search: {url: '${SEARCH}', ` + patient + `}
endpoints:
  GET /home:
    fields:
      me: {get: 'carts:/cart', fields: {owner: owner}, merge: true}
      products:
        get: products:/products/batch{?id*}
        at: items
        vars: {id: 'items.#.product_id'}
        batch: {var: id, key: id}
        fields: {id: id}
      promotions: {get: 'search:/promotions', at: items, fields: {title: title}}
    get: carts:/cart
`

func TestAThousandUsersAtOnceSeeOnlyTheirOwnHomeScreens(t *testing.T) {
	services, err := shop.Start(shop.Options{Latency: 5 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(services.Close)
	products := services.Products.URL()
	p := scene.Start(t, homeConfig, scene.Env{"PRODUCTS": products, "SEARCH": services.Search.URL(), "JWKS": products + identity.JWKSPath})

	const users = 1000
	tokens := make([]string, users)
	for i := range tokens {
		tokens[i] = signer{services.Issuer, t}.as(fmt.Sprint("user-", i))
	}
	everyoneAsks := func(times int) {
		var asking sync.WaitGroup
		for i, token := range tokens {
			asking.Go(func() {
				user := fmt.Sprint("user-", i)
				var want []string
				for _, line := range shop.StartingCart(user).Items {
					want = append(want, fmt.Sprintf(`{"id":%d}`, line.ProductID))
				}
				for range times {
					a := p.Get("/home", token)
					if !strings.HasPrefix(a.Body, fmt.Sprintf(`{"owner":%q,"products":[%s],"promotions":[{`, user, strings.Join(want, ","))) || strings.Count(a.Body, "user-") != 1 {
						t.Errorf("%s got %d %s", user, a.Status, a.Body)
					}
				}
			})
		}
		asking.Wait()
	}

	everyoneAsks(1)
	lookups := map[string]int{}
	for _, request := range services.Products.Requests() {
		_, query, _ := strings.Cut(request, "/products/batch?")
		for id := range strings.SplitSeq(query, "&") {
			if lookups[id]++; id != "" && lookups[id] > 1 {
				t.Errorf("the product %s was fetched twice", id)
			}
		}
	}
	if len(lookups) < shop.CartRange/2 || services.Search.Calls() != 1 {
		t.Errorf("%d products looked up, and promotions fetched %d times", len(lookups), services.Search.Calls())
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		everyoneAsks(3)
	}()
	for random := rand.New(rand.NewPCG(1, 2)); ; {
		select {
		case <-done:
			return
		case <-time.After(2 * time.Millisecond):
			p.Notify("update", products+[]string{"/cart", fmt.Sprint("/products/", random.IntN(shop.CartRange)+1)}[min(random.IntN(10), 1)])
		}
	}
}

func TestEveryLineOfAForwardedHeaderGoesUpAndIsInTheKey(t *testing.T) {
	for header, joined := range map[string]string{"X-Features": `"a=1, b=2"`, "Cookie": `"a=1; b=2"`, "Authorization": `"a=1"`} {
		origin, p := stage(t, apiConfig(notified+", forward: ["+header+"]", item))
		origin.Handle("/p/1", echo(header, "Cache-Control: max-age=60"))
		p.Get("/p/1", header+": a=1").Shows(`"a=1"`)
		p.Get("/p/1", header+": a=1", header+": b=2").Shows(joined)
	}
}

func TestNobodyWaitsForAnothersFetchOfWhatIsKnownNotToBeShared(t *testing.T) {
	for endpoint, upstream := range map[string]string{"/p/1": "/p/1", "/b/1": "/p"} {
		origin, p := stage(t, apiConfig(notified, item, batchOfOne))
		// overlap asks twice at once, and lets the first answer go once wait returns.
		overlap := func(wait func()) {
			origin.Calls()
			hold := origin.Hold(upstream)
			first := p.Begin(endpoint)
			hold.Await()
			origin.Calls()
			second := p.Begin(endpoint)
			wait()
			hold.Release()
			first().Is(200)
			second().Is(200)
		}
		origin.JSON(upstream, `[{"id": 1}]`, "Cache-Control: no-store")
		p.Get(endpoint).Is(200)
		overlap(func() { awaitCalls(t, origin, 1) })

		origin.JSON(upstream, `[{"id": 1}]`)
		p.Get(endpoint).Is(200)
		p.Notify("update", origin.URL+upstream)
		overlap(func() { p.AwaitWaiting(2) })
		origin.Expect()
	}
}
