package facade_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/process"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

// awaitCalls returns once the origin has had n more calls.
func awaitCalls(t *testing.T, origin *scene.Origin, n int) (calls []scene.Call) {
	t.Helper()
	poll.Eventually(t, "the origin is called", func() bool {
		calls = append(calls, origin.Calls()...)
		return len(calls) >= n
	})
	return calls
}

// awaitIdle returns once no call is in flight.
func awaitIdle(t *testing.T, p *scene.Portico) {
	t.Helper()
	poll.Eventually(t, "no call is in flight", func() bool { return p.Status().Upstreams[0].Active == 0 })
}

func TestWhatIsFetchedWhileAChangeSettlesIsFetchedAgain(t *testing.T) {
	origin, p := stage(t, apiConfig("notified: true, settle: 300ms", item))
	// A page that is kept for good shows that the start-up's own settling is over.
	origin.JSON("/p/0", `0`)
	p.Get("/p/0")
	origin.JSON("/p/0", `1`)
	poll.Eventually(t, "the start-up has settled", func() bool { return p.Get("/p/0").Body == `1` })

	origin.JSON("/p/1", `"lagging"`)
	p.Notify("update", origin.URL+"/p/1")
	p.Get("/p/1").Shows(`"lagging"`)
	origin.JSON("/p/1", `"caught up"`)
	poll.Eventually(t, "the lagging copy expires", func() bool { return p.Get("/p/1").Body == `"caught up"` })
}

func TestMaxAgeBoundsAForgottenNotification(t *testing.T) {
	origin, p := stage(t, apiConfig(notified+", max_age: 50ms", item))
	origin.JSON("/p/1", `"old"`, "Cache-Control: max-age=3600")
	p.Get("/p/1").Shows(`"old"`)
	origin.JSON("/p/1", `"new"`)
	poll.Eventually(t, "max_age passes", func() bool { return p.Get("/p/1").Body == `"new"` })
}

func TestTheAuditFixesAndCountsAnUnannouncedChange(t *testing.T) {
	origin, p := stage(t, "notifications: {max_lag: 20ms}\n"+apiConfig(notified+", audit: 10ms", item))
	origin.JSON("/p/1", `"old"`)
	p.Get("/p/1").Shows(`"old"`)
	poll.Eventually(t, "a check is made", func() bool { return p.Status().Upstreams[0].Audited > 0 })
	if missed := p.Status().Upstreams[0].Missed; missed != 0 {
		t.Fatalf("%d findings with nothing changed", missed)
	}
	origin.JSON("/p/1", `"new"`)
	poll.Eventually(t, "the audit finds it", func() bool { return len(p.Status().Findings) > 0 })
	p.Get("/p/1").Shows(`"new"`)
	p.Get(p.AdminURL + "/metrics").Says(`portico_audit_missed_total{upstream="api"} 1`)
}

func TestRefreshRefetchesWhatClientsUse(t *testing.T) {
	origin, p := stage(t, apiConfig(notified+", refresh: true, forward: [Accept-Language]", item))
	origin.JSON("/p/1", `1`)
	p.Get("/p/1", "Accept-Language: fr").Shows(`1`)
	origin.Calls()

	// A notification during the refresh must cause one more.
	origin.JSON("/p/1", `2`)
	hold := origin.Hold("/p/1")
	p.Notify("update", origin.URL+"/p/never-asked-for")
	p.Notify("update", origin.URL+"/p/1")
	hold.Await()
	origin.JSON("/p/1", `3`)
	p.Notify("update", origin.URL+"/p/1")
	hold.Release()
	for _, call := range awaitCalls(t, origin, 2) {
		if call.URI != "/p/1" || call.Header.Get("Accept-Language") != "fr" {
			t.Errorf("refreshed %s in %q", call.URI, call.Header.Get("Accept-Language"))
		}
	}
	awaitIdle(t, p)
	p.Get("/p/1", "Accept-Language: fr").Shows(`3`)
	origin.Expect()
}

func TestRefreshLooksAgainWhenSettlingEnds(t *testing.T) {
	origin, p := stage(t, apiConfig("notified: true, refresh: true, settle: 500ms", item))
	origin.JSON("/p/1", `1`)
	p.Get("/p/1").Shows(`1`)
	origin.Calls()
	p.Notify("update", origin.URL+"/p/1")
	awaitCalls(t, origin, 2)
}

