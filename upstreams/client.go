package upstreams

import (
	"context"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/oauth"
)

// client calls one upstream. It holds the connections, the queue and the breaker,
// and outlives a reload that leaves the upstream unchanged.
type client struct {
	space     cache.Space
	transport *connections
	// tokens is nil without OAuth2.
	tokens   *oauth.Source
	policies policies
	breaker  circuitbreaker.CircuitBreaker[struct{}]
	// tripped is set while the breaker is not closed. Its own state takes a lock to read.
	tripped  atomic.Bool
	suspects suspects

	slots           *semaphore.Weighted
	active, waiting atomic.Int64
	// latency is a moving average of successful calls, the last at succeededAt.
	latency, succeededAt atomic.Int64
	successes            atomic.Uint64

	outcomes outcomeLog

	logLimit, unauthorizedLogLimit rate.Sometimes
}

func newClient(o Options, logger *slog.Logger) *client {
	c := &client{
		space:     cache.NewSpace(),
		transport: newConnections(o.CallOptions),
		policies:  newPolicies(o),
		suspects:  suspects{counts: map[uint64]int{}, limit: o.BreakerFailures},
		slots:     semaphore.NewWeighted(int64(o.Concurrency)),
		logLimit:  rate.Sometimes{First: 5, Interval: time.Second},

		unauthorizedLogLimit: rate.Sometimes{Interval: 10 * time.Minute},
	}
	if o.OAuth2 != nil {
		options := *o.OAuth2
		options.Logger = logger.With("upstream", o.Name)
		c.tokens = oauth.NewSource(options)
	}
	if o.BreakerFailures > 0 {
		c.breaker = circuitbreaker.NewBuilder[struct{}]().
			WithFailureThresholdRatio(uint(o.BreakerFailures), uint(o.BreakerFailures*6/5)).
			WithSuccessThreshold(1).
			WithDelay(o.BreakerPause).
			OnStateChanged(func(e circuitbreaker.StateChangedEvent) {
				if tripped := e.NewState != circuitbreaker.ClosedState; c.tripped.Swap(tripped) != tripped {
					logger.Warn("breaker "+e.NewState.String(), "upstream", o.Name)
				}
			}).
			Build()
	}
	return c
}

// close releases what the client holds. Calls in flight go on.
func (c *client) close() {
	c.transport.close()
	if c.tokens != nil {
		c.tokens.Close()
	}
}

// admission is a call's right to a slot.
type admission struct {
	url string
	// exempt is set if the breaker is open only for other URLs.
	exempt bool
}

// admit waits for a slot. The caller must then call release.
func (u *Upstream) admit(ctx context.Context, url string) (admission, *Failure) {
	if u.breakerOpen(url) {
		return admission{}, u.breakerFailure()
	}
	if !u.slots.TryAcquire(1) {
		defer u.waiting.Add(-1)
		if u.waiting.Add(1) > int64(u.Queue) || u.expectedWait() > u.Timeout {
			return admission{}, u.shed("too many calls are waiting for it")
		}
		ctx, cancel := context.WithTimeout(ctx, u.Timeout)
		defer cancel()
		if u.slots.Acquire(ctx, 1) != nil {
			return admission{}, u.shed("the call waited too long for its turn")
		}
	}
	exempt := u.tripped.Load() && u.suspects.exempts(url)
	if u.breaker != nil && !exempt && !u.breaker.TryAcquirePermit() {
		u.slots.Release(1)
		return admission{}, u.breakerFailure()
	}
	u.active.Add(1)
	return admission{url, exempt}, nil
}

// release frees the slot. Only the upstream's own trouble counts against it: a
// 4xx or one bad document says nothing about the next call.
func (u *Upstream) release(a admission, r *reply, took time.Duration) {
	u.active.Add(-1)
	u.slots.Release(1)
	failed := r.status >= 500 || r.failure != nil && (r.failure.Kind == Unreachable || r.failure.Kind == Late)
	if !failed {
		average := u.latency.Load()
		u.latency.Store(average + (int64(took)-average)/16)
		u.succeededAt.Store(time.Now().UnixNano())
		u.successes.Add(1)
	} else {
		u.suspects.note(a.url, u.tripped.Load())
	}
	switch {
	case u.breaker == nil || a.exempt && failed:
	case a.exempt:
		u.breaker.Close()
	case failed:
		u.breaker.RecordFailure()
	default:
		u.breaker.RecordSuccess()
	}
}

// breakerBlocks reports whether the breaker is open or half open for url.
func (u *Upstream) breakerBlocks(url string) bool {
	return u.tripped.Load() && !u.suspects.exempts(url)
}

// breakerOpen reports whether calls to url are refused, with no trial call due yet.
func (u *Upstream) breakerOpen(url string) bool {
	return u.breakerBlocks(url) && u.breaker.RemainingDelay() > 0
}

func (u *Upstream) breakerFailure() *Failure {
	return &Failure{Upstream: u.Name, Kind: Tripped, Detail: "it has been failing, so it was not asked", RetryAfter: u.BreakerPause, Unsent: true}
}

func (u *Upstream) expectedWait() time.Duration {
	return time.Duration(u.waiting.Load() * u.latency.Load() / int64(u.Concurrency))
}

// Congested reports whether the upstream is answering but has so long a queue
// that new pages should be turned away whole, not started and left partial.
func (u *Upstream) Congested() bool {
	if u.waiting.Load() == 0 {
		return false
	}
	answering := time.Now().UnixNano()-u.succeededAt.Load() < 2*u.latency.Load()+int64(10*time.Millisecond)
	return answering && (u.expectedWait() > u.Timeout/2 || u.waiting.Load() > int64(u.Queue/2))
}

// Health is an upstream's state at one moment.
type Health struct {
	Active, Waiting int64
	// Latency is a moving average of the successful calls.
	Latency time.Duration
	// Tripped is set until a trial call succeeds, and Refusing only until one is due.
	Tripped, Refusing bool
	Outcomes          Outcomes
}

// Health returns the current state.
func (u *Upstream) Health() Health {
	// The average starts at zero, so after n calls it has reached only this share of the truth.
	reached := 1 - math.Pow(15.0/16, float64(max(u.successes.Load(), 1)))
	tripped := u.tripped.Load()
	return Health{
		Active: u.active.Load(), Waiting: u.waiting.Load(), Latency: time.Duration(float64(u.latency.Load()) / reached),
		Tripped: tripped, Refusing: tripped && u.breaker.RemainingDelay() > 0, Outcomes: u.outcomes.read(),
	}
}
