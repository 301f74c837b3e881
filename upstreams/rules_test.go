package upstreams

import (
	"net/http"
	"testing"
)

// Headers are read on a fetch's own goroutine, where a panic ends the process.
func FuzzResponseHeaders(f *testing.F) {
	for _, seed := range []string{`"a", b;x=1`, `max-age=60, private="a,b"`, `@1`, `%"a"`, `(a b), :YQ==:, ?1`, `@`, `%`, `"a", %"%`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		header := http.Header{}
		for _, name := range []string{"Cache-Control", "Cache-Groups", "Expires", "Age", "Retry-After"} {
			header.Set(name, value)
		}
		var r rules
		if r.update(header); r.lifetime < 0 || initialAge(header) < 0 || (&reply{header: header}).retryAfter() < 0 {
			t.Errorf("%q gives a negative time", value)
		}
	})
}
