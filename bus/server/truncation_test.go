package server_test

import (
	"slices"
	"testing"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The log "a b c" becomes "a x y z" under a new leader, so the subscriber's offset
// is still in range and only the leader epoch shows what happened.
func TestSubscriberIsToldOfALogThatWasWrittenOver(t *testing.T) {
	for name, restart := range map[string]bool{"while the bus is cut off": false, "while the bus is stopped": true} {
		t.Run(name, func(t *testing.T) {
			o := onePartition
			o.Dir, o.Gate = t.TempDir(), &broker.Gate{}
			w := newWorld(t, o)
			r, h := w.startBus(), w.newHook("a")
			r.root.subscribe(h, `"topics":["items"],"timeout":0`)
			r.root.publish("items", "a", "b", "c")
			poll.Eventually(t, "all three are acknowledged", func() bool { return r.root.subscriptions()[0].Events.Sent == 3 })

			if restart {
				r.stop()
			}
			o.Gate.BlackHole(true)
			if err := w.kafka.Truncate(topic, 1); err != nil {
				t.Fatal(err)
			}
			for _, id := range []string{"x", "y", "z"} {
				w.write(&kgo.Record{Topic: topic, Value: []byte(`{"topic":"items","type":"update","url":"` + item(id) + `"}`)})
			}
			o.Gate.BlackHole(false)
			if restart {
				w.startBus()
			}

			poll.Eventually(t, "z arrives", func() bool { events := h.events(); return events[len(events)-1].URL == item("z") })
			if !slices.ContainsFunc(h.received(), func(b bus.Batch) bool { return b.Gap }) {
				t.Fatalf("no gap was reported in %+v", h.received())
			}
			h.expectItems("a", "b", "c", "x", "y", "z")
		})
	}
}

// write produces a record as another program would.
func (w *world) write(record *kgo.Record) {
	w.t.Helper()
	producer := must(broker.Connect(w.kafka.Addrs()))
	defer producer.Close()
	if err := producer.ProduceSync(w.t.Context(), record).FirstErr(); err != nil {
		w.t.Fatal(err)
	}
}
