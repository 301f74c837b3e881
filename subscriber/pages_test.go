package subscriber_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
)

// site is a façade on the embedded broker, with two upstreams, a and b, on one origin.
type site struct {
	*scene.Portico
	w       *world
	origin  *scene.Origin
	client  *kgo.Client
	config  string
	env     scene.Env
	version atomic.Int64
}

const upstreamsAB = `
admin: {token: t}
endpoints:
  GET /a/{kind}/{id}: {get: "a:/{kind}/{id}", timeout: 30s}
  GET /b/{kind}/{id}: {get: "b:/{kind}/{id}", timeout: 30s}
upstreams:
  a: {url: "${API}/a", notified: true, settle: 0s, audit: 0s, timeout: 30s}
  b: {url: "${API}/b", notified: true, settle: 0s, audit: 0s, timeout: 30s}
`

// rows maps Debezium's records to /a/p/{id}.
const rows = `{name: rows, url: "${API}/a/p/{id}", vars: {id: after.id}, type: op}`

// newSite takes the keys of notifications.kafka, but for brokers.
func newSite(t *testing.T, keys string) *site {
	t.Parallel()
	s := &site{origin: scene.NewOrigin(t)}
	s.w = newWorld(t, embedded(t, broker.Options{Topics: []string{"changes", "rows", "beats"}}), nil)
	s.client = s.w.producer()
	s.config = fmt.Sprintf("notifications: {max_lag: %s, kafka: {brokers: [%q], %s}}%s", maxLag, s.w.Addrs()[0], keys, upstreamsAB)
	s.env = scene.Env{"API": s.origin.URL}
	for _, path := range []string{"/a/p/7", "/a/p/8", "/a/p/73", "/a/q/7", "/b/p/7"} {
		s.origin.Handle(path, func(w http.ResponseWriter, r *http.Request) { scene.WriteJSON(w, r, fmt.Sprint(s.version.Load())) })
	}
	s.Portico = s.replica()
	return s
}

func (s *site) replica() *scene.Portico { return scene.Start(s.w.T, s.config, s.env) }

// keep caches pages under a lease, then changes them all at the origin.
func (s *site) keep(p *scene.Portico, paths ...string) {
	p.AwaitLease()
	for _, path := range paths {
		p.Get(path).Is(200)
	}
	s.version.Add(1)
}

// send returns once the façade has read the record.
func (s *site) send(topic string, r *kgo.Record) {
	r.Topic = topic
	s.w.send(s.client, r)
	acked := time.Now()
	poll.Eventually(s.w, "the record is read", func() bool {
		return s.Status().Lease.AgeSeconds < time.Since(acked).Seconds()-0.001 && s.Status().Lease.Lag == 0
	})
}

// renews waits for what, without the right eviction, takes an hour. A lease
// that lapses on a busy machine can only make it pass too soon, never fail.
func (s *site) renews(p *scene.Portico, path string) {
	s.w.Helper()
	poll.Eventually(s.w, path+" is renewed", func() bool { return p.Get(path).Body == fmt.Sprint(s.version.Load()) })
}

// leased waits for a hit on a copy older than max_lag, which only a lease
// allows. meanwhile runs before each request.
func (s *site) leased(path string, meanwhile func()) {
	s.w.Helper()
	fetched := time.Now()
	poll.Eventually(s.w, path+" stays a hit", func() bool {
		meanwhile()
		asked := time.Now()
		if !s.Get(path).Hit() {
			fetched = time.Now()
		}
		return asked.Sub(fetched) > 2*maxLag
	})
}

func pause() { time.Sleep(10 * time.Millisecond) }

