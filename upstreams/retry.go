package upstreams

import (
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"

	"github.com/portico-bff/portico/internal/pause"
)

var retryBackoff = pause.Backoff{First: 20 * time.Millisecond, Longest: 5 * time.Second}

// policies say how often a request may be sent: read for GET, write for other
// idempotent methods, once for the rest.
type policies struct{ read, write, once failsafe.Executor[*reply] }

func newPolicies(o Options) policies {
	// Retries and hedges together stay under a fifth of the calls in flight, so
	// that they do not finish off a struggling service.
	extra := budget.NewBuilder().WithMaxRate(0.2).WithMinConcurrency(4).Build()
	retry := retrypolicy.NewBuilder[*reply]().
		HandleIf(func(r *reply, _ error) bool {
			return r != nil && r.worthRetrying() && r.retryAfter() < o.Timeout/2
		}).
		WithMaxRetries(o.Retries).
		WithDelayFunc(func(attempt failsafe.ExecutionAttempt[*reply]) time.Duration {
			return attempt.LastResult().retryAfter() + retryBackoff.After(attempt.Retries()+1)
		}).
		WithBudget(extra).
		ReturnLastFailure().
		Build()

	p := policies{read: failsafe.With(retry), write: failsafe.With(retry), once: failsafe.With[*reply]()}
	if o.Hedge > 0 {
		p.read = p.read.Compose(hedgepolicy.NewBuilderWithDelay[*reply](o.Hedge).
			CancelIf(func(r *reply, _ error) bool { return r != nil && !r.worthRetrying() }).
			WithBudget(extra).
			Build())
	}
	return p
}

func (r *reply) worthRetrying() bool {
	if r.failure != nil {
		return r.failure.Kind == Unreachable
	}
	switch r.status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

func (r *reply) retryAfter() time.Duration { return pause.RetryAfter(r.header.Get("Retry-After")) }
