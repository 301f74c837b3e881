package compose_test

import (
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/pretty"

	"github.com/portico-bff/portico/fixtures/scene"
)

// services are what each recipe is run against, by heading. A cold page asks for each document once.
var services = map[string]documents{
	"HAL": {
		"/orders?page=1": `{"_links": {"next": {"href": "$API/orders?page=2"}, "curies": [{"name": "shop", "href": "/rels/{rel}", "templated": true}]},` +
			`"_embedded": {"shop:order": [` +
			`{"total": 30.50, "_links": {"self": {"href": "/orders/17"}, "shop:customer": {"href": "/customers/7"}, "shop:parcel": {"href": "/parcels/1"}}},` +
			`{"total": 12, "_links": {"self": {"href": "/orders/18"}, "shop:customer": {"href": "/customers/7{?projection}", "templated": true}}}]}}` +
			"\nContent-Type: application/hal+json;charset=UTF-8",
		"/customers/7": `{"name": "Ada"}`,
		"/parcels/1":   `{"status": "sent"}`,
	},
	"JSON:API": {
		"/articles?include=author,tags,sequel&page%5Boffset%5D=10": `{"links": {"next": "$API/articles?include=author,tags,sequel&page[offset]=20"},` +
			`"data": [{"type": "articles", "id": "1", "attributes": {"title": "Oak or ash"}, "relationships": {` +
			`"author": {"data": {"type": "people", "id": "1"}}, "tags": {"data": [{"type": "tags", "id": "2"}, {"type": "tags", "id": "1"}]},` +
			`"comments": {"links": {"related": {"href": "$API/articles/1/comments"}}}, "sequel": {"data": {"type": "articles", "id": "2"}}}},` +
			`{"type": "articles", "id": "2", "attributes": {"title": "Elm after all"}, "relationships": {` +
			`"author": {"data": {"type": "people", "id": "1"}}, "sequel": {"data": null}, "tags": {"data": []}}}],` +
			`"included": [{"type": "tags", "id": "1", "attributes": {"label": "tools"}}, {"type": "tags", "id": "2", "attributes": {"label": "wood"}},` +
			`{"type": "people", "id": "1", "attributes": {"name": "Ada"}}]}` +
			"\nContent-Type: application/vnd.api+json",
		"/articles/1/comments":                `{"data": [{"attributes": {"body": "Oak."}}, {"attributes": {"body": "Ash."}}], "links": {"next": "?page[number]=2"}}`,
		"/articles/1/comments?page[number]=2": `{"data": [{"attributes": {"body": "Elm?"}}, {"attributes": {"body": "No."}}], "links": {"next": "?page[number]=3"}}`,
	},
	"Hydra": {
		"/books?page=2": `{"@context": "/contexts/Book", "@id": "/books", "@type": "hydra:Collection", "hydra:totalItems": 31,` +
			`"hydra:member": [{"@id": "/books/31", "@type": "Book", "title": "Emma", "author": "/authors/1", "reviews": [{"@id": "/reviews/1"}, "/reviews/2"]}],` +
			`"hydra:view": {"@id": "/books?page=2", "@type": "hydra:PartialCollectionView", "hydra:previous": "/books?page=1"}}` +
			"\nContent-Type: application/ld+json; charset=utf-8",
		"/authors/1": `{"name": "Jane Austen"}`,
		"/reviews/1": `{"rating": 5}`,
		"/reviews/2": `{"rating": 3}`,
	},
	"URL fields and Link paging": {
		"/repos/acme/saw/issues?labels=bug%2Cui": `[{"title": "Blunt", "user": {"login": "ada", "url": "$API/users/ada"},` +
			`"labels_url": "$API/repos/acme/saw/issues/1/labels{/name}", "comments_url": "$API/repos/acme/saw/issues/1/comments"}]` +
			"\n" + `Link: <$API/repositories/5/issues?labels=bug,ui&page=2>; rel="next", <$API/repositories/5/issues?labels=bug,ui&page=7>; rel="last"`,
		"/users/ada":                               `{"name": "Ada"}`,
		"/repos/acme/saw/issues/1/labels":          `[{"name": "bug"}, {"name": "ui"}]`,
		"/repos/acme/saw/issues/1/comments":        `[{"body": "Same here."}]` + "\n" + `Link: <$API/repositories/5/issues/1/comments?page=2>; rel="next"`,
		"/repositories/5/issues/1/comments?page=2": `[{"body": "Fixed."}]`,
	},
	"Ids without links": {
		"/orders/17":        `{"customer_id": 7, "lines": [{"product_id": 4, "quantity": 2}, {"product_id": 3, "quantity": 1}], "coupon_ids": ["a", "b"]}`,
		"/customers/7":      `{"name": "Ada"}`,
		"/products?ids=4,3": `{"results": [{"id": 3, "name": "Plane"}, {"id": 4, "name": "Saw"}]}`,
		"/coupons/a":        "!404",
		"/coupons/b":        `{"code": "SPRING"}`,
	},
	"Search by POST": {
		"/products/_search": `{"took": 2, "timed_out": false, "hits": {"total": {"value": 3, "relation": "eq"}, "hits": [` +
			`{"_id": "7", "_score": 1.2, "_source": {"name": "Oak table"}}, {"_id": "9", "_score": 0.8, "_source": {"name": "Oak stool"}}]}}`,
	},
	"Meilisearch": {
		"/indexes/products/search": `{"hits": [{"id": 1, "name": "Oak table", "price": 1200}, {"id": 2, "name": "Oak stool", "price": 49.9}], "estimatedTotalHits": 3}`,
	},
	"GraphQL": {
		"/graphql": `{"data": {"book": {"title": "Emma", "author": {"name": "Jane Austen"},` +
			`"reviews": {"nodes": [{"stars": 5}, {"stars": 3}], "pageInfo": {"hasNextPage": true, "endCursor": "Mg=="}}}}}`,
	},
	"Paging by token": {
		"/files?pageToken=a1":      `{"files": [{"name": "plan.pdf"}], "nextPageToken": "b+2"}`,
		"/folders":                 `{"folders": [{"name": "Home"}, {"name": "Work"}], "nextPageToken": "c/3"}`,
		"/folders?pageToken=c%2F3": `{"folders": [{"name": "Old"}], "nextPageToken": ""}`,
	},
	"Paging by offset": {
		"/orders?limit=2&offset=0": `{"count": 3, "results": [{"id": 17}, {"id": 18}]}`,
		"/orders?limit=2&offset=2": `{"count": 3, "results": [{"id": 19}]}`,
		"/tags?limit=2&offset=0":   `{"count": 3, "results": ["oak", "ash"]}`,
		"/tags?limit=2&offset=2":   `{"count": 3, "results": ["elm"]}`,
	},
	"App versions": {
		"/home":    `{"cards": [{"kind": "product", "title": "Oak"}, {"kind": "video", "title": "In the workshop"}]}`,
		"/trailer": `{"url": "https://video.example/1"}`,
	},
}

