package compose_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

// documents script an origin. Each is a JSON body, or a status alone as in
// "!404", and then any headers on lines of their own.
type documents map[string]string

func (d documents) serve(origin *scene.Origin) {
	for uri, text := range d {
		lines := strings.Split(strings.ReplaceAll(text, "$API", origin.URL), "\n")
		if status, err := strconv.Atoi(strings.TrimPrefix(lines[0], "!")); err == nil && text[0] == '!' {
			origin.Status(uri, status, lines[1:]...)
		} else {
			origin.JSON(uri, lines[0], lines[1:]...)
		}
	}
}

// overAPI is a config with one notified upstream, api, which has these further keys.
func overAPI(keys string, endpoints ...string) string {
	return fmt.Sprintf(`limits: {timeout: 30s}
upstreams:
  api: {url: '${API}', notified: true, settle: 0s, audit: 0s, timeout: 30s, retries: 0, breaker: {failures: 0}, %s}
endpoints:
  %s
`, keys, strings.Join(endpoints, "\n  "))
}

func front(t testing.TB, docs documents, config string) (*scene.Origin, *scene.Portico) {
	t.Helper()
	origin := scene.NewOrigin(t)
	docs.serve(origin)
	return origin, scene.Start(t, config, scene.Env{"API": origin.URL})
}

// example is the endpoint GET /page, and what it makes of some documents.
type example struct {
	name string
	// node is the endpoint's keys, and others are further endpoints.
	node   string
	others []string
	docs   documents
	query  string
	want   string
	// calls are the URIs that a cold page asks for, apart by spaces.
	calls string
	// status is that of a page that fails, whose problem then holds want.
	status int
}

// runExamples asks for each page cold, hot, rebuilt from its cached parts,
// after each of its documents is evicted, and with no cache.
func runExamples(t *testing.T, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			node := "params: {again: {}}, " + e.node
			if before, after, ok := strings.Cut(e.node, "params: {"); ok {
				node = before + "params: {again: {}, " + after
			}
			config := overAPI("", append([]string{"GET /page: {" + node + "}"}, e.others...)...)
			origin, portico := front(t, e.docs, config)
			url, calls := "/page?"+e.query, strings.Fields(e.calls)
			if e.status != 0 {
				portico.Get(url).Is(e.status).Says(e.want)
				portico.Get(url).Is(e.status).Says(e.want)
				return
			}

			cold := portico.Get(url).Shows(e.want)
			origin.Expect(calls...)
			portico.Get(url).Shows(e.want)
			if !strings.Contains(e.want, `"/page`) { // a link to itself would show the parameter
				portico.Get(url + "&again=1").Shows(e.want)
			}
			if cold.Header.Get("Portico-Partial") == "" {
				origin.Expect()
			}
			for _, uri := range calls {
				portico.Notify("update", origin.URL+uri)
				if portico.Get(url).Shows(e.want).Hit() {
					t.Errorf("the page outlived the eviction of %s", uri)
				}
			}

			origin.Calls()
			scene.Start(t, "cache: {size: 0}\n"+config, scene.Env{"API": origin.URL}).Get(url).Shows(e.want)
			origin.Expect(calls...)
		})
	}
}

const failedAt = `{"pointer":%q,"upstream":"api","status":503}`

// errorsAt is the _errors member for parts that answered 503.
func errorsAt(pointers ...string) string {
	for i, pointer := range pointers {
		pointers[i] = fmt.Sprintf(failedAt, pointer)
	}
	return `"_errors":[` + strings.Join(pointers, ",") + `]`
}

const badGateway = http.StatusBadGateway
