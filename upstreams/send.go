package upstreams

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// Write is a request that changes something.
type Write struct {
	Method string
	Target Target
	Header http.Header
	Body   []byte
	// Repeatable allows retries: the method is idempotent, or the upstream
	// honours the write's idempotency key.
	Repeatable bool
	// Timeout replaces the upstream's own, unless it is zero.
	Timeout time.Duration
	// TakesCallerCredential is set if it forwards a credential when the caller has one.
	TakesCallerCredential bool
}

// Answer is whatever an upstream replied to a write.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
	// Resent is set if an earlier try may have reached the upstream too.
	Resent bool
}

// Send makes the write. The caller evicts what it changed.
func (s *Set) Send(ctx context.Context, w Write) (Answer, *Failure) {
	u := w.Target.Upstream
	c := call{method: w.Method, target: w.Target, header: http.Header{"Accept": acceptJSON}, body: w.Body, policy: u.policies.once, timeout: w.Timeout}
	c.write, c.takesCallerCredential = true, w.TakesCallerCredential
	if w.Repeatable {
		c.policy = u.policies.write
	}
	for name, values := range w.Header {
		if name == "Idempotency-Key" || name == "X-Idempotency-Key" {
			// net/http resends a request with such a header by itself, but looks
			// only for the canonical spelling.
			name = strings.ToLower(name)
		}
		c.header[name] = values
	}

	r := s.do(ctx, c)
	if r.failure == nil && r.status >= 400 {
		u.recordOutcome(u.answerFailure(r))
	} else {
		u.recordOutcome(r.failure)
	}
	return Answer{r.status, r.header, r.body, r.sends > 1}, r.failure
}
