package facade_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/fixtures/identity"
	"github.com/portico-bff/portico/fixtures/scene"
)

// provider is an OpenID Connect issuer whose name is its URL.
type provider struct {
	*scene.Origin
	signer
}

func newProvider(t *testing.T) provider {
	issuer, err := identity.New(identity.Options{})
	if err != nil {
		t.Fatal(err)
	}
	server := scene.NewOrigin(t)
	server.Handle(identity.JWKSPath, issuer.ServeHTTP)
	server.JSON(config.DiscoveryPath, fmt.Sprintf(`{"issuer": %q, "jwks_uri": %q}`, server.URL, server.URL+identity.JWKSPath))
	return provider{server, signer{issuer, t}}
}

func (p provider) says(claims jwt.MapClaims) string {
	claims["iss"] = p.URL
	return p.with(claims)
}

// stageProviders serves /me, which shows the path that its upstream was asked for.
func stageProviders(t *testing.T, yaml, get string, a, b provider) *scene.Portico {
	origin := scene.NewOrigin(t)
	origin.Handle("/who", func(w http.ResponseWriter, r *http.Request) {
		scene.WriteJSON(w, r, fmt.Sprintf("%q", r.FormValue("is")))
	})
	endpoint := "GET /me: {get: 'api:/who?is=" + get + "', timeout: 30s}"
	return scene.Start(t, yaml+"\n"+apiConfig(notified, endpoint), scene.Env{"API": origin.URL, "A": a.URL, "B": b.URL})
}

func TestOnlyAccessTokensAreAccepted(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified, item))
	origin.JSON("/p/1", `1`)
	logout := map[string]any{"http://schemas.openid.net/event/backchannel-logout": struct{}{}}
	cases := []struct {
		typ    string
		claims jwt.MapClaims
		// status is by default, and lenient with id_tokens.
		status, lenient int
	}{
		{"at+jwt", nil, 200, 200},
		{"application/AT+JWT", nil, 200, 200},
		{"application/okta-internal-at+jwt", nil, 200, 200},
		{"JWT", jwt.MapClaims{"typ": "Bearer", "token_use": "access", "token_type": "Bearer"}, 200, 200},
		{"JWT", jwt.MapClaims{"events": []string{"concert:1"}}, 200, 200},
		{"JWT", jwt.MapClaims{"token_use": "id"}, 401, 200},
		{"JWT", jwt.MapClaims{"typ": "ID"}, 401, 200},
		{"id_token+jwt", nil, 401, 200},
		{"logout+jwt", nil, 401, 401},
		{"secevent+jwt", nil, 401, 401},
		{"JWT", jwt.MapClaims{"events": logout}, 401, 401},
		{"JWT", jwt.MapClaims{"typ": "Refresh"}, 401, 401},
		{"JWT", jwt.MapClaims{"token_type": "refresh"}, 401, 401},
	}
	for _, lenient := range []bool{false, true} {
		if err := p.ReloadWith(strings.Replace(withAuth, "{jwks", fmt.Sprintf("{id_tokens: %t, jwks", lenient), 1) + apiConfig(notified, item)); err != nil {
			t.Fatal(err)
		}
		for _, c := range cases {
			token, err := sign.SignAs(c.typ, c.claims)
			if lenient {
				c.status = c.lenient
			}
			if a := p.Get("/p/1", "Authorization: Bearer "+token); err != nil || a.Status != c.status {
				t.Errorf("with id_tokens: %t, %s %v got %d %s, %v", lenient, c.typ, c.claims, a.Status, a.Body, err)
			}
		}
	}
}

func TestEachIssuerHasItsOwnKeysAudiencesAndClients(t *testing.T) {
	shop, cognito := newProvider(t), newProvider(t)
	p := stageProviders(t, `
auth:
  - {issuer: '${A}', audience: [ios, android]}
  - {issuer: '${B}', client_id: 3n4b5, subject_prefix: ''}`, "{claims.sub}", shop, cognito)
	p.Get("/me", shop.says(jwt.MapClaims{"sub": "ada", "aud": "ios"})).Shows(`"ada"`)
	p.Get("/me", shop.says(jwt.MapClaims{"sub": "ada", "aud": []string{"web", "android"}})).Shows(`"ada"`)
	p.Get("/me", cognito.says(jwt.MapClaims{"sub": "ada", "aud": nil, "client_id": "3n4b5", "token_use": "access"})).Shows(`"ada"`)

	p.Get("/me", shop.says(jwt.MapClaims{"sub": "ada", "aud": nil, "client_id": "3n4b5"})).Is(401)
	p.Get("/me", cognito.says(jwt.MapClaims{"sub": "ada", "aud": "ios"})).Is(401).Says("another client")
	p.Get("/me", cognito.says(jwt.MapClaims{"sub": "ada", "aud": nil, "client_id": "other"})).Is(401)
	p.Get("/me", cognito.with(jwt.MapClaims{"sub": "ada", "aud": "ios", "iss": shop.URL})).Is(401)
}

func TestTwoIssuersThatGiveTheSameSubjectHaveTwoUsers(t *testing.T) {
	shop, partner := newProvider(t), newProvider(t)
	const issuers = "auth: [{issuer: '${A}', audience: shop-app}, {issuer: '${B}', audience: shop-app, subject_prefix: 'partner:'}]"
	p := stageProviders(t, issuers+"\nrate_limit: {rate: 0.001, burst: 2}", "{claims.sub}", shop, partner)
	ours, theirs := shop.says(jwt.MapClaims{"sub": "7"}), partner.says(jwt.MapClaims{"sub": "7"})
	for range 2 {
		p.Get("/me", ours).Shows(`"7"`)
		p.Get("/me", theirs).Shows(`"partner:7"`)
	}
	p.Get("/me", ours).Is(429)
	p.Get("/me", shop.says(jwt.MapClaims{"sub": "partner:7"})).Is(401).Says("another issuer")

	err := p.ReloadWith(strings.Replace(issuers, ", subject_prefix: 'partner:'", "", 1) + "\n" + apiConfig(notified, item))
	if err == nil || !strings.Contains(err.Error(), "may give one sub to two people") {
		t.Errorf("without a prefix, the config gave %v", err)
	}
}

