package facade_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/poll"
)

// anyPath shows the document at the path in its query.
const anyPath = "GET /at: {get: 'api:/{+path}', timeout: 30s}"

func pageAt(path string) string { return "/at?path=" + strings.TrimPrefix(path, "/") }

func TestADocumentFollowsWhatItIsHoldsOrLiesBelow(t *testing.T) {
	many := func(n int) string {
		var copies []string
		for i := range n {
			copies = append(copies, fmt.Sprintf(`{"@id": "/authors/%d", "name": "x"}`, i))
		}
		return "[" + strings.Join(copies, ",") + "]"
	}
	for _, c := range []struct {
		name, path, body, header string
		// Each is a list of the paths that events name.
		evictedBy, keptBy string
	}{
		{"a self link", "/books/1/author", `{"_links": {"self": {"href": "$/authors/5{?projection}"}}}`, "", "/authors/5", "/authors/6 /authors"},
		{"a self link by an alias, with another scheme", "/me", `{"links": {"self": "http://api.example/users/5"}}`, "", "/users/5", "/users/6"},
		{"Content-Location", "/books/1/author", `{}`, "Content-Location: ../../authors/5", "/authors/5", "/authors/6"},
		{"a Link header", "/me", `{}`, `Link: </users/5/profile>; rel="self"`, "/users/5/profile /users/5", "/users/6"},
		{"HAL", "/books/1", `{"_embedded": {"authors": [{"_links": {"self": {"href": "\/authors\/5"}}, "name": "a \"}\" b"}]}}`, "", "/authors/5", "/authors/6"},
		{"JSON:API", "/books/1", `{"data": {}, "included": [{"type": "people", "id": "5", "attributes": {}, "links": {"self": "/authors/5"}}]}`, "", "/authors/5", "/authors/6"},
		{"Hydra", "/books/1", `{"@id": "/books/1", "author": {"@id": "/authors/5", "home": {"@id": "/towns/2", "name": "x"}}}`, "", "/authors/5 /towns/2", "/authors/6"},
		{"bare links", "/search", `{"_links": {"item": {"href": "/p/1", "title": "x"}}, "a": "/p/2", "b": {"@id": "/p/3", "@type": "P"},
			"_embedded": {"c": {"_links": {"self": {"href": "/p/4"}}}}}`, "", "/search", "/p/1 /p/2 /p/3 /p/4"},
		{"as many copies as are followed", "/all", many(500), "", "/authors/0 /authors/499", "/authors/500"},
		{"more copies than that", "/all", many(501), "", "/authors/500 /anything/1", ""},
		{"below an item", "/books/1/author", `1`, "", "/books/1", "/books /books/2 /"},
		{"far below an item with a name", "/users/ada/apps/oauth2/keys", `1`, "", "/users/ada /users/ada/apps", "/users/bob"},
		{"a member of a collection", "/products/7", `1`, "", "/products/7", "/products"},
		{"a member with a UUID", "/products/0b9f6c1e-52d4-4a7e-9c3b-7d1f0e8a2b64", `1`, "", "", "/products"},
		{"letter case", "/users/Ada", `1`, "", "/users/ada /USERS/ADA", "/users/bob"},
	} {
		t.Run(c.name, func(t *testing.T) {
			origin, p := stage(t, apiConfig(notified+", audit: 0s, aliases: ['https://api.example']", anyPath))
			origin.JSON(c.path, strings.ReplaceAll(c.body, "$", origin.URL), strings.FieldsFunc(c.header, func(r rune) bool { return r == '\n' })...)
			p.Get(pageAt(c.path)).Is(200)
			origin.Expect(c.path)
			// Twice over, since a 304 must keep what the first answer revealed.
			for range 2 {
				for event := range strings.FieldsSeq(c.keptBy) {
					p.Notify("update", origin.URL+event)
					p.Get(pageAt(c.path)).Is(200)
					origin.Expect()
				}
				for event := range strings.FieldsSeq(c.evictedBy) {
					p.Notify("update", origin.URL+event)
					p.Get(pageAt(c.path)).Is(200)
					origin.Expect(c.path + " 304")
				}
			}
		})
	}
}

func TestAnEventForACopyRevokesTheFetchThatHoldsIt(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `{"author":{"@id":"/authors/5","name":"old"}}`)
	hold := origin.Hold("/p/1")
	first := p.Begin("/p/1")
	hold.Await()
	origin.JSON("/p/1", `{"author":{"@id":"/authors/5","name":"new"}}`)
	p.Notify("update", origin.URL+"/authors/5")
	second := p.Begin("/p/1")
	p.AwaitWaiting(2)
	hold.Release()
	first().Says("old")
	second().Says("new")
}

