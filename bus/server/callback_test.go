package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/poll"
)

// Routemaster's Ruby client raises KeyError for a key that is absent, though not for null.
func TestListingsHaveEveryKeyThatTheRubyClientFetches(t *testing.T) {
	w := newWorld(t, onePartition)
	root := w.startBus().root
	root.subscribe(w.newHook("a"), `"topics":["items"]`)
	for call, keys := range map[string][]string{
		"GET /subscriptions": {`"subscriber":`, `"callback":`, `"uuid":null`, `"max_events":`, `"timeout":`, `"topics":`, `"events":`},
		"GET /topics":        {`"name":`, `"publisher":null`, `"events":`},
	} {
		listed := root.expect(200, call, "")
		for _, key := range keys {
			if !strings.Contains(listed, key) || strings.Contains(listed, uuid) {
				t.Errorf("%s lacks %s or shows the secret: %s", call, key, listed)
			}
		}
	}
}

func TestCallbackMayHoldAUserName(t *testing.T) {
	w := newWorld(t, onePartition)
	root := w.startBus().root
	subscribe := func(c client, want int, callback, uuid string) {
		t.Helper()
		c.expect(want, "POST /subscription", fmt.Sprintf(`{"callback":%q,"uuid":%q,"topics":["items"],"timeout":0}`, callback, uuid))
	}
	as := func(user string, h *hook) string { return strings.Replace(h.url, "://", "://"+user+"@", 1) }
	beside, alone := w.newHook("beside"), w.newHook("alone")
	subscribe(root.newClient("rtm"), 204, as("someone", beside), uuid)
	subscribe(root.newClient("curl"), 204, as(uuid+":x", alone), "")
	root.publish("items", 1)
	beside.expectItems(1)
	alone.expectItems(1)
	if listed := root.expect(200, "GET /subscriptions", ""); strings.Contains(listed, "@") {
		t.Errorf("a user name shows in %s", listed)
	}

	subscribe(root, 400, as("someone:password", alone), "")
	// The allowed host is only the user name here.
	subscribe(root, 400, w.hooks.URL[:strings.LastIndex(w.hooks.URL, ":")]+"@elsewhere.invalid/hooks/a", uuid)
}

func TestCallbackThatIsGoneIsLeftAloneUntilItSubscribesAgain(t *testing.T) {
	w := newWorld(t, onePartition)
	first, gone, other := w.startBus(), w.newHook("gone"), w.newHook("other")
	app := first.root.newClient("app")
	gone.setFault(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
	app.subscribe(gone, `"topics":["items"],"timeout":0`)
	first.root.publish("items", 1)
	poll.Eventually(t, "it is on hold", func() bool { return strings.Contains(app.subscriptions()[0].Problem, "410") })

	// A replica that never saw the answer leaves it alone too.
	first.stop()
	second := w.startBus()
	second.root.subscribe(other, `"topics":["items"],"timeout":0`)
	second.root.publish("items", 2)
	other.expectItems(2)
	equal(t, len(gone.awaitAttempts(0)), 1)

	gone.setFault(nil)
	app.at(second).subscribe(gone, `"topics":["items"],"timeout":0`)
	gone.expectItems(1, 2)
}

// Only 410 says "for good": a deploy can give any of these for a while.
func TestOtherRefusalsAreRetried(t *testing.T) {
	w := newWorld(t, onePartition)
	root, h := w.startBus().root, w.newHook("a")
	root.subscribe(h, `"topics":["items"],"timeout":0`)
	for i, status := range []int{http.StatusNotFound, http.StatusUnauthorized} {
		h.setFault(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		root.publish("items", i)
		h.awaitAttempts(len(h.awaitAttempts(0)) + 2)
	}
	h.setFault(nil)
	h.expectItems(0, 1)
}