const apiToken = "a-token-for-the-recipes"

// recipe is a section of docs/recipes.md.
type recipe struct {
	config   string
	requests []shownRequest
}

// shownRequest is a request in a recipe, and the page that it is said to give.
type shownRequest struct {
	url, page string
	headers   []string
}

var (
	recipeConfig  = regexp.MustCompile("(?s)^([^\n]+)\n.*?```yaml\n(.*?)```")
	recipeRequest = regexp.MustCompile("(?s)`GET (\\S+)`(?: with `([^`]+)`)? gives.*?```json\n(.*?)```")
)

// readRecipes returns the recipes by heading.
func readRecipes(t *testing.T) map[string]recipe {
	page, err := os.ReadFile("../../docs/recipes.md")
	if err != nil {
		t.Fatal(err)
	}
	recipes := map[string]recipe{}
	for _, section := range strings.Split(strings.ReplaceAll(string(page), "\r\n", "\n"), "\n## ")[1:] {
		parts, requests := recipeConfig.FindStringSubmatch(section), recipeRequest.FindAllStringSubmatch(section, -1)
		if parts == nil || requests == nil {
			t.Fatalf("this recipe lacks a config, a request or an answer: %.60s", section)
		}
		// The default timeouts are too short for a loaded machine.
		r := recipe{config: "limits: {timeout: 30s}\n" + strings.Replace(parts[2], "\n    url: ${API_URL}", "\n    timeout: 30s\n    url: ${API_URL}", 1)}
		for _, request := range requests {
			shown := shownRequest{url: request[1], page: string(pretty.Ugly([]byte(request[3])))}
			if request[2] != "" {
				shown.headers = []string{request[2]}
			}
			r.requests = append(r.requests, shown)
		}
		recipes[parts[1]] = r
	}
	return recipes
}

