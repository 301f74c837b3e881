package facade_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/portico-bff/portico/fixtures/scene"
)

// Every test also checks that its façade left no goroutine behind. Two of
// fasthttp's sleep on after a server has gone: its clock and its pool's cleaner.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.updateServerDate.func1"),
		goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*workerPool).Start.func2"))
}

// apiConfig has one upstream, api, with these further keys. Each endpoint is a line of YAML.
func apiConfig(keys string, endpoints ...string) string {
	return fmt.Sprintf("upstreams:\n  api: {url: '${API}', %s}\nendpoints:\n  %s\n", keys, strings.Join(endpoints, "\n  "))
}

// stage puts a façade in front of a new origin, which is ${API}.
func stage(t testing.TB, yaml string) (*scene.Origin, *scene.Portico) {
	t.Helper()
	origin := scene.NewOrigin(t)
	return origin, scene.Start(t, yaml, scene.Env{"API": origin.URL})
}

const (
	// patient gives a held call all the time that a loaded machine may need.
	patient  = "timeout: 30s, retries: 0"
	notified = "notified: true, settle: 0s, " + patient

	item = "GET /p/{id}: {get: 'api:/p/{id}', timeout: 30s}"
	list = "GET /list: {get: 'api:/list', timeout: 30s, fields: {items: {follow: links, optional: true, fields: {v: v, photo: {follow: photo, optional: true}}}}}"
)

func validJSON(t *testing.T, a scene.Answer) scene.Answer {
	t.Helper()
	if !json.Valid([]byte(a.Body)) {
		t.Fatalf("not JSON: %s", a.Body)
	}
	return a
}
