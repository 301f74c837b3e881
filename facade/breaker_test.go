package facade_test

import (
	"fmt"
	"testing"
)

// Hits never reach an upstream, so one broken URL that is asked for often is
// nearly all that its breaker sees.
func TestOneBrokenURLDoesNotCutOffTheRestOfItsService(t *testing.T) {
	origin, p := stage(t, apiConfig(notified+", breaker: {pause: 1h}", item, list))
	origin.Status("/p/broken", 500)
	origin.JSON("/p/1", `1`)
	origin.JSON("/list", `{"links": ["/p/2"]}`)
	origin.JSON("/p/2", `{"v": 2}`)
	p.Get("/list").Is(200)
	trip := func() {
		for range 30 {
			p.Get("/p/broken")
		}
		origin.Calls()
		p.Get("/p/broken").Is(503)
		origin.Expect()
	}

	trip()
	p.Get("/p/1").Shows(`1`)
	if p.Status().Upstreams[0].Tripped {
		t.Error("the breaker is still open after a good answer")
	}
	trip()
	change(origin, p, "/p/2", `{"v": 3}`)
	p.Get("/list").Shows(`{"items":[{"v":3,"photo":null}]}`)

	// Once the failures spread, it is the service that is down.
	trip()
	for i := range 12 {
		origin.Status(fmt.Sprint("/p/x", i), 500)
		p.Get(fmt.Sprint("/p/x", i)).Is(502)
	}
	p.Get("/p/other").Is(503)
}