func TestPreloadFetchesWhatIsAnnounced(t *testing.T) {
	origin, p := stage(t, apiConfig(notified+", preload: true, forward: [Authorization]", item))
	origin.JSON("/p/1", `1`)
	origin.JSON("/p/2", `2`)
	p.Notify("update", origin.URL+"/p/3")
	p.Notify("create", origin.URL+"/p/1")
	p.Notify("noop", origin.URL+"/p/2")
	if calls := awaitCalls(t, origin, 2); slices.ContainsFunc(calls, func(c scene.Call) bool { return c.URI == "/p/3" }) {
		t.Error("an update that nobody had asked for was preloaded")
	}
	p.Get("/p/1").Shows(`1`)
	p.Get("/p/2").Shows(`2`)
	origin.Expect()
}

func TestStaleIfError(t *testing.T) {
	for _, c := range []struct {
		name, keys, rule string
		events           []string
		status           int
	}{
		{"the operator allows it", notified + ", stale_if_error: 1h", "", []string{"update", "update"}, 200},
		{"a notified upstream cannot ask", notified, "stale-if-error=3600", []string{"update"}, 502},
		{"it was deleted", notified + ", stale_if_error: 1h", "", []string{"update", "delete"}, 502},
		{"it is too old", notified + ", stale_if_error: 1ns", "", []string{"update"}, 502},
		{"another upstream asks", patient, "max-age=0, stale-if-error=3600", nil, 200},
		{"it must be revalidated", patient, "max-age=0, must-revalidate, stale-if-error=3600", nil, 502},
	} {
		t.Run(c.name, func(t *testing.T) {
			origin, p := stage(t, apiConfig(c.keys, item))
			origin.JSON("/p/1", `"old"`, "Cache-Control: "+c.rule)
			p.Get("/p/1").Shows(`"old"`).Has("Portico-Stale", "")
			origin.Status("/p/1", 500)
			for _, event := range c.events {
				p.Notify(event, origin.URL+"/p/1")
			}
			if a := p.Get("/p/1").Is(c.status); c.status == 200 {
				a.Shows(`"old"`).Has("Portico-Stale", "true")
			}
			origin.Status("/p/1", 404)
			p.Get("/p/1").Is(404)
			origin.Status("/p/1", 500)
			p.Notify("update", origin.URL+"/p/1")
			if a := p.Get("/p/1"); a.Status == 200 {
				t.Errorf("what answered 404 came back: %s", a.Body)
			}
		})
	}
}

const onKafka = "notifications: {max_lag: 200ms, kafka: {brokers: ['${BROKER}'], topics: [changes, {name: rows, url: '${API}/p/{id}', vars: {id: after.id}, type: op}]}}\n"

// records passes on the values that a tail.Reader finds.
type records chan<- string

func (r records) Record(record tail.Record) { r <- string(record.Value) }
func (records) Restart(string)              {}
func (records) Confirm(string, time.Time)   {}

func TestEveryReplicaHearsOfAnEventPostedToOne(t *testing.T) {
	kafka, err := broker.Start(broker.Options{Topics: []string{"changes", "rows"}, Partitions: 3})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	origin := scene.NewOrigin(t)
	env := scene.Env{"API": origin.URL, "BROKER": kafka.Addrs()[0]}
	replicas := []*scene.Portico{scene.Start(t, onKafka+apiConfig(notified, item), env), scene.Start(t, onKafka+apiConfig(notified, item), env)}
	origin.JSON("/p/1", `0`)
	for _, p := range replicas {
		p.AwaitLease()
		p.Get("/p/1").Shows(`0`).Has("ETag", replicas[0].Get("/p/1").Header.Get("ETag"))
	}

	origin.JSON("/p/1", `1`)
	replicas[0].Notify("update", origin.URL+"/p/1")
	replicas[0].Get("/p/1").Shows(`1`)
	poll.Eventually(t, "the other replica has the event", func() bool { return replicas[1].Status().Events.Applied == 1 })
	replicas[1].Get("/p/1").Shows(`1`)

	// What a bus delivers goes on to the other replicas without its topic, or the bus would deliver it again.
	published := make(chan string, 10)
	reader := tail.New(tail.Options{Cluster: cluster.Options{Brokers: kafka.Addrs()}, Topics: []string{"changes"}, FromStart: true}, records(published))
	var reading sync.WaitGroup
	reading.Go(func() { _ = reader.Run(t.Context()) })
	t.Cleanup(reading.Wait)
	<-published
	delivery := `[{"topic":"items","type":"update","url":"` + origin.URL + `/p/2"}]`
	replicas[0].Do(t.Context(), "POST", replicas[0].AdminURL+"/events", delivery, asJSON, bus.DeliveryHeader+": 1").Is(204)
	if record := <-published; !strings.Contains(record, "/p/2") || strings.Contains(record, "items") {
		t.Errorf("the delivery was published as %s", record)
	}

	// On the mapped topic an event is no row, and so is skipped.
	publisher := bus.NewKafkaPublisher(cluster.Options{Brokers: kafka.Addrs()}, "rows")
	defer publisher.Close()
	if err := publisher.Updated(t.Context(), "", origin.URL+"/p/1"); err != nil {
		t.Fatal(err)
	}
	poll.Eventually(t, "the record is counted", func() bool { return replicas[1].Status().Events.Skipped == 1 })
}

