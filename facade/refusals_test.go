package facade_test

import (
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
