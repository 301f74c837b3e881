package facade_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

// favouritesScreen mixes shared products with a claim, a header and a user's own list.
const favouritesScreen = `limits: {timeout: 60s}
upstreams:
  api: {url: '${API}', notified: true, settle: 0s, timeout: 60s, queue: 10000}
shapes:
  Card:
    id: id
    greeting: {expr: "claims.name + ' likes ' + this.name"}
    price: {expr: "string(this.price) + header('X-Currency')"}
    favourite: {expr: this.id in favourites, default: false}
endpoints:
  GET /screen:
    live: true
    get: api:/search
    let:
      favourites: {get: "api:/users/{claims.sub}/favourites", at: ids}
    fields:
      items: {follow: links, shape: Card}
      liked: {follow: links, where: this.id in favourites, at: "@this", expr: this.id}
`

const screenProducts = 5

func stockFavouritesScreen(origin *scene.Origin, users int) {
	var links []string
	for id := range screenProducts {
		origin.JSON(fmt.Sprint("/p/", id), fmt.Sprintf(`{"id": %d, "name": "n%[1]d", "price": 1%[1]d}`, id))
		links = append(links, fmt.Sprintf(`"/p/%d"`, id))
	}
	origin.JSON("/search", `{"links": [`+strings.Join(links, ",")+`]}`)
	for user := range users {
		origin.JSON(fmt.Sprintf("/users/%d/favourites", user), fmt.Sprintf(`{"ids": [%d]}`, user%screenProducts), "Cache-Control: private")
	}
}

func favouritesPage(user, favourite int) string {
	var items []string
	for id := range screenProducts {
		items = append(items, fmt.Sprintf(`{"id":%d,"greeting":"user%d likes n%[1]d","price":"1%[1]dc%[3]d","favourite":%[4]t}`, id, user, user%7, id == favourite))
	}
	return fmt.Sprintf(`{"items":[%s],"liked":[%d]}`, strings.Join(items, ","), favourite)
}

func (s signer) shopper(user int) []string {
	return []string{s.with(jwt.MapClaims{"sub": fmt.Sprint(user), "name": fmt.Sprint("user", user)}), fmt.Sprint("X-Currency: c", user%7)}
}

func TestAThousandUsersShareProductsButNoComputedValue(t *testing.T) {
	const users = 1000
	origin, p, sign := stageWithAuth(t, favouritesScreen)
	stockFavouritesScreen(origin, users)
	headers := make([][]string, users)
	for user := range headers {
		headers[user] = sign.shopper(user)
	}
	everyone := func(during func()) {
		var all sync.WaitGroup
		for user := range users {
			all.Go(func() {
				for range 2 {
					if got, want := p.Get("/screen", headers[user]...), favouritesPage(user, user%screenProducts); got.Body != want {
						t.Errorf("user %d got %d %s, want %s", user, got.Status, got.Body, want)
					}
				}
			})
		}
		during()
		all.Wait()
	}
	productCalls := func() (n int) {
		for _, call := range origin.Calls() {
			if strings.HasPrefix(call.URI, "/p/") {
				n++
			}
		}
		return n
	}

	everyone(func() {})
	if n := productCalls(); n != screenProducts {
		t.Errorf("%d calls for %d products", n, screenProducts)
	}
	const evictions = 20
	everyone(func() {
		random := rand.New(rand.NewPCG(1, 2))
		for range evictions {
			p.Notify("update", fmt.Sprint(origin.URL, "/p/", random.IntN(screenProducts)))
			p.Notify("update", fmt.Sprintf("%s/users/%d/favourites", origin.URL, random.IntN(users)))
		}
	})
	if n := productCalls(); n > evictions {
		t.Errorf("%d calls for %d evicted products", n, evictions)
	}
}

func TestAPageFollowsWhatItsHiddenLetRead(t *testing.T) {
	origin, p, sign := stageWithAuth(t, favouritesScreen)
	stockFavouritesScreen(origin, 2)
	for range 3 {
		p.Get("/screen", sign.shopper(1)...).Shows(favouritesPage(1, 1)).
			Has("Cache-Control", "private, no-cache").Has("Vary", "Accept, Accept-Encoding, Authorization, X-Currency")
	}
	for _, call := range origin.Calls() {
		if call.Header.Get("X-Currency") != "" {
			t.Errorf("%s was sent a header that only an expression reads", call.URI)
		}
	}
	origin.JSON("/users/1/favourites", `{"ids": [3]}`)
	p.Notify("update", origin.URL+"/users/1/favourites")
	p.Get("/screen", sign.shopper(1)...).Shows(favouritesPage(1, 3))
	origin.Expect("/users/1/favourites")

	if err := p.ReloadWith(withAuth + strings.Replace(favouritesScreen, " likes ", " loves ", 1)); err != nil {
		t.Fatal(err)
	}
	p.Get("/screen", sign.shopper(1)...).Says("user1 loves n0")
	origin.Expect()

	explain := []string{"Explain-" + sign.shopper(1)[0]}
	p.Get(p.AdminURL+"/explain?url=/screen", explain...).Says(`"field":"favourites"`).Says("items.price: null was met in")
}