func TestTwoIssuersUsersDoNotShareAnIdempotencyKey(t *testing.T) {
	a, b, origin := newProvider(t), newProvider(t), scene.NewOrigin(t)
	origin.JSON("/orders", `1`)
	p := scene.Start(t, "auth: [{issuer: '${A}', audience: shop-app}, {issuer: '${B}', audience: shop-app, subject_prefix: 'b:'}]\n"+
		apiConfig(patient, "POST /orders: {send: 'POST api:/orders'}"), scene.Env{"API": origin.URL, "A": a.URL, "B": b.URL})
	for _, replayed := range []string{"", "true"} {
		for _, issuer := range []provider{a, b} {
			p.Do(t.Context(), "POST", "/orders", "{}", "Idempotency-Key: k", issuer.says(jwt.MapClaims{"sub": "7"})).Is(200).Has("Idempotent-Replayed", replayed)
		}
	}
}

func TestIssuersThatCouldNeverWorkAreRefused(t *testing.T) {
	for auth, want := range map[string]string{
		"[]":                          "lists no issuer",
		"{issuer: shop, audience: a}": "needs jwks",
		"{issuer: 'https://id.example/.well-known/openid-configuration', audience: a}":               "which Portico adds",
		"{issuer: 'https://id.example', audience: []}":                                               "needs audience, or client_id",
		"{issuer: 'https://id.example', client_id: ''}":                                              "must not be empty",
		"[{issuer: 'https://id.example', audience: a}, {issuer: 'https://id.example', audience: b}]": "list all its audiences there",
	} {
		_, err := config.Parse("test.yaml", []byte("auth: "+auth+"\n"+apiConfig(patient, item)), func(string) (string, bool) { return "http://127.0.0.1:1", true })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", auth, err, want)
		}
	}
}

func TestClaimsNamedWithAColonOrByAURL(t *testing.T) {
	a := newProvider(t)
	p := stageProviders(t, "auth: {issuer: '${A}', audience: shop-app, claims: {tenant: 'custom:tenant', org: 'https://shop.example/org'}}",
		"{claims.tenant}/{claims.org.id}/{claims.custom%3Atenant}", a, a)
	p.Get("/me", a.says(jwt.MapClaims{"custom:tenant": "t1", "https://shop.example/org": map[string]int64{"id": 9007199254740993}})).Shows(`"t1/9007199254740993/t1"`)
	if page := p.Get("/me", a.says(jwt.MapClaims{"tenant": "chosen"})); strings.Contains(page.Body, "chosen") {
		t.Errorf("another claim stood in for an absent one: %s", page.Body)
	}
}

func TestDiscoveryFollowsTheKeysAndMustNameItsIssuer(t *testing.T) {
	a, b := newProvider(t), newProvider(t)
	b.JSON(config.DiscoveryPath, fmt.Sprintf(`{"issuer": %q, "jwks_uri": %q}`, b.URL+"/", b.URL+identity.JWKSPath))
	p := stageProviders(t, "auth: [{issuer: '${A}', audience: shop-app}, {issuer: '${B}', audience: shop-app, subject_prefix: b}]", "{claims.sub}", a, b)
	p.Get("/me", b.says(jwt.MapClaims{"sub": "1"})).Is(503)
	if !strings.Contains(p.Log(), "write it exactly so") {
		t.Errorf("the log is %s", p.Log())
	}

	old := a.says(jwt.MapClaims{"sub": "1"})
	p.Get("/me", old).Is(200)
	a.Status(config.DiscoveryPath, 500)
	if a.Rotate() != nil || a.Retire() != nil {
		t.Fatal("cannot rotate")
	}
	p.Get("/me", a.says(jwt.MapClaims{"sub": "1"})).Is(200)
	p.Get("/me", old).Is(401)
}

// negativeSerial returns a certificate that Go refuses to parse.
func negativeSerial(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(0x71727374)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	der = bytes.Replace(der, []byte("\x71\x72\x73\x74"), []byte("\xf1\x72\x73\x74"), 1)
	if _, err := x509.ParseCertificate(der); err == nil {
		t.Fatal("Go parses the certificate")
	}
	return base64.StdEncoding.EncodeToString(der)
}

func TestAKeyIsUsedWhateverItsCertificateAndAnUnusableOneIsLogged(t *testing.T) {
	for _, certificate := range []string{negativeSerial(t), "-----BEGIN CERTIFICATE-----"} {
		a, published := newProvider(t), httptest.NewRecorder()
		a.Issuer.ServeHTTP(published, httptest.NewRequest("GET", identity.JWKSPath, nil))
		a.JSON(identity.JWKSPath, strings.Replace(published.Body.String(), `[{`, `[{"kty": "future", "kid": "next-year"}, {"x5c": ["`+certificate+`"],`, 1))
		p := stageProviders(t, "auth: {issuer: '${A}', audience: shop-app}", "{claims.sub}", a, a)
		p.Get("/me", a.says(jwt.MapClaims{"sub": "ada"})).Shows(`"ada"`)
		if log := p.Log(); strings.Count(log, "a key cannot be used") != 1 || !strings.Contains(log, "kid=next-year") {
			t.Errorf("the log is %s", log)
		}
	}
}
