package facade_test

import (
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

const describedConfig = `
upstreams: {shop: {url: "${ORIGIN}"}}
endpoints:
  GET /items/{id}: {get: "shop:/items/{id}{?size}", description: One item., live: true}
  DELETE /items/{id}: {send: "DELETE shop:/items/{id}"}
`

func TestTheIndexAndTheOpenAPIDocumentCanBeRevalidated(t *testing.T) {
	p := scene.Start(t, describedConfig, scene.Env{"ORIGIN": scene.NewOrigin(t).URL})
	for _, path := range []string{"/", "/openapi.json"} {
		first := p.Get(path).Is(200).Has("Content-Type", "application/json").Has("Link", `</openapi.json>; rel="service-desc"`).Says("/items/{id}")
		p.Get(path, "If-None-Match: "+first.Header.Get("ETag")).Is(304)
		p.Do(t.Context(), "HEAD", path, "").Shows("")
		p.Do(t.Context(), "POST", path, "").Is(405).Has("Allow", "GET, HEAD, OPTIONS")
	}
}

func TestOptionsDescribesOnePath(t *testing.T) {
	origin := scene.NewOrigin(t)
	p := scene.Start(t, describedConfig, scene.Env{"ORIGIN": origin.URL})
	answer := p.Do(t.Context(), "OPTIONS", "/items/7", "").Is(200).Has("Allow", "GET, HEAD, DELETE, OPTIONS")
	const want = `[["GET","DELETE"],"One item.",true,["size","fields"]]`
	if got := answer.At("[endpoints.#.method,endpoints.0.description,endpoints.0.live,endpoints.0.parameters.#.name]").Raw; got != want {
		t.Errorf("OPTIONS says %s, want %s", got, want)
	}
	p.Do(t.Context(), "OPTIONS", "/nothing", "").Is(404)
	origin.Expect()
}

func TestDescriptionsFollowAReloadAndGiveWayToEndpoints(t *testing.T) {
	origin := scene.NewOrigin(t)
	origin.JSON("/home", `{"mine":true}`)
	p := scene.Start(t, describedConfig, scene.Env{"ORIGIN": origin.URL})
	before := p.Get("/openapi.json").Is(200).Header.Get("ETag")
	if err := p.ReloadWith(describedConfig + `  GET /: {get: "shop:/home", description: The home page.}`); err != nil {
		t.Fatal(err)
	}
	p.Get("/").Shows(`{"mine":true}`)
	p.Get("/openapi.json", "If-None-Match: "+before).Is(200).Says("The home page.")
}
