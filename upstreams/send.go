package upstreams

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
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
	// Target is where the write was last sent, after any redirects.
	Target Target
	Status int
	Header http.Header
	Body   []byte
	// Resent is set if an earlier try may have taken effect.
	Resent bool
}

// Send makes the write, and follows the redirects that ask for it to be sent
// elsewhere in the same upstream. The caller evicts what it changed.
func (s *Set) Send(ctx context.Context, w Write) (Answer, *Failure) {
	u := w.Target.Upstream
	// All calls together get the time of one: its wait for a slot, and its timeout.
	ctx, cancel := context.WithTimeout(ctx, u.Timeout+cmp.Or(w.Timeout, u.Timeout))
	defer cancel()
	c := w.call()
	given := c.header.Get("If-Match")
	if given != "" {
		c.header.Set("If-Match", UncompressedTags(given))
	}
	for redirects, resent := 0, false; ; {
		r := s.do(ctx, c)
		resent = resent || r.sends > 1
		if next, ok := s.resendTarget(&c, r); ok && redirects < MaxRedirects {
			c.target, c.header, redirects = next, c.header.Clone(), redirects+1
			continue
		}
		// The tag may have been the service's own spelling after all.
		if c.header.Get("If-Match") != given && (r.status == http.StatusPreconditionFailed || r.status == http.StatusBadRequest) {
			c.header = c.header.Clone()
			c.header.Set("If-Match", given)
			continue
		}
		switch {
		case r.failure != nil:
			r.failure.Unsent = r.failure.Unsent && !resent
			u.recordOutcome(r.failure)
		case r.status >= 400:
			u.recordOutcome(u.answerFailure(r))
		default:
			u.recordOutcome(nil)
		}
		return Answer{c.target, r.status, r.header, r.body, resent}, r.failure
	}
}

func (w Write) call() call {
	u := w.Target.Upstream
	c := call{
		method: w.Method, target: w.Target, header: http.Header{"Accept": acceptJSON}, body: w.Body,
		policy: u.policies.once, timeout: w.Timeout, write: true, takesCallerCredential: w.TakesCallerCredential,
	}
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
	return c
}

// resendTarget returns where a redirect asks for the same write to be sent (RFC 9110 §15.4).
func (s *Set) resendTarget(c *call, r *reply) (Target, bool) {
	location := r.header.Get("Location")
	if r.status/100 != 3 || location == "" {
		return Target{}, false
	}
	next, err := s.Resolve(c.target, location)
	if err != nil || next.Upstream != c.target.Upstream {
		return Target{}, false
	}
	switch r.status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return next, true
	case http.StatusMovedPermanently:
		// Some services send 301 after a write that worked, to show its result. So
		// only the usual redirect to or from a trailing slash is taken at its word.
		from, to := c.target.path(), next.path()
		return next, from+"/" == to || from == to+"/"
	}
	return Target{}, false
}

var entityTag = regexp.MustCompile(`(?:W/)?"([^"]*?)(?:-gzip|--gzip|;gzip|-br|-zstd)?"`)

// UncompressedTags undoes what compressing proxies do to entity tags: nginx makes
// "1" into W/"1", and Apache into "1-gzip". Neither matches the service's own.
func UncompressedTags(tags string) string { return entityTag.ReplaceAllString(tags, `"$1"`) }
