package upstreams

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// Failure is why an upstream gave no usable answer.
type Failure struct {
	Upstream string
	Kind     Kind
	// Status is what it answered, if it did.
	Status int
	// Detail is fit to show to a client: it holds no address and no credential.
	Detail string
	// Challenge is the WWW-Authenticate header of a 401.
	Challenge string
	// RetryAfter is when it may be worth asking again, if that is known.
	RetryAfter time.Duration
	// Unsent is set when the request certainly never reached the upstream.
	Unsent bool
	// Excerpt is the start of the body that came with Status. Only explain shows it.
	Excerpt string
	// Cause is for logs only.
	Cause error
}

// Kind classes a Failure.
type Kind uint8

// The kinds of failure.
const (
	// Answered with a status that is no representation.
	Answered Kind = iota
	// Unreachable: no connection, or it broke.
	Unreachable
	// Unusable: the body or a link in it cannot be used.
	Unusable
	// Late: a timeout or the page's deadline passed.
	Late
	// Shed: Portico had no room for the call.
	Shed
	// Tripped: the breaker is open.
	Tripped
	// Unauthorized: it refused Portico's own credential, or none could be had.
	Unauthorized
)

func (f *Failure) Error() string {
	if f.Cause != nil {
		return fmt.Sprintf("%s: %s: %v", f.Upstream, f.Detail, f.Cause)
	}
	return f.Upstream + ": " + f.Detail
}

// ForOperator is Detail with what an operator needs to fix the config.
func (f *Failure) ForOperator() string {
	if link, ok := errors.AsType[foreignLink](f.Cause); ok {
		return "it links to " + link.address + ", which no upstream's url covers; add an upstream, or list it in aliases"
	}
	if f.Kind == Unauthorized && f.Cause != nil {
		return f.Detail + ": " + f.Cause.Error()
	}
	if f.Excerpt != "" {
		return f.Detail + ": " + f.Excerpt
	}
	return f.Detail
}

func (f *Failure) Unwrap() error { return f.Cause }

// Gateway returns the status that reports the failure as a gateway's own.
func (f *Failure) Gateway() int {
	switch f.Kind {
	case Late:
		return http.StatusGatewayTimeout
	case Shed, Tripped:
		return http.StatusServiceUnavailable
	default:
		return http.StatusBadGateway
	}
}

// outage reports whether a stale copy may be served instead (RFC 5861 §4).
func (f *Failure) outage() bool {
	return f.Kind != Answered || f.Status >= 500 || f.Status == http.StatusTooManyRequests
}

// AnsweredWith returns the failure of an upstream that answered status.
func AnsweredWith(upstream string, status int) *Failure {
	return &Failure{Upstream: upstream, Kind: Answered, Status: status, Detail: fmt.Sprintf("it answered %d %s", status, http.StatusText(status))}
}

// answerFailure returns the failure of a reply whose status is an error.
func (u *Upstream) answerFailure(r *reply) *Failure {
	failure := AnsweredWith(u.Name, r.status)
	failure.Challenge, failure.RetryAfter, failure.Excerpt = r.header.Get("Www-Authenticate"), r.retryAfter(), r.excerpt
	return failure
}

func (u *Upstream) unusable(detail string) *Failure {
	return &Failure{Upstream: u.Name, Kind: Unusable, Detail: detail}
}

func (u *Upstream) shed(detail string) *Failure {
	return &Failure{Upstream: u.Name, Kind: Shed, Detail: detail, RetryAfter: time.Second, Unsent: true}
}

func (u *Upstream) late() *Failure {
	return &Failure{Upstream: u.Name, Kind: Late, Detail: "it did not answer in time"}
}

func (u *Upstream) broken(ctx context.Context, err error) *Failure {
	failure := &Failure{Upstream: u.Name, Kind: Unreachable, Detail: "the connection to it failed"}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		failure = u.late()
	}
	var operation *net.OpError
	failure.Cause, failure.Unsent = err, errors.As(err, &operation) && operation.Op == "dial"
	return failure
}
