package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/portico-bff/portico/facade/config"
)

// smallest is a valid file that ends inside its endpoint, on line 6.
const smallest = `upstreams:
  products:
    url: http://127.0.0.1:9002
endpoints:
  GET /v1/products/{id}:
    get: products:/products/{id}
`

func parseWith(text string, env map[string]string) (*config.Config, error) {
	return config.Parse("portico.yaml", []byte(text), func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	})
}

func mustRead(t *testing.T, text string, env map[string]string) *config.Config {
	t.Helper()
	c, err := parseWith(text, env)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestDefaults(t *testing.T) {
	c := mustRead(t, smallest+"admin: {token: t}\nrate_limit: {rate: 5}\n", nil)
	u, e := c.Upstreams[0].Value, c.Endpoints[0].Value
	same(t, "listen", c.Listen, "127.0.0.1:8080")
	same(t, "admin.listen", c.Admin.Listen, "127.0.0.1:8081")
	same(t, "cache.size", c.Cache.Size, 256<<20)
	same(t, "limits.fetches", c.Limits.Fetches, 1000)
	same(t, "limits.body", c.Limits.Body, 8<<20)
	same(t, "max_lag", c.Notifications.MaxLag.Duration, 2*time.Second)
	same(t, "burst", c.RateLimit.Burst, 10)
	same(t, "notified or refresh", u.Notified || u.Refresh, false)
	same(t, "max_age", u.MaxAge.Duration, time.Hour)
	same(t, "settle", u.Settle.Duration, 2*time.Second)
	same(t, "the upstream's timeout", u.Timeout.Duration, time.Second)
	same(t, "concurrency", u.Concurrency, 64)
	same(t, "breaker.failures", u.Breaker.Failures, 25)
	same(t, "the endpoint's timeout", e.Timeout.Duration, 3*time.Second)
	same(t, "auth", e.Auth, config.AuthNone)

	c = mustRead(t, smallest+"limits: {timeout: 9s}\ncache: {size: 0}\nauth: {jwks: 'http://127.0.0.1:9002/keys', issuer: i, audience: a}\n", nil)
	same(t, "an inherited timeout", c.Endpoints[0].Value.Timeout.Duration, 9*time.Second)
	same(t, "a zero size", c.Cache.Size, 0)
	same(t, "auth, once configured", c.Endpoints[0].Value.Auth, config.AuthRequired)
}

func TestValuesMeanWhatTheirKeySays(t *testing.T) {
	c := mustRead(t, `
cache: {size: 1.5 gb}
upstreams:
  no: {url: "HTTP://127.0.0.1:9002/api/", notified: Yes, timeout: 250 MS, retries: 010, forward: accept-language, headers: {X-Version: 1.10}}
endpoints:
  get /a: {get: "no:/a{?on}", auth: NONE, params: {on: {default: off}}}
`, nil)
	u, e := c.Upstreams.Get("no"), c.Endpoints[0].Value
	same(t, "size", c.Cache.Size, 1_500_000_000)
	same(t, "url", u.URL.String(), "http://127.0.0.1:9002/api")
	same(t, "notified", u.Notified, true)
	same(t, "timeout", u.Timeout.Duration, 250*time.Millisecond)
	same(t, "retries", u.Retries, 10)
	same(t, "forward", u.Forward[0], "Accept-Language")
	same(t, "a header", u.Headers[0].Value, "1.10")
	same(t, "the endpoint", e.Name(), "GET /a")
	same(t, "a default", e.Parameters[0].Name+"="+e.Parameters[0].Default, "on=off")
}

func TestAnchors(t *testing.T) {
	c := mustRead(t, `
x-service: &service {notified: true, timeout: &time 5s}
x-product: &product {id: id, name: name}
upstreams:
  a: {timeout: &time 7s, <<: *service, url: "http://127.0.0.1:1"}
  b: {<<: *service, url: "http://127.0.0.1:2", settle: *time}
endpoints:
  GET /a: {get: "a:/a", fields: *product}
  GET /b: {get: "b:/b", fields: {<<: *product, name: title, price: price}}
`, nil)
	a, b := c.Upstreams.Get("a"), c.Upstreams.Get("b")
	same(t, "a merged key", a.Notified && b.Notified, true)
	same(t, "a key set before a merge", a.Timeout.Duration, 7*time.Second)
	same(t, "a merged timeout", b.Timeout.Duration, 5*time.Second)
	same(t, "an anchor that was set again", b.Settle.Duration, 7*time.Second)
	same(t, "aliased fields", strings.Join(c.Endpoints[0].Value.Root.MemberNames(), " "), "id name")
	same(t, "merged fields", strings.Join(c.Endpoints[1].Value.Root.MemberNames(), " "), "id name price")
	same(t, "a key set after a merge", c.Endpoints[1].Value.Fields.Get("name").Copy, "title")
}

func TestEnvironmentVariables(t *testing.T) {
	env := map[string]string{"SET": "a", "EMPTY": "", "YAML": "x: [y] # ${SET}", "LINE": "secret\r\n"}
	for written, want := range map[string]string{
		"${SET}-${SET}":               "a-a",
		"'${SET:-b}'":                 "a",
		"${UNSET:-http://b:1}/c":      "http://b:1/c",
		"${EMPTY:-b}":                 "b",
		"${UNSET:-}":                  "",
		"${YAML}":                     "x: [y] # ${SET}",
		"${LINE}":                     "secret",
		"$${SET} $SET $ $$":           "${SET} $SET $ $$",
		"plain # ${UNSET} is comment": "plain",
	} {
		same(t, written, mustRead(t, smallest+"admin:\n  token: "+written, env).Admin.Token, want)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	clean := smallest + "    description: |\n      Café\n      two\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := mustRead(t, clean, nil).Says("endpoints")
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"a BOM":            "\ufeff" + clean,
		"UTF-16":           utf16,
		"no final newline": strings.TrimSpace(clean),
		"document markers": "%YAML 1.2\n---\n" + clean + "...\n",
		"trailing spaces":  strings.ReplaceAll(smallest, "\n", " \t\n") + clean[len(smallest):],
	} {
		t.Run(name, func(t *testing.T) { same(t, "endpoints", mustRead(t, text, nil).Says("endpoints"), want) })
	}
}

func TestParametersAreThoseThatNodesUse(t *testing.T) {
	e := mustRead(t, smallest+`    query: {"page[size]": "{size}"}
    params: {lang: {}}
    fields:
      stock: {get: "products:/stock/{sku}/{lang}{?shop}", vars: {sku: sku}}
`, nil).Endpoints[0].Value
	var names []string
	for _, p := range e.Parameters {
		names = append(names, p.Name)
	}
	if want := []string{"lang", "size", "shop"}; !slices.Equal(names, want) {
		t.Errorf("the parameters are %v, want %v", names, want)
	}
}

func TestLoadLooksForFilesBesideTheConfig(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "portico.yaml")
	if _, err := config.Load(path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("a missing file gave %v", err)
	}
	text := strings.Replace(smallest, "http://127.0.0.1:9002", "https://127.0.0.1:9002\n    tls: {ca: ca.pem}", 1)
	for name, content := range map[string]string{"portico.yaml": text, "ca.pem": "not a certificate"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := config.Load(path); err == nil || err.Error() != path+":4: ca.pem holds no PEM certificate" {
		t.Errorf("got %v", err)
	}
}

func TestAParameterMayStartWithQuery(t *testing.T) {
	c := mustRead(t, "upstreams: {api: {url: 'http://a'}}\nendpoints: {GET /works: {get: 'api:/works{?query.author}'}}", nil)
	same(t, "the parameter", c.Endpoints[0].Value.Parameters[0].Name, "query.author")
}
