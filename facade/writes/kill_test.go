package writes_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/process"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/fixtures/shop"
)

// spawned is a replica in a process of its own.
type spawned struct {
	*process.Process
	url, admin string
}

// spawn serves a config that takes its addresses from the variables that the shop's does.
func spawn(t *testing.T, config string, env scene.Env) spawned {
	t.Helper()
	addrs := must(process.FreeAddrs(2))
	variables := []string{"PORTICO_LISTEN=" + addrs[0], "PORTICO_ADMIN_LISTEN=" + addrs[1]}
	for name, value := range env {
		variables = append(variables, name+"="+value)
	}
	p := must(process.Start(process.Options{Path: must(process.Build("portico")), Args: []string{"serve", "--config", config}, Env: variables}))
	t.Cleanup(p.Kill)
	if err := p.WaitLease("http://" + addrs[1]); err != nil {
		t.Fatal(err)
	}
	return spawned{p, "http://" + addrs[0], "http://" + addrs[1]}
}

func TestWhatAKilledReplicaWasSendingIsUnknownAndNeverSentAgain(t *testing.T) {
	s := newStage(t)
	yaml := "listen: ${PORTICO_LISTEN:-127.0.0.1:0}\nadmin: {listen: '${PORTICO_ADMIN_LISTEN:-127.0.0.1:0}'}\n" + apiConfig(durable, "",
		"POST /orders: {send: 'POST api:/orders', timeout: 4s}",
		"POST /plain: {steps: [{send: 'POST api:/plain', timeout: 6s}, 'POST api:/never']}",
		"POST /safe: {steps: [{send: 'PUT api:/safe', timeout: 6s}, 'POST api:/next']}")
	config := filepath.Join(t.TempDir(), "portico.yaml")
	if err := os.WriteFile(config, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	victim := spawn(t, config, scene.Env{"API": s.api.URL, "KAFKA_BROKER": s.kafka.Addrs()[0]})
	client := s.start(apiConfig("", "", order)) // it holds no share of the jobs
	for _, path := range []string{"/orders", "/plain", "/safe"} {
		s.api.hold(path)
	}
	plain, safe := client.submit(victim.url+"/plain", "{}"), client.submit(victim.url+"/safe", "{}")
	s.api.await("/plain", 1)
	s.api.await("/safe", 1)
	lost := client.begin(victim.url+"/orders", "{}", key)
	s.api.await("/orders", 1)
	victim.Kill()
	lost().Is(0)

	heir := s.start(yaml)
	var repeat scene.Answer
	poll.Eventually(t, "the claim's time has passed", func() bool {
		repeat = heir.post("/orders", "{}", key)
		return repeat.Status != http.StatusConflict && repeat.Status != http.StatusServiceUnavailable
	})
	repeat.Is(502).Has("Portico-Outcome", "unknown")
	same(t, "history", history(heir.ended(plain, "unknown")), "step1 unknown")
	same(t, "history", history(heir.ended(safe, "succeeded")), "step1 unknown, step1 succeeded, step2 succeeded")
	for path, calls := range map[string]int{"/orders": 1, "/plain": 1, "/never": 0, "/safe": 2, "/next": 1} {
		s.api.expect(path, calls)
	}
}

func TestIngestSurvivesKills(t *testing.T) {
	s := newStage(t)
	ingestUnderFire(t, s.kafka.Addrs(), fire{jobs: 40, replicas: 2, kills: 1, flaky: 0.1})
}

func TestAThousandIngestJobsSurviveKillsOnApacheKafka(t *testing.T) {
	if !apache.Available() {
		t.Skip("set " + apache.LibsVariable + " to run this on Apache Kafka")
	}
	kafka := must(apache.Start(broker.Options{Topics: []string{"changes"}, Partitions: 3}))
	t.Cleanup(kafka.Close)
	ingestUnderFire(t, kafka.Addrs(), fire{jobs: 1000, replicas: 3, kills: 5, flaky: 0.2})
}

type fire struct {
	jobs, replicas, kills int
	flaky                 float64
}

const ingestPatience = 4 * time.Minute

// patiently outlasts one poll, for a run that is long on a loaded machine.
func patiently(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); poll.Until(t.Context(), what, done) != nil; {
		if time.Since(start) > ingestPatience {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// ingestUnderFire gives products 1 to f.jobs new photos, in waves. In each wave it
// kills a replica while calls are at the shop, done but unanswered.
func ingestUnderFire(t *testing.T, brokers []string, f fire) {
	m, receiver := openShop(t, brokers, true), newRecorder(t)
	m.env["CALLBACK_URL"] = receiver.URL + "/hooks"
	client := replica{scene.Start(t, apiConfig("", "", order), scene.Env{"API": receiver.URL}), t}
	var replicas []spawned
	for range f.replicas {
		replicas = append(replicas, spawn(t, shopConfig, m.env))
	}
	photosIn := func(r spawned) (urls map[int64]string) {
		urls = map[int64]string{}
		for page := 1; page <= f.jobs/shop.PageSize; page++ {
			for _, item := range client.Get(r.url + "/v1/search?page=" + strconv.Itoa(page)).At("items").Array() {
				urls[item.Get("id").Int()] = item.Get("photo.url").Str
			}
		}
		return urls
	}
	survivor := replicas[0]
	photosIn(survivor) // so that it has pages to evict

	m.Photos.SetFault(shop.Fault{Flaky: f.flaky})
	m.Products.SetFault(shop.Fault{Flaky: f.flaky, Drop: true})
	receiver.script("/hooks", answers(500, 0, 503)...)
	alice, productOf := m.as("alice"), map[string]int64{}
	for wave, size := 0, f.jobs/f.kills; wave < f.kills; wave++ {
		victim := 1 + wave%(f.replicas-1)
		awaitShare(t, client, replicas[victim], alice)
		// So slow that the jobs are still at the shop when the last has been submitted, however long that takes.
		m.Photos.SetLatency(3 * time.Second)
		for first := wave*size + 1; first <= (wave+1)*size; first += 2 {
			for i, job := range submitPhotos(t, client, replicas[first%f.replicas], alice, receiver.URL+"/hooks", first, first+1) {
				productOf[job.Str] = int64(first + i)
			}
		}
		patiently(t, "the victim is in the middle of a step", func() bool { return replicas[victim].sending(client) })
		replicas[victim].Kill()
		m.Photos.SetLatency(200 * time.Millisecond)
		replicas[victim] = spawn(t, shopConfig, m.env)
	}

	delivered := map[string]gjson.Result{}
	patiently(t, "every callback has come", func() bool {
		calls := receiver.at("/hooks")
		for _, c := range calls[min(3, len(calls)):] {
			if id := c.Header.Get("webhook-id"); !delivered[id].Exists() && signedBy(secret, c.Header, c.Body) {
				delivered[id] = gjson.Get(c.Body, "data")
			}
		}
		return len(delivered) >= f.jobs
	})
	m.Photos.SetFault(shop.Fault{})
	m.Products.SetFault(shop.Fault{})
	m.Photos.SetLatency(0)

	want, attempts, cutOff := map[int64]string{}, 0, 0
	for id, product := range productOf {
		job := delivered[id]
		same(t, "the state in "+job.Raw, job.Get("state").Str, "succeeded")
		same(t, "the state at its URL", client.Get(replicas[product%2].url+job.Get("url").Str, alice).At("state").Str, "succeeded")
		want[product] = job.Get("result.body.url").Str
		attempts, cutOff = attempts+int(job.Get("attempts.#").Int()), cutOff+strings.Count(job.Get("attempts").Raw, "this step stopped")
	}
	for effect, service := range map[shop.Effect]*shop.Service{shop.Uploaded: m.Photos, shop.Thumbnailed: m.Photos, shop.PhotoRecorded: m.Products, shop.Reindexed: m.Search} {
		tally := service.Effects(effect)
		same(t, fmt.Sprint("subjects and times of ", effect), [2]int{len(tally), tally.Total()}, [2]int{f.jobs, f.jobs})
	}
	for _, r := range replicas {
		patiently(t, "the search pages show the new photos", func() bool { return fmt.Sprint(photosIn(r)) == fmt.Sprint(want) })
	}
	if cutOff == 0 {
		t.Error("no kill fell in the middle of a step")
	}
	t.Logf("%d jobs, %d kills, %d attempts (%d cut off by a kill), %d callback deliveries", f.jobs, f.kills, attempts, cutOff, len(receiver.at("/hooks"))-3)
}

// submitPhotos sends one bulk submission as a phone would: again, until it is accepted.
func submitPhotos(t *testing.T, client replica, to spawned, user, callback string, products ...int) []gjson.Result {
	var items []string
	for _, id := range products {
		items = append(items, fmt.Sprintf(`{"product": %d, "image": %q}`, id, base64.StdEncoding.EncodeToString(shop.SampleImage(id))))
	}
	var answer scene.Answer
	patiently(t, "the photos are accepted", func() bool {
		answer = client.post(to.url+"/v1/photos", `{"items": [`+strings.Join(items, ",")+`]}`, user, "Callback-Url: "+callback, fmt.Sprint("Idempotency-Key: ", products))
		return answer.Status != http.StatusServiceUnavailable
	})
	return answer.Is(202).At("jobs.#.id").Array()
}

// awaitShare returns once a replica works on jobs. It tells by orders, which the tallies leave out.
func awaitShare(t *testing.T, client replica, r spawned, user string) {
	patiently(t, "the replica has a share of the jobs", func() bool {
		client.post(r.url+"/v1/orders", basket, user, "Prefer: respond-async, wait=1")
		return strings.Contains(client.Get(r.admin+"/metrics").Body, "portico_job_attempts_total")
	})
}

func (r spawned) sending(client replica) bool {
	return client.Get(r.admin+"/status").At(`upstreams.#(name=="photos").active`).Int() > 1
}
