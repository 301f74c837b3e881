package facade_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

func TestWhatAnEventEvicts(t *testing.T) {
	paths := []string{"/items", "/items?page=2", "/items/1", "/items/1?view=full", "/items/10", "/items/1/reviews", "/top", "/missing/1", "/p/a%2Fb"}
	for event, want := range map[string][]string{
		"$/items":                            {"/items 304", "/items?page=2 304"},
		"$/items/1":                          {"/items 304", "/items?page=2 304", "/items/1 304", "/items/1?view=full 304", "/items/1/reviews 304", "/top 304"},
		"$/items/1/reviews/?x=1#y":           {"/items/1/reviews 304", "/items/1 304", "/items/1?view=full 304"},
		"$/missing/1":                        {"/missing/1"},
		"$/p/a%2fb":                          {"/p/a%2Fb 304"},
		"$/%70/a%2Fb/":                       {"/p/a%2Fb 304"},
		"https://API.example.com:443/v2/top": {"/top 304"},
		"http://api.example.com/v2/top/":     {"/top 304"},
		"https://api.example.com/v20/top":    {},
		"https://other.example.com/v2/top":   {},
	} {
		t.Run(event, func(t *testing.T) {
			origin, p := stage(t, apiConfig(notified+", aliases: ['https://api.example.com/v2'], evicts: {'/items/{id}': [/top]}",
				"GET /all: {get: 'api:/all/x/y', fields: {x: {follow: '@this', optional: true}}}"))
			origin.JSON("/all/x/y", `["`+strings.Join(paths, `","`)+`"]`)
			for _, path := range paths {
				if path != "/missing/1" {
					origin.JSON(path, `1`)
				}
			}
			p.Get("/all").Is(200)
			origin.Calls()
			p.Notify("noop", origin.URL+"/items/10")
			p.Notify("update", strings.Replace(event, "$", origin.URL, 1))
			p.Get("/all").Shows(`{"x":[1,1,1,1,1,1,1,1]}`)
			origin.Expect(want...)
		})
	}
}

func TestAnEventRevokesAHeldAnswer(t *testing.T) {
	for _, revalidation := range []bool{false, true} {
		origin, p := stage(t, apiConfig(notified, item))
		origin.JSON("/p/1", `"old"`)
		if revalidation {
			p.Get("/p/1").Shows(`"old"`)
			p.Notify("update", origin.URL+"/p/1")
		}
		hold := origin.Hold("/p/1")
		first := p.Begin("/p/1")
		hold.Await()

		origin.JSON("/p/1", `"new"`)
		p.Notify("update", origin.URL+"/p/1")
		hold.Release()
		first().Shows(`"old"`)
		p.Get("/p/1").Shows(`"new"`)
	}
}

func TestALaterRequestDoesNotJoinARevokedFetch(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `"old"`)
	hold := origin.Hold("/p/1")
	first := p.Begin("/p/1")
	hold.Await()

	origin.JSON("/p/1", `"new"`)
	p.Notify("update", origin.URL+"/p/1")
	p.Get("/p/1").Shows(`"new"`)
	hold.Release()
	first().Shows(`"old"`)
	p.Get("/p/1").Shows(`"new"`)
	origin.Expect("/p/1", "/p/1")
}

func TestAStormOfEventsIsNoStormOfCalls(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `0`)
	holds := []*scene.Hold{origin.Hold("/p/1"), origin.Hold("/p/1")}
	var answers []func() scene.Answer
	for version := range 30 {
		origin.JSON("/p/1", fmt.Sprint(version))
		p.Notify("update", origin.URL+"/p/1")
		answers = append(answers, p.Begin("/p/1"))
		if p.AwaitWaiting(int64(version + 1)); version < len(holds) {
			holds[version].Await()
		}
	}
	holds[0].Release()
	for _, answer := range answers[2:] {
		answer().Shows(`29`)
	}
	holds[1].Release()
	answers[0]().Shows(`0`)
	answers[1]().Shows(`1`)
	origin.Expect("/p/1", "/p/1", "/p/1")
}

func TestAPageWhoseProductWasEvictedWhileItWaitedIsNotServedAgain(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, list))
	origin.JSON("/list", `{"links": ["/p/1"]}`)
	origin.JSON("/p/1", `{"v": "old", "photo": "/photos/1"}`)
	origin.JSON("/photos/1", `1`)
	hold := origin.Hold("/photos/1")
	first := p.Begin("/list")
	hold.Await()

	origin.JSON("/p/1", `{"v": "new", "photo": "/photos/1"}`)
	p.Notify("update", origin.URL+"/p/1")
	second := p.Begin("/list")
	p.AwaitWaiting(2)
	hold.Release()
	first().Says("old")
	second().Says("new")
	p.Get("/list").Says("new")
	origin.Expect("/list", "/p/1", "/photos/1", "/p/1")
}