func withHeaders(value []byte, pairs ...string) *kgo.Record {
	r := &kgo.Record{Value: value}
	for i := 0; i < len(pairs); i += 2 {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return r
}

func TestEventsAsProducersSendThemEvict(t *testing.T) {
	s := newSite(t, "topics: [changes]")
	products := s.origin.URL + "/a/p"
	records := []*kgo.Record{
		// The first three are what the CloudEvents SDK for Python 2.2 writes.
		withHeaders([]byte(`{"id": 7}`), "ce_type", "com.example.product.updated", "ce_source", products, "ce_subject", "7", "ce_id", "1", "ce_specversion", "1.0", "ce_time", "2027-01-04T17:01:24.843806Z"),
		withHeaders([]byte{}, "ce_type", "product.deleted", "ce_source", products+"/7", "ce_id", "1", "ce_specversion", "1.0"),
		withHeaders([]byte{}, "ce_type", "product.updated", "ce_source", s.origin.URL, "ce_subject", "a/p/7", "ce_id", "1", "ce_specversion", "1.0"),
		withHeaders(nil, "ce_type", "x", "ce_source", "urn:shop", "ce_subject", products+"/7", "ce_specversion", "1.0"),
		withHeaders([]byte("\x08\x07"), "ce_type", "x", "ce_subject", products+"/7", "ce_specversion", "1.0", "content-type", "application/protobuf"),
		kgo.StringRecord(`{"type":"update","url":"` + products + `/7","timestamp":"2027-01-04T17:01:24Z"}`),
		kgo.StringRecord(`{"specversion":"1.0","type":"x","subject":"` + products + `/7","time":"2027-01-04T17:01:24.5"}`),
		kgo.StringRecord(`{"type":"update","url":"` + products + `/7","row":"` + strings.Repeat("x", 3<<19) + `"}`),
	}
	s.client = s.w.producer(kgo.ProducerBatchMaxBytes(2 << 20))
	for _, record := range records {
		s.keep(s.Portico, "/a/p/7")
		s.send("changes", record)
		s.renews(s.Portico, "/a/p/7")
	}
	if got := s.Status().Events; got.Applied != uint64(len(records)) || got.Skipped != 0 {
		t.Errorf("the events are %+v", got)
	}
}

func TestABinaryCloudEventCanBePosted(t *testing.T) {
	s := newSite(t, "topics: [changes]")
	s.keep(s.Portico, "/a/p/7")
	s.Do(t.Context(), "POST", s.AdminURL+"/events", "", "Authorization: Bearer t",
		"ce-specversion: 1.0", "ce-id: 1", "ce-type: product.updated", "ce-source: "+s.origin.URL+"/a/p/7").Is(204)
	s.Get("/a/p/7").Shows("1")
}

func TestAPostedEventIsListedOnceAndWithoutSecrets(t *testing.T) {
	s := newSite(t, "topics: [changes]")
	s.AwaitLease()
	event := `{"type":"update","url":"https://ann:p@ss-secret@elsewhere.example/@p/1#secret?secret"}`
	s.Do(t.Context(), "POST", s.AdminURL+"/events", event, "Authorization: Bearer t").Is(204)
	s.send("changes", kgo.StringRecord(eventJSON(s.origin.URL+"/a/p/7")))
	got := s.Status().Events
	if got.Unmatched != 1 || len(got.Latest) != 2 || got.LastUnmatched.URL != "https://elsewhere.example/@p/1" {
		t.Errorf("the events are %+v", got)
	}
	if log := s.Log(); !strings.Contains(log, "matches no upstream") || strings.Contains(log, "secret") {
		t.Errorf("the log is %s", log)
	}
}

func TestAGapReportedToOneReplicaReachesAll(t *testing.T) {
	s := newSite(t, "topics: [changes]")
	other := s.replica()
	s.keep(other, "/a/p/7", "/b/p/7")
	s.Do(t.Context(), "POST", s.AdminURL+"/events", "[]", "Authorization: Bearer t", "Portico-Gap: true").Is(204)
	s.renews(other, "/a/p/7")
	s.renews(other, "/b/p/7")
	if got := other.Status().Events; got.Skipped != 0 {
		t.Errorf("the events are %+v", got)
	}
}

func TestSettleAppliesOnEveryReplicaAfterAGap(t *testing.T) {
	s := newSite(t, "topics: [changes]")
	first := s.Portico
	s.config = strings.ReplaceAll(s.config, "settle: 0s", "settle: 3s")
	s.Portico = s.replica()
	time.Sleep(3 * time.Second) // start-up settles too
	s.leased("/a/p/7", pause)
	s.origin.Calls()

	first.Do(t.Context(), "POST", first.AdminURL+"/events", "[]", "Authorization: Bearer t", "Portico-Gap: true").Is(204)
	poll.Eventually(t, "the lagging service is asked again", func() bool { return s.Get("/a/p/7").Body == "0" && len(s.origin.Calls()) > 0 })
	s.version.Add(1)
	s.renews(s.Portico, "/a/p/7")
}

func TestATopicThatCanMatchNoUpstreamIsLogged(t *testing.T) {
	s := newSite(t, `topics: [{name: rows, url: "https://typo.example/p/{id}", vars: {id: id}}]`)
	s.AwaitLease()
	if log := s.Log(); !strings.Contains(log, "under no upstream") || !strings.Contains(log, "topic=rows") {
		t.Errorf("the log is %s", log)
	}
}

func TestADecimalKeyEvictsOnlyItsPage(t *testing.T) {
	s := newSite(t, "topics: ["+rows+"]")
	s.keep(s.Portico, "/a/p/73")
	record := func() {
		s.send("rows", kgo.KeyStringRecord(`{"id":"SQ=="}`, `{"op":"u","before":null,"after":{"id":"SQ=="}}`))
	}
	record()
	s.renews(s.Portico, "/a/p/73")
	s.leased("/a/p/7", record)
	if topic := s.Status().Topics[0]; topic.Unexpected == 0 || !strings.Contains(topic.LastFault, "base64") || !strings.Contains(s.Log(), "unexpected form") {
		t.Errorf("the topic is %+v", topic)
	}
}

func TestAnUnreadableRecordRenewsOnlyWhatItMayConcern(t *testing.T) {
	s := newSite(t, "topics: ["+rows+", {name: changes, upstreams: [b]}]")
	s.keep(s.Portico, "/a/p/7", "/a/p/8")
	truncate := func() { s.send("rows", kgo.StringRecord(`{"op":"t"}`)) }
	truncate()
	s.renews(s.Portico, "/a/p/7")
	s.renews(s.Portico, "/a/p/8")
	s.leased("/a/q/7", truncate)

	s.keep(s.Portico, "/b/p/7")
	garbage := func() { s.send("changes", kgo.StringRecord("?")) }
	garbage()
	s.renews(s.Portico, "/b/p/7")
	s.leased("/a/q/7", garbage)
}

func TestAFloodOfUnreadableRecordsCostsNoMoreThanALostLease(t *testing.T) {
	s := newSite(t, "topics: [changes]")
	s.AwaitLease()
	began := time.Now()
	for range 200 {
		s.w.send(s.client, &kgo.Record{Topic: "changes", Value: []byte("?")})
		s.Get("/a/p/7").Is(200)
	}
	if calls, most := len(s.origin.Calls()), int(time.Since(began)/maxLag)+3; calls > most {
		t.Errorf("the origin had %d calls, want at most %d", calls, most)
	}
}

func TestRecordsThatFailTheConditionCostNothing(t *testing.T) {
	s := newSite(t, `topics: [{name: rows, url: "${API}/a/p/{id}", vars: {id: id}, when: "this.kind == 'product'"}]`)
	s.leased("/a/p/7", func() { s.send("rows", kgo.StringRecord(`{"kind":"user"}`)) })
	s.keep(s.Portico, "/a/p/7")
	s.send("rows", kgo.StringRecord(`{"kind":"product","id":7}`))
	s.renews(s.Portico, "/a/p/7")
	if topic := s.Status().Topics[0]; topic.Ignored == 0 || topic.Skipped != 0 {
		t.Errorf("the topic is %+v", topic)
	}
}

func TestAMissingTopicAffectsOnlyTheUpstreamsThatDependOnIt(t *testing.T) {
	s := newSite(t, `topics: [changes, {name: empty, url: "${API}/a/p/{id}", vars: {id: after.id}}]`)
	s.leased("/b/p/7", pause)
	s.Get("/a/p/7").Shows("0")
	s.version.Add(1)
	s.renews(s.Portico, "/a/p/7")

	// An upstream that a reload puts under the topic's url loses its lease too.
	must(t, s.ReloadWith(strings.Replace(s.config, `/b", `, `/b", aliases: ["${API}/a/p"], `, 1)))
	s.Get("/b/p/7").Is(200)
	s.version.Add(1)
	s.renews(s.Portico, "/b/p/7")

	must(t, s.w.admin.CreateTopic("empty", 1, nil))
	s.leased("/a/p/7", pause)
	s.leased("/b/p/7", pause)
}

func TestAnUpstreamAddedByAReloadGetsALease(t *testing.T) {
	s := newSite(t, "topics: [changes]")
	s.AwaitLease()
	must(t, s.ReloadWith(strings.NewReplacer(`"b:`, `"c:`, "  b: ", "  c: ").Replace(s.config)))
	s.leased("/b/p/7", pause)
}

func TestASilentTopicTakesAwayTheLease(t *testing.T) {
	s := newSite(t, "topics: [{name: beats, heartbeat: 1s, upstreams: [a]}, changes]")
	beat := func() {
		s.w.send(s.client, &kgo.Record{Topic: "beats", Value: []byte(`{"ts_ms":1}`)})
		pause()
	}
	s.leased("/a/p/7", beat)
	s.leased("/a/p/8", beat)
	s.version.Add(1)
	time.Sleep(time.Second + maxLag) // the bound under test
	s.Get("/a/p/7").Shows("1")
	s.Get(s.AdminURL + "/readyz").Says(`"lease":false`).Says("silent")
	s.leased("/b/p/7", pause)

	// The record for /a/p/8 may be far behind the first heartbeat.
	s.leased("/a/p/7", beat)
	s.Get("/a/p/8").Shows("1")
	if got := s.Status().Events; got.Skipped != 0 || got.Applied != 0 {
		t.Errorf("heartbeats were taken for events: %+v", got)
	}
}
