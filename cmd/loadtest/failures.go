package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/portico-bff/portico/cmd/loadtest/closedloop"
	"github.com/portico-bff/portico/cmd/loadtest/report"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
	"github.com/portico-bff/portico/fixtures/shop"
)

const pageDeadline = 3 * time.Second // Portico's default

type failuresCommand struct {
	roundFlags
	Rows  []string      `arg:"" optional:"" enum:"dead,hanging,overload" help:"Which to run, of ${enum}. The default is all."`
	Phase time.Duration `default:"10s" help:"Length of each phase of the overload: before, during and after."`
}

func (c *failuresCommand) Run(ctx context.Context) error {
	photosFail := func(fail func(*shop.Service)) func(context.Context, *rig.Rig) error {
		return func(ctx context.Context, r *rig.Rig) error { return c.withoutPhotos(ctx, r, fail) }
	}
	return c.runRows(ctx, c.Rows, []row{
		{"dead", "the photo service refuses connections", photosFail((*shop.Service).Close)},
		{"hanging", "the photo service never answers", photosFail(func(photos *shop.Service) { photos.SetFault(shop.Fault{Hang: true}) })},
		{"overload", "five times the uncached load that Portico can serve", c.overload},
	})
}

// withoutPhotos breaks the photo service before any photo is cached, since a cached one would hide the failure.
func (c *failuresCommand) withoutPhotos(ctx context.Context, r *rig.Rig, fail func(*shop.Service)) error {
	healthy, err := startWarmStack(ctx, r, shop.Options{}, rig.Pages)
	if err != nil {
		return err
	}
	broken, err := startStack(r, shop.Options{}, rig.Settings{})
	if err != nil {
		return err
	}
	fail(broken.backend.Photos)
	broken.portico.AwaitSettled()

	var latencies []time.Duration
	partial := 0
	for i := 0; i < rig.Pages && ctx.Err() == nil; i++ {
		began := time.Now()
		page, err := rig.Get(broken.portico.URL(rig.PagePath(i)))
		if err != nil {
			return err
		}
		latencies = append(latencies, time.Since(began))
		if page.Header.Get(partialHeader) != "" {
			partial++
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	sorted := slices.Sorted(slices.Values(latencies))
	report.Table([][]string{
		{"each page once", "partial", "first ms", "p50 ms", "slowest ms", "target"},
		{
			strconv.Itoa(rig.Pages), strconv.Itoa(partial), percentile(latencies[:1], 1), percentile(sorted, 0.5), percentile(sorted, 1),
			fmt.Sprint("all partial, within ", pageDeadline), report.Verdict(partial == rig.Pages && slices.Max(sorted) <= pageDeadline),
		},
	})

	pages := plainPages("", rig.Pages)
	cached, degraded := healthy.contender("healthy, cached", pages), broken.contender("no photos, breaker open", pages)
	return c.compare(ctx, []*contender{cached, degraded},
		target{name: "CPU, no photos / healthy", figure: cpu, of: degraded, to: cached},
		target{name: "rate, no photos / healthy", figure: rate, of: degraded, to: cached})
}

// overload turns the cache off, so that every page needs 41 calls to services that take 50 ms.
func (c *failuresCommand) overload(ctx context.Context, r *rig.Rig) error {
	s, err := startStack(r, shop.Options{Latency: 50 * time.Millisecond}, rig.Settings{CacheSize: "0"})
	if err != nil {
		return err
	}
	// Sixteen pages in flight keep an upstream's 64 calls busy without filling its queue.
	full, err := closedloop.Run(ctx, closedloop.Load{
		Addr: s.portico.Addr, Connections: 16, Requests: plainPages("", rig.Pages), Status: http.StatusOK, Duration: max(c.Phase/2, time.Second),
	})
	if err != nil {
		return fmt.Errorf("find the capacity: %w", err)
	}
	capacity := float64(len(full.Latencies)) / full.Elapsed.Seconds()
	fmt.Printf("It can serve %.0f uncached pages a second.\n\n", capacity)

	rows := [][]string{{"phase", "sent/s", "whole/s", "partial", "503", "other", "200 p50 ms", "200 p99 ms", "503 p50 ms", "peak MiB", "goroutines after"}}
	for _, phase := range []struct {
		name string
		load float64
	}{{"before, 0.5x", 0.5}, {"overload, 5x", 5}, {"after, 0.5x", 0.5}} {
		rate := max(int(phase.load*capacity), 1)
		var got outcome
		resident, err := watchMemory(s.portico, 100*time.Millisecond, func() error {
			got = attack{name: phase.name, rate: rate, count: requestsIn(c.Phase, rate), target: searchPages(s.portico.Addr)}.run(ctx)
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		running, err := goroutines(s.portico)
		if err != nil {
			return err
		}
		shed := got.latencies[http.StatusServiceUnavailable]
		rows = append(rows, []string{
			phase.name, report.Number(got.rate), report.Number(float64(len(got.ok())-got.partial) / got.elapsed.Seconds()),
			strconv.Itoa(got.partial), strconv.Itoa(len(shed)), strconv.Itoa(got.sent - len(got.ok()) - len(shed)),
			percentile(got.ok(), 0.5), percentile(got.ok(), 0.99), percentile(shed, 0.5), report.Number(slices.Max(resident)), running,
		})
	}
	report.Table(rows)
	return nil
}

var goroutinesMetric = regexp.MustCompile(`(?m)^go_goroutines (\d+)$`)

func goroutines(portico *rig.Server) (string, error) {
	metrics, err := rig.Get(portico.Admin + "/metrics")
	if err != nil {
		return "", err
	}
	match := goroutinesMetric.FindSubmatch(metrics.Body)
	if match == nil {
		return "", errors.New("/metrics has no go_goroutines")
	}
	return string(match[1]), nil
}
