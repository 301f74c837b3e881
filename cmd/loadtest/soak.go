package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/portico-bff/portico/cmd/loadtest/closedloop"
	"github.com/portico-bff/portico/cmd/loadtest/report"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
	"github.com/portico-bff/portico/fixtures/shop"
)

const soakSamples = 600

type soakCommand struct {
	pinnedFlags
	Duration    time.Duration `default:"10m" help:"Length of the run."`
	CacheMiB    int           `name:"cache-mib" default:"256" help:"Portico's cache.size, in MiB."`
	Padding     int           `default:"2000" help:"Bytes added to each document of about 700. Try 0 and 500000 too."`
	Connections int           `default:"32" help:"Connections, each with one request in flight."`
	Chart       string        `default:"loadtest-soak.svg" help:"Where to write the chart: .svg, .png or .pdf."`
}

func (c *soakCommand) Validate() error {
	if c.Duration < time.Second {
		return errors.New("--duration must be at least 1s")
	}
	return positive("--cache-mib and --connections", int64(c.CacheMiB), int64(c.Connections))
}

func (c *soakCommand) Run(ctx context.Context) error {
	r, err := c.newRig()
	if err != nil {
		return err
	}
	defer r.Close()
	s, err := startStack(r, shop.Options{Padding: c.Padding}, rig.Settings{CacheSize: fmt.Sprint(c.CacheMiB, "MiB")})
	if err != nil {
		return err
	}
	sample, err := rig.Get(s.backend.Products.URL() + "/products/1")
	if err != nil {
		return err
	}
	documents := max(10*(c.CacheMiB<<20)/len(sample.Body), 1)
	load := closedloop.Load{
		Addr: s.portico.Addr, Connections: c.Connections, Status: http.StatusOK, Duration: c.Duration,
		Requests: func([]byte, int) []byte {
			n := rand.IntN(documents)
			return closedloop.Get(fmt.Sprintf("/v1/products/%d?edition=%d", 1+n%shop.ProductCount, n/shop.ProductCount))
		},
	}
	report.Progress("asking at random for %d documents of about %d bytes", documents, len(sample.Body))
	var result closedloop.Result
	interval := max(c.Duration/soakSamples, 100*time.Millisecond)
	resident, err := watchMemory(s.portico, interval, func() (err error) {
		result, err = closedloop.Run(ctx, load)
		return err
	})
	if err != nil {
		return err
	}

	size := float64(c.CacheMiB)
	limit, peak, quarter := 1.5*size+64, slices.Max(resident), len(resident)/4
	second, last := report.SpreadOf(resident[quarter:2*quarter+1]).Median, report.SpreadOf(resident[3*quarter:]).Median
	fetched := report.Mebibytes(uint64(s.backend.Reads() * len(sample.Body)))
	report.Table([][]string{
		{"figure", "measured", "target"},
		{"pages a second", report.Number(float64(len(result.Latencies)) / result.Elapsed.Seconds()), "-"},
		{"p99 ms", percentile(result.Latencies, 0.99), "-"},
		{"data fetched / cache.size", report.Number(fetched / size), "at least 10, for the rest to count", report.Verdict(fetched >= 10*size)},
		{"peak resident MiB", report.Number(peak), fmt.Sprint("under ", limit), report.Verdict(peak < limit)},
		{"resident, last quarter / second", report.Number(last / second), "at most 1.05", report.Verdict(last/second <= 1.05)},
	})
	return report.MemoryChart(c.Chart, resident, interval, size, limit)
}

// watchMemory samples a server's resident memory in MiB while work runs, and once more when it ends.
func watchMemory(server *rig.Server, interval time.Duration, work func() error) ([]float64, error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var samples []float64
	for began, shown, running := time.Now(), time.Now(), true; running; {
		select {
		case <-ticker.C:
		case err := <-done:
			if err != nil {
				return nil, err
			}
			running = false
		}
		usage, err := server.Usage()
		if err != nil {
			return nil, fmt.Errorf("%w\n%s", err, server.Output())
		}
		samples = append(samples, report.Mebibytes(usage.RSS))
		if time.Since(shown) >= 10*time.Second {
			shown = time.Now()
			report.Progress("%4.0f s: %.0f MiB resident", time.Since(began).Seconds(), report.Mebibytes(usage.RSS))
		}
	}
	return samples, nil
}
