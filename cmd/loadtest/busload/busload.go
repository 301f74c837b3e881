// Package busload measures `portico bus` on Apache Kafka, all on loopback: the time from
// a publish to its webhook, and how many publishes it takes a second.
package busload

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/portico-bff/portico/cmd/loadtest/report"
)

// Command is `loadtest bus`.
type Command struct {
	Portico  string        `type:"existingfile" help:"The portico binary. By default it is built from source."`
	Duration time.Duration `default:"10s" help:"Length of each measurement, and of the warm-up."`
	Rate     int           `default:"1000" help:"Events a second while measuring latency."`
	Clients  int           `default:"128" help:"Concurrent clients while measuring throughput."`
}

// Run prints the measurements.
func (c *Command) Run(ctx context.Context) error {
	duration, rate, clients := c.Duration, c.Rate, c.Clients
	if rate < 1 || clients < 1 || duration < time.Second {
		return errors.New("--rate and --clients must be above zero, and --duration at least 1s")
	}
	r, err := startRig(c.Portico)
	stop := sync.OnceFunc(r.close)
	// Stopping the servers fails the load, and so ends the run.
	defer context.AfterFunc(ctx, stop)()
	defer stop()
	if err != nil {
		return err
	}
	fmt.Printf("One bus, one Apache Kafka broker, the clients and the subscriber share %d CPUs.\n", runtime.NumCPU())

	// The JVM compiles its hot paths during this.
	if err := r.subscribe(); err != nil {
		return err
	}
	if _, _, err := r.saturateAndDeliver(clients, duration); err != nil {
		return err
	}

	delays, err := r.latency(rate, duration)
	if err != nil {
		return err
	}
	slices.Sort(delays)
	at := func(share float64) float64 { return report.Milliseconds(report.Quantile(delays, share)) }
	fmt.Printf("publish to webhook at %d/s, timeout 0:  p50 %.2f ms, p90 %.2f ms, p99 %.2f ms, max %.2f ms (%d events)\n",
		rate, at(0.5), at(0.9), at(0.99), at(1), len(delays))

	published, delivered, err := r.saturateAndDeliver(clients, duration)
	if err != nil {
		return err
	}
	fmt.Printf("%d clients, one subscriber:  %.0f publishes/s, %.0f deliveries/s, none missing\n", clients, published, delivered)

	if err := r.bus.call("DELETE", "/subscriber", ""); err != nil {
		return err
	}
	for _, target := range []struct {
		name string
		*endpoint
	}{{"no subscriber", r.bus}, {"this machine's limit (an HTTP server that does nothing)", r.idle}} {
		count, took, err := target.saturate(clients, duration)
		if err != nil {
			return err
		}
		fmt.Printf("%d clients, %s:  %.0f publishes/s\n", clients, target.name, float64(count)/took.Seconds())
	}
	return nil
}
