package busload

import (
	"context"
	"encoding/base64"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/bus"
)

const (
	patience    = time.Minute
	maxInFlight = 4096
)

// endpoint is a server to publish to. Its client is fasthttp's, which leaves more of the machine to the bus.
type endpoint struct {
	client        *fasthttp.HostClient
	authorization string
	// published numbers the events from 1. An event's time is its number.
	published atomic.Int64
}

func newEndpoint(addr, token string) *endpoint {
	return &endpoint{
		client:        &fasthttp.HostClient{Addr: addr, MaxConns: maxInFlight, MaxConnWaitTimeout: patience, ReadTimeout: patience},
		authorization: "Basic " + base64.StdEncoding.EncodeToString([]byte(token+":")),
	}
}

func (e *endpoint) call(method, path, body string) error {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.Header.SetMethod(method)
	request.SetRequestURI("http://" + e.client.Addr + path)
	request.Header.Set("Authorization", e.authorization)
	request.SetBodyString(body)
	if err := e.client.Do(request, response); err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	if response.StatusCode()/100 != 2 {
		return fmt.Errorf("%s %s: %d %s", method, path, response.StatusCode(), response.Body())
	}
	return nil
}

func (e *endpoint) publish(number int64) error {
	return e.call("POST", "/topics/items", fmt.Sprintf(`{"type":"update","url":"https://shop.example/items/%d","timestamp":%d}`, number%10_000, number))
}

// saturate has each client publish one event after another. Any failure ends the run.
func (e *endpoint) saturate(clients int, duration time.Duration) (count int64, took time.Duration, err error) {
	start, before := time.Now(), e.published.Load()
	var all errgroup.Group
	for range clients {
		all.Go(func() (err error) {
			for err == nil && time.Since(start) < duration {
				err = e.publish(e.published.Add(1))
			}
			return err
		})
	}
	err = all.Wait()
	return e.published.Load() - before, time.Since(start), err
}

// saturateAndDeliver returns events a second: published, and published and delivered.
func (r *rig) saturateAndDeliver(clients int, duration time.Duration) (published, delivered float64, err error) {
	start := time.Now()
	count, took, err := r.bus.saturate(clients, duration)
	if err == nil {
		_, err = r.arrivals.await(r.bus.published.Load())
	}
	return float64(count) / took.Seconds(), float64(count) / time.Since(start).Seconds(), err
}

// latency publishes on a fixed schedule. Each delay runs from when the event was
// due, so a stall counts against every event that it holds up.
func (r *rig) latency(rate int, duration time.Duration) ([]time.Duration, error) {
	due := make([]time.Time, int(duration.Seconds()*float64(rate)))
	start, before := time.Now(), r.bus.published.Load()
	var all errgroup.Group
	all.SetLimit(maxInFlight)
	for i := range due {
		due[i] = start.Add(time.Duration(i) * time.Second / time.Duration(rate))
		time.Sleep(time.Until(due[i]))
		number := r.bus.published.Add(1)
		all.Go(func() error { return r.bus.publish(number) })
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	arrived, err := r.arrivals.await(r.bus.published.Load())
	if err != nil {
		return nil, err
	}
	delays := make([]time.Duration, len(due))
	for i := range due {
		delays[i] = arrived[before+int64(i)].Sub(due[i])
	}
	return delays, nil
}

// arrivals notes when each event first reached the subscriber.
type arrivals struct {
	mu    sync.Mutex
	times []time.Time // by the event's number, less one
	count int64
}

func (a *arrivals) note(_ context.Context, batch bus.Batch) error {
	now := time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range batch.Events {
		for int64(len(a.times)) < e.T {
			a.times = append(a.times, time.Time{})
		}
		if a.times[e.T-1].IsZero() {
			a.times[e.T-1] = now
			a.count++
		}
	}
	return nil
}

// await returns the times once events 1 to total have all arrived.
func (a *arrivals) await(total int64) ([]time.Time, error) {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		a.mu.Lock()
		count, times := a.count, a.times
		a.mu.Unlock()
		if count == total {
			return times, nil
		}
		if time.Since(start) > patience {
			return nil, fmt.Errorf("%d of %d acknowledged events did not arrive", total-count, total)
		}
	}
}
