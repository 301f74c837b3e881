package writes_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/fixtures/shop"
)

// onKafka runs a benchmark on Apache Kafka if its jars are at hand, and else on the embedded broker.
func onKafka(b *testing.B, run func(b *testing.B, brokers []string)) {
	options, name := broker.Options{Topics: []string{"changes"}}, "embedded"
	var kafka broker.Cluster
	if apache.Available() {
		kafka, name = must(apache.Start(options)), "apache"
	} else {
		kafka = must(broker.Start(options))
	}
	defer kafka.Close()
	b.Run(name, func(b *testing.B) { run(b, kafka.Addrs()) })
}

// timeEach reports the percentiles of a request made by one client.
func timeEach(b *testing.B, request func(n int)) {
	var took []time.Duration
	for b.Loop() {
		start := time.Now()
		request(len(took))
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkAccept times the 202 of a keyed photo ingest, while the jobs accepted
// before it run. Give it a count, such as -benchtime 500x: jobs.memory bounds the backlog.
func BenchmarkAccept(b *testing.B) {
	onKafka(b, func(b *testing.B, brokers []string) {
		for _, latency := range []time.Duration{0, 200 * time.Millisecond, 2 * time.Second} {
			b.Run(fmt.Sprint("upstream=", latency), func(b *testing.B) {
				m := openShop(b, brokers, true)
				p, alice, image := m.start(), m.as("alice"), string(shop.SampleImage(1))
				p.ended(p.submit("/v1/products/1/photos", image, alice), "succeeded", alice)
				for _, service := range m.Services() {
					service.SetLatency(latency)
				}
				var last string
				timeEach(b, func(n int) {
					last = p.submit("/v1/products/1/photos", image, alice, fmt.Sprint("Idempotency-Key: ", latency, n))
				})
				for _, service := range m.Services() {
					service.SetLatency(0)
				}
				p.ended(last, "succeeded", alice)
				p.awaitMetric("portico_jobs_unfinished 0")
			})
		}
	})
}

// BenchmarkJob times a job from its submission to its result, alone and while
// others to the same upstream are stuck.
func BenchmarkJob(b *testing.B) {
	onKafka(b, func(b *testing.B, brokers []string) {
		api := newRecorder(b)
		yaml := apiConfig(durable, "", "POST /jobs/{name}: {send: 'POST api:/{name}', timeout: 10m}")
		p := replica{scene.Start(b, yaml, scene.Env{"API": api.URL, "KAFKA_BROKER": brokers[0]}), b}
		quick := func(int) { p.post("/jobs/quick", "{}", "Prefer: respond-async, wait=60").Is(201) }
		quick(0)
		for _, stuck := range []int{0, 24} {
			for range stuck {
				api.hold("/stuck")
				p.submit("/jobs/stuck", "{}")
			}
			api.await("/stuck", stuck)
			b.Run("stuck="+strconv.Itoa(stuck), func(b *testing.B) { timeEach(b, quick) })
		}
	})
}

// BenchmarkCachedRead times a hit on a replica that has no writes, and on one that holds 2,000 jobs.
func BenchmarkCachedRead(b *testing.B) {
	onKafka(b, func(b *testing.B, brokers []string) {
		api := newRecorder(b)
		for _, c := range []struct {
			name, yaml string
			jobs       int
		}{{"no-writes", apiConfig(withKafka, notified, getItem), 0}, {"with-jobs", apiConfig(durable, notified, getItem, order), 2000}} {
			b.Run(c.name, func(b *testing.B) {
				p := replica{scene.Start(b, c.yaml, scene.Env{"API": api.URL, "KAFKA_BROKER": brokers[0]}), b}
				for range c.jobs {
					p.post("/orders", "{}", "Prefer: respond-async, wait=60").Is(201)
				}
				p.AwaitLease()
				p.Get("/items/1").Is(200)
				timeEach(b, func(int) { p.Get("/items/1").Has("Cache-Status", "portico; hit") })
			})
		}
	})
}