func (r recipe) start(t *testing.T, serviceURL string) *scene.Portico {
	t.Helper()
	return scene.Start(t, r.config, scene.Env{"API_URL": serviceURL, "API_TOKEN": apiToken})
}

func (r recipe) check(portico *scene.Portico) {
	for _, request := range r.requests {
		portico.Get(request.url, request.headers...).Shows(request.page)
	}
}

func TestRecipesGiveThePagesShown(t *testing.T) {
	recipes := readRecipes(t)
	if len(recipes) != len(services) {
		t.Fatalf("the page has %d recipes, and %d have a service here", len(recipes), len(services))
	}
	for heading, recipe := range recipes {
		t.Run(heading, func(t *testing.T) {
			origin := scene.NewOrigin(t)
			services[heading].serve(origin)
			portico := recipe.start(t, origin.URL)

			recipe.check(portico)
			origin.Expect(slices.Collect(maps.Keys(services[heading]))...)
			recipe.check(portico)
		})
	}
}

func TestTheJSONAPIRecipeFindsAResourceInDataOfAnyForm(t *testing.T) {
	const article = `{"type": "articles", "id": "1", "attributes": {"title": "Loop"}, "relationships": {"sequel": {"data": {"type": "articles", "id": "1"}}}}`
	for name, document := range map[string]string{
		"with nothing included": `{"data": [` + article + `]}`,
		"as one object":         `{"data": ` + article + `, "included": [{"type": "people", "id": "1", "attributes": {"title": "Dr"}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			origin := scene.NewOrigin(t)
			origin.JSON("/articles", document)
			readRecipes(t)["JSON:API"].start(t, origin.URL).Get("/v1/articles").Is(200).Says(`"sequel":{"title":"Loop"}`)
		})
	}
}

func TestTheSearchRecipeSendsAUsersTextAsOneString(t *testing.T) {
	origin := scene.NewOrigin(t)
	sent := make(chan string, 1)
	origin.Handle("/products/_search", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short read fails the comparison
		sent <- r.Method + " " + string(body)
		scene.WriteJSON(w, r, `{"timed_out": false, "hits": {"total": {"value": 0}, "hits": []}}`)
	})
	portico := readRecipes(t)["Search by POST"].start(t, origin.URL)
	portico.Get(`/v1/search?q=a%22%7D%5C&from=4`).Shows(`{"total":0,"next":null,"items":[]}`)
	if got, want := <-sent, `POST {"query":{"match":{"name":"a\"}\\"}},"from":4,"size":2}`; got != want {
		t.Errorf("the service was sent %s, want %s", got, want)
	}

	origin.JSON("/products/_search", `{"timed_out": true, "hits": {"total": {"value": 0}, "hits": []}}`)
	portico.Get("/v1/search?q=slow").Is(502)
}
