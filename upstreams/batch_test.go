package upstreams_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/upstreams"
)

// lookUp returns each id's body, or else its status, or "failed".
func (b bench) lookUp(path string, batch upstreams.Batch, ids ...string) string {
	batch.Variable, batch.Max = "id", 50
	locate := func(ids []string) (upstreams.Target, error) {
		return b.target(path + "?id=" + strings.Join(ids, ",")), nil
	}
	var elements []upstreams.Element
	for _, id := range ids {
		elements = append(elements, upstreams.Element{ID: id, Target: b.target(path + "?id=" + id)})
	}
	var shown []string
	for _, pending := range b.FetchBatch(b.t.Context(), upstreams.Caller{}, &batch, elements, locate, cache.Now()) {
		switch result := pending.Wait(b.t.Context()); {
		case result.Failure != nil:
			shown = append(shown, "failed")
		case result.Document.Body == "":
			shown = append(shown, strconv.Itoa(result.Document.Status))
		default:
			shown = append(shown, result.Document.Body)
		}
	}
	return strings.Join(shown, " ")
}

var (
	bare    = upstreams.Batch{At: "@this", Key: "id"}
	wrapped = upstreams.Batch{At: "items", Key: "id"}
	many    = upstreams.Batch{At: "items", Key: "id", Many: true}
)

// refusing answers status to any lookup that holds a bad id.
func refusing(status int, bad func(id string) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ids := strings.Split(r.URL.Query().Get("id"), ",")
		if slices.ContainsFunc(ids, bad) {
			w.WriteHeader(status)
			return
		}
		scene.WriteJSON(w, r, `[{"id":`+strings.Join(ids, `},{"id":`)+`}]`)
	}
}

func numbers(from, to int) (ids []string) {
	for id := from; id <= to; id++ {
		ids = append(ids, strconv.Itoa(id))
	}
	return ids
}

func TestOneBadIDDoesNotSpoilItsBatch(t *testing.T) {
	for status, want := range map[int]string{404: "404", 410: "404", 403: "403", 400: "failed", 422: "failed", 500: "failed"} {
		b := newBench(t, true, 0)
		b.origin.Handle("/shop/p", refusing(status, func(id string) bool { return id == "9" }))
		if got := b.lookUp("/shop/p", bare, "1", "9", "2"); got != `{"id":1} `+want+` {"id":2}` {
			t.Errorf("with %d the elements are %s", status, got)
		}
		// From then on the bad one is asked for alone.
		b.cache.Purge()
		b.origin.Calls()
		b.lookUp("/shop/p", bare, "1", "9", "2")
		b.origin.Expect("/shop/p?id=1,2", "/shop/p?id=9")
	}
}

func TestABadIDInDemandDoesNotOpenTheBreakerForOthers(t *testing.T) {
	b := newBench(t, true, 0)
	b.origin.Handle("/shop/p", refusing(500, func(id string) bool { return id == "0" }))
	for range 60 {
		b.lookUp("/shop/p", bare, "1", "0", "2")
	}
	for id := 10; id < 100; id += 2 {
		if got := b.lookUp("/shop/p", bare, append(numbers(id, id+1), "0")...); got != fmt.Sprintf(`{"id":%d} {"id":%d} failed`, id, id+1) {
			t.Fatalf("the elements are %s", got)
		}
	}
}

func TestABatchThatFailsForEveryIDCostsFewCalls(t *testing.T) {
	for status, want := range map[int]int{500: 7, 422: 7, 401: 1} {
		b := newBench(t, true, 0)
		b.origin.Status("/shop/p", status)
		got := b.lookUp("/shop/p", bare, numbers(1, 50)...)
		if calls := len(b.origin.Calls()); calls != want || strings.Count(got, "failed") != 50 {
			t.Errorf("%d took %d calls and gave %s", status, calls, got)
		}
	}
}

func TestAnswersToABatch(t *testing.T) {
	const uuid = "0b9f6c1e-52d4-4a7e-9c3b-7d1f0e8a2b64"
	for _, c := range []struct {
		name      string
		batch     upstreams.Batch
		ids, body string
		want      string
	}{
		{"an object for one id", bare, "1", `{"id":1}`, `{"id":1}`},
		{"an object in place of the array", wrapped, "1 2", `{"items":{"id":1}}`, `{"id":1} 404`},
		{"an object with no envelope", wrapped, "1", `{"id":1,"tags":[{"id":5}]}`, `{"id":1,"tags":[{"id":5}]}`},
		{"nulls for the missing", bare, "1 2", `[null,{"id":2}]`, `404 {"id":2}`},
		{"an empty array left out", wrapped, "1", `{"total":0,"error":null,"errors":[]}`, `404`},
		{"an error with 200", wrapped, "1", `{"error":"try later"}`, `failed`},
		{"GraphQL's errors", wrapped, "1", `{"items":null,"errors":[{"message":"no"}]}`, `failed`},
		{"the array in another place", wrapped, "1", `{"_embedded":{"products":[{"id":1}]}}`, `failed`},
		{"no envelope", wrapped, "1", `[{"id":1}]`, `failed`},
		{"ids in place of elements", bare, "1", `[1]`, `failed`},

		{"a number spelt otherwise", bare, "7 008 90", `[{"id":7.0},{"id":8},{"id":9e1}]`, `{"id":7.0} {"id":8} {"id":9e1}`},
		{"another letter case", bare, "ada bob", `[{"id":"Ada"}]`, `{"id":"Ada"} 404`},
		{"a UUID without hyphens", bare, strings.ReplaceAll(uuid, "-", ""), `[{"id":"` + uuid + `"}]`, `{"id":"` + uuid + `"}`},
		{"an exact spelling wins", bare, "ada", `[{"id":"Ada"},{"id":"ada"}]`, `{"id":"ada"}`},
		{"two can be meant", bare, "ada", `[{"id":"Ada"},{"id":"ADA"}]`, `failed`},
		{"an unknown spelling", bare, "7 8", `[{"id":"urn:7"},{"id":"urn:8"}]`, `failed failed`},
		{"large numbers that differ", bare, "9007199254740993", `[{"id":9007199254740992.0},{"id":1}]`, `404`},

		{"several matches", many, "1 2 3", `{"items":[{"id":1,"n":1},{"id":2},{"id":1,"n":2}]}`, `[{"id":1,"n":1},{"id":1,"n":2}] [{"id":2}] []`},
	} {
		b := newBench(t, true, 0)
		b.origin.JSON("/shop/p", c.body)
		if got := b.lookUp("/shop/p", c.batch, strings.Fields(c.ids)...); got != c.want {
			t.Errorf("%s: the elements are %s, want %s", c.name, got, c.want)
		}
	}
}

