// Busload measures `portico bus` on Apache Kafka, all on loopback: the time from
// a publish to its webhook, and how many publishes it takes a second. Run it
// inside the module:
//
//	PORTICO_KAFKA_LIBS=$(.ci/kafka) go run ./cmd/busload
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"
)

func main() {
	duration := flag.Duration("duration", 10*time.Second, "length of each measurement, and of the warm-up")
	rate := flag.Int("rate", 1000, "events a second while measuring latency")
	clients := flag.Int("clients", 128, "concurrent clients while measuring throughput")
	flag.Parse()
	if err := run(*duration, *rate, *clients); err != nil {
		fmt.Fprintln(os.Stderr, "busload:", err)
		os.Exit(1)
	}
}

func run(duration time.Duration, rate, clients int) error {
	if rate < 1 || clients < 1 || duration < time.Second {
		return errors.New("-rate and -clients must be positive, and -duration at least 1s")
	}
	r, err := startRig()
	defer r.close()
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
	at := func(percent int) float64 { return delays[(len(delays)-1)*percent/100].Seconds() * 1000 }
	fmt.Printf("publish to webhook at %d/s, timeout 0:  p50 %.2f ms, p90 %.2f ms, p99 %.2f ms, max %.2f ms (%d events)\n",
		rate, at(50), at(90), at(99), at(100), len(delays))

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
