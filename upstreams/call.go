package upstreams

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/failsafe-go/failsafe-go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// call is one HTTP request, before any retries.
type call struct {
	method  string
	target  Target
	header  http.Header
	body    []byte
	policy  failsafe.Executor[*reply]
	timeout time.Duration
	// suspect is the URL that the breaker blames for a failure; "" for the target's Path.
	suspect string
	// write is set if it changes something.
	write bool
	// takesCallerCredential is set if a write forwards a credential that its upstream's reads do not.
	takesCallerCredential bool
}

// reply is a whole response, or a failure.
type reply struct {
	status  int
	header  http.Header
	body    []byte
	failure *Failure
	// sends counts the attempts that may have reached the upstream.
	sends int
	// excerpt is the start of the body of an error, for operators.
	excerpt string
}

type requestIDKey struct{}

// WithRequestID has calls made under the returned context carry and log id.
func WithRequestID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestIDKey{}, id)
}

// do makes the call within the upstream's limits.
func (s *Set) do(ctx context.Context, c call) *reply {
	u := c.target.Upstream
	admitted, failure := u.admit(ctx, cmp.Or(c.suspect, c.target.Path))
	if failure != nil {
		return &reply{failure: failure}
	}
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.timeout, u.Timeout))
	defer cancel()
	ctx, span := c.startSpan(ctx)
	c.addOwnHeaders(ctx)

	var last atomic.Pointer[reply]
	var sends atomic.Int32
	r, err := c.policy.WithContext(ctx).GetWithExecution(func(attempt failsafe.Execution[*reply]) (*reply, error) {
		r := s.authorizedAttempt(attempt.Context(), c)
		if r.failure == nil || !r.failure.Unsent {
			sends.Add(1)
		}
		last.Store(r)
		return r, nil
	})
	if err != nil || r == nil {
		// The budget or the time for retries ran out: the last attempt is the result.
		r = cmp.Or(last.Load(), &reply{failure: u.late()})
	}
	if r.sends = int(sends.Load()); r.failure != nil && r.sends > 0 {
		r.failure.Unsent = false
	}

	took := time.Since(started)
	u.release(admitted, r, took)
	s.report(ctx, span, &c, r, took)
	return r
}

// startSpan traces the call if the request is traced. The span names no path,
// which may hold a claim.
func (c *call) startSpan(ctx context.Context) (context.Context, trace.Span) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return ctx, nil
	}
	name := c.target.Upstream.Name
	return parent.TracerProvider().Tracer("portico").Start(ctx, c.method+" "+name,
		trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(attribute.String("portico.upstream", name), attribute.String("http.request.method", c.method)))
}

var userAgent = []string{"portico"}

func (c *call) addOwnHeaders(ctx context.Context) {
	if c.header["User-Agent"] == nil {
		c.header["User-Agent"] = userAgent
	}
	for name, value := range c.target.Upstream.Headers {
		c.header[name] = []string{value}
	}
	if id, ok := ctx.Value(requestIDKey{}).(string); ok {
		c.header["X-Request-Id"] = []string{id}
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(c.header))
}

func (s *Set) report(ctx context.Context, span trace.Span, c *call, r *reply, took time.Duration) {
	u := c.target.Upstream
	if s.options.Observe != nil {
		s.options.Observe(u.Name, r.status, took)
	}
	failure := r.failure
	if r.status >= 500 {
		failure = AnsweredWith(u.Name, r.status)
	}
	if failure != nil {
		u.logLimit.Do(func() {
			s.options.Logger.Warn("upstream call failed", "upstream", u.Name, "method", c.method,
				"error", failure, "request_id", ctx.Value(requestIDKey{}))
		})
	}
	if span != nil {
		span.SetAttributes(attribute.Int("http.response.status_code", r.status))
		if failure != nil {
			span.SetStatus(codes.Error, failure.Detail)
		}
		span.End()
	}
}

// attempt goes straight to the transport: redirects are for the caller to judge.
func (s *Set) attempt(ctx context.Context, c *call) *reply {
	u := c.target.Upstream
	var body io.Reader
	if len(c.body) > 0 {
		body = bytes.NewReader(c.body)
	}
	request, err := http.NewRequestWithContext(ctx, c.method, c.target.URL(), body)
	if err != nil {
		failure := u.unusable(ErrMalformed.Error())
		failure.Unsent = true
		return &reply{failure: failure}
	}
	request.Header, request.Host = c.header, cmp.Or(u.Headers["Host"], request.Host)

	response, err := u.roundTrip(request, c.write)
	if err != nil {
		return &reply{failure: u.broken(ctx, err)}
	}
	defer response.Body.Close()
	content, failure := s.read(ctx, u, response)
	if failure != nil {
		return &reply{failure: failure}
	}
	r := &reply{status: response.StatusCode, header: response.Header, body: content}
	if r.status >= 400 && r.status != http.StatusNotFound {
		r.excerpt = c.excerpt(content)
	}
	return r
}

func (u *Upstream) roundTrip(request *http.Request, write bool) (*http.Response, error) {
	if u.Intercept == nil {
		return u.transport.roundTrip(request, write)
	}
	return u.Intercept(request, func() (*http.Response, error) { return u.transport.roundTrip(request, write) })
}

// read takes the decompressed body, counting its buffer as bytes in flight.
func (s *Set) read(ctx context.Context, u *Upstream, response *http.Response) ([]byte, *Failure) {
	if response.Body == http.NoBody {
		return nil, nil
	}
	limit := s.options.MaxBody
	var body []byte
	var reserved int64
	defer func() { s.inFlight.Add(-reserved) }()

	// One spare byte lets a body of the announced length reach its end unmoved.
	want := cmp.Or(response.ContentLength+1, 2048)
	for response.ContentLength <= limit && int64(len(body)) <= limit {
		if len(body) == cap(body) {
			want = min(want, limit+1)
			total := s.inFlight.Add(want - reserved)
			if reserved = want; total > s.options.MaxInFlight {
				failure := u.shed("too many bytes are in flight")
				failure.Unsent = false
				return nil, failure
			}
			body, want = slices.Grow(body, int(want)-len(body)), 4*want
		}
		n, err := response.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case int64(len(body)) > limit:
		case errors.Is(err, io.EOF) && response.ContentLength < 0:
			return slices.Clone(body), nil
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil:
			return nil, u.broken(ctx, err)
		}
	}
	return nil, u.unusable("its answer is larger than " + humanize.IBytes(uint64(limit)))
}