func TestIDsThatDifferOnlyInCaseAreAskedForApart(t *testing.T) {
	for alone, want := range map[string]string{`[]`: `404`, `[{"id":"ada"}]`: `{"id":"ada"}`} {
		b := newBench(t, true, 0)
		b.origin.JSON("/shop/p?id=ada,ADA", `[{"id":"ada"}]`)
		b.origin.JSON("/shop/p?id=ADA", alone)
		if got := b.lookUp("/shop/p", bare, "ada", "ADA"); got != `{"id":"ada"} `+want {
			t.Errorf("the elements are %s", got)
		}
	}
}

func TestThePagesOfAnAnswerToABatch(t *testing.T) {
	for _, c := range []struct {
		name         string
		batch        upstreams.Batch
		first, later string
		want         string
	}{
		{"all of an id's matches", many, `{"items":[{"id":1,"n":1}],"next":"?page=2"}`, `{"items":[{"id":1,"n":2}]}`, `[{"id":1,"n":1},{"id":1,"n":2}]`},
		{"a match after an empty page", wrapped, `{"items":[],"_links":{"next":{"href":"?page=2{&sort}"}}}`, `{"items":[{"id":1}]}`, `{"id":1}`},
		{"an empty last page that links to itself", many, `{"items":[{"id":1}],"next":"?page=2"}`, `{"items":[],"next":"?page=2"}`, `[{"id":1}]`},
		{"a circle", many, `{"items":[{"id":1}],"next":"?page=2"}`, `{"items":[{"id":1}],"next":"?id=1"}`, `failed`},
		{"a token that is no link", many, `{"items":[{"id":1}],"next":"abc"}`, ``, `failed`},
	} {
		b := newBench(t, true, 0)
		b.origin.JSON("/shop/p?id=1", c.first)
		b.origin.JSON("/shop/p?page=2", c.later)
		if got := b.lookUp("/shop/p", c.batch, "1"); got != c.want {
			t.Errorf("%s: the elements are %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAnAnswerCutShortWith206IsNeverTakenForWhole(t *testing.T) {
	b := newBench(t, true, 0)
	b.origin.Handle("/shop/p", func(w http.ResponseWriter, r *http.Request) {
		first, _, more := strings.Cut(r.URL.Query().Get("id"), ",")
		if more || first == "3" {
			w.WriteHeader(http.StatusPartialContent)
		}
		fmt.Fprintf(w, `{"items":[{"id":%s}]}`, first)
	})
	if got := b.lookUp("/shop/p", wrapped, "1", "2", "3"); got != `{"id":1} {"id":2} {"id":3}` {
		t.Errorf("the elements are %s", got)
	}
	if got := b.lookUp("/shop/p", many, "1", "2", "3"); got != `[{"id":1}] [{"id":2}] failed` {
		t.Errorf("the lists are %s", got)
	}
}

func TestANewMatchReachesAnIDsList(t *testing.T) {
	b := newBench(t, true, 0)
	for _, items := range []string{``, `{"id":1,"@id":"/shop/posts/5"}`, `{"id":1,"@id":"/shop/posts/5"},{"id":1,"@id":"/shop/posts/6"}`} {
		b.origin.JSON("/shop/lookup", `{"items":[`+items+`]}`)
		b.Evict(upstreams.Change{URL: b.origin.URL + "/shop/posts/6"})
		if got := b.lookUp("/shop/lookup", many, "1"); got != "["+items+"]" {
			t.Errorf("the list is %s, want [%s]", got, items)
		}
	}
}

func TestRefreshCoversBatchElements(t *testing.T) {
	b := newBench(t, true, 0)
	b.maintain()
	b.origin.JSON("/blog/p", `[{"id":1,"@id":"/blog/p/1"},{"id":2,"@id":"/blog/p/2"}]`)
	b.lookUp("/blog/p", bare, "1", "2")
	b.origin.Expect("/blog/p?id=1,2")
	b.origin.JSON("/blog/p", `[{"id":2,"@id":"/blog/p/2","v":2}]`)
	hold := b.origin.Hold("/blog/p?id=2")
	b.Evict(upstreams.Change{URL: b.origin.URL + "/blog/p/2"})
	hold.Await()
	hold.Release()
	if got := b.lookUp("/blog/p", bare, "1", "2"); !strings.Contains(got, `"v":2`) {
		t.Errorf("the elements are %s", got)
	}
	b.origin.Expect("/blog/p?id=2")
}
