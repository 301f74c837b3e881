package facade

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"
	"github.com/valyala/fasthttp"
	"go.opentelemetry.io/otel/trace"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/auth"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/facade/throttle"
	"github.com/portico-bff/portico/internal/problem"
)

// exchange is one request on its way to an answer. Its strings borrow Fiber's
// buffers, and it is reused, so that a hit allocates nothing.
type exchange struct {
	facade *Facade
	*generation
	// ctx is nil when the request is replayed for a stream or an explanation.
	ctx          *fiber.Ctx
	headers      *fasthttp.RequestHeader
	method, path string
	route        *route
	identity     *auth.Identity
	request      compose.Request

	// These are made only when something asks for them.
	id      string
	context context.Context
	span    trace.Span

	// stripe picks one of several copies of each counter, so that cores do not contend.
	stripe uint32
	// etag and age hold those headers' values.
	etag, age [24]byte
}

var (
	lastStripe atomic.Uint32
	// The pool keeps an exchange on one core, and so its stripe.
	exchanges = sync.Pool{New: func() any {
		// Small buffers of two exchanges would share a cache line, and so stall two cores.
		return &exchange{stripe: lastStripe.Add(1), request: compose.Request{Path: make([]string, 0, 8)}}
	}}
)

// begin finds the request's route in the current generation.
func (x *exchange) begin(f *Facade, headers *fasthttp.RequestHeader, method, path, query string) {
	x.facade, x.generation, x.headers, x.method, x.path = f, f.current.Load(), headers, method, path
	x.route, x.request.Path = x.routes.find(method, path, x.request.Path)
	x.request.Query, x.request.Headers, x.request.Tracer = query, x, x
	x.identity, x.request.Claims = nil, nil
}

func (x *exchange) finish() {
	if x.facade.logger.Enabled(context.Background(), slog.LevelDebug) {
		x.facade.logger.Debug("request", "endpoint", x.endpointName(), "status", x.ctx.Response().StatusCode(),
			"took", cache.Now().Since(x.request.Now), "request_id", x.requestID())
	}
	if x.id != "" {
		x.ctx.Set(fiber.HeaderXRequestID, x.id)
	}
	x.endSpan(x.ctx.Response().StatusCode())
	x.id, x.context, x.span, x.generation, x.route = "", nil, nil, nil, nil
	exchanges.Put(x)
}

// endpointName stands for the request in logs: its path may hold a secret.
func (x *exchange) endpointName() string {
	if x.route == nil {
		return "other"
	}
	return x.route.endpoint.Name()
}

func (x *exchange) header(name string) string { return utils.UnsafeString(x.headers.Peek(name)) }

// Peek returns a header to forward, with its lines joined (RFC 9110 §5.3). Of
// Authorization it takes the first, which is the one that is verified.
func (x *exchange) Peek(name string) []byte {
	lines := x.headers.PeekAll(name)
	switch {
	case len(lines) == 0:
		return nil
	case len(lines) == 1 || name == fiber.HeaderAuthorization:
		return lines[0]
	case name == fiber.HeaderCookie:
		return bytes.Join(lines, []byte("; "))
	}
	return bytes.Join(lines, []byte(", "))
}

var saneRequestID = regexp.MustCompile(`^[\w.:=-]{1,128}$`)

// requestID is the client's X-Request-Id, if that is plain, or else a new one.
func (x *exchange) requestID() string {
	if x.id == "" {
		if x.id = string(x.headers.Peek(fiber.HeaderXRequestID)); x.id == "" || !saneRequestID.MatchString(x.id) {
			x.id = rand.Text()
		}
	}
	return x.id
}

// admit checks the caller and the rate limit. A bad token counts against its address.
func (x *exchange) admit() *problem.Error {
	var refused *problem.Error
	if x.route != nil {
		refused = x.authorize()
	}
	if x.limiter != nil {
		if wait := x.limiter.Take(x.caller()); wait > 0 {
			return &problem.Error{Status: http.StatusTooManyRequests, Detail: "You have sent too many requests.", RetryAfter: wait}
		}
	}
	return refused
}

// authorize checks the token, and then the endpoint's scopes and allow. Every way to a page or a write starts here.
func (x *exchange) authorize() *problem.Error {
	if refused := x.authenticate(x.route.endpoint.Auth); refused != nil {
		return refused
	}
	return compose.Authorize(x.route.endpoint, &x.request)
}

// authenticate follows RFC 6750 §3. Even where a token is optional, a bad one is refused.
func (x *exchange) authenticate(mode config.AuthMode) *problem.Error {
	if mode == config.AuthNone {
		return nil
	}
	token, ok := auth.Bearer(x.header(fiber.HeaderAuthorization))
	if !ok && mode == config.AuthOptional {
		return nil
	}
	if !ok {
		return &problem.Error{Status: http.StatusUnauthorized, Detail: "This needs a bearer token.", Challenge: "Bearer"}
	}
	identity, err := x.verifier.Verify(token, x.request.Now)
	if errors.Is(err, auth.ErrUnavailable) {
		return &problem.Error{Status: http.StatusServiceUnavailable, Detail: "The token cannot be checked just now.", RetryAfter: time.Second}
	}
	if err != nil {
		return &problem.Error{Status: http.StatusUnauthorized, Detail: "The " + err.Error() + ".", Challenge: `Bearer error="invalid_token"`}
	}
	x.identity, x.request.Claims = identity, identity
	return nil
}

func (x *exchange) caller() throttle.Caller {
	if x.identity != nil && x.identity.Subject != "" {
		return throttle.Caller{Issuer: x.identity.Issuer, Subject: x.identity.Subject}
	}
	peer, _ := netip.AddrFromSlice(x.ctx.Context().RemoteIP())
	var forwardedFor string
	if len(x.config.TrustedProxies) > 0 {
		forwardedFor = string(bytes.Join(x.headers.PeekAll(fiber.HeaderXForwardedFor), []byte(",")))
	}
	return throttle.Caller{Address: throttle.Client(peer, forwardedFor, x.config.TrustedProxies)}
}

func (x *exchange) count(outcome metrics.Outcome) {
	counters := x.unrouted
	if x.route != nil {
		counters = x.route.counters
	}
	counters.Count(x.stripe, outcome)
}

// fail answers with a problem document.
func (x *exchange) fail(err *problem.Error) {
	x.recordFailure(err)
	_ = sendProblem(x.ctx, err, x.requestID()) // Fiber's Send never fails
}

func (x *exchange) recordFailure(err *problem.Error) {
	switch {
	case err.Status < 500:
		x.count(metrics.Refused)
	case err.Status == http.StatusServiceUnavailable:
		x.count(metrics.Shed)
	default:
		x.count(metrics.Failed)
	}
	if err.Status >= 500 {
		x.facade.complain.Do(func() {
			x.facade.logger.Warn("request failed", "endpoint", x.endpointName(), "status", err.Status, "detail", err.Detail, "request_id", x.requestID())
		})
	}
}
