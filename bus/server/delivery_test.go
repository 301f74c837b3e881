package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/server"
	"github.com/portico-bff/portico/bus/server/registry"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/internal/webhook"
)

func TestBatchLeavesWhenFullOrLate(t *testing.T) {
	w := newWorld(t, broker.Options{})
	root, h := w.startBus().root, w.newHook("a")
	root.subscribe(h, `"topics":["items"],"max":3,"timeout":3600000`)
	root.publish("items", 1, 2, 3, 4, 5, 6, 7)
	poll.Eventually(t, "two batches are sent", func() bool { return root.subscriptions()[0].Events.Sent == 6 })
	equal(t, root.subscriptions()[0].Events.Queued, 1)

	root.subscribe(h, `"topics":["items"],"max":3,"timeout":100`)
	h.expectItems(1, 2, 3, 4, 5, 6, 7)
	var sizes []int
	for _, b := range h.received() {
		sizes = append(sizes, len(b.Events))
	}
	equal(t, fmt.Sprint(sizes), "[3 3 1]")
}

func TestOrderSurvivesFailuresAndATakeover(t *testing.T) {
	w := newWorld(t, broker.Options{Brokers: 3})
	a, b, h := w.startBus(), w.startBus(), w.newHook("a")
	a.root.subscribe(h, `"topics":["items"],"max":7,"timeout":0`)
	const count = 600
	for n := 1; n <= count; n++ {
		switch n {
		case 100:
			h.setFault(refuse)
		case 200:
			h.setFault(nil)
			poll.Eventually(t, "delivery resumes", func() bool { return len(h.events()) >= 150 })
			if err := w.kafka.MoveLeaders(topic); err != nil {
				t.Fatal(err)
			}
		case 400:
			a.stop()
		}
		b.root.expect(204, "POST /topics/items", fmt.Sprintf(`{"type":"update","url":%q,"timestamp":%d}`, item(n%20), n))
	}
	poll.Eventually(t, "all arrive", func() bool { return len(h.events()) == count })
	checkOrder(t, h.events())
}

func TestDeadSubscribersSlowNoOther(t *testing.T) {
	w := newWorld(t, broker.Options{})
	root := w.startBus().root
	failing, hanging, healthy := w.newHook("failing"), w.newHook("hanging"), w.newHook("healthy")
	failing.setFault(refuse)
	hanging.setFault(hang)
	for i, h := range []*hook{failing, hanging, healthy} {
		root.newClient(fmt.Sprint("app", i)).subscribe(h, `"topics":["items"],"timeout":0`)
	}
	root.publish("items", 1)
	hanging.awaitAttempts(1)
	attempts := failing.awaitAttempts(4)
	root.publish("items", 2, 3)
	healthy.expectItems(1, 2, 3)

	// Load can only lengthen a pause, so a lower bound is safe to assert.
	for i, least := range []time.Duration{50 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond} {
		if pause := attempts[i+1].Sub(attempts[i]); pause < least {
			t.Errorf("failure %d was followed by a pause of only %s", i+1, pause)
		}
	}
	failing.setFault(nil)
	failing.expectItems(1, 2, 3)
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	w := newWorld(t, broker.Options{})
	root, h, elsewhere := w.startBus().root, w.newHook("a"), w.newHook("elsewhere")
	h.setFault(http.RedirectHandler(elsewhere.url, http.StatusTemporaryRedirect).ServeHTTP)
	root.subscribe(h, `"topics":["items"],"timeout":0`)
	root.publish("items", 1)
	h.awaitAttempts(2)
	equal(t, len(elsewhere.awaitAttempts(0)), 0)
}

