package facade_test

import (
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/portico-bff/portico/fixtures/scene"
)

func TestScopesGuardHitsWritesStreamsAndExplanations(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified,
		"GET /p/{id}: {get: 'api:/p/{id}', live: true, timeout: 30s, scopes: [read, shop]}", "PUT /p/{id}: {send: 'PUT api:/p/{id}', scopes: [write]}"))
	origin.JSON("/p/1", `1`)
	reader, writer := sign.with(jwt.MapClaims{"scope": "shop read"}), sign.with(jwt.MapClaims{"scp": []string{"shop", "write"}})
	etag := p.Get("/p/1", reader).Shows(`1`).Header.Get("ETag")
	origin.Expect("/p/1")

	p.Get("/p/1", writer).Is(403).Has("WWW-Authenticate", `Bearer error="insufficient_scope", scope="read shop"`)
	p.Get("/p/1", writer, "If-None-Match: "+etag).Is(403)
	p.Get("/p/1", writer, "Accept: text/event-stream").Is(403)
	p.Get("/p/1").Is(401)
	p.Do(t.Context(), "PUT", "/p/1", "2", reader).Is(403)
	if explained := p.Get(p.AdminURL+"/explain?page=true&url=/p/1", "Explain-"+writer); explained.At("status").Int() != 403 || explained.At("page").Exists() {
		t.Errorf("the explanation is %s", explained.Body)
	}
	origin.Expect()
	p.Do(t.Context(), "PUT", "/p/1", "2", writer).Is(200)
}

func TestAllowIsCheckedForEachCallerOfASharedPage(t *testing.T) {
	const rule = `allow: "params.user == claims.sub || claims.level > 2"`
	origin, p, sign := stageWithAuth(t, apiConfig(notified,
		"GET /orders: {get: 'api:/orders{?user}', timeout: 30s, "+rule+"}", "DELETE /users/{user}: {send: 'DELETE api:/users/{user}', "+rule+"}"))
	origin.JSON("/orders", `1`)
	ada, bob := sign.as("ada"), sign.as("bob")
	p.Get("/orders?user=ada", ada).Shows(`1`).Has("Cache-Control", "private, no-cache")
	p.Get("/orders?user=ada", sign.with(jwt.MapClaims{"sub": "eve", "level": 3})).Shows(`1`)
	origin.Expect("/orders?user=ada")

	p.Get("/orders?user=ada", bob).Is(403).Has("WWW-Authenticate", "")
	p.Get("/orders?user=ada", sign.with(jwt.MapClaims{"sub": "eve", "level": "high"})).Is(403)
	p.Get("/orders?user=bob&user=ada", bob).Is(400)
	p.Do(t.Context(), "DELETE", "/users/ada", "", bob).Is(403)
	origin.Expect()
}

func TestAStreamEndsWhenAReloadTakesItsAccessAway(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified, liveItem))
	origin.JSON("/p/1", `1`)
	ada, bob := listen(t, p, "/p/1", sign.as("ada")), listen(t, p, "/p/1", sign.as("bob"))
	ada.hears(`1`)
	bob.hears(`1`)
	if err := p.ReloadWith(withAuth + apiConfig(notified, `GET /p/{id}: {get: 'api:/p/{id}', live: true, timeout: 30s, allow: "claims.sub == 'ada'"}`)); err != nil {
		t.Fatal(err)
	}
	change(origin, p, "/p/1", `2`)
	bob.hears(`problem {"type":"about:blank","title":"Forbidden"`)
	bob.hears("end")
	ada.hears(`2`)
}

func TestARuleSeesTheSubjectWithItsIssuersPrefix(t *testing.T) {
	shop, partner, origin := newProvider(t), newProvider(t), scene.NewOrigin(t)
	origin.JSON("/me", `1`)
	p := scene.Start(t, "auth: [{issuer: '${A}', audience: shop-app}, {issuer: '${B}', audience: shop-app, subject_prefix: 'partner:'}]\n"+
		apiConfig(notified, `GET /me: {get: 'api:/me', timeout: 30s, allow: "claims.sub == '7'"}`), scene.Env{"API": origin.URL, "A": shop.URL, "B": partner.URL})
	p.Get("/me", shop.says(jwt.MapClaims{"sub": "7"})).Is(200)
	p.Get("/me", partner.says(jwt.MapClaims{"sub": "7"})).Is(403)
}
