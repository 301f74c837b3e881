package server_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/process"
)

// startProcess runs `portico bus` and waits until it is ready.
func (w *world) startProcess(addr string, brokers []string) *process.Process {
	w.t.Helper()
	file := filepath.Join(w.t.TempDir(), "bus.yaml")
	config := fmt.Sprintf("bus: {listen: %q, root_token: %s, callbacks: [%q]}\nnotifications: {kafka: {brokers: [%q], topics: [%s]}}\n",
		addr, rootToken, w.hooks.URL, brokers[0], topic)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		w.t.Fatal(err)
	}
	p := must(process.Start(process.Options{Path: must(process.Build("portico")), Args: []string{"bus", "--config", file}}))
	w.t.Cleanup(func() {
		if p.Kill(); w.t.Failed() {
			w.t.Log(p.Output())
		}
	})
	if err := p.WaitOutput("bus ready"); err != nil {
		w.t.Fatal(err)
	}
	return p
}

// flood publishes events numbered 1 to total, each until a replica acknowledges it.
// An event's time is its number, and each URL has one publisher, so a URL's events have one order.
type flood struct {
	acknowledged, retried atomic.Int64
	limit                 atomic.Int64 // no event above it is published yet
	publishers            sync.WaitGroup
}

func (f *flood) start(ctx context.Context, replicas []client, total int64) {
	const publishers, urls = 32, 32 * 10
	for first := range int64(publishers) {
		to := []*bus.Publisher{}
		for _, c := range replicas {
			to = append(to, bus.NewHTTPPublisher(bus.HTTPOptions{URL: c.url, Token: c.token}))
		}
		f.publishers.Go(func() {
			for n, turn := first+1, int(first); n <= total && ctx.Err() == nil; {
				if n > f.limit.Load() {
					time.Sleep(time.Millisecond)
					continue
				}
				attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
				if to[turn%len(to)].Publish(attempt, bus.Event{Topic: "items", Type: bus.Update, URL: item(n % urls), T: n}) == nil {
					f.acknowledged.Add(1)
					n += publishers
				} else {
					f.retried.Add(1)
					turn++
				}
				cancel()
			}
		})
	}
}

// reach waits for n acknowledgements, and lets a tenth more go on, so that the next fault meets traffic.
func (f *flood) reach(t *testing.T, n int64) {
	t.Helper()
	f.limit.Store(n + n/10)
	poll.Eventually(t, fmt.Sprint(n, " events are acknowledged"), func() bool { return f.acknowledged.Load() >= n })
}

func (h *hook) deliveries() (n int) {
	for _, b := range h.received() {
		n += len(b.Events)
	}
	return n
}

func startApache(t *testing.T, brokers int) *apache.Kafka {
	if !apache.Available() {
		t.Skip("needs Apache Kafka: export PORTICO_KAFKA_LIBS=$(.ci/kafka)")
	}
	kafka := must(apache.Start(broker.Options{Brokers: brokers}))
	t.Cleanup(kafka.Close)
	return kafka
}

func TestApacheKafkaLosesABroker(t *testing.T) {
	const total = 10_000
	kafka, w := startApache(t, 3), newHooks(t)
	w.cluster.Brokers = kafka.Addrs()
	root, h := w.startBus().root, w.newHook("a")
	root.subscribe(h, `"topics":["items"],"timeout":0`)

	var f flood
	f.start(t.Context(), []client{root}, total)
	t.Cleanup(f.publishers.Wait)
	f.reach(t, 2000)
	h.awaitAttempts(1)
	if err := kafka.KillBroker(1); err != nil {
		t.Fatal(err)
	}
	f.reach(t, 5000) // on the other two
	if err := errors.Join(kafka.Restart(), kafka.MoveLeaders(topic)); err != nil {
		t.Fatal(err)
	}
	f.reach(t, total)
	poll.Eventually(t, "every event arrives", func() bool { return len(h.events()) == total })
	checkOrder(t, h.events())
}

func TestApacheKafkaLosesNoAcknowledgedEvent(t *testing.T) {
	const total = 100_000
	kafka := startApache(t, 1)
	w, addrs := newHooks(t), must(process.FreeAddrs(2))
	a, b := w.startProcess(addrs[0], kafka.Addrs()), w.startProcess(addrs[1], kafka.Addrs())
	root := client{t, "http://" + addrs[0], rootToken}
	other := &replica{url: "http://" + addrs[1]}

	shop, rival, revoked := root.newClient("shop"), root.newClient("rival"), root.newClient("revoked")
	root.expect(204, "DELETE /api_tokens/"+revoked.token, "")
	steady, flaky := w.newHook("steady"), w.newHook("flaky")
	root.newClient("steady").subscribe(steady, `"topics":["items"],"timeout":0`)
	root.newClient("flaky").at(other).subscribe(flaky, `"topics":["items"],"max":500`)
	for _, p := range []*process.Process{a, b} {
		if err := p.WaitOutput("msg=delivering subscriber=steady"); err != nil {
			t.Fatalf("the replicas do not share the work: %v", err)
		}
	}

	var f flood
	f.start(t.Context(), []client{shop, shop.at(other)}, total)
	t.Cleanup(f.publishers.Wait)
	f.reach(t, 20_000)
	flaky.setFault(refuse)
	f.reach(t, 40_000)
	a.Kill()
	f.reach(t, 60_000)
	poll.Eventually(t, "the survivor serves the steady subscriber", func() bool { return steady.deliveries() >= 60_000 && len(steady.events()) >= 60_000 })
	f.reach(t, 70_000)

	kafka.Kill()
	shop.at(other).expect(503, "POST /topics/items", update("while Kafka is down"))
	shop.at(other).expect(503, "GET /pulse", "")
	if err := kafka.Restart(); err != nil {
		t.Fatal(err)
	}
	f.reach(t, total)

	// Everything stops, with a backlog for the subscriber that is still down.
	b.Kill()
	kafka.Kill()
	if err := kafka.Restart(); err != nil {
		t.Fatal(err)
	}
	a, b = w.startProcess(addrs[0], kafka.Addrs()), w.startProcess(addrs[1], kafka.Addrs())
	if listed := root.subscriptions(); len(listed) != 2 || listed[0].Events.Queued < total/2 {
		t.Errorf("after the restart: %+v", listed)
	}
	flaky.setFault(nil)
	revoked.expect(401, "GET /pulse", "")
	rival.expect(403, "POST /topics/items", update(1))
	shop.expect(204, "POST /topics/items", fmt.Sprintf(`{"type":"update","url":%q,"timestamp":%d}`, item(1), total+1))

	for _, h := range []*hook{steady, flaky} {
		poll.Eventually(t, h.url+" has every event", func() bool { return h.deliveries() > total && len(h.events()) > total })
		events := h.events()
		for _, e := range events {
			if e.T > total+1 {
				t.Fatalf("%+v was never acknowledged", e)
			}
		}
		checkOrder(t, events)
		t.Logf("%s: %d events, %d sent again", h.url, len(events), h.deliveries()-len(events))
	}
	t.Logf("%d publishes were retried; %s", f.retried.Load(), root.expect(200, "GET /topics", ""))
	for _, p := range []*process.Process{a, b} {
		if err := p.Stop(); err != nil {
			t.Errorf("SIGTERM: %v", err)
		}
	}
}