func TestSubscriberIsToldOfLostEvents(t *testing.T) {
	for name, lose := range map[string]func(*broker.Admin) error{
		"retention": func(admin *broker.Admin) error { return admin.DeleteRecords(topic) },
		"a new topic": func(admin *broker.Admin) error {
			if err := admin.DeleteTopic(topic); err != nil {
				return err
			}
			return admin.CreateTopic(topic, 1, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, onePartition)
			first, h := w.startBus(), w.newHook("a")
			h.setFault(refuse)
			first.root.subscribe(h, `"topics":["items"],"timeout":3600000,"max":1`)
			first.root.publish("items", "lost", "lost too")
			first.stop()
			admin := must(broker.NewAdmin(w.kafka.Addrs()))
			defer admin.Close()
			if err := lose(admin); err != nil {
				t.Fatal(err)
			}

			// The notice waits for no event, and is repeated until it is acknowledged.
			second := w.startBus()
			h.awaitAttempts(len(h.awaitAttempts(0)) + 1)
			h.setFault(nil)
			poll.Eventually(t, "the gap is listed", func() bool { return second.root.subscriptions()[0].Events.Gaps == 1 })
			second.stop()
			w.startBus().root.publish("items", 1)
			h.expectItems(1)
			if got := h.received(); len(got) != 2 || !got[0].Gap || len(got[0].Events) != 0 || got[1].Gap {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestOtherProducersShareTheTopic(t *testing.T) {
	w := newWorld(t, onePartition)
	root, h := w.startBus().root, w.newHook("a")
	root.subscribe(h, `"topics":["items"],"timeout":0`)
	producer := must(broker.Connect(w.kafka.Addrs()))
	defer producer.Close()
	for _, value := range []string{
		"not an event",
		update("no topic"),
		fmt.Sprintf(`{"topic":"Items","type":"UPDATE","url":%q,"data":{"entity":%q}}`, item(1), strings.Repeat("x", 2000)),
	} {
		if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	h.expectItems(1)
	if e := h.events()[0]; e.Type != bus.Update || e.T == 0 || e.Data != nil {
		t.Errorf("got %+v", e)
	}
}

func TestNewPartitionsAreReadWhole(t *testing.T) {
	w := newWorld(t, onePartition)
	root, h := w.startBus().root, w.newHook("a")
	root.subscribe(h, `"topics":["items"],"timeout":0`)
	root.publish("items", 1)
	h.expectItems(1)
	admin := must(broker.NewAdmin(w.kafka.Addrs()))
	defer admin.Close()
	if err := admin.GrowTopic(topic, 8); err != nil {
		t.Fatal(err)
	}
	publisher := bus.NewKafkaPublisher(w.cluster, topic)
	defer publisher.Close()
	ids := []any{1}
	for id := 2; id < 20; id++ {
		ids = append(ids, id)
		if err := publisher.Updated(t.Context(), "items", item(id)); err != nil {
			t.Fatal(err)
		}
	}
	h.expectItems(ids...)
}

// holdState stalls the one running replica's reading of the state, until release.
// eventsRead follows the offset from which it asks for events.
func (w *world) holdState() (eventsRead *atomic.Int64, release func()) {
	eventsRead = new(atomic.Int64)
	held, released := make(chan struct{}), make(chan struct{})
	noteHeld, release := sync.OnceFunc(func() { close(held) }), sync.OnceFunc(func() { close(released) })
	w.t.Cleanup(release)
	fake := w.kafka.Fake()
	fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's signature
		fake.KeepControl()
		if asked := request.(*kmsg.FetchRequest).Topics[0]; asked.Topic == topic {
			eventsRead.Store(asked.Partitions[0].FetchOffset)
		} else {
			noteHeld()
			fake.SleepControl(func() { <-released })
		}
		return nil, nil, false
	})
	<-held
	return eventsRead, release
}

func TestReplicaCutOffFromTheStateStopsTrustingTokens(t *testing.T) {
	w := newWorld(t, broker.Options{})
	root := w.startBus(func(o *server.Options) { o.Timeout = time.Second }).root
	poll.Eventually(t, "the bus is up", func() bool { status, _, _ := root.send("GET", "/pulse", ""); return status == 204 })
	shop := root.newClient("shop")
	shop.publish("items", 1)
	w.holdState()
	producer := must(broker.Connect(w.kafka.Addrs()))
	defer producer.Close()
	revocation := &kgo.Record{Topic: topic + ".bus", Key: []byte("token/" + registry.IDOf(shop.token))}
	if err := producer.ProduceSync(t.Context(), revocation).FirstErr(); err != nil {
		t.Fatal(err)
	}
	poll.Eventually(t, "the token is no longer taken", func() bool {
		status, _, _ := shop.send("POST", "/topics/items", update(1))
		return status == 503
	})
}

// A replica that has not yet heard of an added topic must not skip its events.
func TestEventOutrunsItsSubscription(t *testing.T) {
	w := newWorld(t, onePartition)
	root, h := w.startBus().root, w.newHook("a")
	root.subscribe(h, `"topics":["items"],"timeout":0`)
	root.publish("items", 1)
	poll.Eventually(t, "the event is acknowledged", func() bool { return root.subscriptions()[0].Events.Sent == 1 })
	stored := w.dump(topic+".bus", "subscription/")
	record := stored[slices.IndexFunc(stored, func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Key), "subscription/") })]

	// 1. The replica's reading of the state stalls.
	eventsRead, release := w.holdState()

	// 2. Another replica adds a topic, and an event about it is read here.
	producer := must(broker.Connect(w.kafka.Addrs()))
	defer producer.Close()
	for _, r := range []*kgo.Record{
		{Topic: topic + ".bus", Key: record.Key, Value: []byte(strings.Replace(string(record.Value), `["items"]`, `["items","photos"]`, 1))},
		{Topic: topic, Value: fmt.Appendf(nil, `{"topic":"photos","type":"update","url":%q}`, item(2))},
	} {
		if err := producer.ProduceSync(t.Context(), r).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	poll.Eventually(t, "the event is read", func() bool { return eventsRead.Load() == 2 })

	// 3. The change arrives.
	release()
	root.publish("items", 3)
	poll.Eventually(t, "the last event arrives", func() bool { events := h.events(); return events[len(events)-1].URL == item(3) })
	h.expectItems(1, 2, 3)
}

func TestStateSurvivesARestartOfEverything(t *testing.T) {
	w := newWorld(t, broker.Options{Dir: t.TempDir()})
	first, h := w.startBus(), w.newHook("a")
	shop, app, revoked := first.root.newClient("shop"), first.root.newClient("app"), first.root.newClient("revoked")
	first.root.expect(204, "DELETE /api_tokens/"+revoked.token, "")
	h.setFault(refuse)
	app.subscribe(h, `"topics":["items"],"timeout":0`)
	shop.publish("items", 1)
	first.stop()
	w.kafka.Kill()

	second := w.startBus()
	if err := w.kafka.Restart(); err != nil {
		t.Fatal(err)
	}
	h.setFault(nil)
	revoked.at(second).expect(401, "GET /pulse", "")
	app.at(second).expect(403, "POST /topics/items", update(2))
	shop.at(second).publish("items", 2)
	h.expectItems(1, 2)
	equal(t, second.root.expect(200, "GET /topics", ""), `[{"name":"items","publisher":"shop","events":2}]`)
}

func TestEventsWaitOutAChangeOfConfiguration(t *testing.T) {
	w := newWorld(t, broker.Options{})
	first, h := w.startBus(), w.newHook("a")
	first.root.subscribe(h, `"topics":["items"],"timeout":0`)
	first.stop()
	newRoot := func(o *server.Options) { o.RootToken = "a-new-root-token" }

	for cause, change := range map[string]func(*server.Options){
		"former_root_token": newRoot,
		"bus.callbacks":     func(o *server.Options) { o.Callbacks = webhook.AllowList{} },
	} {
		r := w.startBus(change)
		r.root.publish("items", cause)
		if problem := r.root.subscriptions()[0].Problem; !strings.Contains(problem, cause) {
			t.Errorf("the problem is %q, want it to name %s", problem, cause)
		}
		r.stop()
	}
	equal(t, len(h.awaitAttempts(0)), 0)

	rotating := w.startBus(newRoot, func(o *server.Options) { o.FormerRootToken = rootToken })
	rotating.root.as(rootToken).expect(401, "GET /pulse", "")
	rotating.stop()
	w.startBus(newRoot).root.publish("items", 1)
	h.expectItems("former_root_token", "bus.callbacks", 1)
}

func TestReplicasAgreeAfterTheStateTopicIsDeleted(t *testing.T) {
	w := newWorld(t, onePartition)
	running := w.startBus()
	old := running.root.newClient("old")
	old.subscribe(w.newHook("a"), `"topics":["items"]`)
	old.publish("items", 1)
	admin := must(broker.NewAdmin(w.kafka.Addrs()))
	defer admin.Close()
	if err := admin.DeleteTopic(topic + ".bus"); err != nil {
		t.Fatal(err)
	}
	fresh := running.root.newClient("fresh")
	for _, r := range []*replica{running, w.startBus()} {
		old.at(r).expect(401, "GET /pulse", "")
		fresh.at(r).publish("items", 2)
		equal(t, len(r.root.subscriptions()), 0)
	}
}
