package compose_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/process"
	"github.com/portico-bff/portico/fixtures/scene"
)

// installed returns the path in an environment variable, or skips the test.
func installed(t *testing.T, variable, installer string) string {
	path := os.Getenv(variable)
	if path == "" {
		t.Skipf("set %s to what %s prints to run this", variable, installer)
	}
	return path
}

// startServer runs a program whose last argument is its address, and returns its URL once /health answers.
func startServer(t *testing.T, program string, args ...string) string {
	t.Helper()
	addrs, err := process.FreeAddrs(1)
	if err != nil {
		t.Fatal(err)
	}
	server, err := process.Start(process.Options{Path: program, Args: append(args, addrs[0]), Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	if err := server.WaitHTTP("http://" + addrs[0] + "/health"); err != nil {
		t.Fatal(err)
	}
	return "http://" + addrs[0]
}

// scroll follows next from link, and returns the values at path in every page.
func scroll(portico *scene.Portico, link, path string) (values []string) {
	for link != "" && len(values) < 100 {
		page := portico.Get(link).Is(http.StatusOK)
		for _, value := range page.At(path).Array() {
			values = append(values, value.String())
		}
		link = page.At("next").Str
	}
	return values
}

func TestTheRecipeWorksOnRealMeilisearch(t *testing.T) {
	program := installed(t, "PORTICO_MEILISEARCH", ".ci/meilisearch")
	server := startServer(t, program, "--no-analytics", "--master-key", apiToken, "--http-addr")
	recipe := readRecipes(t)["Meilisearch"]
	portico := recipe.start(t, server)

	const products = `[{"id": 1, "name": "Oak table", "price": 1200}, {"id": 2, "name": "Oak stool", "price": 49.9},
		{"id": 3, "name": "Oak bench", "price": 300}, {"id": 4, "name": "Fjäll lamp", "price": 19}]`
	const key = "Authorization: Bearer " + apiToken
	task := portico.Do(t.Context(), "POST", server+"/indexes/products/documents", products, key, "Content-Type: application/json").Is(202).At("taskUid")
	poll.Eventually(t, "the products are indexed", func() bool { return portico.Get(server+"/tasks/"+task.Raw, key).At("status").Str == "succeeded" })

	recipe.check(portico)
	if german := portico.Get("/v1/search?q=oak", "Accept-Language: de").Says("1.200,00"); !german.Hit() {
		t.Error("the same search in another language asked Meilisearch again")
	}
	if names := scroll(portico, "/v1/search?q=oak", "items.#.name"); !slices.Equal(names, []string{"Oak table", "Oak stool", "Oak bench"}) {
		t.Errorf("scrolling showed %q", names)
	}
	portico.Get("/v1/search?q=" + url.QueryEscape(`"fjäll" \`)).Shows(`{"next":null,"items":[{"name":"Fjäll lamp","price":"€19.00"}]}`)
	portico.Get("/v1/search?q=walnut").Shows(`{"next":null,"items":[]}`)
	portico.Get("/v1/search?q=oak&offset=-1").Is(400)
}

func TestTheRecipeWorksOnARealGraphQLServer(t *testing.T) {
	server := startServer(t, "node", installed(t, "PORTICO_GRAPHQL", ".ci/graphql"))
	recipe := readRecipes(t)["GraphQL"]
	portico := recipe.start(t, server)
	run := func(operation string) {
		portico.Do(t.Context(), "POST", server+"/graphql", fmt.Sprintf(`{"query": %q}`, operation), "Content-Type: application/json").Is(200)
	}

	recipe.check(portico)
	if stars := strings.Join(scroll(portico, "/v1/books/1", "stars"), " "); stars != "5 3 4 2 5" {
		t.Errorf("scrolling showed %s", stars)
	}

	// An error comes in a 200, beside the rest of the data.
	run("mutation { setBroken(on: true) }")
	portico.Get("/v1/books/2").Is(502)
	run("mutation { setBroken(on: false) }")
	portico.Get("/v1/books/2").Shows(`{"title":"The \"Oak\" \\ Tree","author":"Anonymous","stars":[],"next":null}`)

	run(`mutation { rename(id: "1", title: "Persuasion") { id } }`)
	portico.Get("/v1/books/1").Says("Emma")
	portico.Notify("update", server+"/books/1")
	portico.Get("/v1/books/1").Says("Persuasion")
	if !portico.Get("/v1/books/2").Hit() {
		t.Error("an event for one book evicted another")
	}
	portico.Get("/v1/books/" + url.PathEscape(`1") { id } #`)).Is(404)
}