func TestALivePageFollowsItsHiddenLet(t *testing.T) {
	origin, p, sign := stageWithAuth(t, favouritesScreen)
	stockFavouritesScreen(origin, 2)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, p.URL+"/screen", nil)
	for _, line := range append(sign.shopper(1), "Accept: text/event-stream") {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Set(name, value)
	}
	response, err := p.Client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	await := func(want string) {
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if lines.Text() == "data: "+want {
				return
			}
		}
		t.Fatalf("the stream ended without %s", want)
	}
	await(favouritesPage(1, 1))
	origin.JSON("/users/1/favourites", `{"ids": [4]}`)
	p.Notify("update", origin.URL+"/users/1/favourites")
	await(favouritesPage(1, 4))
}

func TestALetDoesNotWaitForTheDocumentThatListsIt(t *testing.T) {
	origin, p, sign := stageWithAuth(t, favouritesScreen)
	stockFavouritesScreen(origin, 1)
	search, favourites := origin.Hold("/search"), origin.Hold("/users/0/favourites")
	page := p.Begin("/screen", sign.shopper(0)...)
	search.Await()
	favourites.Await()
	search.Release()
	// Nor do the products wait for the let.
	asked := 0
	poll.Eventually(t, "the products are fetched", func() bool { asked += len(origin.Calls()); return asked == 2+screenProducts })
	favourites.Release()
	page().Shows(favouritesPage(0, 0))
}

func TestAClaimKeepsItsTypeInTheKey(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified, `GET /page: {auth: optional, get: 'api:/d', expr: "claims['a:b']"}`))
	origin.JSON("/d", `1`)
	for range 3 {
		for _, claim := range []any{7, "7", []int{7}, map[string]int{"n": 7}} {
			want, _ := json.Marshal(claim)
			p.Get("/page", sign.with(jwt.MapClaims{"sub": "x", "a:b": claim})).Shows(string(want))
		}
		p.Get("/page").Shows("null").Has("Vary", "Accept-Encoding, Authorization")
	}
}

func TestAReadByPostSendsTextAsAStringAndIsShared(t *testing.T) {
	origin, p, sign := stageWithAuth(t, apiConfig(notified,
		`GET /search: {auth: none, params: {q: {}, n: {type: integer, default: 2}}, post: 'api:/find', watch: ['/p/{n}'],`+
			` body: {q: {expr: params.q}, page: {size: {expr: params.n}, exact: "20", on: true, none: null, all: [1.50]}}}`,
		`GET /mine: {post: 'api:/find', body: {user: {expr: claims.sub}}}`,
		`GET /all: {auth: none, post: 'api:/pages', body: {after: {expr: cursor}}, at: rows, next: {cursor: this.last}}`))
	origin.Handle("/find", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "user") {
			w.Header().Set("Cache-Control", "private")
		}
		scene.WriteJSON(w, r, string(body))
	})
	const url, sent = `/search?q=%22,%22admin%22:true`, `{"q":"\",\"admin\":true","page":{"size":2,"exact":"20","on":true,"none":null,"all":[1.50]}}`
	p.Get(url).Shows(sent)
	p.Get(url + "&n=2").Shows(sent)
	p.Notify("update", origin.URL+"/p/3")
	p.Get(url).Shows(sent)
	origin.Expect("/find")
	p.Notify("update", origin.URL+"/p/2")
	p.Get(url).Shows(sent)
	if calls := origin.Calls(); len(calls) != 1 || calls[0].Method != http.MethodPost {
		t.Errorf("after an event for what it watches, the calls were %v", calls)
	}

	for range 2 {
		p.Get("/mine", sign.as("alice")).Shows(`{"user":"alice"}`)
		p.Get("/mine", sign.as("bob")).Shows(`{"user":"bob"}`)
	}
	origin.Expect("/find", "/find")

	origin.Handle("/pages", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		scene.WriteJSON(w, r, map[string]string{`{"after":null}`: `{"rows": [1], "last": [9, "a"]}`, `{"after":[9,"a"]}`: `{"rows": [2], "last": []}`}[string(body)])
	})
	p.Get("/all").Shows(`[1,2]`)
}
