package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/portico-bff/portico/cmd/loadtest/report"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
	"github.com/portico-bff/portico/fixtures/shop"
)

// rateFlags is shared by the fixed-rate commands.
type rateFlags struct {
	Rate         int           `default:"1000" help:"Requests a second for pages that should be cached."`
	UncachedRate int           `default:"20" help:"Requests a second for pages that are not."`
	Duration     time.Duration `default:"8s" help:"Length of each scenario."`
	Plot         string        `default:"loadtest-latency.svg" help:"Where to write the latency plot: .svg, .png or .pdf."`
}

func (f rateFlags) validate() error {
	return positive("--rate, --uncached-rate and --duration", int64(f.Rate), int64(f.UncachedRate), int64(f.Duration))
}

type scenario struct {
	name string
	outcome
	calls string // upstream calls, where they can be counted
}

// show prints the table, draws the plot, and fails if any request did.
func (f rateFlags) show(scenarios []scenario) error {
	rows := [][]string{{"scenario", "requests", "rate/s", "p50 ms", "p99 ms", "failed", "partial", "hits", "upstream calls"}}
	var curves []report.Latencies
	var failures []error
	for _, s := range scenarios {
		rows = append(rows, []string{
			s.name, strconv.Itoa(s.sent), report.Number(s.rate), percentile(s.ok(), 0.5), percentile(s.ok(), 0.99),
			strconv.Itoa(s.sent - len(s.ok())), strconv.Itoa(s.partial), fmt.Sprintf("%.0f%%", 100*float64(s.hits)/float64(s.sent)), s.calls,
		})
		if len(s.ok()) > 0 {
			curves = append(curves, report.Latencies{Name: s.name, Sorted: s.ok()})
		}
		if err := s.failure(); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	report.Table(rows)
	if len(curves) > 0 {
		failures = append(failures, report.LatencyChart(f.Plot, curves))
	}
	return errors.Join(failures...)
}

type scenariosCommand struct {
	binaryFlag
	rateFlags
	Latency time.Duration `default:"50ms" help:"How long each of the shop's answers takes."`
	Changes int           `default:"20" help:"Products changed a second in the last scenario."`
}

func (c *scenariosCommand) Validate() error {
	return errors.Join(c.validate(), positive("--changes", int64(c.Changes)))
}

func (c *scenariosCommand) Run(ctx context.Context) error {
	report.Progress("starting the shop, a broker and Portico")
	r, err := rig.New(rig.Options{Portico: c.Portico})
	if err != nil {
		return err
	}
	defer r.Close()
	cached, err := startStack(r, shop.Options{Latency: c.Latency}, rig.Settings{})
	if err != nil {
		return err
	}
	backend := cached.backend
	uncached, err := r.Portico(backend, rig.Settings{CacheSize: "0"})
	if err != nil {
		return err
	}

	var scenarios []scenario
	play := func(name, addr string, rate, count int) {
		before := backend.Reads()
		got := attack{name: name, rate: rate, count: count, target: searchPages(addr)}.run(ctx)
		calls := backend.Reads() - before
		scenarios = append(scenarios, scenario{name, got, fmt.Sprintf("%d (%s a page)", calls, report.Number(float64(calls)/float64(got.sent)))})
	}
	few, many := requestsIn(c.Duration, c.UncachedRate), requestsIn(c.Duration, c.Rate)
	play("sequential, uncached", r.Origin(backend).Addr, c.UncachedRate, few)
	play("parallel, uncached", uncached.Addr, c.UncachedRate, few)
	play("cold", cached.portico.Addr, c.UncachedRate, min(few, rig.Pages))

	report.Progress("filling the cache with all %d pages", rig.Pages)
	setLatency(backend, 0)
	if err := warm(ctx, cached.portico, rig.Pages, plainPages("", rig.Pages)); err != nil {
		return err
	}
	setLatency(backend, c.Latency)
	play("cached", cached.portico.Addr, c.Rate, many)
	err = whileChanging(ctx, backend, c.Changes, func() error {
		play(fmt.Sprintf("cached, %d changes/s", c.Changes), cached.portico.Addr, c.Rate, many)
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return c.show(scenarios)
}

func setLatency(backend *rig.Backend, latency time.Duration) {
	for _, service := range backend.Services() {
		service.SetLatency(latency)
	}
}

type aimCommand struct {
	rateFlags
	URLs   []string `arg:"" name:"url" help:"Pages to ask for, in turn. {n} in one stands for each number from 1 to --pages."`
	Pages  int      `default:"100" help:"How far {n} counts."`
	Header []string `short:"H" sep:"none" help:"A header to send, as 'Name: value'. May be repeated."`
}

func (c *aimCommand) Validate() error {
	return errors.Join(c.validate(), positive("--pages", int64(c.Pages)))
}

func (c *aimCommand) Run(ctx context.Context) error {
	header, err := rig.ParseHeaders(c.Header)
	if err != nil {
		return err
	}
	var urls []string
	for _, pattern := range c.URLs {
		if parsed, err := url.Parse(strings.ReplaceAll(pattern, "{n}", "1")); err != nil || parsed.Host == "" {
			return fmt.Errorf("%q is no URL: write it as http://127.0.0.1:8080/v1/search?page={n}", pattern)
		}
		for n := range c.Pages {
			if n == 0 || strings.Contains(pattern, "{n}") {
				urls = append(urls, strings.ReplaceAll(pattern, "{n}", strconv.Itoa(n+1)))
			}
		}
	}
	play := func(name string, rate, count int) scenario {
		target := func(n int) vegeta.Target {
			return vegeta.Target{Method: http.MethodGet, URL: urls[n%len(urls)], Header: header}
		}
		return scenario{name, attack{name: name, rate: rate, count: count, target: target}.run(ctx), "-"}
	}
	scenarios := []scenario{play("each page once", c.UncachedRate, len(urls))}
	if len(scenarios[0].ok()) > 0 && ctx.Err() == nil {
		scenarios = append(scenarios, play("again and again", c.Rate, requestsIn(c.Duration, c.Rate)))
	}
	return errors.Join(c.show(scenarios), ctx.Err())
}
