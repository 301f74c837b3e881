package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/fixtures/scene"
)

const teamsEndpoint = "endpoints:\n  GET /p/{id}:\n    get: shop:/p/{id}\n    fields:\n      name: name\n      price: {at: price, type: number}\n"

// writeTeam writes a config that includes one team's file, and returns the path of each.
func writeTeam(t *testing.T, origin, team string) (main, included string) {
	folder := t.TempDir()
	main, included = filepath.Join(folder, "portico.yaml"), filepath.Join(folder, "team-a.yaml")
	for path, text := range map[string]string{main: "include: team-*.yaml\nlimits: {timeout: 30s}\nupstreams: {shop: {timeout: 30s, url: '" + origin + "'}}", included: team} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return main, included
}

func TestTheCommandsOfATeamsCI(t *testing.T) {
	origin, recordings := scene.NewOrigin(t), t.TempDir()
	origin.JSON("/p/7", `{"name": "Oak", "price": 9.5}`)
	released, _ := writeTeam(t, origin.URL, teamsEndpoint)
	changed := func(old, replacement string) string {
		path, _ := writeTeam(t, "http://127.0.0.1:1", strings.Replace(teamsEndpoint, old, replacement, 1))
		return path
	}
	expectRun(t, 1, []string{"test", "-c", released, recordings}, "has no recordings")
	expectRun(t, 0, []string{"test", "-c", released, recordings, "--record", "/p/7", "/p/8"}, "status 200, 1 call", "status 404")
	expectRun(t, 0, []string{"test", "-c", changed("", ""), recordings}, "2 recordings passed")
	expectRun(t, 1, []string{"test", "-c", changed("at: price", "at: prize"), recordings}, `-  "price": 9.5`, "team-a.yaml:6: the path prize")

	expectRun(t, 0, []string{"openapi", "-c", released}, "team-a.yaml:5: name has no type; add type:")
	expectRun(t, 0, []string{"openapi", "-c", released, "--recordings", recordings}, "\"name\": {\n            \"type\": [\n              \"string\"")

	expectRun(t, 0, []string{"check", "-c", changed("name: name", "name: name\n      more: more"), "--against", released}, "breaks no app")
	expectRun(t, 1, []string{"check", "-c", changed("name: name", "title: name"), "--against", released}, "GET /p/{id}: the field name was removed")
	copied := filepath.Join(filepath.Dir(released), "old.yaml")
	if err := os.Link(released, copied); err != nil {
		t.Fatal(err)
	}
	expectRun(t, 1, []string{"check", "-c", released, "--against", copied}, "both configs include")

	mistyped, _ := writeTeam(t, origin.URL, strings.Replace(teamsEndpoint, "number", "string", 1))
	expectRun(t, 0, []string{"explain", "-c", mistyped, "/p/7"}, "price contradicts its type", "team-a.yaml:6: it is of type number, not string")
}

func TestAReloadReadsTheGlobsAgain(t *testing.T) {
	origin := scene.NewOrigin(t)
	origin.JSON("/p/7", `{"name": "Oak"}`)
	path, first := writeTeam(t, origin.URL, teamsEndpoint)
	p := scene.Start(t, "upstreams: {shop: {url: '"+origin.URL+"'}}\nendpoints: {GET /other: {get: 'shop:/p/7'}}", nil)
	reload := func() {
		if err := p.Reload(func() (*config.Config, error) {
			c, err := config.Load(path)
			if err == nil {
				c.Listen, c.Admin.Listen = "127.0.0.1:0", "127.0.0.1:0"
			}
			return c, err
		}); err != nil {
			t.Fatal(err)
		}
	}
	reload()
	p.Get("/p/7").Is(200)
	second := strings.Replace(first, "team-a", "team-b", 1)
	if os.Remove(first) != nil || os.WriteFile(second, []byte(strings.Replace(teamsEndpoint, "GET /p", "GET /q", 1)), 0o600) != nil {
		t.Fatal("the files cannot be changed")
	}
	reload()
	p.Get("/p/7").Is(404)
	p.Get("/q/7").Is(200)
}
