package compose_test

import (
	"testing"

	"github.com/portico-bff/portico/facade/compose"
)

func TestTheTextShowsWhatReallyHappened(t *testing.T) {
	element := func(id string) *compose.Step {
		return &compose.Step{Field: "items", Upstream: "shop", Path: "/items", Element: "id=" + id, Sent: "/items?id=1&id=2", Outcome: "miss", Status: 200, TookMS: 30}
	}
	e := compose.Explanation{Endpoint: "GET /list", Status: 200, Bytes: 9, TookMS: 40, Notes: []string{"rating: avg met null"}, Fetches: []*compose.Step{{
		Upstream: "search", Method: "POST", Path: "/query", Outcome: "stale", Status: 503, Problem: "it answered 503", TookMS: 10, AgeMS: 2000,
		Children: []*compose.Step{element("1"), element("2")},
	}}}
	const want = `GET /list: 200 OK, 9 bytes in 40ms
└─ (page) POST search:/query  stale 503, took 10ms, age 2s
     stale because: it answered 503
   ├─ items shop:/items?id=1&id=2 (id=1)  miss 200, took 30ms
   └─ items in the same call (id=2)  miss 200, took 30ms
slowest: shop:/items?id=1&id=2, 30ms
note: rating: avg met null
`
	if got := e.Text(); got != want {
		t.Errorf("the text is\n%swant\n%s", got, want)
	}
}
