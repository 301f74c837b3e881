package writes_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/fixtures/shop"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timeouts, so more may run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.updateServerDate.func1"),
		goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*workerPool).Start.func2"))
}

const (
	secret      = "the-first-secret-of-thirty-two-characters"
	otherSecret = "the-second-secret-of-thirty-two-characters"

	withKafka  = "notifications: {kafka: {brokers: ['${KAFKA_BROKER}'], topics: [changes]}}\n"
	withSecret = "jobs: {secret: " + secret + ", callbacks: ['${API}/hooks']}\n"

	async    = "Prefer: respond-async"
	jsonType = "Content-Type: application/json"
	order    = "POST /orders: {send: 'POST api:/orders', timeout: 30s}"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stage is an upstream, api, and a broker, for any number of replicas.
type stage struct {
	t     *testing.T
	api   *recorder
	kafka *broker.Broker
}

func newStage(t *testing.T) *stage {
	t.Parallel()
	kafka := must(broker.Start(broker.Options{Topics: []string{"changes"}, Dir: t.TempDir()}))
	t.Cleanup(kafka.Close)
	return &stage{t, newRecorder(t), kafka}
}

// apiConfig has these top-level sections, api with these further keys, and endpoints of a line each.
func apiConfig(sections, keys string, endpoints ...string) string {
	return fmt.Sprintf("%supstreams:\n  api: {url: '${API}', %s}\nendpoints:\n  %s\n", sections, keys, strings.Join(endpoints, "\n  "))
}

func (s *stage) start(yaml string) replica {
	return replica{scene.Start(s.t, yaml, scene.Env{"API": s.api.URL, "KAFKA_BROKER": s.kafka.Addrs()[0]}), s.t}
}

type replica struct {
	*scene.Portico
	t testing.TB
}

func (r replica) send(method, path, body string, headers ...string) scene.Answer {
	return r.Do(context.Background(), method, path, body, headers...)
}

func (r replica) post(path, body string, headers ...string) scene.Answer {
	return r.send(http.MethodPost, path, body, headers...)
}

// begin starts a post and returns the way to wait for it.
func (r replica) begin(path, body string, headers ...string) func() scene.Answer {
	done := make(chan scene.Answer, 1)
	go func() { done <- r.post(path, body, headers...) }()
	return func() scene.Answer { return <-done }
}

// submit starts a job and returns its URL.
func (r replica) submit(path, body string, headers ...string) string {
	r.t.Helper()
	return r.post(path, body, append(headers, async)...).Is(http.StatusAccepted).Header.Get("Location")
}

// ended waits for a job to end, and fails unless it ends in this state.
func (r replica) ended(url, state string, headers ...string) (job scene.Answer) {
	r.t.Helper()
	poll.Eventually(r.t, "the job ends", func() bool {
		job = r.Get(url, headers...)
		return job.At("result").Exists()
	})
	if job.At("state").Str != state {
		r.t.Fatalf("want a job that is %s, got %s", state, job.Body)
	}
	return job
}

func (r replica) awaitMetric(line string) {
	r.t.Helper()
	poll.Eventually(r.t, "the metrics have "+line, func() bool { return strings.Contains(r.Get(r.AdminURL+"/metrics").Body, line+"\n") })
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

type call struct {
	Method, URI, Body string
	Header            http.Header
}

// recorder is an upstream that keeps each request whole. Unless told otherwise
// it succeeds, with the number of calls that the path has had.
type recorder struct {
	*httptest.Server
	t       testing.TB
	mu      sync.Mutex
	calls   map[string][]call
	scripts map[string][]http.HandlerFunc
}

func newRecorder(t testing.TB) *recorder {
	r := &recorder{t: t, calls: map[string][]call{}, scripts: map[string][]http.HandlerFunc{}}
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // a killed replica's body is cut short
	path := request.URL.Path
	r.mu.Lock()
	r.calls[path] = append(r.calls[path], call{request.Method, request.RequestURI, string(body), request.Header})
	status := http.StatusCreated
	if request.Method == http.MethodGet {
		status = http.StatusOK
	}
	answer := reply(status, fmt.Sprintf(`{"n":%d}`, len(r.calls[path])))
	if script := r.scripts[path]; len(script) > 0 {
		answer, r.scripts[path] = script[0], script[1:]
	}
	r.mu.Unlock()
	answer(w, request)
}

// script sets the next answers at a path.
func (r *recorder) script(path string, answers ...http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scripts[path] = append(r.scripts[path], answers...)
}

// hold keeps back the next answer at a path until release.
func (r *recorder) hold(path string) (release func()) {
	released := make(chan struct{})
	r.script(path, func(w http.ResponseWriter, request *http.Request) {
		select {
		case <-released:
			reply(http.StatusCreated, `{"held":true}`)(w, request)
		case <-request.Context().Done():
		}
	})
	release = sync.OnceFunc(func() { close(released) })
	r.t.Cleanup(release)
	return release
}

func (r *recorder) at(path string) []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls[path])
}

func (r *recorder) await(path string, calls int) []call {
	r.t.Helper()
	poll.Eventually(r.t, fmt.Sprintf("%s has had %d calls", path, calls), func() bool { return len(r.at(path)) >= calls })
	return r.at(path)
}

func (r *recorder) expect(path string, calls int) []call {
	r.t.Helper()
	same(r.t, "calls to "+path, len(r.at(path)), calls)
	return r.at(path)
}

func reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // fails only if the client has gone
	}
}

func drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// dump returns the value of every record in a topic.
func dump(t *testing.T, brokers []string, topic string) (values []string) {
	log := tail.NewTopic(cluster.Options{Brokers: brokers}, topic, nil)
	defer log.Close()
	must(log.Scan(t.Context(), tail.Mark{}, must(log.Ends(t.Context())), func(r tail.Record) bool {
		values = append(values, string(r.Value))
		return true
	}))
	return values
}

// mall is the mock shop and the variables that its config needs.
type mall struct {
	*shop.Shop
	t   testing.TB
	env scene.Env
}

const shopConfig = "../../fixtures/configs/shop.yaml"

// openShop starts a shop. Unless it announces, only Portico can tell its replicas of a write.
func openShop(t testing.TB, brokers []string, announces bool) mall {
	var options shop.Options
	if announces {
		options.Publisher = bus.NewKafkaPublisher(cluster.Options{Brokers: brokers}, "changes")
		t.Cleanup(func() { _ = options.Publisher.Close() }) // always nil
	}
	s := must(shop.Start(options))
	t.Cleanup(s.Close)
	return mall{s, t, scene.Env{
		"KAFKA_BROKER": brokers[0], "JOBS_SECRET": secret, "SEARCH_URL": s.Search.URL(), "PRODUCTS_URL": s.Products.URL(), "PHOTOS_URL": s.Photos.URL(),
	}}
}

func (m mall) start() replica {
	// The shop's one second is too little for a loaded machine.
	yaml := strings.ReplaceAll(string(must(os.ReadFile(shopConfig))), "\n    url: ${", "\n    timeout: 20s\n    url: ${")
	r := replica{scene.Start(m.t, yaml, m.env), m.t}
	r.AwaitLease()
	return r
}

func (m mall) as(user string) string { return "Authorization: Bearer " + must(m.Issuer.Token(user)) }
