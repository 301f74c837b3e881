package recording_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/recording"
	"github.com/portico-bff/portico/fixtures/identity"
	"github.com/portico-bff/portico/fixtures/scene"
)

// project is a config with its recordings, and a service that stops before any replay.
type project struct {
	*testing.T
	config, folder, text string
	service              *httptest.Server
	routes               *http.ServeMux
}

func newProject(t *testing.T, text string) *project {
	home, routes := t.TempDir(), http.NewServeMux()
	p := &project{t, filepath.Join(home, "portico.yaml"), filepath.Join(home, "recordings"), text, httptest.NewServer(routes), routes}
	t.Cleanup(p.service.Close)
	t.Setenv("API", p.service.URL)
	p.edit("", "")
	return p
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// edit writes the config with one change from its first text.
func (p *project) edit(old, replacement string) {
	p.must(os.WriteFile(p.config, []byte(strings.Replace(p.text, old, replacement, 1)), 0o600))
}

func (p *project) serve(pattern, body string, headers ...string) {
	p.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		scene.WriteJSON(w, r, strings.ReplaceAll(body, "$API", p.service.URL), headers...)
	})
}

// record returns the text of the file.
func (p *project) record(link string, header http.Header) (file, text string) {
	p.Helper()
	r, err := recording.Record(p.config, p.folder, link, header)
	p.must(err)
	p.must(r.Save())
	saved, err := os.ReadFile(r.File)
	p.must(err)
	return r.File, string(saved)
}

// replay fails unless the failures hold each text, or there are none if no text is given.
func (p *project) replay(update bool, wants ...string) {
	p.Helper()
	p.service.Close()
	p.Setenv("API", "http://127.0.0.1:1/elsewhere")
	suite, err := recording.Open(p.config, p.folder)
	got := fmt.Sprint(err)
	if err == nil {
		report, err := suite.Verify(update)
		p.must(err)
		got = strings.Join(report.Failures, "\n")
	}
	if len(wants) == 0 && got != "" {
		p.Errorf("the replay fails:\n%s", got)
	}
	for _, want := range wants {
		if !strings.Contains(got, want) {
			p.Errorf("the replay says\n%s\nwant\n%s", got, want)
		}
	}
}

const catalogue = `upstreams: {api: {url: "${API}"}}
shapes:
  Card:
    name: {at: name, type: string}
    price: {at: price, type: number}
    badge: badge
endpoints:
  GET /list:
    post: api:/search
    params: {q: {}}
    body: {q: {expr: params.q}}
    fields:
      items: {follow: hits, many: true, optional: true, shape: Card}
      stock: {get: "api:/stock{?id*}", vars: {id: rows.#.id}, batch: {var: id, key: id}, many: true, fields: {left: left}}
      tags: {get: "api:/tags", at: "@this", next: header}
  GET /p/{id}: {get: "api:/p/{id}", shape: Card}
`

func recordCatalogue(t *testing.T) (p *project, file, text string) {
	p = newProject(t, catalogue)
	p.serve("POST /search", `{"hits": ["$API/p/1", "/moved", "/gone", "/html"], "rows": [{"id": 1}, {"id": 2}]}`)
	p.serve("/p/1", `{"name": "Café <b>", "price": 9007199254740993.10}`)
	p.serve("/p/2", `{"name": "Ash", "price": 2}`)
	p.serve("/p/3", `{"name": "Elm", "price": 3, "badge": null}`)
	p.serve("/html", `<html>`)
	p.routes.Handle("/moved", http.RedirectHandler("/p/2", http.StatusFound))
	p.serve("/stock", `[{"id": 1, "left": 5}, {"id": 2, "left": 0}]`)
	p.serve("/tags", `["a"]`, `Link: </tags2>; rel="next"`)
	p.serve("/tags2", `["b"]`)
	p.record("/p/3", nil)
	p.record("/p/404", nil)
	file, text = p.record("/list?q=oak & ash", nil)
	if _, again := p.record("/list?q=oak & ash", nil); again != text {
		t.Errorf("a second recording differs:\n%s\n%s", text, again)
	}
	return p, file, text
}

