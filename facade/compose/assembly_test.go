package compose_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

const assembledPage = `GET /page: {get: 'api:/l', fields: {items: {follow: links, optional: true,` +
	` fields: {share: {expr: "this.n / int(header('X-Of'))"}, photo: {follow: photo}}}}}`

func assembledDocuments() documents {
	return documents{"/l": `{"links": ["/p/1", "/p/2"]}`, "/p/1": `{"n": 12, "photo": "/photo"}`, "/p/2": `{"n": null}`, "/photo": `"a"`}
}

// manyPages asks for enough different pages to have their list assembled, and used.
func manyPages(portico *scene.Portico, photo string, headers ...string) {
	for _, of := range []int{1, 2, 3, 4, 6} {
		portico.Get("/page", append(headers, fmt.Sprint("X-Of: ", of))...).
			Shows(fmt.Sprintf(`{"items":[{"share":%d,"photo":%q},{"share":null,"photo":null}]}`, 12/of, photo))
	}
}

func TestAListSharedByManyPagesFollowsItsDeepestPart(t *testing.T) {
	origin, portico := front(t, assembledDocuments(), overAPI("", assembledPage))
	manyPages(portico, "a")
	origin.Calls()
	origin.JSON("/photo", `"b"`)
	portico.Notify("update", origin.URL+"/photo")
	manyPages(portico, "b")
	origin.Expect("/photo")
}

func TestAFailureInASharedListIsAbsorbedWhereItWouldBe(t *testing.T) {
	_, portico := front(t, assembledDocuments(), overAPI("", assembledPage))
	manyPages(portico, "a")
	portico.Get("/page", "X-Of: 0").Shows(`{"items":[{"share":null,"photo":null}],` + failedField("/items/0") + `}`)
	manyPages(portico, "a")
}

func TestASharedListKeepsForwardedHeadersApart(t *testing.T) {
	for _, header := range []string{"Accept-Language", "X-Api-Key"} {
		// Only the photos' upstream gets the header, so the list itself is public.
		config := strings.Replace(overAPI("", assembledPage), "upstreams:\n",
			"upstreams:\n  photos: {url: '${API}/photo', notified: true, settle: 0s, timeout: 30s, forward: ["+header+"]}\n", 1)
		origin, portico := front(t, assembledDocuments(), config)
		origin.Handle("/photo", func(w http.ResponseWriter, r *http.Request) {
			scene.WriteJSON(w, r, fmt.Sprintf("%q", r.Header.Get(header)), "Cache-Control: max-age=600")
		})
		for range 2 {
			manyPages(portico, "")
			manyPages(portico, "fr", header+": fr")
			manyPages(portico, "de", header+": de")
		}
	}
}
