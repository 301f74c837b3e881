// Command chaos checks the freshness promise under faults, and measures what
// keeping it costs. Run it inside a clone: it builds portico from the source.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/chaos"
)

var (
	onApache = flag.Bool("apache", false, "use Apache Kafka, from $"+apache.LibsVariable+", in place of the embedded broker")
	seed     = flag.Uint64("seed", 1, "fixes the faults' order and length, and what is read and written")
	pages    = flag.Int64("pages", 1_000_000, "the least number of pages to check; every fault occurs in any case")
	without  = flag.String("without", "", "build portico without a guard, and expect violations: lease, revocation or settle")
	measure  = flag.String("measure", "", "take a measurement in place of the chaos run: latency, drain or outage")
	rate     = flag.Int("rate", 1000, "latency: events a second")
	events   = flag.Int("events", 2_000_000, "drain: the size of the backlog")
	length   = flag.Duration("for", 30*time.Second, "latency and outage: how long")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected %q: see -help", flag.Arg(0))
	case *rate <= 0 || *events <= 0 || *length <= 0:
		return errors.New("-rate, -events and -for must be above zero")
	}
	switch *measure {
	case "":
		return storm(ctx)
	case "latency":
		return latency(ctx)
	case "drain":
		return drain(ctx)
	case "outage":
		return outage(ctx)
	}
	return fmt.Errorf("cannot measure %q: use latency, drain or outage", *measure)
}

func storm(ctx context.Context) error {
	report, err := chaos.Run(ctx, chaos.Options{Seed: *seed, Pages: *pages, Apache: *onApache, Without: chaos.Guard(*without), Progress: os.Stdout})
	if report.Pages > 0 {
		fmt.Printf("\nseed %d: %d pages (%.1f%% hits), %d versions, %d writes, %d kinds of fault: %d violations\n",
			*seed, report.Pages, report.HitRate(), report.Versions, report.Writes, len(report.Faults), report.Violations)
		fmt.Println("whole pages of each kind:", report.Whole)
	}
	for _, violation := range report.First {
		fmt.Println(" ", violation)
	}
	switch {
	case err != nil:
		return err
	case *without == "" && report.Violations > 0:
		return errors.New("the promise was broken")
	case *without != "" && report.Violations == 0:
		return fmt.Errorf("the checker did not notice that the %s was missing", *without)
	}
	return nil
}

func latency(ctx context.Context) error {
	report, err := chaos.Latency(ctx, *onApache, *rate, *length)
	if err != nil {
		return err
	}
	fmt.Printf("%d events at %d a second\n", report.Events, *rate)
	show := func(name string, s chaos.Spread) {
		fmt.Printf("%-28s p50 %6.2f ms  p99 %6.2f ms  max %6.2f ms\n", name, 1000*s.P50.Seconds(), 1000*s.P99.Seconds(), 1000*s.Max.Seconds())
	}
	show("acknowledgement to eviction", report.FromAck)
	show("publishing to eviction", report.FromSend)
	return nil
}

func drain(ctx context.Context) error {
	report, err := chaos.Drain(ctx, *onApache, *events)
	if err != nil {
		return err
	}
	fmt.Printf("%d events in %.2f s: %.0f a second\n", *events, report.Took.Seconds(), float64(*events)/report.Took.Seconds())
	fmt.Printf("resident memory %s before, %s at the peak\n", humanize.IBytes(report.Before), humanize.IBytes(report.Peak))
	fmt.Printf("idle beforehand, the replica used %.1f%% of a core\n", 100*report.IdleCPU)
	return nil
}

func outage(ctx context.Context) error {
	report, err := chaos.Outage(ctx, *onApache, 2*time.Second, *length)
	if err != nil {
		return err
	}
	show := func(name string, p chaos.Phase) {
		fmt.Printf("%-7s %5.1f s %7d pages %6.2f%% hits %d refused; the upstream answered %d in full, %d not modified\n",
			name, p.Took.Seconds(), p.Pages, p.HitRate(), p.Refused, p.Full, p.NotModified)
	}
	show("before", report.Before)
	show("during", report.During)
	show("after", report.After)
	fmt.Printf("the bound during it is %d calls; %d gaps\n", report.Bound, report.Gaps)
	return report.Fault()
}
