package facade_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestA401ToPorticosOwnCredentialIsALogged502(t *testing.T) {
	const bearer, apiKey = "headers: {Authorization: Bearer own-s3cret}", "headers: {x-api-key: own-s3cret}"
	for _, c := range []struct {
		keys, challenge string
		status          int
	}{
		{bearer, "", 502},
		{apiKey, "Bearer", 502},
		{bearer + ", forward: [X-User-Token]", `Bearer error="invalid_token"`, 502},
		{apiKey + ", forward: [Authorization]", `Key realm="kong"`, 502},
		{bearer + ", forward: [X-User-Token]", "", 401},
		{apiKey + ", forward: [Authorization]", "Bearer", 401},
	} {
		t.Run(c.keys+" "+c.challenge, func(t *testing.T) {
			origin, p := stage(t, apiConfig(patient+", "+c.keys, item))
			origin.Status("/p/1", 401, "WWW-Authenticate: "+c.challenge)
			a := p.Get("/p/1", "Authorization: Bearer user", "X-User-Token: user").Is(c.status)
			if c.status == 502 {
				a.Has("WWW-Authenticate", "")
			}
			if log := p.Log(); !strings.Contains(log, "Portico's own credential") || strings.Contains(log+a.Body, "own-s3cret") {
				t.Errorf("the log is %s", log)
			}
		})
	}
}

func TestARefusalOfThePagesOwnRequestKeepsItsStatusAndRetryAfter(t *testing.T) {
	origin, p := stage(t, apiConfig(patient, item))
	for answered, shown := range map[int]int{422: 422, 429: 429, 409: 409, 451: 451, 503: 502} {
		origin.Status("/p/1", answered, "Retry-After: 120")
		p.Get("/p/1").Is(shown).Has("Retry-After", "120")
	}
}

func TestOnlyExplainShowsTheStartOfAnErrorsBody(t *testing.T) {
	origin, p := stage(t, apiConfig(patient+", headers: {X-Api-Key: own-s3cret}", item))
	for _, status := range []int{422, 500} {
		origin.Handle("/p/1", func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(status)
			fmt.Fprintf(w, "colour is\nunknown to %s %s the end", r.Header.Get("X-Api-Key"), strings.Repeat("é", 1000))
		})
		explained := p.Get(p.AdminURL + "/explain?url=/p/1").Says("colour is unknown to").Body
		if strings.Contains(explained, "own-s3cret") || strings.Contains(explained, "the end") {
			t.Errorf("explain shows %s", explained)
		}
		if others := p.Get("/p/1").Body + p.Log() + p.Get(p.AdminURL+"/status").Body; strings.Contains(others, "colour") {
			t.Errorf("the body is shown in %s", others)
		}
	}
}
