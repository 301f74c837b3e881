package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/cmd/loadtest/closedloop"
	"github.com/portico-bff/portico/cmd/loadtest/report"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
)

const defaultLeadIn = 200 * time.Millisecond

// roundFlags is shared by the commands that compare servers in alternating rounds.
type roundFlags struct {
	pinnedFlags
	Rounds      int           `default:"7" help:"How often each server is measured."`
	Duration    time.Duration `default:"2s" help:"Length of one measurement."`
	Connections int           `default:"32" help:"Connections, each with one request in flight."`
	Profiles    string        `type:"existingdir" help:"A folder for a CPU profile of each of Portico's rounds. Profiling costs a little CPU."`
}

func (f *roundFlags) Validate() error {
	return positive("--rounds, --duration and --connections", int64(f.Rounds), int64(f.Duration), int64(f.Connections))
}

// contender is one server under one kind of load.
type contender struct {
	name     string
	server   *rig.Server
	backend  *rig.Backend
	requests closedloop.Requests
	status   int           // 0 is 200
	leadIn   time.Duration // unmeasured load before each round; 0 is defaultLeadIn
	// once, if not 0, replaces the lead-in and the timed load with one pass over so many requests.
	once int
	// around, if set, wraps each round and its lead-in.
	around func(round func() error) error

	rounds []round
}

// round is one measurement of a contender.
type round struct {
	cpu      float64 // microseconds a page
	rate     float64
	p50, p99 float64 // milliseconds
	busy     float64 // per cent of a core
	size     float64 // bytes a page
	calls    float64 // to the shop, a second
}

type figure func(round) float64

func cpu(r round) float64  { return r.cpu }
func rate(r round) float64 { return r.rate }

func (c *contender) spread(of figure) report.Spread {
	var values []float64
	for _, r := range c.rounds {
		values = append(values, of(r))
	}
	return report.SpreadOf(values)
}

// target bounds the ratio of two contenders' figures. With neither bound the ratio is only reported.
type target struct {
	name            string
	figure          figure
	of, to          *contender
	scale           float64 // multiplies the ratio; 0 is 1
	atMost, atLeast float64
}

// row takes the ratio within each round, so that a slow spell of the machine weighs on both sides.
func (t target) row() []string {
	var ratios []float64
	for i := range t.of.rounds {
		ratios = append(ratios, cmp.Or(t.scale, 1)*t.figure(t.of.rounds[i])/t.figure(t.to.rounds[i]))
	}
	ratio := report.SpreadOf(ratios)
	switch {
	case t.atMost > 0:
		return []string{t.name, ratio.String(), fmt.Sprint("at most ", t.atMost), report.Verdict(ratio.Median <= t.atMost)}
	case t.atLeast > 0:
		return []string{t.name, ratio.String(), fmt.Sprint("at least ", t.atLeast), report.Verdict(ratio.Median >= t.atLeast)}
	}
	return []string{t.name, ratio.String(), "-"}
}

// compare measures the contenders in turn, starting each round with the next one, and prints the tables.
func (f *roundFlags) compare(ctx context.Context, contenders []*contender, targets ...target) error {
	for i := range f.Rounds {
		for j := range contenders {
			c := contenders[(i+j)%len(contenders)]
			measure := func() error { return f.measure(ctx, c) }
			if c.around != nil {
				measure = func() error { return c.around(func() error { return f.measure(ctx, c) }) }
			}
			if err := measure(); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			report.Progress("round %d of %d, %s: %s µs a page, %.0f a second", i+1, f.Rounds, c.name, report.Number(c.rounds[i].cpu), c.rounds[i].rate)
		}
	}
	rows := [][]string{{"median (range)", "CPU µs/page", "pages/s", "p50 ms", "p99 ms", "core busy", "bytes", "most shop calls/s"}}
	for _, c := range contenders {
		median := func(format string, of figure) string { return fmt.Sprintf(format, c.spread(of).Median) }
		rows = append(rows, []string{
			c.name, c.spread(cpu).String(), c.spread(rate).String(),
			c.spread(func(r round) float64 { return r.p50 }).String(), c.spread(func(r round) float64 { return r.p99 }).String(),
			median("%.0f%%", func(r round) float64 { return r.busy }),
			median("%.0f", func(r round) float64 { return r.size }),
			fmt.Sprintf("%.0f", c.spread(func(r round) float64 { return r.calls }).Max),
		})
	}
	report.Table(rows)
	rows = [][]string{{"ratio", "median (range)", "target"}}
	for _, t := range targets {
		rows = append(rows, t.row())
	}
	report.Table(rows)
	return nil
}

func (f *roundFlags) measure(ctx context.Context, c *contender) error {
	load := closedloop.Load{Addr: c.server.Addr, Connections: f.Connections, Requests: c.requests, Status: cmp.Or(c.status, http.StatusOK)}
	if c.once > 0 {
		load.Count, load.Connections = c.once, coldConnections
	} else {
		load.Duration = cmp.Or(c.leadIn, defaultLeadIn)
		if _, err := closedloop.Run(ctx, load); err != nil {
			return err
		}
		load.Duration = f.Duration
	}
	before, err := c.server.Usage()
	if err != nil {
		return err
	}
	reads := c.backend.Reads()
	var profiling errgroup.Group
	if f.Profiles != "" && c.server.Admin != "" {
		profiling.Go(func() error { return f.profile(c) })
	}
	result, err := closedloop.Run(ctx, load)
	after, usageErr := c.server.Usage()
	if err := errors.Join(err, usageErr, profiling.Wait()); err != nil {
		return err
	}
	used, pages, seconds := after.CPU-before.CPU, float64(len(result.Latencies)), result.Elapsed.Seconds()
	if used == 0 {
		return fmt.Errorf("%s is too short to measure CPU time: raise --duration", f.Duration)
	}
	c.rounds = append(c.rounds, round{
		cpu: float64(used.Microseconds()) / pages, rate: pages / seconds,
		p50: report.Milliseconds(report.Quantile(result.Latencies, 0.5)), p99: report.Milliseconds(report.Quantile(result.Latencies, 0.99)),
		busy: 100 * used.Seconds() / seconds, size: float64(result.Bytes) / pages, calls: float64(c.backend.Reads()-reads) / seconds,
	})
	return nil
}

// profile saves Portico's CPU profile of the coming round, in whole seconds.
func (f *roundFlags) profile(c *contender) error {
	profile, err := rig.Get(fmt.Sprintf("%s/debug/pprof/profile?seconds=%d", c.server.Admin, max(f.Duration/time.Second, 1)))
	if err != nil {
		return err
	}
	name := strings.Join(strings.FieldsFunc(c.name, func(r rune) bool { return strings.ContainsRune(" ,/", r) }), "-")
	file, err := os.CreateTemp(f.Profiles, fmt.Sprintf("%s.round-%d.*.prof", name, len(c.rounds)+1))
	if err != nil {
		return err
	}
	_, err = file.Write(profile.Body)
	return errors.Join(err, file.Close())
}
