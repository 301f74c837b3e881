package console_test

import (
	"testing"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/browser"
	"github.com/portico-bff/portico/fixtures/scene"
)

const twoProducers = `
notifications:
  kafka:
    brokers: ${KAFKA}
    topics:
      - changes
      - {name: rows, url: "${ORIGIN}/shop/items/{id}", vars: {id: after.id}}
      - {name: pulse, heartbeat: 1s, upstreams: [stock]}
upstreams:
  shop: {url: "${ORIGIN}/shop", notified: true}
  stock: {url: "${ORIGIN}/stock", notified: true}
endpoints:
  GET /items/{id}: {get: "shop:/items/{id}"}
`

func TestFaultsInNotificationsAreShownWithTheirFix(t *testing.T) {
	tab, origin := browser.Start(t, 390, 800), scene.NewOrigin(t)
	kafka, err := broker.Start(broker.Options{Topics: []string{"changes", "rows", "pulse"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	p := scene.Start(t, twoProducers, scene.Env{"ORIGIN": origin.URL, "KAFKA": kafka.Addrs()[0]})
	tab.Open(p.AdminURL)

	tab.Await("#lease", "1 of 2")
	tab.Await("#alerts", "The lease is lost for stock,")
	tab.Await("#topics", "heartbeat")
	tab.Await("#upstreams tbody tr:nth-child(1)", "held")
	tab.Await("#upstreams tbody tr:nth-child(2)", "lost")

	// A plain event lacks what the topic's mapping reads.
	rows := bus.NewKafkaPublisher(cluster.Options{Brokers: kafka.Addrs()}, "rows")
	defer rows.Close()
	if err := rows.Publish(t.Context(), bus.Event{Type: bus.Update, URL: origin.URL}); err != nil {
		t.Fatal(err)
	}
	tab.Await("#alerts", "A record in the topic rows needs a fix")
	tab.Await("#topics", "after.id")

	p.Notify("update", "https://elsewhere.example/1")
	p.Notify("update", origin.URL+"/shop/items/1")
	tab.Await("#unmatched", "https://elsewhere.example/1 matched no upstream")
	tab.Await("#event-counts", "1 applied · 1 unmatched · 1 not read in full")
	if listed := tab.Count("#events tbody tr"); listed != 2 {
		t.Errorf("two events were posted, and %d are listed", listed)
	}
	tab.Inspect("console-topics")
}