func TestAReplayNeedsNoService(t *testing.T) {
	p, _, text := recordCatalogue(t)
	const want = `{"items":[{"name":"Café <b>","price":9007199254740993.10,"badge":null},{"name":"Ash","price":2,"badge":null}],` +
		`"stock":[{"left":5},{"left":0}],"tags":["a","b"],"_errors":[{"pointer":"/items/2","upstream":"api","status":502}]}`
	if got := gjson.Get(text, "page|@ugly").Raw; got != want {
		t.Errorf("the page is %s", got)
	}
	p.replay(false)
}

func TestAReplayNamesWhatAChangeBreaks(t *testing.T) {
	p, _, _ := recordCatalogue(t)
	for _, c := range [][]string{
		{"    name:", "    title:", "/p/3: the page differs", `-  "name": "Elm",` + "\n" + `+  "title": "Elm",`},
		{"at: price", "at: prize", `+  "price": null,`, "portico.yaml:5: the path prize of price matches nothing in any recording"},
		{"badge: badge", "badge: bagde", "portico.yaml:6: the path bagde"},
		{"rows.#.id", "rows.#.di", "the path rows.#.di of stock"},
		{"type: number", "type: integer", "items.price contradicts its type at ", "portico.yaml:5: it is of type number, not integer"},
		{"type: string", "type: boolean, required: true", "/p/3: the status is 502, and was 200"},
		{"api:/tags", "api:/labels", "calls that were not recorded; record it again:\n  api:/labels"},
		{"q: {expr", "text: {expr", `api:/search {"text":"oak "}`},
		{"GET /list", "GET /items", "no GET endpoint has the path /list"},
	} {
		p.edit(c[0], c[1])
		p.replay(false, c[2:]...)
	}
}

func TestUpdateAcceptsPagesButNotMistakes(t *testing.T) {
	p, _, _ := recordCatalogue(t)
	p.edit("    name:", "    title:")
	p.replay(true)
	p.replay(false)
	p.edit("type: string", "type: boolean, required: true")
	p.replay(true, "the status is 502")
	p.edit("at: price", "at: prize")
	p.replay(true, "the path prize")
}

func TestAnEditedRecordingIsReadOrRefused(t *testing.T) {
	p, file, text := recordCatalogue(t)
	for edited, wants := range map[string][]string{
		"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"):     nil,
		strings.Replace(text, "é", `\u00e9`, 1):               nil,
		strings.ReplaceAll(text, "é", "\xe9"):                 {"not UTF-8"},
		strings.Replace(text, `"request"`, "<<<<<<< HEAD", 1): {".json:3: this is not JSON"},
		text + text: {"this is not JSON"},
		strings.Replace(text, `"answer"`, `"anwser"`, 1):         {`unknown field "anwser"`},
		strings.Replace(text, `: 200`, `: "200"`, 1):             {"status cannot be a JSON string"},
		strings.Replace(text, `"/p/2",`, `"/p/1",`, 2):           {"listed twice"},
		strings.Replace(text, `"version": 1`, `"version": 2`, 1): {"a later Portico"},
		`{"openapi": "3.1.0"}`:                                   {"is not a recording"},
	} {
		p.must(os.WriteFile(file, []byte(edited), 0o600))
		p.replay(false, wants...)
	}
}

func TestAFailingPageIsNotRecorded(t *testing.T) {
	p := newProject(t, catalogue)
	p.service.Close()
	if _, err := recording.Record(p.config, p.folder, "/p/1", nil); err == nil || !strings.Contains(err.Error(), "no page to record: 502") {
		t.Errorf("recording gives %v", err)
	}
}

