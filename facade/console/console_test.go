package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/browser"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

const config = `
admin:
  token: ${TOKEN:-}
notifications: {max_lag: 200ms}
upstreams:
  shop:
    url: ${ORIGIN}
    notified: true
    settle: 0s
    timeout: 20s
    audit: ${AUDIT:-0}
    forward: [Accept-Language]
    retries: 0
    breaker: {failures: 2, pause: 1h}
endpoints:
  GET /items/{id}:
    get: shop:/items/{id}
    timeout: 20s
    fields:
      "<i>name</i>": title
      photo: {follow: photo, optional: true}
`

func TestThePageLoadsNothingFromElsewhere(t *testing.T) {
	p := scene.Start(t, config, scene.Env{"ORIGIN": scene.NewOrigin(t).URL})
	page := p.Get(p.AdminURL+"/").Is(200).Has("Content-Type", "text/html; charset=utf-8")
	policy := page.Header.Get("Content-Security-Policy")
	for _, directive := range []string{"default-src 'none'", "script-src 'sha256-", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} {
		if !strings.Contains(policy, directive) {
			t.Errorf("the policy lacks %s: %s", directive, policy)
		}
	}
	if strings.Contains(policy, "unsafe") || strings.Contains(policy, "http") || strings.Contains(page.Body, " src=") {
		t.Errorf("the page may load or run other code: %s", policy)
	}
}

func TestThePageNeedsTheAdminToken(t *testing.T) {
	p := scene.Start(t, config, scene.Env{"ORIGIN": scene.NewOrigin(t).URL, "TOKEN": "sesame"})
	p.Get(p.AdminURL + "/").Is(401)
	p.Get(p.AdminURL+"/", "Authorization: Bearer sesame").Is(200).Says("Portico console")
}

func TestExplainWorksBehindAnAdminToken(t *testing.T) {
	tab, origin := browser.Start(t, 1200, 800), scene.NewOrigin(t)
	origin.JSON("/items/1", `{"name": "Oak", "photo": "/photos/1"}`, "Cache-Control: no-store")
	origin.Status("/photos/1", 500)
	p := scene.Start(t, config, scene.Env{"ORIGIN": origin.URL, "TOKEN": "sesame"})
	tab.Open("http://sesame@" + p.AdminAddr())
	tab.Await("#lease", "Local")

	tab.Click("summary")
	tab.Type("#headers", "Accept-Language: de")
	tab.Type("#url", "/items/1\r")
	tab.Await("#verdict", "partial: 1 failed")
	tab.Await("#waterfall", "not kept: ")
	tab.Await("#waterfall", "matched nothing: <i>name</i>: title")
	tab.Await("#waterfall tbody tr:nth-child(2)", "failed 500")
	if sent := origin.Calls()[0].Header; sent.Get("Accept-Language") != "de" || sent.Get("Authorization") != "" {
		t.Errorf("the upstream was sent %v", sent)
	}
	const photoFollowsItem = `(([item, photo]) => parseFloat(item.style.left) < parseFloat(photo.style.left))(document.querySelectorAll(".bar"))`
	if !browser.Eval[bool](tab, photoFollowsItem) {
		t.Error("the photo's bar does not start after its item's")
	}
	tab.Screenshot("console-explain")

	tab.Type("#url", "/<b>nothing</b>\r")
	tab.Await("#verdict", "no GET endpoint")
}

func TestEventsAndFindingsStayText(t *testing.T) {
	tab, origin := browser.Start(t, 390, 800), scene.NewOrigin(t)
	origin.JSON("/items/1", `{"name": "Oak"}`)
	p := scene.Start(t, config, scene.Env{"ORIGIN": origin.URL, "AUDIT": "100ms"})
	tab.Open(p.AdminURL)
	for range 4 {
		p.Get("/items/1").Is(200)
	}
	tab.Await("#hit-rate", "75%")
	tab.Await("#memory", "of 256 MiB")

	const markup = `/<img/src="x"/id="injected"><b>bold</b>`
	p.Notify("update", origin.URL+markup)
	p.Notify("delete", "https://elsewhere.example/1")
	tab.Await("#events", markup)
	tab.Await("#events tbody tr", "no upstream")
	if tab.Count("#injected, b") > 0 {
		t.Error("an event's URL became markup")
	}
	const setMarkup = `try { document.body.innerHTML = "<b></b>"; "allowed" } catch { "refused" }`
	if errors := tab.Errors(); len(errors) > 0 || browser.Eval[string](tab, setMarkup) != "refused" {
		t.Errorf("the policy lets a script write markup, or the page has errors: %q", errors)
	}

	origin.JSON("/items/1", `{"name": "Ash"}`)
	tab.Await("#findings", "/items/1")
	tab.Await("#patterns", "shop:/items/{id}")
	tab.Await("#alerts", "Events for shop:/items/{id} are missing")
	tab.Inspect("console-phone")
}

func TestTroubleIsShown(t *testing.T) {
	tab, origin := browser.Start(t, 1200, 800), scene.NewOrigin(t)
	kafka, err := broker.Start(broker.Options{Topics: []string{"changes"}})
	if err != nil {
		t.Fatal(err)
	}
	defer kafka.Close()
	withKafka := strings.Replace(config, "max_lag: 200ms", fmt.Sprintf("max_lag: 1s, kafka: {brokers: %q, topics: changes}", kafka.Addrs()[0]), 1)
	p := scene.Start(t, withKafka, scene.Env{"ORIGIN": origin.URL})
	tab.Open(p.AdminURL)
	tab.Await("#health", "Running")

	origin.Status("/items/1", 500)
	p.Get("/items/1").Is(502)
	tab.Await("#upstreams", "failing")

	kafka.Close()
	poll.Eventually(t, "the breaker opens", func() bool { return p.Get("/items/1").Status != 200 && p.Status().Upstreams[0].Tripped })
	if p.ReloadWith("<b>: 1") == nil {
		t.Fatal("a bad config was loaded")
	}
	tab.Await("#lease", "Lost")
	tab.Await("#upstreams", "breaker open")
	tab.Await("#alerts", `unknown key "<b>"`)
	tab.Inspect("console-trouble")

	p.Stop()
	tab.Await("#health", "No answer")
}

func TestAReloadIsFollowed(t *testing.T) {
	tab, origin := browser.Start(t, 1200, 800), scene.NewOrigin(t)
	p := scene.Start(t, config, scene.Env{"ORIGIN": origin.URL, "TOKEN": "sesame"})
	tab.Open("http://sesame@" + p.AdminAddr())
	tab.Await("#endpoints", "GET /items/{id}")
	reload := func(old, next string) {
		if err := p.ReloadWith(strings.Replace(config, old, next, 1)); err != nil {
			t.Fatal(err)
		}
	}

	reload("GET /items/{id}", "GET /things/{id}")
	tab.Await("#endpoints", "GET /things/{id}")
	if listed := tab.Text("#endpoints"); strings.Contains(listed, "/items") || tab.Count("#pages option") != 1 {
		t.Errorf("an endpoint that was removed is still listed:\n%s", listed)
	}

	reload("${TOKEN:-}", "another")
	tab.Await("#health", "Signed out")
	tab.Type("#url", "/items/1\r")
	tab.Await("#verdict", "The admin token is not accepted")
}
