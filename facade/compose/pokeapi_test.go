package compose_test

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/portico-bff/portico/fixtures/scene"
)

const berryConfig = `
limits: {timeout: 30s}
upstreams:
  pokeapi: {url: '${API}/api/v2', notified: true, timeout: 30s}
endpoints:
  GET /berries:
    get: pokeapi:/berry/
    fields:
      count: count
      berries:
        follow: results
        limit: 20
        fields:
          name: name
          size: size
          flavors: flavors.#.flavor.name
          item: {follow: item}
`

// TestPokeAPI serves a real API: the data folder of github.com/PokeAPI/api-data,
// or a part of it that has the berries and their items.
func TestPokeAPI(t *testing.T) {
	dir := cmp.Or(os.Getenv("PORTICO_POKEAPI"), "../../../shared/data/pokeapi")
	file := func(url string) string { return filepath.Join(dir, url, "index.json") }
	if _, err := os.Stat(file("/api/v2/berry/")); err != nil {
		t.Skipf("set PORTICO_POKEAPI to a folder that holds PokeAPI's api/v2: %v", err)
	}
	read := func(url any) object {
		var document object
		text, err := os.ReadFile(file(url.(string)))
		if err == nil {
			err = json.Unmarshal(text, &document)
		}
		if err != nil {
			t.Fatal(err)
		}
		return document
	}
	list := read("/api/v2/berry/")
	var berries []any
	for _, link := range list["results"].([]any)[:20] {
		berry, flavors := read(link.(object)["url"]), []any{}
		for _, flavor := range berry["flavors"].([]any) {
			flavors = append(flavors, flavor.(object)["flavor"].(object)["name"])
		}
		berries = append(berries, object{"name": berry["name"], "size": berry["size"], "flavors": flavors, "item": read(berry["item"].(object)["url"])})
	}
	want := object{"count": list["count"], "berries": berries}

	var calls atomic.Int64
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		http.ServeFile(w, r, file(r.URL.Path))
	}))
	t.Cleanup(origin.Close)
	portico := scene.Start(t, berryConfig, scene.Env{"API": origin.URL})
	for _, state := range []string{"cold", "cached"} {
		var got object
		if err := json.Unmarshal([]byte(portico.Get("/berries").Is(http.StatusOK).Body), &got); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("the %s page differs from the files", state)
		}
		if calls.Load() != 41 {
			t.Errorf("%d calls after the %s page, want 41", calls.Load(), state)
		}
	}
}
