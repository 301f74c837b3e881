package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/browser"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const lists = `
limits: {timeout: 30s}
upstreams:
  shop: {url: "${ORIGIN}", timeout: 30s, retries: 0, forward: [Authorization]}
  old: {url: "${ORIGIN}/old", timeout: 30s, retries: 0, stale_if_error: 1h}
endpoints:
  GET /list: {get: "shop:/list", fields: {items: {follow: links}}}
  GET /old: {get: "old:/1"}
  GET /batch:
    get: shop:/list
    fields:
      items: {get: "shop:/items{?id*}", vars: {id: ids}, batch: {var: id, key: id}}
`

func openOnLists(t *testing.T) (*browser.Tab, *scene.Origin, *scene.Portico) {
	tab, origin := browser.Start(t, 1200, 800), scene.NewOrigin(t)
	p := scene.Start(t, lists, scene.Env{"ORIGIN": origin.URL})
	tab.Open(p.AdminURL)
	return tab, origin, p
}

func TestTheSummaryLeadsToTheSlowestFetch(t *testing.T) {
	tab, origin, p := openOnLists(t)
	var links []string
	for i := range 40 {
		links = append(links, fmt.Sprintf(`"/items/%d"`, i))
		origin.JSON(fmt.Sprint("/items/", i), "{}", "Cache-Control: max-age=600")
	}
	origin.JSON("/list", `{"links": [`+strings.Join(links, ",")+`]}`, "Cache-Control: max-age=600")
	origin.Handle("/items/32", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(30 * time.Millisecond)
		scene.WriteJSON(w, r, "{}")
	})
	p.Get("/list").Is(200)

	tab.Type("#url", "/list")
	tab.Click("#explain > button")
	tab.Await("#highlights", "Slowest: shop:/items/32")
	if focused := browser.Eval[string](tab, "document.activeElement.textContent"); focused != "Explain" {
		t.Errorf("the button has lost the focus, to %.40q", focused)
	}
	tab.Click("#highlights button")
	tab.Await(".marked", "shop:/items/32")
	const inBox = `((row, box) => row.top >= box.top && row.bottom <= box.bottom)(...[".marked", "#waterfall"].map((s) => document.querySelector(s).getBoundingClientRect()))`
	if !browser.Eval[bool](tab, inBox) {
		t.Error("the slowest row is out of sight")
	}
	tab.Inspect("console-slowest")
}

func TestNoCredentialStaysOnScreen(t *testing.T) {
	tab, origin, p := openOnLists(t)
	origin.JSON("/list", `{"links": []}`)
	tab.Click("summary")
	tab.Type("#headers", "Authorization: Bearer sesame")
	explain := func() (sent string) {
		tab.Type("#url", "http://ada:sesame@shop.example/list\r")
		tab.Await("#verdict", "1 document")
		return origin.Calls()[0].Header.Get("Authorization")
	}
	if first, second := explain(), explain(); first != "Bearer sesame" || second != first {
		t.Errorf("the upstream was sent %q and then %q", first, second)
	}
	p.Notify("update", "https://ada:sesame@elsewhere.example/1#sesame")
	tab.Await("#events", "elsewhere.example/1")
	const everything = `document.body.innerHTML.replace(/<script[^]*/, "") + Array.from(document.querySelectorAll("input, textarea"), (field) => field.value)`
	if page := browser.Eval[string](tab, everything); strings.Contains(page, "sesame") {
		t.Errorf("the page holds the credential: %s", page)
	}
	tab.Inspect("console-headers")

	tab.Click("#kept-headers button")
	if sent := explain(); sent != "" {
		t.Errorf("a header that was removed is still sent: %q", sent)
	}
	tab.Type("#headers", "X-Name: Łucja")
	tab.Click("#explain > button")
	tab.Await("#verdict", "Write each header as Name: value")
}

func TestAStalePartSaysWhy(t *testing.T) {
	tab, origin, p := openOnLists(t)
	origin.JSON("/old/1", "{}", "Cache-Control: max-age=1")
	p.Get("/old").Is(200)
	origin.Status("/old/1", 503)
	poll.Eventually(t, "the page is stale", func() bool { return p.Get("/old").Header.Get("Portico-Stale") != "" })
	tab.Type("#url", "/old\r")
	tab.Await("#verdict", "1 stale")
	tab.Await("#waterfall", "stale because it answered 503")
}

func TestABatchIsShownAsTheCallThatWasSent(t *testing.T) {
	tab, origin, _ := openOnLists(t)
	origin.JSON("/list", `{"ids": [1, 2, 3]}`)
	origin.JSON("/items", `[{"id": 1}, {"id": 2}, {"id": 3}]`)
	tab.Type("#url", "/batch\r")
	tab.Await("#waterfall", "shop:/items?id=1&id=2&id=3")
	origin.Expect("/list", "/items?id=1&id=2&id=3")
	if rows := tab.Text("#waterfall"); strings.Count(rows, "shop:/items") != 1 || strings.Count(rows, "in the same call") != 2 {
		t.Errorf("the rows are\n%s", rows)
	}
	tab.Inspect("console-batch")
}
