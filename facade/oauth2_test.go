package facade_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

func oauth2Keys(issuer string) string {
	return "oauth2: {token_url: '" + issuer + "/token', client_id: portico, client_secret: s3cret, scopes: [read, write], audience: shop}"
}

// underLoad asks for new pages on several connections until during returns. Each must be whole.
func underLoad(t *testing.T, p *scene.Portico, during func()) {
	var clients sync.WaitGroup
	var stop atomic.Bool
	defer clients.Wait()
	defer stop.Store(true)
	for client := range 16 {
		clients.Go(func() {
			for n := 0; !stop.Load(); n++ {
				if a := p.Get(fmt.Sprintf("/q?n=%d-%d", client, n)); a.Status != 200 {
					t.Errorf("a page got %d: %s", a.Status, a.Body)
					return
				}
			}
		})
	}
	during()
}

const queried = "GET /q: {get: 'api:/q{?n}', timeout: 30s}"

func TestATokenThatIsRevokedUnderLoadFailsNoPageAndIsRenewedOnce(t *testing.T) {
	origin, p := stage(t, apiConfig(notified+", "+oauth2Keys("${API}"), queried, createItem))
	var issued, valid, served, created atomic.Int64
	origin.Handle("/token", func(w http.ResponseWriter, r *http.Request) {
		scene.WriteJSON(w, r, fmt.Sprintf(`{"access_token": "token-%d", "expires_in": 3600}`, issued.Add(1)))
	})
	guarded := func(count *atomic.Int64) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != fmt.Sprint("Bearer token-", valid.Load()) {
				w.WriteHeader(401)
				return
			}
			fmt.Fprint(w, count.Add(1))
		}
	}
	origin.Handle("/q", guarded(&served))
	origin.Handle("/p", guarded(&created))
	underLoad(t, p, func() {
		for range 2 {
			valid.Add(1)
			before := served.Load()
			poll.Eventually(t, "pages are served", func() bool { return served.Load() > before+100 || t.Failed() })
		}
	})
	if issued.Load() != 2 {
		t.Errorf("%d tokens were issued", issued.Load())
	}

	valid.Add(1)
	p.Do(t.Context(), "POST", "/p", "{}").Shows(`1`).Has("Portico-Outcome", "")

	// The token is the service's, so one caller's answer serves the next.
	first := p.Get("/q", "Authorization: Bearer alice").Is(200).Has("Cache-Control", "no-cache")
	p.Get("/q", "Authorization: Bearer bob").Shows(first.Body).Has("Cache-Status", "portico; hit")

	valid.Store(0)
	p.Get("/q?n=refused").Is(502).Says("own credential")
	if log := p.Log(); strings.Contains(log, "token-") || strings.Contains(log, "s3cret") {
		t.Errorf("the log is %s", log)
	}
}

func TestWithoutATokenNothingIsSentAndTheLogSaysWhy(t *testing.T) {
	origin, p := stage(t, apiConfig(patient+", "+oauth2Keys("${API}"), item, createItem))
	origin.Handle("/token", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(401)
		fmt.Fprint(w, `{"error": "invalid_client", "error_description": "s3cret is wrong"}`)
	})
	p.Get("/p/1").Is(502).Says("no OAuth2 token")
	p.Do(t.Context(), "POST", "/p", "{}").Is(502).Has("Portico-Outcome", "unsent")
	for _, call := range origin.Calls() {
		if call.URI != "/token" {
			t.Errorf("%s was called", call.URI)
		}
	}
	if log := p.Log(); !strings.Contains(log, "401 invalid_client") || strings.Contains(log, "s3cret") {
		t.Errorf("the log is %s", log)
	}
}

func TestOAuth2ThatCannotWorkIsRefused(t *testing.T) {
	keys := oauth2Keys("https://id.example")
	for yaml, want := range map[string]string{
		apiConfig(keys+", forward: [Authorization]", item):                          "oauth2 sets the Authorization header",
		apiConfig(keys+", headers: {authorization: x}", item):                       "oauth2 sets the Authorization header",
		apiConfig(keys, "POST /p: {send: 'POST api:/p', forward: [Authorization]}"): "sets the Authorization header",
		apiConfig(oauth2Keys("id.example"), item):                                   "token_url must be",
	} {
		_, err := config.Parse("test.yaml", []byte(yaml), func(string) (string, bool) { return "https://api.example", true })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", yaml, err)
		}
	}
}

// startRealIssuer returns the URL of oauth2-mock-server.
func startRealIssuer(t *testing.T, tokenSeconds int) string {
	if os.Getenv("PORTICO_OAUTH2_DIR") == "" {
		t.Skip("set PORTICO_OAUTH2_DIR=$(.ci/oauth2) to run against oauth2-mock-server")
	}
	node := exec.Command("node", "testdata/issuer.mjs", fmt.Sprint(tokenSeconds))
	node.Stderr = os.Stderr
	input, _ := node.StdinPipe() // these fail only after Start
	output, _ := node.StdoutPipe()
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		input.Close()
		_ = node.Wait() // its status says nothing about Portico
	})
	url, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(url)
}

func TestARealIssuersTokenExpiresUnderLoadUnnoticed(t *testing.T) {
	origin, p := stage(t, apiConfig(patient+", "+oauth2Keys(startRealIssuer(t, 8)), queried))
	var first, latest atomic.Pointer[gjson.Result]
	var expired atomic.Int64
	isExpired := func(claims *gjson.Result) bool {
		return claims.Get("exp").Float()*1000 < float64(time.Now().UnixMilli())
	}
	origin.Handle("/q", func(w http.ResponseWriter, r *http.Request) {
		payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(r.Header.Get("Authorization"), ".")[1])
		claims := gjson.ParseBytes(payload)
		first.CompareAndSwap(nil, &claims)
		if latest.Store(&claims); isExpired(&claims) {
			expired.Add(1)
			w.WriteHeader(401)
		}
		fmt.Fprint(w, `1`)
	})
	underLoad(t, p, func() {
		poll.Eventually(t, "the first token has expired", func() bool {
			origin.Calls()
			return t.Failed() || first.Load() != nil && isExpired(first.Load())
		})
	})
	p.Get("/q").Shows(`1`)
	got := latest.Load().Get("[serial,client,asked.grant_type,asked.scope,asked.audience]").Raw
	if want := `[2,"Basic cG9ydGljbzpzM2NyZXQ=","client_credentials","read write","shop"]`; got != want || expired.Load() > 0 {
		t.Errorf("the token has %s, want %s; %d calls had an expired one", got, want, expired.Load())
	}
}
