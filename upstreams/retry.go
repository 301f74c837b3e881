package upstreams

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
)

const firstBackoff = 20 * time.Millisecond

// policies say how often a request may be sent: read for GET, write for other
// idempotent methods, once for the rest.
type policies struct{ read, write, once failsafe.Executor[*reply] }

func newPolicies(o Options) policies {
	// Retries and hedges together stay under a fifth of the calls in flight, so
	// that they do not finish off a struggling service.
	extra := budget.NewBuilder().WithMaxRate(0.2).WithMinConcurrency(4).Build()
	retry := retrypolicy.NewBuilder[*reply]().
		HandleIf(func(r *reply, _ error) bool {
			return r != nil && r.worthRetrying() && RetryAfter(r.header) < o.Timeout/2
		}).
		WithMaxRetries(o.Retries).
		WithDelayFunc(func(attempt failsafe.ExecutionAttempt[*reply]) time.Duration {
			backoff := firstBackoff << min(attempt.Retries(), 8)
			return RetryAfter(attempt.LastResult().header) + backoff/2 + rand.N(backoff)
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

// RetryAfter reads either form of the header (RFC 9110 §10.2.3).
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
