package server_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/portico-bff/portico/bus/server/registry"
)

func TestRecordsOfALaterFormatAreNeitherDeletedNorWrittenOver(t *testing.T) {
	const later = `{"v":2,"value":["something else"]}`
	w := newWorld(t, onePartition)
	first, h := w.startBus(), w.newHook("a")
	shop, app, moved := first.root.newClient("shop"), first.root.newClient("app"), first.root.newClient("moved")
	app.subscribe(h, `"topics":["items"],"timeout":0`)
	first.stop()
	stored := w.dump(topic+".bus", "subscription/")
	subscription := stored[slices.IndexFunc(stored, func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Key), "subscription/") })]
	for _, key := range []string{"token/" + registry.IDOf(moved.token), string(subscription.Key), "claim/photos/A", "tally/events"} {
		w.write(&kgo.Record{Topic: topic + ".bus", Key: []byte(key), Value: []byte(later)})
	}

	r := w.startBus()
	refused := func(c client, call, body string) {
		t.Helper()
		if answer := c.at(r).expect(503, call, body); !strings.Contains(answer, "later version") {
			t.Errorf("%s: %s", call, answer)
		}
	}
	refused(moved, "GET /pulse", "")
	refused(r.root, "POST /api_tokens", `{"name":"other","token":"`+moved.token+`"}`)
	refused(shop, "POST /topics/photos", update(1))
	refused(r.root, "DELETE /topics/photos", "")
	refused(app, "POST /subscription", `{"topics":["items"],"callback":"`+h.url+`"}`)
	refused(app, "DELETE /subscriber/topics/items", "")
	refused(shop, "GET /topics", "")
	if listed := r.root.subscriptions(); len(listed) != 1 || listed[0].Subscriber != "app" || !strings.Contains(listed[0].Problem, "later version") {
		t.Errorf("listed %+v", listed)
	}

	// All else goes on, and the subscription's events wait for it.
	shop.at(r).publish("items", 1)
	w.write(&kgo.Record{Topic: topic + ".bus", Key: subscription.Key, Value: subscription.Value})
	h.expectItems(1)
}
