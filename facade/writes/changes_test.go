package writes_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

func TestCreatesLeaveTheOtherMembersCachedOnEveryReplica(t *testing.T) {
	for name, c := range map[string]struct {
		answer  http.HandlerFunc
		headers []string
		kept    bool
	}{
		"201 with a Location":      {reply(201, "{}", "Location: /products/9"), nil, true},
		"201 alone":                {reply(201, `{"id": 9}`), nil, true},
		"303 to the new member":    {reply(303, "", "Location: /products/9"), nil, true},
		"with a key":               {reply(201, "{}"), []string{key}, true},
		"as a job":                 {reply(201, "{}"), []string{async + ", wait=30"}, true},
		"with cache groups":        {reply(201, "{}", `Cache-Group-Invalidation: "new"`), nil, true},
		"200, which may be a bulk": {reply(200, "{}"), nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			origin := scene.NewOrigin(t)
			var count atomic.Int64
			origin.JSON("/featured", `{"ids": [1, 2]}`)
			origin.Handle("/products", func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Method == http.MethodPost:
					count.Add(1)
					c.answer(w, r)
				case r.URL.RawQuery == "":
					fmt.Fprint(w, count.Load())
				default:
					fmt.Fprint(w, `[{"id": 1}, {"id": 2}]`)
				}
			})
			yaml := strings.ReplaceAll(apiConfig(withKafka+withSecret, notified+", refresh: false, audit: 0s",
				"POST /products: {send: 'POST api:/products', timeout: 30s}",
				"GET /count: {get: 'api:/products', timeout: 30s}",
				"GET /featured: {get: 'api:/featured', timeout: 30s, fields: {items: {get: 'api:/products{?ids}', vars: {ids: ids}, batch: {var: ids, key: id, resource: '/products/{id}'}}}}",
			), "${API}", origin.URL)
			replicas := []replica{s.start(yaml), s.start(yaml)}
			for _, r := range replicas {
				r.AwaitLease()
				r.Get("/count").Shows("0")
				r.Get("/featured").Shows(`{"items":[{"id":1},{"id":2}]}`)
			}

			replicas[0].post("/products", "{}", c.headers...)
			replicas[0].Get("/count").Shows("1")
			for _, r := range replicas {
				poll.Eventually(t, "the list shows the new member", func() bool { return r.Get("/count").Body == "1" })
				// On a loaded machine the lease may lapse, and then nothing is a hit.
				r.AwaitLease()
				same(t, "the members are still cached", r.Get("/featured").Is(200).Hit(), c.kept)
			}
		})
	}
}

func TestACreateBelowAnItemRefreshesThatItem(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig("", notified, getItem, "POST /items/{id}/reviews: {send: 'POST api:/p/{id}/reviews'}"))
	before := p.Get("/items/1").Body
	p.post("/items/1/reviews", "{}").Is(201)
	same(t, "still shows the old page", p.Get("/items/1").Body == before, false)
}