func TestWithTheBrokerDownItStaysReadyAndRight(t *testing.T) {
	addrs, err := process.FreeAddrs(1)
	if err != nil {
		t.Fatal(err)
	}
	origin := scene.NewOrigin(t)
	p := scene.Start(t, onKafka+apiConfig(notified, item), scene.Env{"API": origin.URL, "BROKER": addrs[0]})
	origin.JSON("/p/1", `"old"`, "Cache-Control: max-age=3600")
	p.Get("/p/1").Shows(`"old"`)
	origin.JSON("/p/1", `"new"`, "Cache-Control: max-age=3600")
	poll.Eventually(t, "max_lag passes", func() bool { return p.Get("/p/1").Body == `"new"` })

	if ready := p.Get(p.AdminURL + "/readyz").Is(200).Says(`"lease":false`); ready.At("problem").Str == "" {
		t.Errorf("/readyz does not say why: %s", ready.Body)
	}
	p.Get(p.AdminURL + "/metrics").Says("portico_lease 0")
}

// awaitSettled returns once the last change to path, or else the start-up, has
// settled. Until then a copy of path is kept only for the rest of that time.
func awaitSettled(t *testing.T, origin *scene.Origin, p *scene.Portico, path string) {
	t.Helper()
	origin.JSON(path, `"settling"`)
	p.Get(path).Is(200)
	origin.JSON(path, `"settled"`)
	// If the first answer came after the settling, it is kept for good.
	started := time.Now()
	poll.Eventually(t, "the change has settled", func() bool { return p.Get(path).Body == `"settled"` || time.Since(started) > testSettle })
}

const testSettle = 300 * time.Millisecond

func TestARequestAfterSettlingDoesNotShareASlowFetchFromBefore(t *testing.T) {
	t.Parallel()
	origin, p := stage(t, apiConfig(fmt.Sprint("notified: true, ", patient, ", settle: ", testSettle), item))
	awaitSettled(t, origin, p, "/p/0")
	// Only the answer reveals that the event concerns it.
	origin.JSON("/p/1", `"lagging"`, `Cache-Groups: "/p/2"`)
	hold := origin.Hold("/p/1")
	notified := time.Now()
	p.Notify("update", origin.URL+"/p/2")
	first := p.Begin("/p/1")
	hold.Await()
	if time.Since(notified) >= testSettle {
		t.Skip("the machine is too busy to fetch while the change settles")
	}
	awaitSettled(t, origin, p, "/p/2")

	origin.JSON("/p/1", `"new"`)
	second := p.Begin("/p/1")
	p.AwaitWaiting(2)
	hold.Release()
	first().Shows(`"lagging"`)
	second().Shows(`"new"`)
}

func TestWhatALaggingServiceShowedAfterItsDeletionIsNotServedStale(t *testing.T) {
	t.Parallel()
	for event, status := range map[string]int{"delete": 502, "update": 200} {
		origin, p := stage(t, apiConfig(fmt.Sprint("notified: true, stale_if_error: 1h, ", patient, ", settle: ", testSettle), item))
		origin.JSON("/p/1", `"lagging"`)
		notified := time.Now()
		p.Notify(event, origin.URL+"/p/1")
		p.Get("/p/1").Shows(`"lagging"`)
		if time.Since(notified) >= testSettle {
			t.Skip("the machine is too busy to fetch while the change settles")
		}
		origin.Status("/p/1", 500)
		var answer scene.Answer
		poll.Eventually(t, "the lagging copy expires", func() bool {
			answer = p.Get("/p/1")
			return !answer.Hit()
		})
		answer.Is(status)
	}
}