func TestRefetchingOneLanguageDoesNotReviveTheOther(t *testing.T) {
	origin, p := stage(t, apiConfig(notified+", forward: [accept-language]", item))
	serve := func(version string) {
		origin.Handle("/p/1", func(w http.ResponseWriter, r *http.Request) {
			scene.WriteJSON(w, r, fmt.Sprintf(`"%s %s"`, version, r.Header.Get("Accept-Language")))
		})
	}
	serve("old")
	for range 2 {
		p.Get("/p/1", "Accept-Language: en").Shows(`"old en"`).Has("Vary", "Accept-Encoding, Accept-Language")
		p.Get("/p/1", "Accept-Language: fr").Shows(`"old fr"`).Has("Cache-Control", "no-cache")
	}
	origin.Expect("/p/1", "/p/1")
	serve("new")
	p.Notify("update", origin.URL+"/p/1")
	p.Get("/p/1", "Accept-Language: en").Shows(`"new en"`)
	p.Get("/p/1", "Accept-Language: fr").Shows(`"new fr"`)
}

func TestTheSecondWaiterIsServedWhenTheFirstHangsUp(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.JSON("/p/1", `1`)
	hold := origin.Hold("/p/1")
	ctx, hangUp := context.WithCancel(t.Context())
	gone := make(chan scene.Answer)
	go func() { gone <- p.Do(ctx, "GET", "/p/1", "") }()
	hold.Await()
	second := p.Begin("/p/1")
	p.AwaitWaiting(2)
	hangUp()
	(<-gone).Is(0)
	hold.Release()
	second().Shows(`1`)
	origin.Expect("/p/1")
}

func TestAFetchOutlivesThePageThatBeganIt(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item, "GET /hasty/{id}: {get: 'api:/p/{id}', timeout: 30ms}"))
	origin.JSON("/p/1", `1`)
	hold := origin.Hold("/p/1")
	p.Get("/hasty/1").Is(504)
	second := p.Begin("/p/1")
	p.AwaitWaiting(1)
	hold.Release()
	second().Shows(`1`)
	origin.Expect("/p/1")
}

func TestARedirectFollowsItsOwnEventsAndItsTargets(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item))
	origin.Status("/p/latest", 302, "Location: /q/1")
	origin.JSON("/q/1", `"old"`)
	p.Get("/p/latest").Shows(`"old"`)
	p.Get("/p/latest").Has("Cache-Status", "portico; hit")

	origin.JSON("/q/1", `"new"`)
	p.Notify("update", origin.URL+"/q/1")
	p.Get("/p/latest").Shows(`"new"`)

	origin.Status("/p/latest", 307, "Location: ../q/2")
	origin.JSON("/q/2", `"next"`)
	p.Notify("update", origin.URL+"/p/latest")
	p.Get("/p/latest").Shows(`"next"`)

	origin.Status("/p/loop", 301, "Location: /p/loop")
	p.Get("/p/loop").Is(502).Says("redirected too often")
}

func TestCacheGroups(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, "GET /{a}/{b}: {get: 'api:/{a}/{b}', timeout: 30s}"))
	origin.JSON("/a/1", `1`, `Cache-Groups: "sale"`)
	origin.JSON("/b/1", `1`, `Cache-Groups: "sale", "new"`)
	origin.JSON("/c/1", `1`, `Cache-Groups: "new", "/embedded/7"`)
	ask := func(want ...string) {
		t.Helper()
		for _, path := range []string{"/a/1", "/b/1", "/c/1"} {
			p.Get(path).Is(200)
		}
		origin.Expect(want...)
	}
	named := func(group string) {
		p.Do(t.Context(), "POST", p.AdminURL+"/events", fmt.Sprintf(`{"type":"update","url":"%s/z/1","data":{"groups":[%q]}}`, origin.URL, group), "Content-Type: application/json").Is(204)
	}
	ask("/a/1", "/b/1", "/c/1")
	p.Notify("update", origin.URL+"/a/1")
	ask("/a/1 304", "/b/1 304")
	named("new")
	ask("/b/1 304", "/c/1 304")
	// Nothing here says which other groups that URL is in.
	p.Notify("update", origin.URL+"/embedded/7")
	ask("/a/1 304", "/b/1 304", "/c/1 304")

	// The group is not known until the answer comes, yet its event must count.
	origin.JSON("/d/1", `"old"`, `Cache-Groups: "late"`)
	hold := origin.Hold("/d/1")
	first := p.Begin("/d/1")
	hold.Await()
	origin.JSON("/d/1", `"new"`, `Cache-Groups: "late"`)
	named("late")
	second := p.Begin("/d/1")
	p.AwaitWaiting(2)
	hold.Release()
	first().Shows(`"old"`)
	second().Shows(`"new"`)
	p.Get("/d/1").Shows(`"new"`)
}

