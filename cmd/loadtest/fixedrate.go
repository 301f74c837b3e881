package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/portico-bff/portico/cmd/loadtest/report"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
	"github.com/portico-bff/portico/fixtures/shop"
)

// attack is open-loop load: requests leave on schedule whether or not earlier ones have been answered.
type attack struct {
	name   string // shown as progress; "" is silent
	rate   int    // a second
	count  int    // 0 runs until the context ends
	target func(n int) vegeta.Target
}

// outcome is what an attack got back.
type outcome struct {
	latencies map[int][]time.Duration // by status, ascending; status 0 is no answer
	sent      int
	hits      int // answers for which no upstream was asked
	partial   int
	rate      float64       // as achieved
	elapsed   time.Duration // until the last answer
	firstErr  string
}

func (o outcome) ok() []time.Duration { return o.latencies[http.StatusOK] }

// pacer sends a fixed number of requests at a constant rate.
type pacer struct {
	vegeta.ConstantPacer
	count int
}

func (p pacer) Pace(elapsed time.Duration, sent uint64) (time.Duration, bool) {
	if p.count > 0 && sent >= uint64(p.count) {
		return 0, true
	}
	return p.ConstantPacer.Pace(elapsed, sent)
}

func requestsIn(duration time.Duration, rate int) int {
	return max(int(duration.Seconds()*float64(rate)), 1)
}

func (a attack) run(ctx context.Context) outcome {
	transport := &http.Transport{MaxIdleConnsPerHost: 10_000, DisableCompression: true}
	defer transport.CloseIdleConnections()
	attacker := vegeta.NewAttacker(vegeta.Client(&http.Client{Transport: transport, Timeout: 30 * time.Second}), vegeta.MaxBody(0))
	defer context.AfterFunc(ctx, func() { attacker.Stop() })()
	var next atomic.Int64
	targeter := func(target *vegeta.Target) error {
		*target = a.target(int(next.Add(1) - 1))
		return nil
	}

	got := outcome{latencies: map[int][]time.Duration{}}
	var metrics vegeta.Metrics
	began, shown := time.Now(), time.Now()
	for result := range attacker.Attack(targeter, pacer{vegeta.Rate{Freq: a.rate, Per: time.Second}, a.count}, 0, "") {
		metrics.Add(result)
		got.add(result)
		if a.name != "" && time.Since(shown) >= time.Second {
			shown = time.Now()
			report.Progress("%s: %3.0f s, %d of %d answered, p50 %s ms, %d failed", a.name, time.Since(began).Seconds(), got.sent, a.count,
				report.Number(report.Milliseconds(metrics.Latencies.Quantile(0.5))), got.sent-len(got.ok()))
		}
	}
	metrics.Close()
	got.rate, got.elapsed = metrics.Rate, time.Since(began)
	for _, latencies := range got.latencies {
		slices.Sort(latencies)
	}
	return got
}

func (o *outcome) add(result *vegeta.Result) {
	o.sent++
	o.latencies[int(result.Code)] = append(o.latencies[int(result.Code)], result.Latency)
	if strings.Contains(result.Headers.Get("Cache-Status"), "; hit") {
		o.hits++
	}
	if result.Headers.Get(partialHeader) != "" {
		o.partial++
	}
	if o.firstErr == "" {
		o.firstErr = result.Error
	}
}

// failure is nil if every answer was a 200.
func (o outcome) failure() error {
	if failed := o.sent - len(o.ok()); failed > 0 {
		return fmt.Errorf("%d of %d requests failed, the first with: %s", failed, o.sent, o.firstErr)
	}
	return nil
}

func percentile(sorted []time.Duration, q float64) string {
	if len(sorted) == 0 {
		return "-"
	}
	return report.Number(report.Milliseconds(report.Quantile(sorted, q)))
}

// searchPages asks a server for each of the shop's pages in turn.
func searchPages(addr string) func(int) vegeta.Target {
	return func(n int) vegeta.Target {
		return vegeta.Target{Method: http.MethodGet, URL: "http://" + addr + rig.PagePath(n%rig.Pages)}
	}
}

// whileChanging runs work while random products get a new price, so many times a second. Each change is a
// PUT to the shop, which announces it through Kafka.
func whileChanging(ctx context.Context, backend *rig.Backend, rate int, work func() error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changes := attack{rate: rate, target: func(n int) vegeta.Target {
		return vegeta.Target{
			Method: http.MethodPut,
			URL:    backend.Products.URL() + "/products/" + strconv.Itoa(1+rand.IntN(shop.ProductCount)),
			Body:   fmt.Appendf(nil, `{"price": %d.5}`, 10+n%990),
		}
	}}
	done := make(chan outcome, 1)
	go func() { done <- changes.run(ctx) }()
	err := work()
	stop()
	made := <-done
	switch {
	case err != nil:
		return err
	case made.failure() != nil:
		return fmt.Errorf("change products: %w", made.failure())
	case made.sent > rate && made.rate < 0.9*float64(rate):
		return fmt.Errorf("this machine made only %.0f changes a second, not %d", made.rate, rate)
	}
	return nil
}