func TestNoCredentialIsSaved(t *testing.T) {
	p := newProject(t, `
auth: {jwks: "${API}/jwks", issuer: "https://id.example", audience: app}
upstreams:
  mine: {url: "${API}", forward: [Authorization, Cookie, X-Member, Accept-Language], credentials: X-Member}
  keyed: {url: "${API}", headers: {X-Api-Key: service-header-value}}
  machine: {url: "${API}", oauth2: {token_url: "${API}/token", client_id: portico, client_secret: client-secret-value}}
endpoints:
  GET /me:
    scopes: read
    allow: claims.plan == 'gold'
    fields:
      user: {expr: claims.sub}
      mine: {get: "mine:/echo/{claims.sub}"}
      keyed: {get: "keyed:/echo/k?appid=${WEATHER_KEY}"}
      machine: {post: "machine:/echo/m", body: {key: "${WEATHER_KEY}", member: {expr: "header('X-Member')"}}}
      session: {get: "keyed:/login", fields: {password: password, file: {follow: download, at: ok}}}
`)
	issuer, err := identity.New(identity.Options{})
	p.must(err)
	token, err := issuer.Sign(jwt.MapClaims{"iss": "https://id.example", "aud": "app", "exp": 1 << 33, "sub": "alice", "plan": "gold", "scope": "read", "email": "unread-claim-value"})
	p.must(err)
	p.routes.Handle("/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/.well-known/jwks.json"
		issuer.ServeHTTP(w, r)
	}))
	p.serve("/token", `{"access_token": "oauth-token-value", "token_type": "Bearer", "expires_in": 3600}`)
	p.serve("/login", `{"password": "stored-password-value", "download": "/file?X-Amz-Signature=signed%2Blink-value"}`, "Set-Cookie: s=new-cookie-value")
	p.serve("/file", `{"ok": true}`)
	p.routes.HandleFunc("/echo/", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		session, _ := r.Cookie("session")
		scene.WriteJSON(w, r, fmt.Sprintf(`{"seen": %q}`, fmt.Sprint(r.URL, r.Header, string(body), session)))
	})
	t.Setenv("WEATHER_KEY", "variable-value")

	_, text := p.record("/me?access_token=query-token-value", http.Header{
		"Authorization": {"Bearer " + token}, "Cookie": {"lang=en; session=cookie-value"}, "X-Member": {"member-value"}, "Accept-Language": {"de"},
	})
	for _, secret := range append(strings.Split(token, "."), "-value") {
		if strings.Contains(text, secret) {
			t.Errorf("%s is in\n%s", secret, text)
		}
	}
	if got := gjson.Get(text, `[page.user,page.session.file,request.headers.Accept-Language,secrets]|@ugly`).Raw; got != `["alice",true,"de",["WEATHER_KEY"]]` {
		t.Errorf("the recording has %s", got)
	}
	if _, err := recording.Record(p.config, p.folder, "/me", nil); err == nil || !strings.Contains(err.Error(), "Send one with -H") {
		t.Errorf("recording without a token gives %v", err)
	}

	t.Setenv("WEATHER_KEY", "")
	p.replay(false)
	p.edit("'gold'", "'silver'")
	p.replay(false, "the status is 403")
	p.edit("expr: claims.sub", "expr: claims.email")
	p.replay(false, "the claim email, which was not recorded")
}

func TestEachUserHasTheirOwnRecording(t *testing.T) {
	p := newProject(t, `
auth: {jwks: "${API}`+identity.JWKSPath+`", issuer: "`+identity.Name+`", audience: `+identity.Audience+`}
upstreams: {api: {url: "${API}", forward: Authorization}}
endpoints: {GET /cart: {get: "api:/cart"}}`)
	issuer, err := identity.New(identity.Options{})
	p.must(err)
	p.routes.Handle(identity.JWKSPath, issuer)
	p.serve("/cart", `{}`)
	files := map[string]bool{}
	for _, user := range []string{"alice", "bob", "alice"} {
		token, err := issuer.Token(user)
		p.must(err)
		file, _ := p.record("/cart", http.Header{"Authorization": {"Bearer " + token}})
		files[file] = true
	}
	if len(files) != 2 {
		t.Errorf("two users have the files %v", files)
	}
}