func TestAPageOfCachedPartsIsKeptOnceItIsWantedTwice(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, item, "GET /copy/{id}: {get: 'api:/p/{id}'}"))
	origin.JSON("/p/1", `1`)
	etag := p.Get("/p/1").Header.Get("ETag")
	for range 3 {
		p.Get("/copy/1").Shows(`1`).Has("Cache-Status", "portico; hit").Has("ETag", etag)
	}
	if counts := p.Status().Requests["GET /copy/{id}"]; counts["rebuilt"] != 2 || counts["hit"] != 1 {
		t.Errorf("the outcomes are %v", counts)
	}
}

func TestAPhotoIsAskedForAsSoonAsItsOwnProductArrives(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, list))
	origin.JSON("/list", `{"links": ["/p/1", "/p/2"]}`)
	origin.JSON("/p/1", `{"v": 1}`)
	origin.JSON("/p/2", `{"v": 2, "photo": "/photos/2"}`)
	slow, photo := origin.Hold("/p/1"), origin.Hold("/photos/2")
	page := p.Begin("/list")
	photo.Await()
	photo.Release()
	slow.Release()
	page().Shows(`{"items":[{"v":1,"photo":null},{"v":2,"photo":null}]}`)
}

func TestAnOutdatedPageChecksAllItsPartsInOneRoundTrip(t *testing.T) {
	origin, p := stage(t, apiConfig(notified, list))
	origin.JSON("/list", `{"links": ["/p/1"]}`)
	origin.JSON("/p/1", `{"v": 1, "photo": "/photos/1"}`)
	origin.JSON("/photos/1", `1`)
	p.Get("/list").Is(200)
	origin.Calls()

	origin.JSON("/photos/1", `2`)
	var holds []*scene.Hold
	for _, path := range []string{"/list", "/p/1", "/photos/1"} {
		p.Notify("update", origin.URL+path)
		holds = append(holds, origin.Hold(path))
	}
	page := p.Begin("/list")
	for _, hold := range holds {
		hold.Await()
	}
	for _, hold := range holds {
		hold.Release()
	}
	page().Shows(`{"items":[{"v":1,"photo":2}]}`).Has("Cache-Status", "portico; fwd=stale")
	origin.Expect("/list 304", "/p/1 304", "/photos/1")
}

const batchOfOne = "GET /b/{id}: {get: 'api:/p{?id}', timeout: 30s, batch: {var: id, key: id}, fields: {v: v}}"

func TestABatchElementFollowsItsSelfLinkEvenIfThatIsATemplate(t *testing.T) {
	for _, self := range []string{"/p/1", "/p/1{?projection}", "/p/{id}/x"} {
		origin, p := stage(t, apiConfig(notified, batchOfOne))
		for _, v := range []string{"1", "2"} {
			origin.JSON("/p", `[{"id": 1, "v": `+v+`, "_links": {"self": {"href": "`+self+`"}}}]`)
			p.Notify("update", origin.URL+"/p/1")
			p.Get("/b/1").Shows(`{"v":` + v + `}`)
		}
	}
}

func TestARuleThatAReloadAddsToAnotherUpstreamReachesKeptBatchElements(t *testing.T) {
	config := func(keys string) string {
		return fmt.Sprintf("upstreams:\n  api: {url: '${API}', %s}\n  prices: {url: 'http://prices.example', %s}\nendpoints:\n  %s\n", notified, keys, batchOfOne)
	}
	origin, p := stage(t, config(notified))
	origin.JSON("/p", `[{"id": 1, "v": 1, "links": {"self": "/p/1"}}]`)
	p.Get("/b/1").Shows(`{"v":1}`)
	if err := p.ReloadWith(config(notified + ", evicts: {/sale: ['api:/p']}")); err != nil {
		t.Fatal(err)
	}
	origin.JSON("/p", `[{"id": 1, "v": 2, "links": {"self": "/p/1"}}]`)
	p.Notify("update", "http://prices.example/sale")
	p.Get("/b/1").Shows(`{"v":2}`)
}