func TestACopyFollowsAnUpstreamThatAReloadAdds(t *testing.T) {
	config := func(more string) string {
		return fmt.Sprintf("upstreams:\n  api: {url: '${API}', %s}\n%s\nendpoints:\n  %s\n", notified, more, item)
	}
	origin, p := stage(t, config(""))
	origin.JSON("/p/1", `{"author":{"@id":"http://people.example/5","name":"old"}}`)
	p.Get("/p/1").Says("old")
	if err := p.ReloadWith(config("  people: {url: 'http://people.example', notified: true}")); err != nil {
		t.Fatal(err)
	}
	p.Get("/p/1").Says("old")
	origin.JSON("/p/1", `{"author":{"@id":"http://people.example/5","name":"new"}}`)
	p.Notify("update", "http://people.example/5")
	p.Get("/p/1").Says("new")
}

func TestAGroupIsEvictedOnAReplicaThatNeverFetchedTheNamedMember(t *testing.T) {
	origin, p := stage(t, "notifications: {max_lag: 1m}\n"+apiConfig(notified, anyPath))
	origin.JSON("/deals", `1`, `Cache-Groups: "product-7"`)
	origin.JSON("/news", `1`, `Cache-Groups: "/products/8"`)
	origin.JSON("/about", `1`)
	ask := func(want ...string) {
		t.Helper()
		for _, path := range []string{"/deals", "/news", "/about"} {
			p.Get(pageAt(path)).Is(200)
		}
		origin.Expect(want...)
	}
	ask("/deals", "/news", "/about")
	p.Notify("update", origin.URL+"/about")
	ask("/about 304")
	p.Notify("update", origin.URL+"/products/7")
	ask("/deals 304")
}

func TestBatchElementsWithNoKnownURLFollowEveryEventOfTheirUpstream(t *testing.T) {
	for _, keys := range []string{"", ", evicts: {'/orders/{id}': ['/users/{id}'], /sale: [/lookup]}"} {
		origin, p := stage(t, apiConfig(notified+keys, "GET /b/{id}: {get: 'api:/lookup{?id}', timeout: 30s, batch: {var: id, key: id}, fields: {v: v}}"))
		origin.JSON("/lookup", `[]`)
		p.Get("/b/1").Is(404)
		for _, v := range []string{"1", "2"} {
			origin.JSON("/lookup", `[{"id": 1, "v": `+v+`}]`)
			p.Notify("update", origin.URL+"/products/1")
			p.Get("/b/1").Shows(`{"v":` + v + `}`)
		}
	}
}

func TestABatchElementFollowsTheCopiesThatItHolds(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, batchOfOne))
	for _, name := range []string{"old", "new"} {
		origin.JSON("/p", `[{"@id": "/p/1", "id": 1, "v": {"@id": "/makers/2", "name": "`+name+`"}}]`)
		p.Notify("update", origin.URL+"/makers/2")
		p.Get("/b/1").Says(name)
	}
}

func TestAnUpstreamThatAReloadAddsSettles(t *testing.T) {
	t.Parallel()
	settling := fmt.Sprint("notified: true, audit: 0s, ", patient, ", settle: ", testSettle)
	origin, p := stage(t, apiConfig(settling, item))
	awaitSettled(t, origin, p, "/p/0")
	// The old config knows the event's URL by no alias.
	p.Notify("update", "http://api.example/p/1")
	origin.JSON("/p/1", `"lagging"`)
	reloaded := time.Now()
	if err := p.ReloadWith(apiConfig(settling+", aliases: ['http://api.example']", item)); err != nil {
		t.Fatal(err)
	}
	p.Get("/p/1").Shows(`"lagging"`)
	if time.Since(reloaded) >= testSettle {
		t.Skip("the machine is too busy to fetch while the change settles")
	}
	origin.JSON("/p/1", `"new"`)
	poll.Eventually(t, "the lagging copy expires", func() bool { return p.Get("/p/1").Body == `"new"` })
}

func TestARefetchThatShowsNoChangeIsCheckedAgainSoon(t *testing.T) {
	for _, page := range []string{"/p/1", "/b/1"} {
		// Waiting for the end of this settling would fail the test.
		origin, p := stage(t, apiConfig("notified: true, audit: 0s, settle: 30m, "+patient, item, batchOfOne))
		serve := func(v string) {
			origin.JSON("/p/1", `{"v":"`+v+`"}`)
			origin.JSON("/p", `[{"id": 1, "@id": "/p/1", "v": "`+v+`"}]`)
		}
		serve("old")
		p.Get(page).Says("old")
		p.Notify("update", origin.URL+"/p/1")
		for range 2 {
			poll.Eventually(t, "it is checked again", func() bool { return !p.Get(page).Says("old").Hit() })
		}
		serve("new")
		poll.Eventually(t, "the change shows", func() bool { return p.Get(page).Body == `{"v":"new"}` })
		if !p.Get(page).Hit() {
			t.Error("the changed copy was not kept")
		}
	}
}
