package facade_test

import "testing"

func TestCORSForAnyOriginAndForAnAppsOwnScheme(t *testing.T) {
	const app = "capacitor://localhost"
	origin, p, sign := stageWithAuth(t, "cors: {origins: ['"+app+"'], credentials: true}\n"+apiConfig(notified, item, "PUT /p/{id}: {send: 'PUT api:/p/{id}'}"))
	origin.JSON("/p/1", `1`)
	preflight := "Access-Control-Request-Method: PUT"
	p.Do(t.Context(), "OPTIONS", "/p/1", "", "Origin: "+app, preflight).Is(204).
		Has("Access-Control-Allow-Origin", app).Has("Access-Control-Allow-Credentials", "true").Has("Access-Control-Allow-Methods", "GET, HEAD, PUT, OPTIONS")
	p.Do(t.Context(), "OPTIONS", "/p/1", "", "Origin: https://other.example", preflight).Has("Access-Control-Allow-Origin", "")
	p.Get("/p/1", "Origin: "+app).Is(401).Has("Access-Control-Allow-Origin", app)

	if err := p.ReloadWith(withAuth + "cors: {origins: ['*']}\n" + apiConfig(notified, item)); err != nil {
		t.Fatal(err)
	}
	p.Get("/p/1", "Origin: https://other.example", sign.as("ada")).Is(200).Has("Access-Control-Allow-Origin", "*").Has("Access-Control-Allow-Credentials", "")
}
